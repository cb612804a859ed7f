//! `llm-do runs requests`.

use llm_do_tests::{
    chat,
    dialects::{self, Dialect, Say},
    journal::three_deep,
    office,
    sandbox::Sandbox,
    server::{Response, Server},
};
use serde_json::{Value, json};

const FILES: &str = "toolsets: [filesystem_project_ro]";

fn shown(sandbox: &Sandbox, more: &[&str]) -> Value {
    let printed = sandbox.llm_do(&[&["runs", "requests", "last", "--json"], more].concat());
    serde_json::from_str(&printed.exits(0).stdout).unwrap()
}

/// Every request's body, in the order of the list.
fn bodies(sandbox: &Sandbox) -> Vec<String> {
    let body = |number: usize| {
        let printed = sandbox.llm_do(&["runs", "requests", "last", &number.to_string(), "--wire"]);
        assert_eq!(printed.stderr, "");
        printed.exits(0).stdout.trim_end().to_owned()
    };
    (1..=shown(sandbox, &[]).as_array().unwrap().len()).map(body).collect()
}

fn received(server: &Server) -> Vec<String> {
    server.requests().iter().map(|request| request.text.to_string()).collect()
}

#[test]
fn the_body_is_the_one_that_was_sent_in_each_dialect_after_the_project_is_gone() {
    for dialect in dialects::ALL {
        let server = dialect.saying([
            Say::calls(&[("read_file", json!({ "path": "notes.md" })), ("list_files", json!({}))]),
            Say::text(r#"{"done": true}"#),
        ]);
        let front =
            format!("{FILES}\ntemperature: 0.5\nagents_md: true\noutput_schema: {{type: object}}");
        let sandbox =
            dialect.sandbox(&front, &server).file("notes.md", "Näh").file("AGENTS.md", "Be brief.");
        sandbox.run(&["-a", "notes.md"]).exits(0);
        for file in ["main.agent", "notes.md", "AGENTS.md"] {
            std::fs::remove_file(sandbox.path(file)).unwrap();
        }
        assert_eq!(bodies(&sandbox), received(&server), "{dialect:?}");
    }
}

#[test]
fn failed_attempts_and_a_fallback_have_their_own_bodies() {
    let down = Response::error(503, "Overloaded").header("retry-after", "0");
    let first = chat::replying([chat::calls(&[("list_files", json!({}))]), down]);
    let second = Dialect::Anthropic.saying([Say::text("Done")]);
    let sandbox = Dialect::Anthropic
        .sandbox(&format!("{FILES}\nmodel: [lab:first, claude-sonnet-4-5]"), &second)
        .project(json!({ "providers": { "lab": { "base_url": first.url() } } }));
    sandbox.run(&["--max-retries", "1"]).exits(0);
    assert_eq!(bodies(&sandbox), [received(&first), received(&second)].concat());
    let list = shown(&sandbox, &[]);
    let statuses: Vec<_> = list.as_array().unwrap().iter().map(|it| &it["status"]).collect();
    assert_eq!(json!(statuses), json!(["replied", "failed", "failed", "replied"]));
    assert!(list[2]["error"].as_str().unwrap().contains("Overloaded"));
}

#[test]
fn a_setting_that_the_provider_refused_is_not_in_the_body() {
    let server = chat::server(|request| match request.body.get("temperature") {
        Some(_) => Response::error(400, "Unsupported parameter: temperature"),
        None => chat::text("Done"),
    });
    let sandbox = Sandbox::served("temperature: 0.5", &server);
    sandbox.run(&[]).exits(0);
    assert_eq!(bodies(&sandbox), received(&server)[1..]);
}

#[test]
fn the_requests_of_a_compaction_and_after_it_are_as_they_were_sent() {
    let server = chat::server(|request| match request.number {
        _ if request.text.contains("The record:") => {
            chat::events([chat::content("Read some."), chat::finish("stop")])
        }
        9.. => chat::events([chat::content("Done"), chat::finish("stop")]),
        page => {
            let function = json!({ "name": "read_file", "arguments": format!(r#"{{"path":"page","offset":{page}}}"#) });
            let call = json!({ "tool_calls": [{ "index": 0, "id": "1", "function": function }] });
            chat::events([chat::delta(call), chat::finish("tool_calls")])
        }
    });
    let sandbox = Sandbox::served("tools: [read_file]\ncontext_window: 3000", &server);
    let sandbox = sandbox.file("page", "word ".repeat(300));
    assert!(!sandbox.json(&[]).events("compaction_complete").is_empty());
    assert_eq!(bodies(&sandbox), received(&server));

    let (rerun, requests) = server.counting(|| sandbox.rerun("last", &[]));
    assert_eq!((rerun.answer(), requests), ("Done", 0));
}

#[test]
fn a_resumed_task_and_a_later_turn_are_numbered_from_one() {
    let server = office::model();
    let sandbox =
        office::project(&server, &[r#"call write_file {"path": "a", "content": "b"}"#, "say Done"]);
    sandbox.shown(&["run", ".", "Ann"]).exits(4);
    sandbox.resume("last", &["--approve-all"]).exits(0);
    assert_eq!(bodies(&sandbox), received(&server));

    sandbox.resume("last", &["Bob", "--approve-all"]).exits(0);
    assert_eq!(bodies(&sandbox), received(&server)[2..]);
    let messages = shown(&sandbox, &["1"])["messages"].take();
    let new: Vec<_> = messages.as_array().unwrap().iter().map(|it| it["new"] == true).collect();
    assert_eq!(new, [false, false, false, true, true]);
}

#[test]
fn a_nested_request_shows_all_that_the_model_was_sent() {
    let server = office::model();
    let sandbox = office::project(&server, &[r#"call writer {"input": "$input"}"#]);
    sandbox.instruct("writer", &["call stock {}", "say \u{1b}[31m$result"]);
    sandbox.shown(&["run", ".", "Ann"]).exits(0);
    sandbox.instruct("writer", &["say Something else"]);

    let list = sandbox.llm_do(&["runs", "requests", "last"]).exits(0).stdout;
    let rows: Vec<Vec<_>> = list.lines().map(|row| row.split_whitespace().collect()).collect();
    assert_eq!(rows[2][..6], ["2", "m2", "writer", "openai-chat:mock", "calls", "stock"]);
    assert_eq!(rows.len(), 5);

    let text = sandbox.llm_do(&["runs", "requests", "last", "3"]).exits(0).stdout;
    for part in [
        "Request 3  writer",
        "  call stock {}",
        "  mail: A tool.",
        "Result of stock",
        "· new\n  3 left",
        "Reply",
    ] {
        assert!(text.contains(part), "{part:?} is not in:\n{text}");
    }
    assert!(!text.contains('\u{1b}'));
    let request = shown(&sandbox, &["3"]);
    assert_eq!((&request["depth"], &request["tools"][1]["name"]), (&json!(1), &json!("stock")));
    let parts = request["tokens"].as_object().unwrap().values();
    let sum: u64 = parts.map(|part| part.as_u64().unwrap()).sum();
    assert!(sum.abs_diff(request["usage"]["input_tokens"].as_u64().unwrap()) <= 3);
}

#[test]
fn what_cannot_be_shown_is_explained() {
    let sandbox = three_deep(0);
    sandbox.run(&["--approve-all"]).exits(0);
    sandbox
        .llm_do(&["runs", "requests", "last", "1", "--wire"])
        .exits(2)
        .says("runs in this process");
    sandbox.llm_do(&["runs", "requests", "last", "0"]).exits(2).says("numbered from 1");

    std::fs::remove_dir_all(sandbox.path("../home/runs/attachments")).unwrap();
    assert!(shown(&sandbox, &["1"])["missing"].as_str().unwrap().contains("only the names"));
}

#[test]
fn the_tools_are_stored_once_and_go_with_their_last_run() {
    let server = office::model();
    let sandbox = office::project(&server, &["say Hello"]);
    let runs = [(); 2].map(|()| sandbox.shown(&["run", ".", "Ann"]).id().to_owned());
    let stored = || std::fs::read_dir(sandbox.path("../home/runs/attachments")).unwrap().count();
    assert_eq!(stored(), 1);
    assert!(!sandbox.journal(&runs[0]).contains("A tool."));
    for (run, left) in runs.iter().zip([1, 0]) {
        sandbox.llm_do(&["runs", "rm", run]).exits(0);
        assert_eq!(stored(), left);
    }
}
