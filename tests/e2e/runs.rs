//! The agent loop, as its displays show it.

use llm_do_tests::{chat, protocol::EVENT_SCHEMA, sandbox::Sandbox};
use serde_json::json;

use crate::{assert_error, calling};

const FILES: &str = "toolsets: [filesystem_project]";

fn reading_notes() -> Sandbox {
    let replies = json!([
        { "turn": 1, "calls": [{ "tool": "read_file", "args": { "path": "notes.md" } }], "usage": { "input_tokens": 100, "output_tokens": 25 } },
        { "match": "Buy milk", "reasoning": "Easy.", "text": "Buy milk.", "usage": { "input_tokens": 200, "output_tokens": 50 } },
    ]);
    Sandbox::scripted(&format!("{FILES}\ncontext_window: 1000"), replies)
        .file("notes.md", "Buy milk")
}

/// Without the durations, which vary.
fn timeless(text: &str) -> String {
    let is_time =
        |word: &str| word.starts_with(|first: char| first.is_ascii_digit()) && word.ends_with('s');
    let lines = text.lines().map(|line| {
        line.split(' ')
            .map(|word| if is_time(word) { "T" } else { word })
            .collect::<Vec<_>>()
            .join(" ")
    });
    lines.collect::<Vec<_>>().join("\n")
}

#[test]
fn json_tells_the_whole_story_in_order() {
    let run = reading_notes().json(&[]).exits(0);
    let expected = "run.status agent_start user_message model_request usage run.context step_start tool_call tool_result \
        step_complete model_request reasoning_delta text_delta text_delta text usage run.context agent_complete final run.status";
    assert_eq!(run.outline().join(" "), expected);
    let context: Vec<_> = run
        .lines
        .iter()
        .filter_map(|line| line["params"]["context_left_percent"].as_u64())
        .collect();
    assert_eq!((context, &run.last()["usage"]["input_tokens"]), (vec![87, 75], &json!(300)));
    assert_eq!(run.process.stderr, "");
}

#[test]
fn the_event_schema_refuses_a_line_that_is_wrong() {
    let line = reading_notes().json(&[]).lines[6].clone();
    for (pointer, wrong) in [
        ("/jsonrpc", json!("1")),
        ("/method", json!("run.context")),
        ("/params/seq", json!("6")),
        ("/params/event/step_number", json!(null)),
    ] {
        let mut line = line.clone();
        *line.pointer_mut(pointer).unwrap() = wrong;
        assert!(!EVENT_SCHEMA.is_valid(&line), "{line}");
    }
}

#[test]
fn plain_puts_the_answer_on_stdout_and_the_rest_on_stderr() {
    let run = reading_notes().run(&[]).exits(0);
    assert_eq!(run.stdout, "Buy milk.\n");
    let expected = "RUNNING
RUNNING · ctx=87%
[main] → read_file notes.md
RUNNING · tool=read_file · step=1 · ctx=87%
[main] ✓ read_file notes.md → Buy milk
last: read_file · ok · T
RUNNING · ctx=87%
RUNNING · ctx=75%
COMPLETED · ctx=75% · T · 1 step · 300 in · 75 out";
    assert_eq!(timeless(&run.stderr), expected);
}

#[test]
fn each_verbosity_adds_to_stderr_only() {
    let sandbox = reading_notes();
    let stderr = |flags: &[&str]| {
        let run = sandbox.run(flags).exits(0);
        assert_eq!(run.stdout, "Buy milk.\n");
        assert!(!run.stderr.contains('\x1b'));
        run.stderr
    };
    assert_eq!((stderr(&["-q"]), stderr(&["--headless"])), (String::new(), String::new()));
    assert!(stderr(&["--display", "rich"]).contains("last: read_file"));
    let detailed = stderr(&["--headless", "-v"]);
    assert!(detailed.contains("\"total_chars\": 8") && !detailed.contains("Easy."));
    assert!(stderr(&["-vv"]).contains("\n[main] thinking: Easy.\n[main] Buy milk.\n"));
    let log = stderr(&["--debug"]);
    assert!(
        log.contains("run{id=")
            && log.contains(":agent{name=\"main\" depth=0}:tool{name=\"read_file\" step_id=s1}"),
        "{log}"
    );
}

#[test]
fn a_failed_run_fails_in_every_display_and_has_no_answer() {
    let sandbox = Sandbox::scripted("", json!([{ "text": "Half of", "error": "The model broke" }]));
    for flags in [&["--display", "plain"][..], &["--display", "rich"], &["-q"], &["-vv"]] {
        assert_eq!(sandbox.run(flags).exits(1).says("error: The model broke").stdout, "");
    }
    assert_eq!(sandbox.json(&[]).exits(1).each("agent_complete", "status"), json!(["error"]));
    Sandbox::scripted("", json!([{ "turn": 2 }]))
        .json(&[])
        .fails(1, &["no reply for turn 1 of agent `main`"]);
}

#[test]
fn bad_calls_go_back_to_the_model_in_its_order() {
    let calls = [
        ("read_file", json!({ "path": "missing" })),
        ("teleport", json!({})),
        ("read_file", json!({ "path": 5, "size": 1 })),
    ];
    let server = chat::replying([chat::calls(&calls), chat::text("Sorry")]);
    let run = Sandbox::served(FILES, &server).json(&[]).exits(0);
    assert_eq!(run.each("step_complete", "reason"), json!(["failed", "failed", "failed"]));
    assert!(!run.outline().contains(&"run.context"), "the window is unknown");
    for (position, part) in
        ["no such file", "no tool named `teleport`", "`path`: value is not of type \"string\""]
            .into_iter()
            .enumerate()
    {
        assert_error(run.results()[position], part);
        assert!(
            server.requests()[1].body["messages"][3 + position]["content"]
                .as_str()
                .unwrap()
                .contains(part)
        );
    }
}

#[test]
fn history_only_grows_and_max_turns_ends_it() {
    let server = chat::server(|request| {
        chat::calls(&[("read_file", json!({ "path": request.number.to_string() }))])
    });
    let sandbox = Sandbox::served(FILES, &server).project(json!({ "runtime": { "max_turns": 2 } }));
    sandbox.json(&["--max-turns", "4"]).fails(3, &["max_turns (4)", "--max-turns"]);
    let requests = server.requests();
    assert_eq!(requests.len(), 4);
    for pair in requests.windows(2) {
        assert!(
            pair[1].body["messages"]
                .as_array()
                .unwrap()
                .starts_with(pair[0].body["messages"].as_array().unwrap())
        );
        assert_eq!(pair[0].body["tools"], pair[1].body["tools"]);
    }
    sandbox.json(&[]).fails(3, &["max_turns (2)"]);
}

#[test]
fn before_steps_go_in_front_of_the_input_and_their_tool_is_not_offered() {
    let server = chat::replying([chat::text("Hi")]);
    let before = "before:\n- {tool: read_file, args: {path: $input}}\n- {tool: read_file, args: {path: the $input}}\n- {tool: read_file, args: {path: $$input}}";
    let run = Sandbox::served(before, &server).file("Go", "The rules").json(&[]).exits(0);
    assert_eq!(
        run.each("tool_call", "args"),
        json!([{ "path": "Go" }, { "path": "the $input" }, { "path": "$input" }])
    );
    let body = &server.requests()[0].body;
    let message = body["messages"][1]["content"].as_str().unwrap();
    assert!(
        message.starts_with("<read_file>\n{\"content\":\"The rules\"")
            && message.ends_with("\n\nGo"),
        "{message}"
    );
    assert_eq!((body.get("tools"), run.each("user_message", "content")), (None, json!(["Go"])));
}

#[test]
fn a_write_follows_the_approval_mode() {
    let calls = [
        ("write_file", json!({ "path": "out.txt", "content": "Hi" })),
        ("read_file", json!({ "path": "out.txt" })),
    ];
    let sandbox = Sandbox::scripted(FILES, calling(&calls));
    for flags in [&[][..], &["--reject-all"]] {
        let run = sandbox.json(flags).fails(4, &["write_file"]);
        assert_eq!(run.each("step_complete", "reason"), json!(["needs_approval", "cancelled"]));
    }
    let sandbox = sandbox.project(
        json!({ "runtime": { "approval_mode": "reject_all", "return_permission_errors": true } }),
    );
    assert_eq!(sandbox.json(&[]).exits(0).events("step_complete")[0]["reason"], "denied");
    assert_eq!(sandbox.read("out.txt"), None);
    assert_eq!(sandbox.json(&["--approve-all"]).exits(0).results()[1]["result"]["content"], "Hi");
}

#[test]
fn control_sequences_stay_out_of_progress_and_json() {
    let hostile = "a\x1b[2J\u{9b}1m\x1b]0;title\x07b\u{2028}";
    let replies = json!([{ "turn": 1, "calls": [{ "tool": hostile, "args": { "path": hostile } }] }, { "text": hostile }]);
    let sandbox = Sandbox::scripted(FILES, replies);
    let plain = sandbox.run(&["-vv"]).exits(0);
    assert_eq!(plain.stdout, format!("{hostile}\n"), "a pipe gets the answer as it is");
    let json = sandbox.json(&[]);
    assert_eq!(json.answer(), hostile);
    assert!(![plain.stderr, json.process.stdout].concat().contains(['\x1b', '\u{9b}', '\x07']));
}
