//! The slips of a weak model: mended where their meaning is certain, and sent back where it is not.

use std::process::Stdio;

use llm_do_tests::{
    chat,
    dialects::{self, Dialect, End, Say},
    process::Running,
    protocol::JsonRun,
    sandbox::Sandbox,
};
use serde_json::{Value, json};

use crate::{assert_error, respond};

const FILES: &str = "toolsets: [filesystem_project]";
const RATING: &str =
    "output_schema: {type: object, properties: {stars: {type: integer}}, required: [stars]}";
const CALL: &str = r#"{"name": "read_file", "arguments": {"path": "notes"}}"#;

/// A run whose model sends each of these texts in turn, a letter at a time.
fn spelling(frontmatter: &str, texts: &[&str]) -> (JsonRun, Vec<Value>) {
    let spell = |text: &&str| {
        let letters = text.chars().map(|letter| chat::content(&letter.to_string()));
        chat::events(letters.chain([chat::finish("stop"), chat::usage(10, 5)]))
    };
    let server = chat::replying(texts.iter().map(spell).collect::<Vec<_>>());
    let run = Sandbox::served(frontmatter, &server).file("notes", "tea").json(&[]);
    (run, server.requests().into_iter().map(|request| request.body).collect())
}

fn streamed(run: &JsonRun, kind: &str) -> String {
    run.events(kind).iter().map(|event| event["delta"].as_str().unwrap()).collect()
}

#[test]
fn thinking_in_the_text_is_reasoning() {
    let (run, _) = spelling("", &["\n<think>Is 1 < 2?</think>\n\nYes."]);
    assert_eq!(
        (run.answer(), &*streamed(&run, "text_delta"), &*streamed(&run, "reasoning_delta")),
        ("Yes.", "Yes.", "Is 1 < 2?")
    );
    assert_eq!(run.each("repair", "kind"), json!(["thinking"]));

    let (run, _) = spelling(RATING, &[r#"<think>{"stars": 1}?</think>{"stars": 4}"#]);
    assert_eq!(serde_json::from_str::<Value>(run.answer()).unwrap(), json!({ "stars": 4 }));

    for text in ["Models write <think>…</think> first.", "<thinker>", "<th"] {
        let (run, _) = spelling("", &[text]);
        assert_eq!(
            (run.answer(), &*streamed(&run, "text_delta"), run.events("repair").len()),
            (text, text, 0)
        );
    }
}

#[test]
fn json_in_a_code_fence_is_the_answer() {
    let (run, requests) = spelling(RATING, &["```json\n{\"stars\": 4}\n```"]);
    assert_eq!(serde_json::from_str::<Value>(run.answer()).unwrap(), json!({ "stars": 4 }));
    assert_eq!((run.each("repair", "kind"), requests.len()), (json!(["answer"]), 1));
}

const LABELS: &str = "output_schema: {properties: {label: {enum: [fraud, card, loan, fees, other]}}, required: [label]}";

#[test]
fn a_wrong_label_is_told_every_choice_and_is_shown_in_the_error() {
    let (run, requests) = spelling(LABELS, &[r#"{"label": "theft"}"#; 3]);
    let choices = r#"`label`: value is not one of "fraud", "card", "loan", "fees", "other""#;
    let told = &requests[1]["messages"].as_array().unwrap().last().unwrap()["content"];
    assert!(told.as_str().unwrap().contains(choices), "{told}");
    let error = run.exits(1).last()["error"]["message"].as_str().unwrap().to_owned();
    assert!(
        error.ends_with(&format!(r#"{choices}. The model answered: {{"label": "theft"}}"#)),
        "{error}"
    );
}

#[test]
fn a_label_in_another_letter_case_is_mended_without_a_request() {
    let (run, requests) = spelling(LABELS, &[r#"{"label": "Fraud"}"#]);
    assert_eq!((run.answer(), requests.len()), (r#"{"label":"fraud"}"#, 1));
    assert_eq!(run.each("repair", "detail"), json!([r#""Fraud" in `label` is taken as "fraud""#]));

    let (run, requests) = spelling("output_schema: {enum: [us, US]}", &[r#""Us""#, r#""US""#]);
    assert_eq!((run.answer(), requests.len()), (r#""US""#, 2));
}

#[test]
fn a_call_written_as_text_is_made_with_a_warning() {
    for text in [
        CALL.to_owned(),
        format!("<tool_call>\n{CALL}\n</tool_call>"),
        format!("<think>Hm</think>[{CALL}]"),
    ] {
        let (run, requests) = spelling(FILES, &[&text, "Tea"]);
        assert_eq!((run.answer(), &*streamed(&run, "text_delta")), ("Tea", "Tea"));
        assert_eq!(
            (run.each("tool_call", "args"), run.events("warning").len()),
            (json!([{ "path": "notes" }]), 1)
        );
        assert_eq!(run.events("repair").last().unwrap()["kind"], "tool_call");
        assert_eq!(requests[1]["messages"][3]["role"], "tool");
    }
    for dialect in dialects::ALL {
        let server = dialect.saying([Say::text(CALL), Say::text("Tea")]);
        let run = dialect.sandbox(FILES, &server).file("notes", "tea").json(&[]);
        assert_eq!((run.answer(), run.results().len()), ("Tea", 1), "{dialect:?}");
    }
}

#[test]
fn text_that_only_may_be_a_call_is_never_run() {
    let fenced = format!("```json\n{CALL}\n```");
    for text in
        [&fenced, &CALL[..CALL.len() - 1], &format!("I will now <tool_call>{CALL}</tool_call>")]
    {
        let (run, requests) = spelling(FILES, &[text]);
        assert_eq!((run.answer(), run.results().len(), requests.len()), (text, 0, 2));
        assert!(
            requests[1]["messages"][3]["content"]
                .as_str()
                .unwrap()
                .contains("`read_file` was not called")
        );
    }
    let unoffered = CALL.replace("read_file", "shell");
    let (run, requests) = spelling(FILES, &[&unoffered]);
    assert_eq!(
        (run.answer(), streamed(&run, "text_delta"), requests.len()),
        (&*unoffered, unoffered.clone(), 1)
    );
}

#[test]
fn a_call_that_the_output_limit_cut_is_not_repaired() {
    let server = Dialect::Chat.saying([Say::text(CALL).ending(End::Length)]);
    let run = Dialect::Chat.sandbox(FILES, &server).json(&[]);
    assert!(run.results().is_empty() && run.events("repair").is_empty());

    let sloppy = Say::calls(&[("read_file", json!({ "path": "notes", "max_chars": "2" }))]);
    let server = Dialect::Chat.saying([sloppy.ending(End::Length), Say::text("Done")]);
    let run = Dialect::Chat.sandbox(FILES, &server).file("notes", "tea").json(&[]);
    assert!(
        run.events("repair").is_empty()
            && run.results().iter().all(|result| result["is_error"] == true)
    );
}

#[test]
fn arguments_get_the_type_that_the_schema_makes_certain() {
    let calls = [
        ("read_file", json!({ "path": "notes", "max_chars": "2", "offset": null })),
        ("read_file", json!({ "path": "notes", "max_chars": "a few" })),
    ];
    let server = chat::replying([chat::calls(&calls), chat::text("Done")]);
    let sandbox = Sandbox::served(FILES, &server).file("notes", "tea");
    let run = sandbox.json(&[]).exits(0);
    assert_eq!(run.events("tool_call")[0]["args"], json!({ "path": "notes", "max_chars": 2 }));
    assert_eq!(
        (&run.results()[0]["is_error"], run.each("repair", "kind")),
        (&json!(false), json!(["arguments"]))
    );
    assert_error(run.results()[1], "max_chars");
    sandbox
        .llm_do(&["runs", "replay", "last"])
        .exits(0)
        .says("repaired: in the call of `read_file`, `max_chars` is taken as a number");
}

#[test]
fn an_approval_shows_the_arguments_that_are_used() {
    let parameters = json!({ "type": "object", "properties": { "count": { "type": "integer" } } });
    let sandbox = Sandbox::scripted(
        "tools: [order]",
        crate::calling(&[("order", json!({ "count": "12" }))]),
    )
    .project(
        json!({ "commands": { "order": { "run": ["tee", "ordered"], "parameters": parameters } } }),
    );
    let mut running = Running::start(
        sandbox.run_command(&["--display", "json", "--control", "stdin"]).stdin(Stdio::piped()),
    );
    let mut stdin = running.take_stdin();
    running.wait_for("approval_request");
    respond(&mut stdin, json!({ "approval_id": "a1", "approved": true }));
    let run = JsonRun::checked(running.finish()).exits(0);
    assert_eq!(run.each("approval_request", "args"), json!([{ "count": 12 }]));
    assert_eq!(sandbox.read("ordered").unwrap().trim(), r#"{"count":12}"#);
}
