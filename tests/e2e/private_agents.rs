//! Clients reach only the agents that are served: not a `private` one, and with `--agent` no other.

use std::{io::Write, process::Stdio};

use llm_do_tests::{
    process::Running,
    sandbox::Sandbox,
    served::{Served, json_reply, output_text},
};
use serde_json::{Value, json};

/// `main` calls `pay`, which has this frontmatter.
fn pipeline(pay: &str) -> Sandbox {
    let replies = json!([
        { "agent": "main", "turn": 1, "calls": [{ "tool": "pay", "args": { "input": "12" } }] },
        { "agent": "pay", "text": "Paid" },
        { "text": "$result" },
    ]);
    Sandbox::scripted("toolsets: [pay]", replies)
        .agent("pay", pay)
        .project(json!({ "agent_files": ["main.agent", "pay.agent"] }))
}

/// The two ways to keep `pay` from clients: its frontmatter, and the command's flags.
const WAYS: [(&str, &[&str]); 2] = [("private: true", &[]), ("", &["--agent", "main"])];

/// Sends a request to a process on stdio, and returns its response.
fn ask(process: &Running, stdin: &mut impl Write, id: &str, method: &str, params: Value) -> Value {
    let request = json!({ "jsonrpc": "2.0", "id": id, "method": method, "params": params });
    writeln!(stdin, "{request}").unwrap();
    let is_response = |message: &Value| message["id"] == id;
    llm_do_tests::process::eventually(|| {
        let output = process.output();
        output.lines().filter_map(|line| serde_json::from_str(line).ok()).find(is_response)
    })
    .unwrap()
}

#[test]
fn no_route_of_the_server_reaches_the_agent_and_other_agents_do() {
    for (frontmatter, flags) in WAYS {
        let sandbox = pipeline(frontmatter);
        let served = Served::start(&sandbox, &[&["."], flags].concat());
        let (_, models) = json_reply(served.send("/v1/models", ""));
        assert_eq!(models["data"].as_array().unwrap().len(), 1, "{models}");
        let input = json!({ "model": "pay", "input": "12" }).to_string();
        let chat = json!({ "model": "pay", "messages": [{ "role": "user", "content": "12" }] });
        for (path, body) in [
            ("/v1/models/pay", ""),
            ("/v1/responses", &input),
            ("/v1/responses/compact", &input),
            ("/v1/chat/completions", &chat.to_string()),
        ] {
            assert_eq!(json_reply(served.send(path, body)).0, 404, "{path}");
        }
        let response = served.respond(json!({ "model": "main", "input": "Go" }));
        assert_eq!(output_text(&response), "Paid");
    }
}

#[test]
fn a_stored_response_of_an_agent_that_is_no_longer_served_is_not_found() {
    let sandbox = pipeline("");
    let earlier = Served::start(&sandbox, &["."]).respond(json!({ "model": "pay", "input": "12" }));
    let id = earlier["id"].as_str().unwrap();
    let sandbox = sandbox.agent("pay", "private: true");
    let served = Served::start(&sandbox, &["."]);
    assert_eq!(json_reply(served.send(&format!("/v1/responses/{id}"), "")).0, 404);
    for model in ["main", "pay"] {
        let more = json!({ "model": model, "input": "Again", "previous_response_id": id });
        assert_eq!(served.post(more).0, 404, "{model}");
    }
}

#[test]
fn an_mcp_client_cannot_call_the_agent() {
    for (frontmatter, flags) in WAYS {
        let sandbox = pipeline(frontmatter);
        let mut process = Running::start(
            sandbox.command(&[&["mcp", "serve", "."], flags].concat()).stdin(Stdio::piped()),
        );
        let mut stdin = process.take_stdin();
        let client = json!({ "name": "test", "version": "1" });
        let hello =
            json!({ "protocolVersion": "2025-11-25", "capabilities": {}, "clientInfo": client });
        ask(&process, &mut stdin, "hello", "initialize", hello);
        writeln!(stdin, "{}", json!({ "jsonrpc": "2.0", "method": "notifications/initialized" }))
            .unwrap();
        let mut is_paid = |agent: &str| {
            let call = json!({ "name": agent, "arguments": { "input": "12" } });
            ask(&process, &mut stdin, agent, "tools/call", call).to_string().contains("Paid")
        };
        assert!(!is_paid("pay"));
        assert!(is_paid("main"));
        let listed = ask(&process, &mut stdin, "list", "tools/list", json!({}));
        assert_eq!(listed["result"]["tools"].as_array().unwrap().len(), 1);
    }
}

#[test]
fn a_private_agent_cannot_be_chosen_for_clients_but_its_owner_can_run_it() {
    let sandbox = pipeline("private: true");
    for command in [&["serve", "--port", "0"][..], &["mcp", "serve"]] {
        sandbox.llm_do(&[command, &[".", "--agent", "pay"]].concat()).exits(2).says("is private");
    }
    let mut editor =
        Running::start(sandbox.command(&[".", "--acp", "--agent", "pay"]).stdin(Stdio::piped()));
    let mut stdin = editor.take_stdin();
    ask(&editor, &mut stdin, "hello", "initialize", json!({ "protocolVersion": 1 }));
    let opening = json!({ "cwd": sandbox.path(""), "mcpServers": [] });
    let refusal = ask(&editor, &mut stdin, "new", "session/new", opening);
    assert!(refusal["error"].to_string().contains("is private"), "{refusal}");
    sandbox.llm_do(&["run", ".", "12", "--agent", "pay"]).exits(0);
}
