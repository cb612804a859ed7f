//! Loading, and `llm-do check`.

use llm_do_tests::{chat, sandbox::Sandbox};
use serde_json::json;

#[test]
fn check_reports_every_fault_at_once_with_its_place_and_a_hint() {
    let manifest = r#"{
	"entry": {"agent": "mian"},
	"agent_files": [7, "main.agent", "gone.agent", "broken.agent"],
	"runtime": {"aproval_mode": "prompt", "max_turns": "ten", "approval_mode": "approve"}
}"#;
    let main = "\n---\nmodle: local\ntoolsets: [5, file_serach, read_file]\nbefore:\n  - {tool: read_file, args: {path: $topic}}\n  - {tool: file_search}\nmodel: opnai:gpt\n---\n";
    let server = chat::replying([chat::text("Hi")]);
    let sandbox =
        Sandbox::served("", &server).file("project.json", manifest).file("main.agent", main);
    let run =
        sandbox.agent("broken", "description: Use for: reviews").llm_do(&["check", "."]).exits(2);
    let faults: Vec<_> = run.stderr.split("\n\n").collect();
    let expected = [
        ("invalid YAML", "broken.agent:2:", r#"quote the value: description: "Use for: reviews""#),
        ("warning: unknown key `modle`", "main.agent:3:1", "did you mean `model`?"),
        ("`toolsets` takes text, not 5", "main.agent:4:12", "quotes"),
        ("no toolset named `file_serach`", "main.agent:4:15", "did you mean `file_search`?"),
        ("no toolset named `read_file`", "main.agent:4:28", "under `tools`"),
        ("no field `topic`", "main.agent:6:36", "input, attachments"),
        ("needs the argument `query`", "main.agent:7:5", "$input"),
        ("unknown provider `opnai`", "main.agent:8:8", "did you mean `openai`?"),
        ("no agent named `mian`", "project.json:2:21", "did you mean `main`?"),
        ("`agent_files` takes text, not 7", "project.json:3:18", "quotes"),
        ("cannot read gone.agent", "project.json:3:35", "relative"),
        ("error: unknown key `aproval_mode`", "project.json:4:14", "did you mean `approval_mode`?"),
        ("`max_turns` takes a whole number", "project.json:4:53", "without quotes"),
        ("cannot be `approve`", "project.json:4:77", "did you mean `approve_all`?"),
    ];
    for (fault, (message, place, hint)) in faults.iter().zip(expected) {
        assert!(
            fault.contains(message) && fault.contains(place) && fault.contains(hint),
            "expected {message} at {place}:\n{fault}"
        );
    }
    assert_eq!(faults[expected.len()..], [".: 13 errors, 1 warning\n"]);
    assert!(server.requests().is_empty());
}

#[test]
fn a_file_that_cannot_be_read_says_why() {
    let laughs: String =
        (1..30).map(|n| format!("k{n}: &k{n} [*k{0}, *k{0}, *k{0}]\n", n - 1)).collect();
    for (name, content, part) in [
        ("main.agent", "Just a prompt".into(), "no frontmatter"),
        ("main.agent", String::new(), "no frontmatter"),
        ("main.agent", "---\nname: main\nText".into(), "never closed"),
        ("main.agent", "---\n- a list\n---\n".into(), "the file takes keys with values"),
        ("main.agent", "---\nname: a\nname: b\n---\n".into(), "main.agent:3"),
        ("main.agent", format!("---\nk0: &k0 x\n{laughs}---\n"), "invalid YAML"),
        ("main.agent", format!("---\na: {}\n---\n", "[".repeat(100_000)), "invalid YAML"),
        ("main.agent", "x".repeat(5 << 20), "over the limit of 4 MiB"),
        ("main.agent", "\0\0\0".into(), "it is not text"),
        ("project.json", "{\"version\": 1,}".into(), "remove the comma"),
        ("project.json", "{“version”: 1}".into(), "straight double quotes"),
        ("project.json", "[".repeat(100_000), "invalid JSON"),
        ("project.json", "{\"version\": 2}".into(), "version 2"),
        ("project.json", r#"{"runtime": {"auth_mode": "oauth_required"}}"#.into(), "no OAuth"),
        ("../script.json", r#"{"replies": [{"txet": "Hi"}]}"#.into(), "did you mean `text`?"),
    ] {
        let run = Sandbox::scripted("", json!([])).file(name, content).json(&[]).fails(2, &[part]);
        assert_eq!(run.last()["error"]["code"], "invalid_project");
        assert!(run.process.stdout.len() < 2000, "the message is short, however long the line");
    }
    let sandbox = Sandbox::default().agent("main", "");
    sandbox.llm_do(&["run", ".", "Go"]).exits(2).says("such as main.agent");
    sandbox.llm_do(&["run", "nowhere", "Go"]).exits(2).says("cannot read nowhere");
}

#[test]
fn a_key_that_is_not_built_is_an_error_and_an_unknown_one_a_warning() {
    let script = || json!([{ "text": "Hi" }]);
    let run = Sandbox::scripted("toolset: [web]", script()).json(&[]).exits(0);
    assert_eq!(
        run.each("warning", "message"),
        json!(["main.agent:2:1: unknown key `toolset`; did you mean `toolsets`?"])
    );
}

#[test]
fn the_flag_beats_the_file_which_beats_the_variable() {
    let says = |text: &str| format!("replies: [{{text: {text}}}]");
    let sandbox = Sandbox::scripted("", json!([{ "text": "variable" }]))
        .file("flag.yaml", says("flag"))
        .file("own.yaml", says("own"));
    assert_eq!(sandbox.json(&[]).answer(), "variable");
    let sandbox = sandbox.agent("main", "model: script:own.yaml");
    assert_eq!(
        (sandbox.json(&[]).answer(), sandbox.json(&["-m", "script:flag.yaml"]).answer()),
        ("own", "flag")
    );

    let sandbox = sandbox.agent("main", "compatible_models: ['openai:*', 'SCRIPT:f*']");
    assert_eq!(sandbox.json(&["-m", "script:flag.yaml"]).answer(), "flag");
    sandbox
        .json(&["-m", "script:own.yaml"])
        .fails(2, &["does not work with the model `script:own.yaml`"]);
    sandbox
        .agent("main", "model: local\ncompatible_models: ['*']")
        .json(&[])
        .fails(2, &["not both"]);
}

#[test]
fn another_entry_can_be_picked() {
    let sandbox =
        Sandbox::scripted("", json!([{ "agent": "second", "text": "Second" }, { "text": "Main" }]));
    let sandbox = sandbox.agent("other", "name: second").file("unrelated.agent", "Broken");
    assert_eq!(
        (sandbox.json(&[]).answer(), sandbox.json(&["--agent", "second"]).answer()),
        ("Main", "Second")
    );
    let sandbox = sandbox.project(json!({ "entry": { "args": { "input": "For main" } } }));
    assert_eq!(sandbox.llm_do(&["run", "other.agent", "Go"]).exits(0).stdout, "Second\n");
    sandbox.llm_do(&["run", "other.agent"]).exits(2).says("there is no input");
}
