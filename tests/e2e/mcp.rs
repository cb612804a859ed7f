//! MCP: the reference server over each transport, and one with bad habits.

use std::{
    path::PathBuf,
    process::{Command, Stdio},
};

use llm_do_tests::{
    chat,
    process::{Running, Signal, eventually, wait_until_gone},
    protocol::JsonRun,
    sandbox::{Sandbox, binary, repository},
};
use serde_json::{Value, json};

use crate::{assert_error, call, call_all, calling};

pub(crate) fn reference_server() -> PathBuf {
    let path = binary().with_file_name(
        "../tools/node/node_modules/@modelcontextprotocol/server-everything/dist/index.js",
    );
    assert!(path.is_file(), "the MCP reference server is not installed; scripts/test installs it");
    path
}

pub(crate) fn with_servers(servers: Value) -> Sandbox {
    let names: Vec<_> = servers.as_object().unwrap().keys().collect();
    Sandbox::default()
        .agent("main", &format!("toolsets: {names:?}"))
        .project(json!({ "mcpServers": servers }))
}

pub(crate) fn awkward(habits: &[&str]) -> Value {
    // Through a launcher that stays, as with npx.
    let line = format!(
        "python3 {:?} {}; true",
        repository().join("tests/data/awkward_mcp_server.py"),
        habits.join(" ")
    );
    json!({ "command": "sh", "args": ["-c", line] })
}

pub(crate) fn with_keys(mut config: Value, keys: Value) -> Value {
    config.as_object_mut().unwrap().extend(keys.as_object().unwrap().clone());
    config
}

pub(crate) fn heard(sandbox: &Sandbox) -> String {
    sandbox.read("heard").unwrap_or_default()
}

fn exercise_reference(config: Value) {
    let calls = [
        ("ref__echo", json!({ "message": "日本語" })),
        ("ref__trigger-long-running-operation", json!({ "duration": 0.3, "steps": 3 })),
        ("ref__get-structured-content", json!({ "location": "New York" })),
        ("ref__get-tiny-image", json!({})),
        ("ref__get-sum", json!({ "a": "one" })),
    ];
    let server = chat::replying([chat::calls(&calls), chat::text("Done")]);
    let sandbox = Sandbox::served("toolsets: [ref]", &server)
        .project(json!({ "mcpServers": { "ref": config } }));
    let run = sandbox.json(&["--allow", "ref__*"]).exits(0);
    assert_eq!(
        (&run.results()[0]["result"], run.each("tool_call", "kind")),
        (&json!("Echo: 日本語"), json!(vec!["mcp"; 5]))
    );
    assert_eq!(
        (run.each("tool_progress", "progress"), run.each("tool_progress", "total")),
        (json!([1.0, 2.0, 3.0]), json!([3.0, 3.0, 3.0]))
    );
    assert_eq!(
        run.results()[2]["result"],
        json!({ "temperature": 33, "conditions": "Cloudy", "humidity": 82 })
    );
    assert_error(run.results()[4], "invalid arguments");
    let after_results = &server.requests()[1].body["messages"][8];
    assert!(
        after_results["content"][1]["image_url"]["url"]
            .as_str()
            .unwrap()
            .starts_with("data:image/png;base64,iVBOR")
    );

    let sandbox = sandbox.script(calling(&[(
        "ref__trigger-long-running-operation",
        json!({ "duration": 600, "steps": 6000 }),
    )]));
    sandbox.json(&[]).fails(4, &["--allow ref__trigger-long-running-operation"]);
    let running = Running::start(&mut sandbox.run_command(&["--approve-all", "--display", "json"]));
    running.wait_for("tool_progress").signal(Signal::INT);
    assert_eq!(
        JsonRun::checked(running.finish()).exits(130).each("step_complete", "reason"),
        json!(["cancelled"])
    );
}

#[test]
fn the_reference_server_works_over_stdio_from_a_pasted_block() {
    exercise_reference(
        json!({ "type": "stdio", "command": "node", "args": [reference_server(), "stdio"], "env": { "N": 1 }, "autoApprove": [], "disabled": false }),
    );
}

/// The reference server on this transport, and its origin.
fn reference_server_on(transport: &str) -> (Running, String) {
    // It takes only a port, would listen on every interface, and does not say which port 0 gave it.
    let preload = "data:text/javascript,import net from 'net'; const listen = net.Server.prototype.listen; \
        net.Server.prototype.listen = function () { return listen.call(this, 0, '127.0.0.1', () => console.log(`port=${this.address().port};`)) }";
    let mut node = Command::new("node");
    let server = Running::start(
        node.args(["--import", preload])
            .arg(reference_server())
            .arg(transport)
            .stdout(Stdio::piped())
            .stderr(Stdio::piped()),
    );
    let output = server.wait_for("port=").output();
    let port = output.split("port=").nth(1).unwrap().split(';').next().unwrap();
    let origin = format!("http://127.0.0.1:{port}");
    (server, origin)
}

#[test]
fn the_reference_server_works_over_the_old_sse_transport_whether_or_not_that_is_said() {
    let (_server, origin) = reference_server_on("sse");
    exercise_reference(json!({ "type": "sse", "url": format!("{origin}/sse") }));
    let sandbox = with_servers(json!({ "ref": { "url": format!("{origin}/sse") } }));
    assert_eq!(call(&sandbox, "ref__echo", json!({ "message": "hi" })), "Echo: hi");
}

#[test]
fn the_reference_server_works_over_streamable_http() {
    let (server, origin) = reference_server_on("streamableHttp");
    exercise_reference(
        json!({ "type": "streamable-http", "url": format!("{origin}/mcp"), "headers": { "x-team": "${TEAM:-none}" } }),
    );
    server.wait_for("termination request");
}

#[test]
fn every_page_of_tools_gets_a_legal_name_that_routes_back() {
    let server = chat::server(|request| {
        let names = request.body["tools"]
            .as_array()
            .unwrap()
            .iter()
            .map(|tool| tool["function"]["name"].as_str().unwrap());
        let chosen = names
            .filter(|name| ["a_b", "xxx", "web_search"].iter().any(|part| name.contains(part)));
        if request.number == 0 {
            chat::calls(&chosen.map(|name| (name, json!({}))).collect::<Vec<_>>())
        } else {
            chat::text("Done")
        }
    });
    let servers = json!({ "one": awkward(&["sociable"]), "2.two": awkward(&["sociable"]), "unused": awkward(&[]) });
    let sandbox = Sandbox::served("toolsets: [one, 2.two]", &server)
        .project(json!({ "mcp_servers": servers }));
    let run = sandbox.json(&["--approve-all"]).exits(0);
    let names = ["a.b", "a_b", &"x".repeat(80), "web_search"];
    assert_eq!(
        run.results().iter().map(|result| result["result"].as_str().unwrap()).collect::<Vec<_>>(),
        names.repeat(2)
    );
    assert_eq!(
        (
            run.each("tool_call", "kind"),
            server.requests()[0].body["tools"].as_array().unwrap().len()
        ),
        (json!(vec!["mcp"; 8]), 30)
    );
    assert_eq!(
        heard(&sandbox).matches("pid").count(),
        2,
        "each of the two waits for the other to start"
    );
}

#[test]
fn a_server_starts_once_and_only_when_an_agent_that_uses_it_runs() {
    let project = json!({ "agent_files": ["main.agent", "user.agent"], "mcp_servers": { "s": awkward(&[]) } });
    let sandbox = Sandbox::scripted("toolsets: [user]", json!([{ "text": "Done" }]))
        .agent("user", "before: [{tool: s__a_b}]")
        .project(project);
    sandbox.json(&[]).exits(0);
    sandbox.llm_do(&["check", "."]).exits(0);
    assert_eq!(heard(&sandbox), "");
    let replies = json!([{ "agent": "main", "turn": 1, "calls": [{ "tool": "user", "each": ["a", "b"], "args": { "input": "$item" } }] }, { "text": "Done" }]);
    let sandbox = sandbox.script(replies);
    assert_eq!(sandbox.json(&["--approve-all"]).exits(0).results()[2]["result"], "a_b");
    assert_eq!(
        (heard(&sandbox).matches("pid").count(), heard(&sandbox).matches("tools/call").count()),
        (1, 2)
    );
}

#[test]
fn no_part_of_a_result_is_dropped_and_stray_lines_warn_once() {
    let calls = ["s__structured", "s__twice", "s__picture", "s__sound", "s__failure"]
        .map(|name| (name, json!({})));
    let run = call_all(&with_servers(json!({ "s": awkward(&["chatty"]) })), &calls);
    let results = run.results();
    assert!(results[..3].iter().all(|result| result["result"] == json!({ "n": 1 })), "{results:?}");
    assert_eq!(results[2]["attachments"][0]["media_type"], "image/png");
    assert!(results[3]["result"].as_str().unwrap().contains("audio/wav"));
    assert_eq!(
        (&results[4]["result"], &results[4]["is_error"]),
        (&json!({ "why": "no" }), &json!(true))
    );
    let warnings = run.events("warning");
    assert!(
        warnings.len() == 1
            && warnings[0].to_string().contains("`s`")
            && warnings[0].to_string().contains("Listening on stdio"),
        "{warnings:?}"
    );
}

#[test]
fn progress_extends_the_idle_limit_but_not_the_cap_and_the_server_is_told() {
    let sandbox = with_servers(
        json!({ "s": with_keys(awkward(&[]), json!({ "idle_timeout_s": 2, "call_timeout_s": 8 })) }),
    );
    let run = call_all(
        &sandbox,
        &[
            ("s__slow", json!({ "steps": 25 })),
            ("s__never", json!({})),
            ("s__slow", json!({ "steps": 6000 })),
        ],
    );
    assert_eq!(run.results()[0]["result"], "slow");
    assert_error(run.results()[1], "idle_timeout_s");
    assert_error(run.results()[2], "call_timeout_s");
    assert_eq!(heard(&sandbox).matches("notifications/cancelled").count(), 2);
}

#[test]
fn a_server_that_dies_or_never_starts_says_why() {
    let run = call_all(
        &with_servers(json!({ "s": awkward(&[]) })),
        &[("s__never", json!({})), ("s__die", json!({}))],
    );
    run.results().into_iter().for_each(|result| {
        assert_error(result, "it exited with code 0\nits stderr:\nout of memory")
    });
    for (config, code, part) in [
        (with_keys(awkward(&["mute"]), json!({ "start_timeout_s": 0.5 })), 1, "start_timeout_s"),
        (
            json!({ "command": "sh", "args": ["-c", "echo bad flag >&2; exit 2"] }),
            1,
            "code 2\nits stderr:\nbad flag",
        ),
        (json!({ "command": "no-such-program" }), 1, "not installed"),
        (json!({ "command": "x", "env": { "KEY": "${UNSET}" } }), 2, "UNSET"),
        (json!({ "type": "sse", "command": "x" }), 2, "either a `command` or a `url`"),
        (json!({ "comand": "x" }), 2, "did you mean `command`?"),
    ] {
        with_servers(json!({ "s": config })).script(json!([])).json(&[]).fails(code, &[part]);
    }
}

#[test]
fn a_stubborn_server_behind_a_launcher_does_not_outlive_the_run() {
    for signal in [None, Some(Signal::INT), Some(Signal::TERM)] {
        let tool = if signal.is_some() { "s__never" } else { "s__a_b" };
        let sandbox = with_servers(json!({ "s": awkward(&["stubborn"]) }))
            .script(calling(&[(tool, json!({}))]));
        let running =
            Running::start(&mut sandbox.run_command(&["--approve-all", "--display", "json"]));
        eventually(|| heard(&sandbox).find("tools/call")).unwrap();
        signal.inspect(|&signal| running.signal(signal));
        JsonRun::checked(running.finish());
        assert_eq!(heard(&sandbox).contains("notifications/cancelled"), signal.is_some());
        wait_until_gone(heard(&sandbox).split_whitespace().nth(1).unwrap());
    }
}

#[test]
fn a_server_gets_a_key_only_by_name_and_cannot_show_it() {
    let config = with_keys(awkward(&[]), json!({ "env": { "PASSED": "${GROQ_API_KEY}" } }));
    let sandbox = with_servers(json!({ "s": config }))
        .env("OPENAI_API_KEY", "x")
        .env("GROQ_API_KEY", "gsk-0123456789abcdef")
        .env("OWN", "z");
    let env: Value =
        serde_json::from_str(call(&sandbox, "s__env", json!({})).as_str().unwrap()).unwrap();
    assert_eq!(
        ["OPENAI_API_KEY", "GROQ_API_KEY", "PASSED", "OWN"].map(|name| env[name].as_str()),
        [None, None, Some("[masked]"), Some("z")]
    );
}
