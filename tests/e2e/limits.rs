//! Limits hold, and input far past one is refused before it fills the memory.

use llm_do_tests::{
    chat,
    process::Running,
    sandbox::{Sandbox, binary},
    server::Response,
};
use serde_json::{Value, json};

#[test]
fn gigabytes_are_refused_within_256_mib() {
    let endless = Response::stream().bytes("data: ").repeat(vec![b'x'; 1 << 20], 4096);
    let server = chat::replying([endless]);
    let sandbox = Sandbox::served("", &server);
    for name in ["huge.agent", "huge.json", "huge.yaml", "huge.txt"] {
        std::fs::File::create(sandbox.path(name)).unwrap().set_len(4 << 30).unwrap();
    }
    for (words, code, limit) in [
        ("huge.agent Go", 2, "4 MiB"),
        ("huge.json Go", 2, "4 MiB"),
        ("main.agent Go -m script:huge.yaml", 2, "4 MiB"),
        ("main.agent Go -a huge.txt", 2, "32 MiB"),
        ("main.agent Go </dev/zero", 2, "32 MiB"),
        ("main.agent Go", 1, "16 MiB"),
    ] {
        let line = format!("ulimit -d 262144; exec {:?} run {words}", binary());
        Running::start(&mut sandbox.program("sh", &["-c", &line])).finish().exits(code).says(limit);
    }
}

/// `llm-do run main.agent Go` and `more`, with this much memory for its data.
fn run_within(sandbox: &Sandbox, mib: u64, more: &str) -> Running {
    let line = format!("ulimit -d {}; exec {:?} run main.agent Go {more}", mib << 10, binary());
    Running::start(&mut sandbox.program("sh", &["-c", &line]))
}

/// A schema of five recursive branches, and an answer of this depth whose one leaf is `leaf`.
pub(crate) fn recursive_schema_and_answer(depth: usize, leaf: Value) -> (Value, String) {
    let branch = |name: &str| json!({ "type": "object", "properties": { "next": { "$ref": "#" }, name: { "type": "string" } } });
    let mut branches = ["a", "b", "c", "d", "e"].map(branch).to_vec();
    branches.push(json!({ "type": "null" }));
    (
        json!({ "anyOf": branches }),
        (0..depth).fold(leaf, |inner, _| json!({ "next": inner })).to_string(),
    )
}

#[test]
fn a_recursive_schema_is_checked_within_256_mib() {
    for (leaf, code) in [(json!(1), 1), (Value::Null, 0)] {
        let (schema, answer) = recursive_schema_and_answer(60, leaf);
        let sandbox =
            Sandbox::scripted(&format!("output_schema: {schema}"), json!([{ "text": answer }]));
        let run = run_within(&sandbox, 256, "--display json").finish().exits(code);
        assert_eq!(run.stdout.contains("invalid_output"), code == 1);
    }
}

#[test]
fn a_schema_that_is_costly_to_compile_is_refused_or_compiled_but_never_crashes() {
    let chain = |links: usize, link: fn(Value) -> Value| {
        let next = |number: usize| json!({ "$ref": format!("#/$defs/d{}", number + 1) });
        let links = (0..links)
            .map(|number| (format!("d{number}"), link(next(number))))
            .chain([(format!("d{links}"), json!({ "type": "object" }))]);
        json!({ "$ref": "#/$defs/d0", "$defs": links.collect::<Value>() })
    };
    let patterns = (0..1500).map(|number| {
        (format!("p{number}"), json!({ "pattern": format!(r"\p{{L}}{{100}}{number}") }))
    });
    for schema in [
        chain(9000, |next| json!({ "allOf": [next] })),
        chain(5900, |next| json!({ "allOf": [next] })),
        chain(7000, |next| json!({ "not": next })),
        chain(7000, |next| json!({ "items": next, "type": "object" })),
        chain(9000, |next| next),
        chain(60, |next| json!({ "allOf": [next, next] })),
        chain(60, |next| json!({ "anyOf": [next, next], "unevaluatedProperties": false })),
        json!({ "properties": patterns.collect::<Value>() }),
    ] {
        let sandbox = Sandbox::scripted("output_schema: schema.json", json!([{ "text": "[1]" }]))
            .file("schema.json", schema.to_string());
        let run = run_within(&sandbox, 512, "").finish();
        assert!(matches!(run.code, Some(1 | 2)) && !run.stderr.contains("internal"), "{run:?}");
    }
}

#[test]
fn an_agent_that_calls_itself_twenty_times_a_turn_is_stopped_within_768_mib() {
    let calls = json!([{ "tool": "main", "args": { "input": "$item" }, "each": (0..20).map(|number| number.to_string()).collect::<Vec<_>>() }]);
    let sandbox = Sandbox::scripted("toolsets: [main]", json!([{ "calls": calls }]));
    run_within(&sandbox, 768, "-q --no-journal")
        .finish()
        .exits(3)
        .says("max_agents (10000); raise it with --max-agents");
    sandbox.json(&["--max-agents", "30"]).fails(3, &["max_agents (30)"]);
}

#[test]
fn max_tokens_holds_on_an_estimate_when_no_usage_is_reported() {
    let function = json!({ "name": "list_files", "arguments": "{}" });
    let call =
        chat::delta(json!({ "tool_calls": [{ "index": 0, "id": "a", "function": function }] }));
    let server = chat::replying([chat::events([call, chat::finish("tool_calls")])]);
    let run = Sandbox::served("tools: [list_files]", &server)
        .json(&["--max-tokens", "1"])
        .fails(3, &["max_tokens (1)"]);
    assert!(
        server.requests().len() == 1
            && run.each("warning", "message").to_string().contains("estimate")
    );
}

#[test]
fn the_time_limit_holds_when_nobody_reads_the_output() {
    let sandbox = Sandbox::scripted("", json!([{ "text": "word ".repeat(20_000) }]));
    let (_unread, full) = std::io::pipe().unwrap();
    let running = Running::start(
        sandbox.run_command(&["--timeout", "0.5", "--display", "json"]).stdout(full),
    );
    running.finish().exits(3).says("nobody reads its output");
    assert_eq!(sandbox.resume("last", &["--timeout", "200"]).exits(0).answer().len(), 100_000);
}
