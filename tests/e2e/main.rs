//! The real binary, driven from outside. One test program, because each one has to be linked.

mod approvals;
mod chat;
mod chat_streams;
mod clouds;
mod command_line;
mod compaction;
mod conformance;
mod examples;
mod fallback;
mod file_search;
mod filesystem;
mod host;
mod journal;
mod layers;
mod limits;
mod live_view;
mod local_model;
mod mcp;
mod models_command;
mod nested;
mod ollama;
mod projects;
mod providers;
mod python;
mod random_trees;
mod real_servers;
mod refusals;
mod repairs;
mod resume;
mod resume_edits;
mod run_log;
mod runs;
mod secrets;
mod serve;
mod serve_limits;
mod serve_store;
mod shell;
mod signals;
mod store;
mod terminal;
mod timeline;
mod user_settings;
mod vendors;
mod waiting;
mod web;

use std::{
    io::Write,
    process::{ChildStdin, Command},
};

use llm_do_tests::{protocol::JsonRun, sandbox::Sandbox};
use serde_json::{Value, json};

/// A script that makes these calls in one turn, and then says "Done".
fn calling(calls: &[(&str, Value)]) -> Value {
    let calls: Vec<_> =
        calls.iter().map(|(tool, args)| json!({ "tool": tool, "args": args })).collect();
    json!([{ "turn": 1, "calls": calls }, { "text": "Done" }])
}

/// Has the sandbox's agent make these calls, approved in advance.
fn call_all(sandbox: &Sandbox, calls: &[(&str, Value)]) -> JsonRun {
    sandbox.write("../script.json", json!({ "replies": calling(calls) }).to_string());
    sandbox.json(&["--approve-all", "-m", "script:../script.json"]).exits(0)
}

/// The result of one call that succeeds.
#[track_caller]
fn call(sandbox: &Sandbox, tool: &str, args: Value) -> Value {
    let run = call_all(sandbox, &[(tool, args)]);
    assert_eq!(run.results()[0]["is_error"], false, "{}", run.results()[0]);
    run.results()[0]["result"].clone()
}

#[track_caller]
fn assert_error(result: &Value, part: &str) {
    let is_expected = result["is_error"] == true
        && result["result"].as_str().is_some_and(|text| text.contains(part));
    assert!(is_expected, "expected an error with {part:?}: {result}");
}

/// Answers an approval, unless the run has ended.
fn respond(stdin: &mut ChildStdin, params: Value) {
    let _ = writeln!(
        stdin,
        "{}",
        json!({ "jsonrpc": "2.0", "method": "approval.respond", "params": params })
    );
}

/// Runs `git` and this line in the sandbox, with none of the machine's configuration.
fn git(sandbox: &Sandbox, line: &str) {
    let identity = ["AUTHOR_NAME", "AUTHOR_EMAIL", "COMMITTER_NAME", "COMMITTER_EMAIL"]
        .map(|name| (format!("GIT_{name}"), "test"));
    let mut shell = Command::new("sh");
    shell
        .args(["-c", &format!("git {line}")])
        .current_dir(sandbox.path(""))
        .env_clear()
        .envs(identity);
    assert!(shell.env("PATH", std::env::var("PATH").unwrap()).status().unwrap().success());
}
