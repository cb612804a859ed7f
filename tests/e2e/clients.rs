//! The front ends for other programs, each driven by clients that others wrote. The scenarios are in `tests/sdk`.

use std::{process::Command, time::Duration};

use llm_do_tests::{
    process::Running,
    sandbox::{Sandbox, binary, python, repository},
    served::Served,
};
use serde_json::json;

const PATIENCE: Duration = Duration::from_secs(400);

fn passes(command: &mut Command) -> String {
    let finished = Running::start(command).finish_within(PATIENCE).exits(0);
    finished.stdout + &finished.stderr
}

fn python_suite(module: &str) {
    let sandbox = Sandbox::default().env("NO_PROXY", "*");
    let mut suite = sandbox.program(python(), &["-B", "-m", "unittest", module]);
    passes(suite.current_dir(repository().join("tests/sdk")).env("LLM_DO", binary()));
}

/// A copy of the example in which an agent at the third level needs approval for each of two moves.
fn organiser() -> Sandbox {
    let (sandbox, example) = (Sandbox::default(), repository().join("examples/organiser/."));
    passes(sandbox.program("cp", &["-r"]).arg(example).arg("."));
    sandbox
}

#[test]
fn open_responses() {
    python_suite("test_open_responses");
}

#[test]
fn the_mcp_client() {
    python_suite("test_agent_tools");
}

#[test]
fn a_collector_of_traces() {
    python_suite("test_traces");
}

#[test]
fn an_editor() {
    let sandbox = organiser();
    passes(&mut sandbox.node(repository().join("tests/sdk/editor.cjs")));
}

fn in_a_browser(file: &str) {
    passes(&mut Sandbox::default().node(repository().join("tests/browser").join(file)));
}

#[test]
fn the_web_page_shows_and_answers_runs() {
    in_a_browser("runs.cjs");
}

#[test]
fn the_web_page_answers_only_the_card_that_was_seen() {
    in_a_browser("approvals.cjs");
}

#[test]
fn the_web_page_groups_a_workflows_steps() {
    in_a_browser("phases.cjs");
}

#[test]
fn the_web_page_holds_chats() {
    in_a_browser("chat.cjs");
}

#[test]
fn the_web_page_keeps_its_place_and_finds_runs_and_rows() {
    in_a_browser("places.cjs");
}

#[test]
fn the_web_page_shows_a_whole_task_and_raises_its_limits() {
    in_a_browser("costs.cjs");
}

#[test]
fn the_web_pages_chat_loses_nothing_that_was_written() {
    in_a_browser("drafts.cjs");
}

#[test]
fn the_web_page_follows_tasks() {
    in_a_browser("tasks.cjs");
}

#[test]
fn the_web_page_shows_requests_and_reruns_and_compares_runs() {
    in_a_browser("reruns.cjs");
}

#[test]
fn the_web_page_shows_batches_and_evals() {
    in_a_browser("jobs.cjs");
}

#[test]
fn the_web_page_is_guarded() {
    in_a_browser("guard.cjs");
}

#[test]
fn the_ai_sdk() {
    let (example, search) =
        (organiser(), json!({ "tool": "file_search", "args": { "query": "milk" } }));
    let plain = Sandbox::scripted(
        "toolsets: [file_search]",
        json!([
            { "input": "SEARCH", "turn": 1, "calls": [search] },
            { "input": "WEATHER", "turn": 1, "calls": [{ "tool": "weather", "args": { "city": "Oslo" } }] },
            { "input": "WEATHER", "text": "$result" },
            { "input": "FAIL", "error": "out of order" },
            { "input": "JSON", "text": "{\"city\": \"Oslo\"}" },
            { "reasoning": "Let me see", "text": "$input" },
        ]),
    )
    .file("notes.md", "Buy milk");
    let servers = [
        Served::start(&plain, &["main.agent"]),
        Served::start(&example, &[".", "-m", "script:offline.yaml"]),
    ];
    let ports = servers.each_ref().map(|served| served.port.to_string());
    passes(example.node(repository().join("tests/sdk/ai_sdk.cjs")).args(ports));
}

#[test]
fn schemathesis_finds_no_fault() {
    let sandbox = Sandbox::scripted("", json!([{ "text": "Hi" }])).env("NO_PROXY", "*");
    let served = Served::start(&sandbox, &["main.agent"]);
    let checks = "not_a_server_error,status_code_conformance,content_type_conformance,response_schema_conformance";
    let mut command = sandbox.program(
        python().with_file_name("schemathesis"),
        &["run", "--seed", "1", "--max-examples", "25", "--phases", "fuzzing", "--checks", checks],
    );
    command.args([
        "--suppress-health-check",
        "all",
        "--url",
        &format!("http://127.0.0.1:{}", served.port),
    ]);
    let report = passes(command.arg(repository().join("api/openapi.yaml")));
    assert!(report.contains(" passed"), "{report}");
}

#[test]
fn the_mcp_conformance_suites_server_scenarios() {
    let thinks = json!({ "tool": "list_files" });
    let replies = json!([
        { "agent": "test_error_handling", "error": "This tool fails, as the scenario asks" },
        { "agent": "test_tool_with_progress", "turn": 1, "delay_ms": 50, "calls": [thinks] },
        { "delay_ms": 50, "text": "Done" },
    ]);
    let names = [
        "test_simple_text",
        "test_error_handling",
        "test_tool_with_progress",
        "test_streaming_elicitation",
        "test_logging_tool",
    ];
    let sandbox = names
        .iter()
        .fold(Sandbox::default().script(replies), |sandbox, name| sandbox.agent(name, "input_schema: {type: object}\ntools: [list_files]"))
        .project(json!({ "entry": { "agent": names[0] }, "agent_files": names.map(|name| format!("{name}.agent")) }));
    let served = Served::start(&sandbox, &["."]);
    let url = format!("http://localhost:{}/mcp", served.port);
    let suite = binary().with_file_name(
        "../tools/node/node_modules/@modelcontextprotocol/conformance/dist/index.js",
    );
    let of_both = [
        "tools-list",
        "tools-call-simple-text",
        "tools-call-error",
        "tools-call-with-progress",
        "server-sse-multiple-streams",
        "dns-rebinding-protection",
    ];
    for (revision, own) in [
        ("2025-11-25", ["server-initialize", "server-session-lifecycle", "ping"].as_slice()),
        ("2026-07-28", &["http-header-validation"]),
    ] {
        for scenario in own.iter().chain(&of_both) {
            passes(sandbox.node(&suite).args([
                "server",
                "--url",
                &url,
                "--scenario",
                scenario,
                "--spec-version",
                revision,
            ]));
        }
    }
    // Two of its checks need a tool that refuses a client for lack of a capability, and no agent does that.
    let mut stateless = sandbox.node(&suite);
    let report =
        Running::start(stateless.args(["server", "--url", &url, "--scenario", "server-stateless"]))
            .finish_within(PATIENCE)
            .stdout;
    let failed: Vec<_> = report.lines().filter(|line| line.contains("Error: ")).collect();
    assert!(
        report.contains("Passed: 23/25")
            && failed.iter().all(|line| line.contains("test_missing_capability")),
        "{report}"
    );
}
