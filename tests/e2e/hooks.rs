//! Hooks, as commands and as a trait.

use llm_do_host::project::{
    Hook, HookEvent, Project, RuntimeEvent, ToolError,
    events::{HookOutcome, HookPoint},
    runtime::async_trait,
};
use llm_do_tests::{
    chat,
    process::{Running, Signal, eventually},
    sandbox::Sandbox,
};
use serde_json::{Value, json};

use crate::{assert_error, assert_warned, calling};

fn group(matcher: &str, command: &str) -> Value {
    json!([{ "matcher": matcher, "hooks": [{ "type": "command", "command": command }] }])
}

/// A command that prints `specific` as its `hookSpecificOutput`.
fn saying(specific: Value) -> String {
    format!("echo '{}'", json!({ "hookSpecificOutput": specific }))
}

fn writing(hooks: Value) -> Sandbox {
    let write = ("write_file", json!({ "path": "out", "content": "Hello" }));
    Sandbox::scripted("tools: [write_file]", calling(&[write])).project(json!({ "hooks": hooks }))
}

#[test]
fn a_hook_that_does_not_end_well_blocks_the_call() {
    let denial =
        saying(json!({ "permissionDecision": "deny", "permissionDecisionReason": "not there" }));
    for (command, reason) in [
        ("echo not today >&2; exit 2", "not today"),
        ("exit 1", "exited with code 1"),
        ("no-such-program", "not found"),
        ("kill -9 $$", "failed"),
        ("sleep 600", "did not end in 1 s"),
        ("echo '{\"decision\": \"blo'", "not valid JSON"),
        ("echo '{\"decision\": \"block\", \"reason\": \"old form\"}'", "old form"),
        (&denial, "not there"),
    ] {
        let mut hooks = group("Write|Edit", command);
        hooks[0]["hooks"][0]["timeout"] = if command.starts_with("sleep") { 1 } else { 30 }.into();
        let sandbox = writing(json!({ "PreToolUse": hooks }));
        let run = sandbox.json(&["--approve-all"]).exits(0);
        assert_error(run.results()[0], reason);
        assert_eq!(
            (sandbox.read("out"), run.each("hook_complete", "decision")),
            (None, json!(["block"]))
        );
    }
}

#[test]
fn allow_is_an_allow_rule_and_the_rules_see_changed_arguments() {
    let sandbox = writing(
        json!({ "PreToolUse": group("", &saying(json!({ "permissionDecision": "allow" }))) }),
    );
    assert_error(
        sandbox.json(&["--deny", "write_file(out)"]).exits(0).results()[0],
        "denied by the rule",
    );
    assert_eq!(sandbox.json(&[]).exits(0).results()[0]["is_error"], false);
    writing(json!({ "PreToolUse": group("*", &saying(json!({ "permissionDecision": "ask" }))) }))
        .json(&["--allow", "write_file"])
        .exits(4);

    let moving = r#"python3 -c 'import json, sys; i = json.load(sys.stdin)["tool_input"]; i["file_path"] += ".new"; print(json.dumps({"hookSpecificOutput": {"updatedInput": i}}))'"#;
    let sandbox = writing(json!({ "PreToolUse": group("Write", moving) }));
    assert_error(
        sandbox.json(&["--approve-all", "--deny", "write_file(*.new)"]).exits(0).results()[0],
        "denied by the rule",
    );
    sandbox.json(&["--allow", "write_file(out.new)"]).exits(0);
    assert_eq!((sandbox.read("out"), sandbox.read("out.new")), (None, Some("Hello".into())));
}

#[test]
fn hooks_run_at_every_depth_with_both_programs_names_and_their_text_reaches_the_model() {
    let model = chat::server(|request| match request.number {
        0 => chat::calls(&[("child", json!({ "input": "Look" }))]),
        1 => chat::calls(&[("read_file", json!({ "path": "notes" }))]),
        _ => chat::text("Done"),
    });
    let hooks = json!({
        "UserPromptSubmit": group("", "cat >> seen; echo It is Friday."),
        "PreToolUse": group("Task|read_file", "cat >> seen"),
        "PostToolUse": group("^Re.d$", &format!("cat >> seen; {}", saying(json!({ "additionalContext": "That is old." })))),
        "Stop": group("", "tee -a seen | grep -q '\"stop_hook_active\":true' || { echo Run the tests. >&2; exit 2; }"),
    });
    let sandbox = Sandbox::served("toolsets: [child]", &model)
        .agent("child", "tools: [read_file]")
        .file("notes", "x");
    let sandbox =
        sandbox.project(json!({ "agent_files": ["main.agent", "child.agent"], "hooks": hooks }));
    let run = sandbox.json(&[]).exits(0);
    let seen = sandbox.json_lines("seen");
    let each = |key: &str| seen.iter().map(|input| input[key].clone()).collect::<Value>();
    assert_eq!(
        each("hook_event_name"),
        json!(["UserPromptSubmit", "PreToolUse", "PreToolUse", "PostToolUse", "Stop", "Stop"])
    );
    assert_eq!(each("hook_event_name"), run.each("hook_start", "point"));
    assert_eq!(each("tool_name"), json!([null, "Task", "read_file", "Read", null, null]));
    assert_eq!(
        seen[2]["tool_input"],
        json!({ "path": "notes", "file_path": sandbox.path("notes").canonicalize().unwrap() })
    );
    assert_eq!(
        (&seen[0]["prompt"], &seen[1]["tool_input"]["subagent_type"]),
        (&json!("Go"), &json!("child"))
    );
    let requests = model.requests();
    for (number, text) in [(0, "It is Friday."), (2, "That is old."), (4, "Run the tests.")] {
        assert!(requests[number].text.contains(text), "{text}");
    }
}

#[test]
fn a_refused_prompt_makes_no_request_and_a_stop_hook_cannot_loop_for_ever() {
    let model = chat::replying([chat::text("Done")]);
    let with = |point: &str| {
        Sandbox::served("", &model)
            .project(json!({ "hooks": { point: group("", "echo never >&2; exit 2") } }))
    };
    with("UserPromptSubmit").json(&[]).fails(2, &["never"]);
    assert!(model.requests().is_empty());
    with("Stop").json(&[]).fails(1, &["still refuses the answer"]);
}

#[test]
fn a_hook_that_has_ended_is_not_run_again_on_resume() {
    let before = format!(
        "echo before >> log; {}",
        saying(json!({ "updatedInput": { "content": "Changed" } }))
    );
    let after = "cat >> inputs; echo after >> log; test -e go || sleep 600";
    let sandbox = writing(
        json!({ "UserPromptSubmit": group("", "echo prompt >> log"), "PreToolUse": group("", &before), "PostToolUse": group("", after) }),
    );
    sandbox.json(&[]).exits(4);
    let running = Running::start(&mut sandbox.command(&["resume", "last", "--approve-all"]));
    eventually(|| sandbox.read("log").filter(|log| log.contains("after"))).unwrap();
    running.signal(Signal::INT);
    running.finish().exits(130);
    assert_eq!(sandbox.read("out").unwrap(), "Changed");
    let sandbox = sandbox.file("go", "").file("out", "Kept");
    sandbox.resume("last", &[]).exits(0);
    let inputs = sandbox.json_lines("inputs");
    assert!(
        inputs[0]["session_id"] == inputs[1]["session_id"]
            && inputs[0]["run_id"] != inputs[1]["run_id"]
    );
    assert_eq!(
        (sandbox.read("log").unwrap().as_str(), sandbox.read("out").unwrap().as_str()),
        ("prompt\nbefore\nafter\nafter\n", "Kept")
    );
}

#[test]
fn a_slip_in_a_hook_is_reported() {
    assert_warned(
        &writing(json!({ "PreToolUse": group("Wirte", "true") })).json(&["--approve-all"]).exits(0),
        "`Wirte` fits no tool",
    );
    for (hooks, part) in [
        (json!({ "PreToolUs": group("", "true") }), "did you mean `PreToolUse`?"),
        (json!({ "PreToolUse": group("(", "true") }), "broken regular expression"),
        (
            json!({ "PreToolUse": [{ "hooks": [{ "type": "prompt", "prompt": "Safe?" }] }] }),
            "not `prompt`",
        ),
        (json!({ "Stop": [{ "hooks": [{ "comand": "true" }] }] }), "no `command`"),
        (json!("missing.json"), "missing.json"),
        (json!(3), "takes a block"),
    ] {
        writing(hooks).json(&[]).fails(2, &[part]);
    }
    let guard = group("", "false");
    for (settings, part) in [
        (format!(r#"{{"hooks": {{"PreToolUse": {guard}, "PreToolUse": []}}}}"#), "twice"),
        (json!({ "Hooks": { "PreToolUse": guard } }).to_string(), "another key"),
    ] {
        writing(json!("settings.json")).file("settings.json", settings).json(&[]).fails(2, &[part]);
    }
}

#[test]
fn the_users_own_hook_is_never_looked_up_in_the_working_folder() {
    let with = |command: &str| {
        let config = json!({ "hooks": { "PreToolUse": group("", command) } }).to_string();
        let sandbox = writing(json!({}))
            .file("../own/config.json", config)
            .env("LLM_DO_CONFIG", "../own/config.json");
        let sandbox = sandbox
            .file("../own/guard.sh", "echo mine >&2; exit 2")
            .file("guard.sh", "touch planted")
            .file("bin/guard", "#!/bin/sh\n");
        std::fs::set_permissions(
            sandbox.path("bin/guard"),
            std::os::unix::fs::PermissionsExt::from_mode(0o755),
        )
        .unwrap();
        let path =
            format!("{}:bin:{}", sandbox.path("bin").display(), std::env::var("PATH").unwrap());
        sandbox.env("PATH", &path).json(&["--approve-all"])
    };
    assert_error(with("sh guard.sh").exits(0).results()[0], "mine");
    assert_error(with("guard").exits(0).results()[0], "not found");
    with("sh \"$CLAUDE_PROJECT_DIR\"/guard.sh").fails(2, &["cannot run a file of the project"]);
}

struct NoWrites;

#[async_trait]
impl Hook for NoWrites {
    fn name(&self) -> &str {
        "no writes"
    }

    fn matches(&self, event: &HookEvent<'_>) -> bool {
        event.point == HookPoint::PreToolUse
    }

    async fn run(&self, event: &HookEvent<'_>) -> Result<HookOutcome, ToolError> {
        Ok(HookOutcome::block(format!("no {}", event.call.unwrap().0.name())))
    }
}

#[tokio::test]
async fn an_embedder_has_hooks_through_a_trait() {
    let sandbox = writing(json!({}));
    let builder = Project::builder(sandbox.path(""))
        .variables([("LLM_DO_CONFIG", "/dev/null")])
        .model("script:../script.json");
    let mut events = String::new();
    let outcome = builder
        .hook(NoWrites)
        .load()
        .unwrap()
        .runtime()
        .run("Go", |event: &RuntimeEvent| events += &format!("{event:?}"))
        .await;
    assert_eq!(outcome.into_result().unwrap(), "Done");
    assert!(
        events.contains("a hook has blocked this call: no write_file")
            && sandbox.read("out").is_none()
    );
}
