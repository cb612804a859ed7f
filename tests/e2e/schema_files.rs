//! Schemas that refer to other files.

use llm_do_tests::{chat, sandbox::Sandbox, server::Server};
use serde_json::json;

const OUTPUT: &str =
    "output_schema: {properties: {label: {$ref: 'labels.json#/$defs/label'}}, required: [label]}";

fn labels(labels: &[&str]) -> String {
    json!({ "$defs": { "label": { "enum": labels } } }).to_string()
}

fn answering(answers: &[&str]) -> Server {
    let reply = |text: &&str| chat::events([chat::content(text), chat::finish("stop")]);
    chat::replying(answers.iter().map(reply).collect::<Vec<_>>())
}

#[test]
fn the_model_is_sent_what_a_file_says_and_is_held_to_it() {
    let server = answering(&[r#"{"label": "loan"}"#, r#"{"label": "card"}"#]);
    let sandbox = Sandbox::served(OUTPUT, &server).file("labels.json", labels(&["card", "fees"]));
    assert_eq!(sandbox.json(&[]).answer(), r#"{"label":"card"}"#);
    let sent = server.requests()[0].body["messages"][0]["content"].to_string();
    assert!(sent.contains("fees") && !sent.contains("labels.json"), "{sent}");
}

#[test]
fn an_input_is_checked_through_files_that_refer_to_each_other() {
    let server = answering(&["Done"]);
    let sandbox = Sandbox::served("input_schema: schemas/folder.yaml", &server)
        .file("schemas/folder.yaml", "properties: {entries: {items: {$ref: parts/entry.json}}}")
        .file(
            "schemas/parts/entry.json",
            r#"{"anyOf": [{"type": "string"}, {"$ref": "../folder.yaml"}]}"#,
        );
    let run = |input: &str| sandbox.llm_do(&["run", "main.agent", "--input-json", input]);
    let refused = run(r#"{"entries": [{"entries": [7]}]}"#);
    assert!(
        refused.code != Some(0) && refused.stderr.contains("`entries/0`"),
        "{}",
        refused.stderr
    );
    run(r#"{"entries": [{"entries": ["a"]}]}"#).exits(0);
}

#[test]
fn a_batch_runs_its_rows_again_when_a_referred_file_changes() {
    let server = answering(&[r#"{"label": "card"}"#, r#"{"label": "loan"}"#]);
    let sandbox = Sandbox::served(OUTPUT, &server)
        .file("labels.json", labels(&["card"]))
        .file("rows.csv", "input\nHello\n");
    let batch = || sandbox.llm_do(&["batch", "main.agent", "rows.csv", "-o", "out.jsonl"]).exits(0);
    batch();
    batch().says("No row to run");
    sandbox.write("labels.json", labels(&["loan"]));
    batch().says("labels.json");
    assert_eq!(sandbox.json_lines("out.jsonl")[0]["output"], json!({ "label": "loan" }));
}

#[test]
fn a_reference_that_cannot_be_followed_says_why() {
    let server = answering(&[]);
    let url = format!("{}/labels.json", server.url());
    for (reference, why) in [
        ("gone.json", "gone.json: there is no such file"),
        ("labels.json#/$defs/other", "labels.json has nothing at `#/$defs/other`"),
        ("broken.json", "broken.json:1"),
        (&url, "llm-do fetches no schema"),
    ] {
        let sandbox = Sandbox::served(&format!("output_schema: {{$ref: '{reference}'}}"), &server)
            .file("labels.json", labels(&["card"]))
            .file("broken.json", "{]");
        let checked = sandbox.llm_do(&["check", "main.agent"]);
        assert!(checked.code != Some(0) && checked.stderr.contains(why), "{}", checked.stderr);
    }
    assert!(server.requests().is_empty());
}
