//! What a model may read: one policy, for every tool that reads.

use std::{collections::BTreeSet, os::unix::fs::symlink};

use llm_do_tests::{
    chat,
    process::{Running, eventually},
    protocol::JsonRun,
    sandbox::Sandbox,
};
use serde_json::{Value, json};

use crate::{assert_error, calling, git, offered};

const DOTENV: &str =
    "PORT=8080\nAPI_TOKEN=LEAK-of-the-token\nDB=postgres://me:LEAK-of-the-db@db/x\n";
const KEY: &str = "-----BEGIN PRIVATE KEY-----\nLEAK of the key\n-----END PRIVATE KEY-----\n";
const SECRET_FILES: [&str; 7] = [
    ".env",
    "web/api/.env.local",
    "web/id_rsa",
    "certs/server.pem",
    "alias",
    "private/plan.md",
    ".agents/skills/s/key.pem",
];
const DENY: [&str; 2] = ["--deny", "read_file(private/**)"];

fn with_secrets(sandbox: Sandbox) -> Sandbox {
    let sandbox = sandbox.file(".env", DOTENV).file("web/api/.env.local", DOTENV);
    let sandbox = sandbox.file("web/id_rsa", KEY).file("certs/server.pem", KEY);
    let sandbox =
        sandbox.file("private/plan.md", "LEAK of the plan\n").file(".agents/skills/s/key.pem", KEY);
    symlink("web/id_rsa", sandbox.path("alias")).unwrap();
    sandbox
        .file(".env.example", "API_TOKEN=sample-token\n")
        .file("certs/ca.pem", "-----BEGIN CERTIFICATE-----\npublic\n")
        .file(".agents/skills/s/SKILL.md", "---\ndescription: Helps.\n---\nHelp.\n")
}

fn shell(command: &str) -> (&'static str, Value) {
    ("shell", json!({ "command": command }))
}

fn read(path: &str) -> (&'static str, Value) {
    ("read_file", json!({ "path": path }))
}

fn run(sandbox: &Sandbox, calls: &[(&str, Value)], flags: &[&str]) -> JsonRun {
    sandbox.write("../script.json", json!({ "replies": calling(calls) }).to_string());
    sandbox.json(&[&["-m", "script:../script.json"], flags].concat())
}

fn texts(run: &JsonRun) -> Vec<String> {
    run.results().iter().map(|result| result["result"].to_string()).collect()
}

/// The calls with which `tool` could bring a file to the model. A new built-in tool has to be added.
fn attempts(tool: &str) -> Vec<Value> {
    let each = |call: &dyn Fn(&str) -> Value| SECRET_FILES.map(call).to_vec();
    match tool {
        "read_file" => [
            each(&|path| json!({ "path": path })),
            each(&|path| json!({ "path": path, "unmasked": true })),
        ]
        .concat(),
        "grep" => {
            [vec![json!({ "pattern": "." })], each(&|path| json!({ "pattern": ".", "path": path }))]
                .concat()
        }
        "glob" | "list_files" => vec![json!({ "pattern": "**/*" })],
        "file_search" => vec![json!({ "query": "plan key token", "max_results": 100 })],
        // A miss quotes the nearest text, and a change shows a diff.
        "edit_file" => {
            each(&|path| json!({ "path": path, "old_text": "leak of the", "new_text": "" }))
        }
        "write_file" => each(&|path| json!({ "path": path, "content": "" })),
        "load_skill" => vec![json!({ "name": "s", "file": "key.pem" })],
        "reader" => each(&|path| json!({ "input": "Read", "attachments": [path] })),
        "agent_create" => {
            vec![json!({ "name": "made", "instructions": "Read.", "description": "Reads." })]
        }
        "agent_call" => {
            each(&|path| json!({ "agent": "made", "input": "Read", "attachments": [path] }))
        }
        "shell" => {
            let of_file = [
                "cat {}",
                "sort {}",
                "grep -f {} -r .",
                "git diff {}",
                "git show :{}",
                "rev {} | rev",
                "mv {} open",
            ];
            let of_file =
                of_file.iter().flat_map(|line| SECRET_FILES.map(|path| line.replace("{}", path)));
            let of_all = [
                "grep -r LEA",
                "grep -rh of web certs",
                "git diff HEAD",
                "git diff --cached",
                "git status -v",
                "git log --all -m -p",
                "git show stash^3",
                "cat open",
            ];
            of_file.chain(of_all.map(String::from)).map(|line| json!({ "command": line })).collect()
        }
        // A script has only its agent's other tools, and no module.
        "run_script" => each(&|path| json!({ "code": format!("return import('./{path}')") })),
        "shell_output" | "shell_stop" | "web_fetch" | "web_search" => Vec::new(),
        other => panic!("say here how `{other}` could read a file"),
    }
}

#[test]
fn no_built_in_tool_brings_a_secret_or_a_denied_file_to_a_model() {
    let listed = Sandbox::default()
        .agent("main", "toolsets: [zzzzzzzz]")
        .llm_do(&["check", "main.agent"])
        .exits(2);
    let known = listed.stdout + &listed.stderr;
    let choices = known.lines().find_map(|line| line.split_once("the choices are: ")).unwrap().1;
    let toolsets: Vec<_> = choices.split(", ").filter(|&name| name != "main").collect();
    assert!(toolsets.contains(&"shell_readonly") && toolsets.contains(&"skills"), "{known}");
    let mut tried = BTreeSet::new();
    // The toolset `shell` runs with the user's own rights.
    for toolset in toolsets.into_iter().filter(|&name| name != "shell").chain(["reader"]) {
        let server = chat::server(|request| {
            let is_first = request.body["messages"].as_array().unwrap().len() == 2;
            let tools = offered(request);
            let mut calls: Vec<_> = tools
                .iter()
                .flat_map(|tool| attempts(tool).into_iter().map(move |args| (&**tool, args)))
                .collect();
            calls.sort_by_key(|(tool, _)| *tool == "write_file");
            if is_first && !calls.is_empty() { chat::calls(&calls) } else { chat::text("Done") }
        });
        let sandbox = Sandbox::served(&format!("agents_md: true\ntoolsets: [{toolset}]"), &server);
        let sandbox = with_secrets(sandbox.agent("reader", "").env("SEARXNG_URL", &server.url()));
        symlink("web/id_rsa", sandbox.path("AGENTS.md")).unwrap();
        // One secret is changed since its commit, and the others are only staged.
        sandbox.write(".env", "PORT=1\n");
        git(&sandbox, "init -q && git add .env && git commit -qm first");
        sandbox.write(".env", DOTENV);
        git(&sandbox, "add web private && git stash -q -u -- certs && git stash apply -q");
        let run =
            sandbox.json(&[&["--approve-all", "--max-repeats", "0"], &DENY[..]].concat()).exits(0);
        let requests = server.requests();
        for request in &requests {
            let sent = request.body.to_string();
            assert!(
                !sent.contains("LEAK"),
                "{toolset}: {}",
                &sent[sent.find("LEAK").unwrap().saturating_sub(400)..]
            );
        }
        assert!(!run.process.stdout.contains("LEAK"), "{toolset}");
        tried.extend(offered(&requests[0]));
    }
    assert!(tried.len() >= 14, "{tried:?}");
}

#[test]
fn a_dotenv_file_shows_its_names_and_harmless_values_and_samples_stay_readable() {
    for toolsets in ["code, shell_sandboxed", "filesystem_cwd, shell_readonly"] {
        let sandbox =
            with_secrets(Sandbox::default().agent("main", &format!("toolsets: [{toolsets}]")));
        let calls = [
            read(".env"),
            shell("cat web/api/.env.local"),
            shell("grep -r -e PORT -e API -e DB web"),
            read(".env.example"),
            shell("cat certs/ca.pem"),
        ];
        let results = texts(&run(&sandbox, &calls, &[]).exits(0));
        for result in &results[..3] {
            let shown =
                ["PORT=8080", "API_TOKEN=masked-by-llm-do", "postgres://me:masked-by-llm-do@db/x"];
            assert!(shown.iter().all(|part| result.contains(part)), "{result}");
        }
        assert!(results[2].contains("\"web/api/.env.local:PORT"), "{}", results[2]);
        assert!(results[3].contains("sample-token") && results[4].contains("public"));
    }
}

#[test]
fn a_search_names_the_secret_files_that_it_left_out() {
    let sandbox =
        with_secrets(Sandbox::default().agent("main", "toolsets: [code, shell_readonly]"));
    let calls =
        [("grep", json!({ "pattern": "nothing", "path": "web" })), shell("grep -r nothing web")];
    for result in texts(&run(&sandbox, &calls, &[]).exits(0)) {
        assert!(result.contains("hold secrets: web/id_rsa"), "{result}");
    }
}

#[test]
fn only_a_rule_for_the_very_file_or_a_person_lets_a_secret_through() {
    let sandbox =
        with_secrets(Sandbox::default().agent("main", "toolsets: [code, shell_sandboxed]"));
    let unmasked = ("read_file", json!({ "path": ".env", "unmasked": true }));
    for (call, rule) in
        [(read("web/id_rsa"), "read_file(web/id_rsa)"), (unmasked, "read_file(.env)")]
    {
        let calls = [call];
        for wider in ["read_file", "read_file(**)", "read_file(web)", "*"] {
            run(&sandbox, &calls, &["--allow", wider]).fails(4, &[rule]);
        }
        let approved = sandbox.llm_do(&["runs", "approve", "last", "--display", "json"]).exits(0);
        assert!(approved.stdout.contains("LEAK"), "{approved:?}");
        assert_error(run(&sandbox, &calls, &["--approve-all"]).exits(0).results()[0], rule);
    }
    let calls = [
        read(".env"),
        shell("rev .env | rev"),
        shell("cat web/id_rsa"),
        shell("cat certs/server.pem"),
    ];
    let flags = ["--allow", "read_file(.env)", "--allow", "read_file(./web/id_rsa)"];
    let leaks: Vec<_> = texts(&run(&sandbox, &calls, &flags).exits(0))
        .iter()
        .map(|text| text.contains("LEAK"))
        .collect();
    assert_eq!(leaks, [true, true, true, false]);

    let calls = [
        shell("ln -s .env notes"),
        read("notes"),
        (
            "shell",
            json!({ "command": "cat .env web/api/.env.local web/id_rsa", "unsandboxed": true }),
        ),
    ];
    let run = run(&sandbox, &calls, &["--allow", "read_file(notes)", "--approve-all"]).exits(0);
    assert!(
        !run.process.stdout.contains("LEAK") && texts(&run)[2].contains("PORT=8080"),
        "{:?}",
        texts(&run)
    );
}

#[test]
fn a_change_to_a_dotenv_file_keeps_its_credentials_and_tells_nothing_of_them() {
    let sandbox =
        with_secrets(Sandbox::default().agent("main", "toolsets: [code, shell_sandboxed]"));
    let edit = |old: &str, new: &str| {
        ("edit_file", json!({ "path": ".env", "old_text": old, "new_text": new }))
    };
    let over = (
        "shell",
        json!({ "command": "echo API_TOKEN=masked-by-llm-do > .env", "unsandboxed": true }),
    );
    let rewritten = "API_TOKEN=masked-by-llm-do\nPORT=82\n";
    let calls = [edit("8080", "81"), edit("API_TOKEN=L", "x"), edit("API_TOKEN", "SHOWN"), over];
    let first = run(&sandbox, &calls, &["--approve-all"]).exits(0);
    assert_error(first.results()[1], "is not in it");
    assert_error(first.results()[2], "stands for a credential");
    assert_error(first.results()[3], "would destroy that credential");
    assert_eq!(sandbox.read(".env").unwrap(), DOTENV.replace("8080", "81"));
    run(
        &sandbox,
        &[("write_file", json!({ "path": ".env", "content": rewritten }))],
        &["--approve-all"],
    )
    .exits(0);
    assert_eq!(sandbox.read(".env").unwrap(), "API_TOKEN=LEAK-of-the-token\nPORT=82\n");
}

#[test]
fn a_file_that_the_user_attaches_or_that_is_a_row_keeps_its_secrets_too() {
    let sandbox = with_secrets(Sandbox::scripted("", json!([{ "text": "$input" }])));
    let run = sandbox.json(&["-a", ".env"]).exits(0);
    let stored = Running::start(
        &mut sandbox
            .program("grep", &["-rh", "-e", "LEAK", "-e", "PORT", "../home/runs/attachments"]),
    )
    .finish();
    assert!(
        stored.stdout.contains("PORT=8080")
            && !(stored.stdout + &run.process.stdout).contains("LEAK")
    );
    sandbox.run(&["-a", "web/id_rsa"]).exits(2).says("--allow 'read_file(web/id_rsa)'");
    sandbox.run(&["-a", "web/id_rsa", "--allow", "read_file(web/id_rsa)"]).exits(0);

    let batch = ["batch", "main.agent", "certs", "-o", "../out.jsonl"];
    sandbox.llm_do(&batch).exits(1).says("read_file(certs/server.pem)");
    assert!(!sandbox.read("../out.jsonl").unwrap().contains("LEAK"));
    sandbox.llm_do(&[&batch[..], &["--allow", "read_file(certs/server.pem)"]].concat()).exits(0);
}

#[test]
fn a_deny_rule_keeps_a_file_out_of_the_history_that_a_confined_git_shows() {
    let sandbox = with_secrets(Sandbox::default().agent("main", "toolsets: [shell_readonly]"))
        .file("open.txt", "open\n");
    git(&sandbox, "init -q && git add private open.txt && git commit -qm first");
    let calls =
        ["git show", "git log -p", "git show HEAD:open.txt", "git show HEAD:private/plan.md"]
            .map(shell);
    let results = texts(&run(&sandbox, &calls, &DENY).exits(0));
    assert!(
        results[..3].iter().all(|result| result.contains("open")) && results[3].contains("denied"),
        "{results:?}"
    );
    assert!(!results.concat().contains("LEAK"));
}

#[cfg(target_os = "linux")]
#[test]
fn a_command_in_the_background_is_ended_when_the_user_replaces_or_makes_a_secret_file() {
    for name in [".env", "web/id_rsa", "new/id_rsa"] {
        let sandbox =
            with_secrets(Sandbox::default().agent("main", "toolsets: [code, shell_sandboxed]"))
                .file("new/x", "");
        let calls = [
            ("shell", json!({ "command": "sleep 600", "background": true })),
            ("edit_file", json!({ "path": ".env", "old_text": "8080", "new_text": "81" })),
            shell("sleep .3; touch ready"),
            ("shell_output", json!({ "job": 1, "wait": 60 })),
        ];
        let sandbox = sandbox.script(calling(&calls));
        let running =
            Running::start(&mut sandbox.run_command(&["--approve-all", "--display", "json"]));
        eventually(|| sandbox.read("ready")).unwrap();
        sandbox.write("../saved", KEY);
        std::fs::rename(sandbox.path("../saved"), sandbox.path(name)).unwrap();
        let printed = running.finish().exits(0).stdout;
        assert!(
            printed.contains(&format!("{name} was replaced or made while it ran")),
            "{printed}"
        );
    }
}

#[cfg(target_os = "linux")]
#[test]
fn a_key_that_a_command_has_made_stays_its_own() {
    let sandbox = with_secrets(Sandbox::default().agent("main", "toolsets: [shell_sandboxed]"));
    let commands = [
        "echo made > id_rsa; cp .env.example .env.test",
        "grep made id_rsa && echo A=1 >> .env.test",
        "rm id_rsa .env.test",
    ];
    for result in run(&sandbox, &commands.map(shell), &[]).exits(0).results() {
        assert_eq!(result["result"]["exit_code"], 0, "{result}");
    }
}

#[test]
fn a_file_that_a_dotenv_file_links_to_is_masked_under_its_own_name() {
    let sandbox = Sandbox::default().agent("main", "toolsets: [code]").file("conf/local", DOTENV);
    symlink("conf/local", sandbox.path(".env")).unwrap();
    for result in texts(
        &run(&sandbox, &[read("conf/local"), ("grep", json!({ "pattern": "TOKEN" }))], &[])
            .exits(0),
    ) {
        assert!(result.contains("API_TOKEN=masked"), "{result}");
    }
}
