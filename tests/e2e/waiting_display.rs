//! A run that waits for a person is not shown as an error.

use llm_do_tests::sandbox::Sandbox;
use serde_json::json;

fn writer() -> Sandbox {
    let call = json!({ "tool": "write_file", "args": { "path": "a.txt", "content": "a" } });
    Sandbox::scripted("tools: [write_file]", json!([{ "calls": [call] }, { "text": "Done" }]))
}

#[test]
fn a_run_that_waits_says_so() {
    let run = writer().run(&["--display", "plain"]).exits(4);
    let run = run.says("⋯ write_file").says("\nwaiting: `write_file`").says("\nWAITING");
    assert!(!run.stderr.to_lowercase().contains("err"), "{}", run.stderr);
}

#[test]
fn its_last_json_status_stays_an_error_and_adds_that_it_waits() {
    let run = writer().run(&["--display", "json"]).exits(4);
    let last = run.stdout.lines().last().unwrap();
    assert!(last.contains(r#""status":"error""#) && last.contains(r#""waiting":true"#), "{last}");
}

#[test]
fn a_run_that_rejects_all_calls_does_not_wait() {
    writer().run(&["--display", "plain", "--reject-all"]).exits(4).says("\nERROR");
}
