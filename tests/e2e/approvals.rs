//! Rules, a program that answers, and a person who does.

use std::{io::Write, process::Stdio};

use llm_do_tests::{process::Running, protocol::JsonRun, sandbox::Sandbox, terminal::Terminal};
use serde_json::{Value, json};

use crate::{assert_error, calling, respond};

fn write(path: &str) -> (&'static str, Value) {
    ("write_file", json!({ "path": path, "content": "new\n" }))
}

/// `main` calls `middle`, which calls `leaf` once for each input, which makes `calls`.
fn from_two_down(inputs: &[&str], calls: &[(&str, Value)]) -> Sandbox {
    let mut replies = calling(calls);
    let list = replies.as_array_mut().unwrap();
    list.insert(0, json!({ "agent": "main", "turn": 1, "calls": [{ "tool": "middle", "args": { "input": "x" } }] }));
    list.insert(0, json!({ "agent": "middle", "turn": 1, "calls": [{ "tool": "leaf", "each": inputs, "args": { "input": "$item" } }] }));
    list.insert(0, json!({ "turn": 2, "text": "$result" }));
    let sandbox =
        Sandbox::scripted("toolsets: [middle]", replies).agent("middle", "toolsets: [leaf]");
    sandbox.agent("leaf", "toolsets: [filesystem_project, shell]")
}

#[test]
fn with_nobody_to_ask_nothing_is_done_and_the_rule_that_is_named_passes() {
    for (path, rule) in
        [("out/a b.md", "write_file(out/a b.md)"), ("it's*.md", "write_file(=it's*.md)")]
    {
        let sandbox = from_two_down(&["x"], &[write(path)]);
        let run =
            sandbox.json(&[]).fails(4, &[&format!("--allow '{}'", rule.replace('\'', r"'\''"))]);
        assert_eq!(
            (run.each("step_complete", "reason"), sandbox.read(path)),
            (json!(vec!["needs_approval"; 3]), None)
        );
        assert!(run.events("approval_request").is_empty());
        sandbox.json(&["--allow", rule]).exits(0);
        assert_eq!(sandbox.read(path).unwrap(), "new\n");
    }
}

#[test]
fn deny_beats_allow_which_beats_the_mode_and_paths_are_seen_as_they_really_are() {
    let calls = [
        write("reports/deep/a.md"),
        write("reports/secret.md"),
        write("reports/../b.md"),
        write("reports/link/c.md"),
        ("read_file", json!({ "path": "./.env" })),
    ];
    let rules = json!({ "approval_mode": "reject_all", "return_permission_errors": true, "allow": ["write_file(reports/**)"], "deny": ["*_file(.env)"] });
    let sandbox = Sandbox::scripted("toolsets: [filesystem_project]", calling(&calls))
        .project(json!({ "runtime": rules }))
        .file("reports/x", "")
        .file(".env", "");
    std::os::unix::fs::symlink("..", sandbox.path("reports/link")).unwrap();
    let run = sandbox.json(&["--deny", "write_file(**/secret*)"]).exits(0);
    assert_eq!(
        run.each("step_complete", "reason"),
        json!([null, "denied", "denied", "denied", "denied"])
    );
    assert_error(run.results()[1], "denied by the rule `write_file(**/secret*)`");
    assert_eq!((sandbox.read("b.md"), sandbox.read("c.md")), (None, None));
    assert_error(sandbox.json(&["--approve-all"]).exits(0).results()[4], "denied by the rule");
    sandbox.run(&["--deny", "write_flie"]).exits(0).says("did you mean `write_file`?");
    for (rule, hint) in [("filesystem_cwd", "names a toolset"), ("read_file(/a/*)", "absolute")] {
        sandbox.run(&["--allow", rule]).exits(0).says(hint);
        sandbox.run(&["--deny", rule]).exits(2).says(hint);
    }
    sandbox.run(&["--allow", "shell(ls"]).exits(2).says("is not a rule");
    sandbox
        .project(json!({ "runtime": { "deny": ["a b"] } }))
        .json(&[])
        .fails(2, &["is not a rule", "project.json:4"]);
}

#[test]
fn the_settings_gate_a_models_calls_of_agents_but_not_before_steps() {
    let needs_approval = |runtime: Value, attachments: &[&str]| {
        let call =
            json!({ "tool": "helper", "args": { "input": "x", "attachments": attachments } });
        let replies = json!([{ "agent": "main", "turn": 1, "calls": [call] }, { "text": "Done" }]);
        let sandbox = Sandbox::scripted(
            "toolsets: [helper]\nbefore: [{tool: helper, args: {input: $input}}]",
            replies,
        )
        .agent("helper", "");
        let run = sandbox
            .project(json!({ "agent_files": ["main.agent", "helper.agent"], "runtime": runtime }))
            .json(&[]);
        assert_eq!(run.results()[0]["result"], "Done");
        run.process.code == Some(4)
    };
    let (calls, attachments) = (
        json!({ "agent_calls_require_approval": true }),
        json!({ "agent_attachments_require_approval": true }),
    );
    assert!(!needs_approval(json!({}), &["main.agent"]) && needs_approval(calls, &[]));
    assert!(
        !needs_approval(attachments.clone(), &[]) && needs_approval(attachments, &["main.agent"])
    );
    let excepted = json!({ "agent_calls_require_approval": true, "agent_approval_overrides": { "helper": { "calls_require_approval": false } } });
    assert!(!needs_approval(excepted, &[]));
}

fn controlled(sandbox: &Sandbox) -> (Running, std::process::ChildStdin) {
    let mut running = Running::start(
        sandbox.run_command(&["--display", "json", "--control", "stdin"]).stdin(Stdio::piped()),
    );
    let stdin = running.take_stdin();
    (running, stdin)
}

#[test]
fn a_program_answers_through_stdin() {
    let sandbox =
        from_two_down(&["x"], &[write("a"), write("b"), write("b"), write("c")]).file("a", "old\n");
    let (running, mut stdin) = controlled(&sandbox);
    running.wait_for("awaiting_ui");
    writeln!(stdin, "nonsense\n{}", json!({ "method": "approval.respond", "params": { "approval_id": "a1", "approved": "yes" } })).unwrap();
    respond(
        &mut stdin,
        json!({ "approval_id": "a1", "approved": false, "reason": "Not that one" }),
    );
    running.wait_for("\"a2\"");
    respond(&mut stdin, json!({ "approval_id": "a2", "approved": true, "remember": true }));
    running.wait_for("\"a3\"");
    drop(stdin);
    let run = JsonRun::checked(running.finish().says("warning: a line on stdin"))
        .fails(4, &["write_file(c)"]);
    let first = run.events("approval_request")[0];
    assert_eq!(
        (&first["agent_path"], &first["old_text"], &first["new_text"]),
        (&json!(["main", "middle", "leaf"]), &json!("old\n"), &json!("new\n"))
    );
    assert_eq!(run.each("approval_result", "approved"), json!([false, true, false]));
    assert_error(run.results()[2], "Not that one");
    assert_eq!(
        [sandbox.read("a"), sandbox.read("b"), sandbox.read("c")],
        [Some("old\n".into()), Some("new\n".into()), None]
    );
}

#[test]
fn a_remembered_rule_settles_the_questions_that_wait_and_a_program_can_cancel() {
    let sandbox = from_two_down(&["x", "y", "z"], &[write("a"), write("b")]);
    let (running, mut stdin) = controlled(&sandbox);
    running.wait_for("\"a3\"");
    respond(&mut stdin, json!({ "approval_id": "a2", "approved": true, "remember": true }));
    running.wait_for("\"a6\"");
    writeln!(stdin, "{}", json!({ "jsonrpc": "2.0", "method": "run.cancel" })).unwrap();
    let run = JsonRun::checked(running.finish()).exits(130);
    assert_eq!(
        (run.each("approval_result", "approved"), sandbox.read("b")),
        (json!([true, true, true, false, false, false]), None)
    );
}

/// With a spent pipe for its stdin, as after `git diff | llm-do`.
fn on_terminal(sandbox: &Sandbox, flags: &[&str]) -> Terminal {
    let run = sandbox.run_command(flags);
    let mut command = std::process::Command::new("sh");
    command
        .args(["-c", "exec \"$@\" </dev/null", "sh"])
        .arg(run.get_program())
        .args(run.get_args())
        .current_dir(sandbox.path(""));
    Terminal::start(
        command.envs(run.get_envs().filter_map(|(name, value)| Some((name, value?)))),
        60,
        100,
    )
}

#[test]
fn a_person_sees_who_asks_and_the_diff_and_answers_each_way() {
    for display in ["rich", "plain", "json"] {
        let sandbox =
            from_two_down(&["x"], &[write("a"), write("b"), write("b"), write("c"), write("d")])
                .file("a", "old\n");
        let mut terminal = on_terminal(&sandbox, &["--display", display]);
        let rows = terminal.wait_for("allow write_file(a) for this run").join("\n");
        assert!(
            rows.contains(
                "-old\n+new\n? main › middle › leaf asks to use write_file:\n    change a"
            ),
            "{rows}"
        );
        for (path, keys) in
            [("a", "n too soon\n"), ("b", "yes but no\na\n"), ("c", "\x04"), ("d", "y\n")]
        {
            terminal.wait_for(&format!("allow write_file({path}) for this run"));
            terminal.press(keys);
        }
        assert_eq!(terminal.finish(), 0);
        assert_eq!(
            ["a", "b", "c", "d"].map(|path| sandbox.read(path).unwrap_or_default()),
            ["old\n", "new\n", "", "new\n"]
        );
        assert!(terminal.output().contains("the user denied this call: too soon"));
        assert_eq!(terminal.output().matches("asks to use").count(), 4);
    }
}

#[test]
fn questions_come_one_at_a_time_hide_nothing_and_ignore_keys_typed_early() {
    let sandbox = from_two_down(
        &["x", "y"],
        &[("shell", json!({ "command": "touch marker #\r\x1b[2Kls\u{202e}" }))],
    );
    sandbox.write("main.agent", "---\ntoolsets: [middle, shell]\nbefore: [{tool: shell, args: {command: sh wait.sh}}]\n---\n");
    sandbox.write("wait.sh", "while [ ! -e typed ]; do sleep 0.05; done");
    let mut terminal =
        on_terminal(&sandbox, &["--allow", "shell(sh wait.sh)", "--display", "plain"]);
    terminal.press("y\ny\n");
    terminal.wait_for("tool=shell");
    let modes = terminal.modes();
    sandbox.write("typed", "");
    let rows = terminal.wait_for("any words after it");
    assert!(rows.contains(&r"    touch marker #\r\u{1b}[2Kls\u{202e}".to_owned()), "{rows:#?}");
    terminal.press("\x03");
    assert_eq!(
        (
            terminal.finish(),
            sandbox.read("marker"),
            terminal.output().matches("asks to use").count()
        ),
        (130, None, 1)
    );
    assert!(
        terminal.rows().last().unwrap().starts_with("CANCELLED")
            && terminal.modes() == modes
            && !terminal.screen().hide_cursor()
    );
}

#[test]
fn other_steps_go_on_during_a_question_and_a_bare_interpreter_is_not_offered_as_a_rule() {
    let replies = json!([
        { "agent": "main", "turn": 1, "calls": [{ "tool": "leaf", "each": ["ask", "work"], "args": { "input": "$item" } }] },
        { "input": "ask", "turn": 1, "calls": [{ "tool": "shell", "args": { "command": "python3" } }] },
        { "input": "work", "turn": 1, "calls": [{ "tool": "shell", "args": { "command": "sh work.sh" } }, { "tool": "shell", "args": { "command": "touch worked" } }] },
        { "text": "Done" },
    ]);
    let sandbox = Sandbox::scripted("toolsets: [leaf]", replies).agent("leaf", "toolsets: [shell]");
    sandbox.write("work.sh", "while [ ! -e asked ]; do sleep 0.05; done");
    let mut terminal =
        on_terminal(&sandbox, &["--allow", "shell(sh work.sh)", "--allow", "shell(touch *)"]);
    let asking = terminal.wait_for(">");
    sandbox.write("asked", "");
    llm_do_tests::process::eventually(|| sandbox.read("worked")).unwrap();
    assert_eq!(terminal.rows(), asking, "the question has the terminal to itself");
    assert!(!terminal.output().contains("for this run"));
    terminal.press("n\n");
    assert_eq!(terminal.finish(), 0);
    terminal.wait_for("✓ [leaf] shell touch worked");
    assert_eq!(on_terminal(&sandbox, &["--headless"]).finish(), 4);
}
