//! A `shell` call that ends before its command does.

use llm_do_tests::sandbox::Sandbox;
use serde_json::{Value, json};

use crate::calling;

/// The row of a batch whose agent makes this one call.
fn row_after(args: Value) -> Value {
    let sandbox = Sandbox::scripted("toolsets: [shell]", calling(&[("shell", args)]))
        .file("rows.jsonl", "{\"input\": \"Go\"}\n");
    sandbox
        .llm_do(&["batch", "main.agent", "rows.jsonl", "-o", "out.jsonl", "--approve-all"])
        .exits(0);
    sandbox.json_lines("out.jsonl").remove(0)
}

fn is_marked(row: &Value) -> bool {
    row.to_string()
        .contains("a call of `shell` was interrupted, and may or may not have taken effect")
}

#[test]
fn a_command_that_times_out_marks_its_row() {
    let row = row_after(json!({ "command": "touch a; sleep 20", "timeout": 0.5 }));
    assert!(is_marked(&row), "{row}");
}

#[test]
fn a_command_that_is_killed_marks_its_row() {
    let row = row_after(json!({ "command": "touch a; kill -9 $$" }));
    assert!(is_marked(&row), "{row}");
}

#[test]
fn a_command_that_fails_by_itself_does_not() {
    for code in [1, 129] {
        let row = row_after(json!({ "command": format!("touch a; exit {code}") }));
        assert!(!is_marked(&row), "{row}");
    }
}
