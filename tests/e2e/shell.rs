//! The shell toolsets, and commands.

use std::os::unix::fs::symlink;

use llm_do_tests::{
    process::{Running, Signal, eventually, wait_until_gone},
    protocol::JsonRun,
    sandbox::Sandbox,
};
use serde_json::{Value, json};

use crate::{assert_error, call, call_all, calling, git};

fn with(toolsets: &str) -> Sandbox {
    Sandbox::default().agent("main", &format!("toolsets: [{toolsets}]"))
}

fn shell(command: &str) -> (&'static str, Value) {
    ("shell", json!({ "command": command }))
}

fn run_all(sandbox: &Sandbox, commands: &[&str]) -> JsonRun {
    call_all(sandbox, &commands.iter().map(|command| shell(command)).collect::<Vec<_>>())
}

#[test]
fn a_command_streams_and_gets_no_stdin_terminal_or_key() {
    let sandbox = with("shell")
        .env("OPENAI_API_KEY", "x")
        .env("GROQ_API_KEY", "y")
        .env("OWN", "z")
        .project(json!({ "shell": { "pass_env": ["GROQ_API_KEY"] } }));
    let run = run_all(
        &sandbox,
        &[
            "cat; echo \"$OPENAI_API_KEY/$GROQ_API_KEY/$OWN/$GIT_PAGER\"; printf 'oops\\377' >&2; exit 3",
            "true </dev/tty",
        ],
    );
    assert_eq!(
        run.results()[0]["result"],
        json!({ "stdout": "/y/z/cat\n", "stderr": "oops\u{fffd}", "exit_code": 3, "truncated": false })
    );
    assert!(
        run.each("tool_progress", "message").as_array().unwrap().contains(&json!("/y/z/cat\n"))
    );
    assert_ne!(run.results()[1]["result"]["exit_code"], 0);
}

#[test]
fn endless_output_keeps_its_head_and_tail() {
    let sandbox = with("shell");
    let run = run_all(&sandbox, &["echo first; yes 日本語 | head -c 30000000; echo last"]);
    let stdout = run.results()[0]["result"]["stdout"].as_str().unwrap();
    assert!(
        stdout.starts_with("first\n")
            && stdout.ends_with("last\n")
            && stdout.contains("bytes left out")
            && stdout.len() < 41_000
    );
    assert!(
        run.results()[0]["result"]["truncated"] == true
            && !run.process.stdout.contains('\u{fffd}')
            && run.process.stdout.len() < 15_000_000
    );
    let timed_out =
        call_all(&sandbox, &[("shell", json!({ "command": "yes | tr -d '\\n'", "timeout": 0.3 }))]);
    assert!(
        timed_out.results()[0]["is_error"] == true
            && timed_out.results()[0]["result"]["stderr"].as_str().unwrap().contains("timed out")
    );
}

#[test]
fn nothing_that_a_command_starts_outlives_it() {
    let start = "trap '' TERM HUP; sleep 600 & echo $! >pid.new; mv pid.new pid";
    let sandbox = with("shell");
    for args in
        [json!({ "command": start }), json!({ "command": format!("{start}; wait"), "timeout": 2 })]
    {
        call_all(&sandbox, &[("shell", args)]);
        wait_until_gone(&sandbox.read("pid").unwrap());
    }
    for (signal, code) in [(Signal::INT, 130), (Signal::TERM, 143)] {
        let sandbox = with("shell").script(calling(&[(
            "shell",
            json!({ "command": format!("{start}; echo started; wait"), "timeout": 600 }),
        )]));
        let running =
            Running::start(&mut sandbox.run_command(&["--approve-all", "--display", "json"]));
        running.wait_for("tool_progress").signal(signal);
        assert_eq!(
            JsonRun::checked(running.finish()).exits(code).each("step_complete", "reason"),
            json!(["cancelled"])
        );
        wait_until_gone(&eventually(|| sandbox.read("pid")).unwrap());
    }
}

#[test]
fn an_allow_rule_covers_no_more_than_it_says() {
    let sneaky = [
        "echo hi && touch marker",
        "echo hi; touch marker",
        "echo hi\ntouch marker",
        "echo hi $(touch marker)",
        "echo hi `touch marker`",
        "echo hi > marker",
        "echo hi | touch marker",
        "echo hi & touch marker",
        "echo hi \"$(touch marker)\"",
        "echo hix",
        "X=1 echo hi",
        "echo hi #'\ntouch marker #'",
        "echo hi \\\\; touch marker",
    ];
    let calls: Vec<_> = ["echo  'hi' ';' \\$x && echo hi"]
        .iter()
        .chain(&sneaky)
        .map(|command| shell(command))
        .collect();
    let sandbox = with("shell")
        .script(calling(&calls))
        .project(json!({ "runtime": { "return_permission_errors": true } }));
    let run = sandbox.json(&["--allow", "shell(echo hi *)"]).exits(0);
    assert_eq!(
        (&run.results()[0]["result"]["stdout"], sandbox.read("marker")),
        (&json!("hi ; $x\nhi\n"), None)
    );
    run.results()[1..].iter().for_each(|result| assert_error(result, "needs an approval"));
}

#[test]
fn a_deny_rule_sees_through_the_usual_wrappers() {
    let hidden = [
        "touch a",
        "/usr/bin/touch a",
        "ls; touch a",
        "env X=1 touch a",
        "echo $(touch a)",
        "sh -c 'touch a'",
        "git -C . init -q",
        "t\\ouch a > b",
    ];
    let calls: Vec<_> =
        ["echo touch a"].iter().chain(&hidden).map(|command| shell(command)).collect();
    let run = with("shell")
        .script(calling(&calls))
        .json(&["--approve-all", "--deny", "shell(touch *)", "--deny", "shell(git init *)"])
        .exits(0);
    assert_eq!(run.results()[0]["is_error"], false);
    run.results()[1..].iter().for_each(|result| assert_error(result, "denied by the rule"));
}

fn repository(toolsets: &str) -> Sandbox {
    let sandbox = with(toolsets)
        .file("a.txt", "b\na\na\n")
        .file("docs/b.md", "/etc is a folder\n")
        .file("../outside/secret", "SECRET\n");
    git(&sandbox, "init -q && git add . && git commit -qm First");
    sandbox.write("a.txt", "b\na\na\nc\n");
    symlink("../outside", sandbox.path("link")).unwrap();
    sandbox
}

#[test]
fn the_read_only_shell_reads_without_approval() {
    let expected = [
        ("wc -l a.txt", "4 a.txt\n"),
        ("head -1 a.txt", "b\n"),
        ("tail -n +4 a.txt", "c\n"),
        ("sort a.txt -ru", "c\nb\na\n"),
        ("uniq -d a.txt", "a\n"),
        ("cat docs/../docs/b.md", "/etc is a folder\n"),
        ("ls docs", "b.md\n"),
        ("find . -name *.md -not -path './.git/*'", "./docs/b.md\n"),
        ("grep -rl /etc --include=*.md .", "./docs/b.md\n"),
        ("grep -c \"^a$\" a.txt", "2\n"),
        ("grep -r SECRET .", ""),
        ("git log -1 --format=%s", "First\n"),
        ("git diff --name-only HEAD -- .", "a.txt\n"),
        ("git show HEAD:a.txt", "b\na\na\n"),
        ("git status -s -uno", " M a.txt\n"),
    ];
    let calls: Vec<_> = expected.iter().map(|(command, _)| shell(command)).collect();
    let run = repository("shell_readonly").script(calling(&calls)).json(&[]).exits(0);
    for (result, (command, stdout)) in run.results().into_iter().zip(expected) {
        assert_eq!(
            (&result["result"]["stdout"], &result["result"]["stderr"]),
            (&json!(stdout), &json!("")),
            "{command}: {result}"
        );
    }
}

#[test]
fn the_read_only_shell_refuses_whatever_writes_runs_or_leaves() {
    let sandbox = repository("shell_readonly");
    let absolute = format!("cat {}", sandbox.path("../outside/secret").display());
    let refused = [
        "touch marker",
        "./cat a.txt",
        "cat a.txt | wc",
        "cat a.txt > marker",
        "cat a.txt; ls",
        "cat $HOME",
        "mv a.txt marker",
        "sort -o marker a.txt",
        "sort -romarker a.txt",
        "sort --out=marker a.txt",
        "sort --compress-program=touch a.txt",
        "sort -T . a.txt",
        "uniq a.txt marker",
        "uniq - -- marker",
        "wc --files0-from=a.txt",
        "tail -f a.txt",
        "ls -LR",
        "ls ..",
        "grep -R SECRET .",
        "grep -f ../outside/secret a.txt",
        "grep --file=link/secret a.txt",
        "grep -e x ../outside/secret",
        "grep ../outside/secret -e x",
        "find . -delete",
        "find . -exec touch marker \\;",
        "find . -fprint marker",
        "find -L .",
        "find ..",
        "find . -newer ../outside/secret",
        "find -files0-from a.txt",
        "cat ../outside/secret",
        "cat link/secret",
        "cat -- link/secret",
        &absolute,
        "git -c core.pager=touch log",
        "git -C .. log",
        "git commit -m x",
        "git diff --output=marker",
        "git log -S -- --output=marker",
        "git diff --no-index a.txt ../outside/secret",
        "git diff a.txt ../outside/secret",
        "git diff -pO../outside/secret",
        "git diff --ext-diff",
    ];
    for (result, command) in run_all(&sandbox, &refused).results().into_iter().zip(refused) {
        assert!(result["is_error"] == true && result["result"].is_string(), "{command}: {result}");
    }
    assert_eq!((sandbox.read("marker"), sandbox.read("a.txt").is_some()), (None, true));
}

#[test]
fn a_repository_cannot_have_git_run_its_programs() {
    let sandbox = repository("shell_readonly").file(".gitattributes", "* filter=evil diff=evil\n");
    for key in [
        "core.fsmonitor",
        "core.pager",
        "diff.external",
        "diff.evil.textconv",
        "filter.evil.clean",
        "filter.evil.process",
    ] {
        git(&sandbox, &format!("config {key} 'touch marker; cat'"));
    }
    for result in run_all(&sandbox, &["git status", "git diff", "git log -p", "git show"]).results()
    {
        assert_eq!(
            (&result["result"]["exit_code"], &result["result"]["stderr"]),
            (&json!(0), &json!("")),
            "{result}"
        );
    }
    assert_eq!(sandbox.read("marker"), None);
    assert_error(
        run_all(&with("shell_readonly"), &["git log"]).results()[0],
        "not the top of a git repository",
    );
}

#[test]
fn several_toolsets_make_one_tool_with_the_rules_of_all() {
    let needs_approval = |toolsets, command| {
        repository(toolsets).script(calling(&[shell(command)])).json(&[]).process.code == Some(4)
    };
    assert!(
        !needs_approval("shell_file_ops", "ls")
            && needs_approval("shell_file_ops", "mv a.txt docs")
    );
    assert!(
        !needs_approval("shell, shell_readonly", "cat a.txt")
            && needs_approval("shell", "cat a.txt")
    );
    assert!(
        needs_approval("shell_readonly, shell", "cat link/secret")
            && needs_approval("shell_readonly, shell", "cat *")
    );

    let sandbox = repository("shell_file_ops");
    let run = run_all(
        &sandbox,
        &[
            "cat a.txt",
            "mv a.txt link",
            "mv ../outside/secret .",
            "mv -t .. a.txt",
            "mv -n a.txt docs/",
        ],
    );
    assert!(run.results()[..4].iter().all(|result| result["is_error"] == true));
    assert!(sandbox.read("docs/a.txt").is_some(), "{}", run.results()[4]);
}

#[test]
fn a_command_takes_json_and_keeps_the_callers_folder_and_environment() {
    let parameters = json!({ "properties": { "text": { "type": "string" } } });
    let commands = json!({
        "echo": { "run": ["sh", "echo.sh"], "parameters": parameters, "pre_approved": true },
        "fail": { "run": ["sh", "-c", "echo why >&2; exit 2"] },
        "hang": { "run": ["sleep", "600"], "timeout_s": 0.2 },
        "absent": { "run": ["no-such-program"] },
    });
    let sandbox = Sandbox::default()
        .agent("main", "tools: [echo, fail, hang, absent]")
        .project(json!({ "commands": commands }));
    let sandbox = sandbox
        .file("echo.sh", "cat; basename \"$PWD\"; echo \"$OPENAI_API_KEY\"")
        .file("../here/x", "")
        .env("OPENAI_API_KEY", "x");
    let text = "$(touch marker)".repeat(20_000);
    assert_eq!(
        call(&sandbox, "echo", json!({ "text": text })),
        format!("{}\nproject\nx", json!({ "text": text }))
    );
    let run = call_all(
        &sandbox,
        &[
            ("fail", json!({})),
            ("hang", json!({})),
            ("absent", json!({})),
            ("echo", json!({ "text": 1 })),
        ],
    );
    for (result, part) in run.results().into_iter().zip([
        "code 2\nwhy",
        "timed out",
        "not installed",
        "invalid arguments",
    ]) {
        assert_error(result, part);
    }

    let sandbox = sandbox.script(calling(&[("echo", json!({}))]));
    let mut command = sandbox.command(&["../project", "Go", "--display", "json"]);
    assert_eq!(
        JsonRun::checked(Running::start(command.current_dir(sandbox.path("../here"))).finish())
            .results()[0]["result"],
        "{}\nhere\nx"
    );
    sandbox.script(calling(&[("fail", json!({}))])).json(&[]).fails(4, &["--allow fail"]);
}
