//! A run that waits for a person is not shown as an error.

use llm_do_tests::sandbox::Sandbox;
use serde_json::json;

fn writer() -> Sandbox {
    let call = json!({ "tool": "write_file", "args": { "path": "a.txt", "content": "a" } });
    Sandbox::scripted(
        "tools: [write_file]",
        json!([{ "turn": 1, "calls": [call] }, { "text": "Done" }]),
    )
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

#[test]
fn its_timeline_says_that_it_waits() {
    let sandbox = writer();
    sandbox.run(&[]).exits(4);
    let text = sandbox.llm_do(&["runs", "show", "last"]).exits(0).stdout;
    assert!(text.contains("⋯ waiting: main") && text.contains("⋯ waiting: write_file"), "{text}");
    sandbox.llm_do(&["runs", "show", "last", "--html", "page.html"]).exits(0);
    let page = sandbox.read("page.html").unwrap();
    assert!(page.contains("waiting: write_file") && !page.contains("<h3>Error"), "{page}");
}

#[test]
fn its_timeline_stops_saying_so_once_it_is_cancelled() {
    let sandbox = writer();
    sandbox.run(&[]).exits(4);
    sandbox.llm_do(&["runs", "cancel", "last"]).exits(0);
    let text = sandbox.llm_do(&["runs", "show", "last"]).exits(0).stdout;
    assert!(text.contains("⋯ write_file") && !text.contains("waiting"), "{text}");
}

#[test]
fn it_is_listed_as_paused_once_it_has_been_answered() {
    let sandbox = writer();
    sandbox.run(&[]).exits(4);
    sandbox.llm_do(&["runs", "approve", "last"]).exits(0);
    let text = sandbox.llm_do(&["runs", "list"]).exits(0).stdout;
    assert!(text.contains("paused") && !text.contains("error"), "{text}");
}

#[test]
fn a_batch_does_not_call_a_row_that_waits_an_error() {
    let sandbox = writer().file("rows.jsonl", "{\"input\": \"Go\"}\n");
    let batch = sandbox.llm_do(&["batch", "main.agent", "rows.jsonl", "-o", "out.jsonl"]).exits(4);
    let said = batch.says("? row 1").says("1 waiting").stderr;
    assert!(!said.contains("error") && !said.contains("fail"), "{said}");
}
