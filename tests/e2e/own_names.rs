//! A project's own name wins over a built-in one.

use llm_do_tests::sandbox::Sandbox;
use serde_json::json;

use crate::{call, mcp::awkward};

#[test]
fn an_agent_wins_over_a_built_in_toolset() {
    let sandbox =
        Sandbox::default().agent("main", "toolsets: [web]").agent("web", "description: Ours.");
    let run = crate::call_all(&sandbox, &[("web", json!({ "input": "Hi" }))]);
    assert_eq!(run.results()[0]["result"], "Done");
}

#[test]
fn a_command_wins_over_a_tool_of_a_built_in_toolset() {
    let command = json!({ "description": "Reads.", "run": ["echo", "ours"] });
    let sandbox = Sandbox::default()
        .agent("main", "toolsets: [filesystem_project]\ntools: [read_file]")
        .project(json!({ "commands": { "read_file": command } }));
    assert_eq!(call(&sandbox, "read_file", json!({})), "ours");
}

#[test]
fn a_server_of_the_users_does_not_replace_a_built_in_toolset() {
    let sandbox = Sandbox::default().agent("main", "toolsets: [code]").file("a.txt", "");
    sandbox.write("../config.json", json!({ "mcpServers": { "code": awkward(&[]) } }).to_string());
    let config = sandbox.path("../config.json");
    let sandbox = sandbox.env("LLM_DO_CONFIG", config.to_str().unwrap());
    assert_eq!(call(&sandbox, "glob", json!({ "pattern": "*.txt" })), "a.txt");
}
