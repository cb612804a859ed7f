//! An agent's variables, from flags, batch columns and eval cases.

use llm_do_tests::{chat, sandbox::Sandbox, server::Server};
use serde_json::json;

use crate::system_of;

const AGENT: &str = "---\nvariables: {tone: polite, customer: null, limit: 3}\n---\nBe {{tone}} to {{ customer }}, {{limit}} times. {\"a\": {\"b\": 1}}\n";

fn echoing() -> (Server, Sandbox) {
    let model = chat::server(|request| chat::text(&system_of(request)));
    let sandbox = Sandbox::served("", &model).file("main.agent", AGENT);
    (model, sandbox)
}

#[test]
fn a_value_is_text_and_lasts_for_the_conversation() {
    let (model, sandbox) = echoing();
    sandbox.json(&[]).fails(2, &["`customer`", "--var customer="]);
    sandbox.json(&["--var", "custmer=x"]).fails(2, &["did you mean `customer`?"]);
    sandbox.run(&["--var", "customer"]).exits(2).says("tone=polite");
    assert!(model.requests().is_empty());
    let expected = r#"Be polite to {{tone}}=$1, 3 times. {"a": {"b": 1}}"#;
    assert_eq!(sandbox.json(&["--var", "customer={{tone}}=$1"]).exits(0).answer(), expected);
    assert_eq!(
        sandbox.resume("last", &["More", "--var", "limit=4"]).exits(0).answer(),
        expected.replace('3', "4")
    );

    let sandbox = sandbox.file("main.agent", "---\n---\nKeep {{tone}}.");
    assert_eq!(sandbox.json(&[]).exits(0).answer(), "Keep {{tone}}.");
}

#[test]
fn a_variable_is_filled_into_the_arguments_of_before_and_stays_text() {
    let frontmatter = "variables: {user: null}\nbefore:\n- {tool: read_file, args: {path: 'notes/{{user}}.md'}}\n- {tool: shell, args: {command: 'echo {{user}} {{usr}}'}}";
    let sandbox = Sandbox::scripted(frontmatter, json!([{ "text": "Done" }]));
    let sandbox = sandbox.file("notes/$input; b.md", "Of a user");
    let run = sandbox.json(&["--var", "user=$input; b", "--approve-all"]).exits(0);
    assert_eq!(run.results()[0]["result"]["content"], "Of a user");
    assert_eq!(run.results()[1]["result"]["stdout"], "$input; b {{usr}}\n");
    sandbox.llm_do(&["check", "main.agent"]).says("`{{usr}}` stays as it is");
}

#[test]
fn a_childs_missing_value_is_found_before_any_request() {
    let (model, sandbox) = echoing();
    sandbox
        .file("child.agent", AGENT)
        .agent("main", "toolsets: [child]")
        .json(&[])
        .fails(2, &["`child`", "`customer`"]);
    assert!(model.requests().is_empty());
}

#[test]
fn batch_columns_and_eval_cases_set_variables() {
    let (model, sandbox) = echoing();
    let sandbox = sandbox
        .file("gap.csv", "input,customer\nGo,a shop\nGo,\n")
        .file("rows.csv", "Input;Customer;Tone\nGo;a shop;curt\nGo;a bank;\n");
    sandbox
        .llm_do(&["batch", "main.agent", "gap.csv", "-o", "gap.jsonl"])
        .exits(2)
        .says("line 3")
        .says("`customer`");
    assert!(model.requests().is_empty());
    sandbox
        .llm_do(&["batch", "main.agent", "rows.csv", "-o", "out.jsonl", "--var", "tone=warm"])
        .exits(0);
    let rows = sandbox.json_lines("out.jsonl");
    let starts: Vec<_> =
        rows.iter().map(|row| row["output"].as_str().unwrap().split(',').next().unwrap()).collect();
    assert_eq!(starts, ["Be curt to a shop", "Be warm to a bank"]);

    let own = json!({ "input": "Go", "variables": { "customer": "a zoo", "limit": 9 }, "expect": [{ "contains": "a zoo, 9 times" }] });
    let of_data = json!({ "data": "../rows.csv", "expect": [{ "contains": "to {{customer}}," }] });
    sandbox.write("evals/a.yaml", json!({ "cases": [own, of_data] }).to_string());
    sandbox.llm_do(&["eval", "main.agent"]).exits(0);
    sandbox.write(
        "evals/a.yaml",
        json!({ "cases": [{ "input": "Go", "expect": [{ "contains": "x" }] }] }).to_string(),
    );
    sandbox.llm_do(&["eval", "main.agent"]).exits(2).says("`customer`");
}
