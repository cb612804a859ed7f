//! The real binary, driven from outside. One test program, because each one has to be linked.

mod answerers;
mod approvals;
mod argument_rules;
mod batch;
mod batch_data;
mod batch_trials;
mod batch_updates;
mod blind_writes;
mod broken_streams;
mod chat;
mod chat_streams;
mod clients;
mod clouds;
mod code;
mod code_files;
mod command_line;
mod compaction;
mod conformance;
mod cut_off_commands;
mod data_formats;
mod editor;
mod eval;
mod eval_comparisons;
mod eval_metrics;
mod eval_reports;
mod eval_reuse;
mod eval_reuse_reports;
mod eval_turns;
mod exact_input;
mod examples;
mod exported_cases;
mod failed_commands;
mod fallback;
mod file_search;
mod filesystem;
mod fleet;
mod fleet_outages;
mod fleet_store;
mod fleet_tasks;
mod guards;
mod guide;
mod hooks;
mod host;
mod input_limits;
mod instructions;
mod journal;
mod kept_results;
mod layers;
mod libraries;
#[path = "../compat/library/mod.rs"]
mod library;
mod limits;
mod live_view;
mod local_model;
mod lost_calls;
mod mcp;
mod mcp_config;
mod mcp_login;
mod mcp_protocol;
mod models_command;
mod nested;
mod notifications;
mod ollama;
mod own_names;
mod phases;
mod private_agents;
mod projects;
mod providers;
mod python;
mod python_steps;
mod questions;
mod random_reruns;
mod random_trees;
mod read_gate;
mod read_only_tools;
mod real_servers;
mod refusals;
mod repairs;
mod requests;
mod rerun;
mod resume;
mod resume_edits;
mod reuse_display;
mod rewind;
mod run_log;
mod runs;
#[cfg(target_os = "linux")]
mod sandboxed;
#[cfg(target_os = "linux")]
mod sandboxed_git;
mod saved_files;
mod schema_files;
mod scripts;
mod secrets;
mod serve;
mod serve_limits;
mod serve_store;
mod shell;
mod signals;
mod steering;
mod store;
mod stored_data;
mod subagents;
mod tasks;
mod terminal;
mod timeline;
mod undo;
#[cfg(target_os = "linux")]
mod undo_limits;
mod user_settings;
mod variables;
mod vendors;
mod waiting;
mod waiting_display;
mod web;
mod workflow_projects;
mod workflow_resumes;
mod workflows;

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

/// The system prompt of a request to the mock model.
fn system_of(request: &llm_do_tests::server::Request) -> String {
    request.body["messages"][0]["content"].as_str().unwrap().into()
}

/// The names of the tools that a request to the mock model offers.
fn offered(request: &llm_do_tests::server::Request) -> Vec<String> {
    let tools = request.body["tools"].as_array().into_iter().flatten();
    tools.map(|tool| tool["function"]["name"].as_str().unwrap().into()).collect()
}

#[track_caller]
fn assert_warned(run: &JsonRun, part: &str) {
    let warnings = run.lines.iter().filter(|line| line.to_string().contains("warning"));
    assert_eq!(
        warnings.filter(|line| line.to_string().contains(part)).count(),
        1,
        "{part:?}: {}",
        run.process.stdout
    );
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

/// Runs `script` in a shell whose `$0` is llm-do, with an empty disk of `size` at the sandbox's `folder`.
#[cfg(target_os = "linux")]
fn on_a_small_disk(
    sandbox: &Sandbox,
    folder: &str,
    size: &str,
    script: &str,
) -> llm_do_tests::process::Finished {
    let folder = sandbox.path(folder);
    let script =
        format!("mount -t tmpfs -o size={size} tmpfs \"$1\" && cd \"$PWD\" || exit 9\n{script}");
    let mut command = sandbox.program("unshare", &["-Urm", "sh", "-c", &script]);
    command.arg(llm_do_tests::sandbox::binary()).arg(folder);
    llm_do_tests::process::Running::start(&mut command).finish()
}
