//! Long runs, in every dialect, within their window.

use std::sync::{
    Arc,
    atomic::{AtomicUsize, Ordering::SeqCst},
};

use llm_do_tests::{
    chat,
    dialects::{ALL, Dialect, Say},
    protocol::JsonRun,
    sandbox::Sandbox,
    server::Response,
};
use serde_json::json;

use crate::assert_error;

const FILES: &str = "toolsets: [filesystem_project_ro]";

/// Reads a different piece of a file on each of `turns` turns, and sums up when it is asked to.
fn long_run(dialect: Dialect, window: u64, turns: usize, frontmatter: &str) -> (JsonRun, usize) {
    let (taken, accepted) = (AtomicUsize::new(0), Arc::new(AtomicUsize::new(0)));
    let counter = accepted.clone();
    let server = dialect.serve(window, move |request| {
        counter.fetch_add(1, SeqCst);
        let body = request.body.to_string();
        if body.contains("You summarise") {
            return Say::text(&"The story so far. ".repeat(400));
        }
        let turn = taken.fetch_add(1, SeqCst) + 1;
        assert!(
            body.contains("You are main.")
                && body.contains("Go")
                && (turn == 1 || body.contains(&format!("line {:05}", (turn - 1) * 10)))
        );
        let size = if turn % 50 == 7 { 100_000 } else { 200 + turn * 37 % 1500 };
        let read =
            ("read_file", json!({ "path": "long", "offset": turn * 110, "max_chars": size }));
        if turn < turns { Say::calls(&[read]) } else { Say::text("Done") }
    });
    let text: String = (0..20_000).map(|line| format!("line {line:05}\n")).collect();
    let run = dialect
        .sandbox(&format!("{FILES}\n{frontmatter}"), &server)
        .file("long", text)
        .json(&["--max-turns", "500"])
        .exits(0);
    (run, server.requests().len() - accepted.load(SeqCst))
}

#[test]
fn five_hundred_turns_fit_8000_tokens_with_no_request_refused() {
    for dialect in ALL {
        let (run, refused) = long_run(dialect, 8000, 500, "context_window: 8000");
        let compactions = run.each("compaction_complete", "compacted");
        assert_eq!(
            (refused, run.results().len(), run.each("text", "content")),
            (0, 499, json!(["Done"])),
            "{dialect:?}"
        );
        assert!(
            (20..150).contains(&compactions.as_array().unwrap().len())
                && !compactions.to_string().contains("false")
        );
    }
}

#[test]
fn a_window_that_is_smaller_than_believed_is_learnt_from_the_overflow() {
    for dialect in ALL {
        let (run, refused) = long_run(dialect, 30_000, 120, "");
        assert!(
            (1..=4).contains(&refused) && !run.events("compaction_start").is_empty(),
            "{dialect:?}: {refused}"
        );
    }
}

#[test]
fn a_result_that_is_too_large_is_cut_with_the_way_to_read_on() {
    let server = Dialect::Chat.saying([
        Say::calls(&[("read_file", json!({ "path": "long", "offset": 5 }))]),
        Say::text("Done"),
    ]);
    let run = Dialect::Chat
        .sandbox(&format!("{FILES}\ncontext_window: 3000"), &server)
        .file("long", "語".repeat(9000))
        .json(&[])
        .exits(0);
    let read = server.requests()[1].body["messages"][3]["content"].as_str().unwrap().to_owned();
    assert!(
        read.contains(&format!("call again with offset={} ", 5 + read.matches('語').count())),
        "{read}"
    );
    assert_eq!(run.results()[0]["result"]["chars_read"], 8995, "readers get it whole");
}

#[test]
fn compaction_is_shown_never_loops_and_is_not_done_for_a_last_answer() {
    let server = Dialect::Chat.serve(u64::MAX, |request| Say {
        text: "word ".repeat(300),
        ..Say::calls(&[("read_file", json!({ "path": request.number.to_string() }))])
    });
    let sandbox =
        |window| Dialect::Chat.sandbox(&format!("{FILES}\ncontext_window: {window}"), &server);
    sandbox(50).json(&[]).fails(1, &["no room to work in a window of 50"]);
    assert!(server.requests().is_empty());
    sandbox(600).json(&[]).fails(1, &["no room to work"]);
    sandbox(3000)
        .run(&["--max-turns", "9"])
        .exits(3)
        .says("compacting the context…")
        .says("compacted the context");

    let server = Dialect::Chat.saying([Say::text(&"word ".repeat(5000))]);
    assert!(
        Dialect::Chat
            .sandbox("context_window: 1000", &server)
            .json(&[])
            .exits(0)
            .events("compaction_start")
            .is_empty()
    );
}

#[test]
fn a_child_compacts_too_and_a_summary_that_fails_says_so() {
    let server = chat::server(|request| {
        match request.body["messages"][0]["content"].as_str().unwrap() {
            "You are main." if request.number == 0 => {
                chat::calls(&[("child", json!({ "input": "Read" }))])
            }
            "You are main." => chat::text("Done"),
            "You are child." => {
                let call = json!({ "function": { "name": "read_file", "arguments": json!({ "path": "long", "offset": request.number }).to_string() } });
                chat::events([chat::delta(json!({ "tool_calls": [call] }))])
            }
            _ => Response::json(400, json!({ "error": "No summaries" })),
        }
    });
    let sandbox = Sandbox::served("toolsets: [child]", &server)
        .agent("child", &format!("{FILES}\ncontext_window: 4000"));
    let run = sandbox.file("long", "x".repeat(2000)).json(&[]).exits(0);
    assert_eq!(run.each("compaction_complete", "compacted"), json!([false]));
    assert_error(run.results()[0], "No summaries");
}
