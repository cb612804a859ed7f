//! The diff in a question, rules that are kept, and rules that follow a command or a folder.

use llm_do_tests::{sandbox::Sandbox, terminal::Terminal};
use serde_json::json;

use crate::{assert_error, calling};

#[test]
fn a_long_diff_is_paged_and_always_holds_for_waiting_calls_and_later_runs_here() {
    let content: String = (1..=100).map(|line| format!("line {line}\n")).collect();
    let write = json!({ "tool": "write_file", "args": { "path": "$input", "content": content } });
    let fan_out =
        json!({ "tool": "writer", "each": ["a", "b", "c"], "args": { "input": "$item" } });
    let replies = json!([{ "agent": "main", "turn": 1, "calls": [fan_out] }, { "turn": 1, "calls": [write] }, { "text": "Done" }]);
    let sandbox =
        Sandbox::scripted("toolsets: [writer]", replies).agent("writer", "toolsets: [code]");
    let mut terminal = Terminal::start(&sandbox.run_command(&[]), 30, 100);
    let rows = terminal.wait_for("page through the whole diff");
    assert!(rows.contains(&"+line 1".into()) && !rows.contains(&"+line 100".into()), "{rows:#?}");
    assert!(terminal.output().contains("\x1b[32m+line 1"));
    terminal.wait_until(|rows| rows.last().is_some_and(|row| row == ">"));
    terminal.press("d\r");
    terminal.wait_for("q: back to the question");
    terminal.press("G");
    terminal.wait_for("+line 100");
    terminal.press("q");
    terminal.wait_until(|rows| rows.last().is_some_and(|row| row == ">"));
    terminal.press("p\r");
    assert_eq!(terminal.finish(), 0);
    assert_eq!(["a", "b", "c"].map(|name| sandbox.read(name).unwrap()), [&*content; 3]);
    assert_eq!(std::fs::read_dir(sandbox.path("")).unwrap().count(), 5);

    let kept = "../home/.config/llm-do/approvals.json";
    assert!(sandbox.read(kept).unwrap().contains("write_file(**)"));
    sandbox.json(&[]).exits(0);
    sandbox.json(&["--reject-all"]).exits(4);
    sandbox.write("../other/x", "");
    let mut elsewhere = sandbox.command(&["../project/main.agent", "Go"]);
    let elsewhere = elsewhere.current_dir(sandbox.path("../other")).output().unwrap();
    assert_eq!(elsewhere.status.code(), Some(4));
    sandbox.write(kept, "{ broken");
    sandbox.run(&[]).exits(4).says("approvals.json");
}

fn running(command: &str) -> Sandbox {
    Sandbox::scripted("toolsets: [shell]", calling(&[("shell", json!({ "command": command }))]))
}

#[test]
fn a_rule_follows_assignments_harmless_redirections_and_groups() {
    for (rule, command, code) in [
        ("shell(PYTHONPATH=src echo *)", "PYTHONPATH=src echo -q", 0),
        ("shell(echo *)", "echo -q 2>&1", 0),
        ("shell(echo *)", "echo -q >/dev/null", 0),
        ("shell(echo *)", "LD_PRELOAD=x echo -q", 4),
        ("shell(echo *)", "echo -q > file", 4),
    ] {
        running(command).json(&["--allow", rule]).exits(code);
    }
    running("true").run(&["--allow", "shell(a && b)"]).exits(4).says("matches nothing");
    for command in ["{ rm x; }", "if true; then rm x; fi", "! rm x", "(rm x)", "A=1 rm x"] {
        let sandbox = running(command).file("x", "");
        let run = sandbox.json(&["--approve-all", "--deny", "shell(rm *)"]).exits(0);
        assert_error(run.results()[0], "denied");
    }
}

#[test]
fn a_rule_for_a_folder_covers_what_is_in_it_and_a_broken_glob_is_an_error() {
    let read = [("read_file", json!({ "path": "secrets/k.txt" }))];
    let sandbox =
        Sandbox::scripted("toolsets: [filesystem_cwd]", calling(&read)).file("secrets/k.txt", "k");
    for rule in ["read_file(secrets)", "read_file(secrets/)", "read_file(./secrets)"] {
        assert_error(sandbox.json(&["--deny", rule]).exits(0).results()[0], "denied");
    }
    sandbox.run(&["--deny", "read_file(secrets/[k)"]).exits(2).says("broken glob");
}

#[test]
fn the_plain_shell_is_bash_and_says_what_became_of_a_server() {
    let run = running("source /dev/null && [[ a ]]; sleep 600 & echo $?").json(&["--approve-all"]);
    let result = &run.results()[0]["result"];
    assert!(
        result["stdout"] == "0\n" && result["stderr"].to_string().contains("background: true"),
        "{result}"
    );
}
