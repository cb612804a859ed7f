//! A command that exits with a code other than 0 looks failed in every display.

use llm_do_tests::{sandbox::Sandbox, terminal::Terminal};
use serde_json::{Value, json};

use crate::calling;

const FAILING: &str = "echo collected; echo 3 failed; exit 1";
const SHOWN: &str = "exit code 1 · 3 failed";

fn running(toolset: &str, args: Value) -> Sandbox {
    Sandbox::scripted(&format!("toolsets: [{toolset}]"), calling(&[("shell", args)]))
}

fn failing() -> Sandbox {
    running("shell", json!({ "command": FAILING }))
}

#[test]
fn the_events_have_a_new_field_and_keep_their_meaning() {
    let run = failing().json(&["--approve-all"]).exits(0);
    let failed = json!([{ "exit_code": 1, "last_lines": ["3 failed"] }]);
    assert_eq!(run.each("tool_result", "failed_command"), failed);
    assert_eq!(run.each("step_complete", "failed_command"), failed);
    assert_eq!(run.each("tool_result", "is_error"), json!([false]));
    assert_eq!(run.each("step_complete", "status"), json!(["completed"]));

    let run = running("shell", json!({ "command": "true" })).json(&["--approve-all"]).exits(0);
    assert_eq!(run.each("tool_result", "failed_command"), json!([null]));
}

#[test]
fn the_plain_display_and_its_replay() {
    let sandbox = failing();
    let line = format!("✗ shell {FAILING}: {SHOWN}");
    sandbox.run(&["--approve-all"]).exits(0).says(&line).says("last: shell · err");
    sandbox.llm_do(&["runs", "replay", "last"]).exits(0).says(&line);
}

#[test]
fn the_rich_display() {
    let sandbox = failing();
    let mut terminal = Terminal::start(&sandbox.run_command(&["--approve-all"]), 30, 120);
    assert_eq!(terminal.finish(), 0);
    let rows = terminal.rows_with_scrollback();
    assert!(rows.iter().any(|row| row.starts_with("✗ shell") && row.contains(SHOWN)), "{rows:#?}");
    assert!(rows.iter().any(|row| row.starts_with("last: shell · err")), "{rows:#?}");
}

#[test]
fn the_timeline_as_text_and_as_a_page() {
    let sandbox = failing();
    sandbox.run(&["--approve-all"]).exits(0);
    let text = sandbox.llm_do(&["runs", "show", "last"]).exits(0).stdout;
    assert!(text.contains("✗ shell") && text.contains(SHOWN), "{text}");
    sandbox.llm_do(&["runs", "show", "last", "--html", "page.html"]).exits(0);
    let page = sandbox.read("page.html").unwrap();
    let row = page.lines().find(|line| line.contains(r#"class="tool failed""#)).unwrap();
    assert!(row.contains(SHOWN), "{row}");
}

#[test]
fn a_confined_command() {
    let run = running("shell_readonly", json!({ "command": "ls missing" })).json(&[]).exits(0);
    let line = &run.results()[0]["failed_command"]["last_lines"][0];
    assert!(line.as_str().unwrap().contains("missing"), "{line}");
}

#[cfg(target_os = "linux")]
#[test]
fn a_note_of_the_sandbox_is_not_taken_for_the_last_line() {
    let command = "echo Read-only file system >&2; exit 2";
    let run = running("shell_sandboxed", json!({ "command": command })).json(&[]).exits(0);
    let result = run.results()[0];
    assert!(result["result"]["stderr"].as_str().unwrap().contains("[llm-do] "), "{result}");
    assert_eq!(result["failed_command"]["last_lines"], json!(["Read-only file system"]));
}

#[cfg(target_os = "linux")]
#[test]
fn a_job_that_fails_and_not_one_that_is_stopped() {
    let start = |command: &str| ("shell", json!({ "command": command, "background": true }));
    let calls = [
        start(FAILING),
        ("shell_output", json!({ "job": 1, "wait": 30 })),
        start("sleep 600"),
        ("shell_stop", json!({ "job": 2 })),
    ];
    let sandbox = Sandbox::scripted("toolsets: [shell_sandboxed]", calling(&calls));
    let run = sandbox.json(&[]).exits(0);
    let results = run.results();
    let codes: Value =
        results.iter().map(|result| result["failed_command"]["exit_code"].clone()).collect();
    assert_eq!(codes, json!([1, 1, null, null]), "{results:#?}");

    let replay = sandbox.llm_do(&["runs", "replay", "last"]).exits(0);
    assert!(!replay.stderr.contains("✗ job 2"), "{}", replay.stderr);
    replay.says(&format!("✗ job 1, {FAILING}: {SHOWN}"));
    let timeline = sandbox.llm_do(&["runs", "show", "last"]).exits(0).stdout;
    assert!(timeline.contains("✗ job 1"), "{timeline}");
}

#[test]
fn a_command_tool_with_long_output_keeps_its_last_line() {
    let check =
        json!({ "description": "Checks.", "run": ["sh", "-c", "seq 2000; echo 3 failed; exit 1"] });
    let sandbox = Sandbox::scripted("tools: [check]", calling(&[("check", json!({}))]))
        .project(json!({ "commands": { "check": check } }));
    sandbox.run(&["--approve-all"]).exits(0).says("exited with code 1").says("3 failed");
}
