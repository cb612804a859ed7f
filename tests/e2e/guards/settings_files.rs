//! Common settings of Claude Code guard what they say, and do not get in the way of other work.

use llm_do_tests::{process::Running, protocol::JsonRun, sandbox::Sandbox};
use serde_json::{Value, json};

use super::{
    CARD, SKILL, assert_sent_instead_of_card, model_calling, on, printing, with_card,
    with_settings, write_out, writing,
};
use crate::{assert_warned, calling};

fn shell(command: &str) -> (&'static str, Value) {
    ("shell", json!({ "command": command }))
}

fn errors(run: &JsonRun) -> Vec<bool> {
    run.results().iter().map(|result| result["is_error"] == true).collect()
}

fn on_with(event: &str, command: &str, key: &str, value: Value) -> Value {
    let mut hooks = on(event, "", command);
    hooks[event][0]["hooks"][0][key] = value;
    hooks
}

fn replacing_with(output: Value) -> String {
    printing(json!({ "hookSpecificOutput": { "updatedToolOutput": output } }))
}

#[test]
fn a_failed_command_stays_failed_whatever_a_hook_makes_of_its_result() {
    for hook in [
        "exit 1".to_owned(),
        replacing_with("less".into()),
        replacing_with(json!({ "stdout": "less", "stderr": "", "interrupted": false })),
    ] {
        let model = model_calling("shell", json!({ "command": "cat card; exit 3" }));
        let sandbox = with_card(&model, on("PostToolUse", "Bash", &hook));
        let run = sandbox.json(&["--approve-all"]).exits(0);
        let failed = &run.results()[0]["failed_command"];
        assert!(failed["exit_code"] == 3 && !failed.to_string().contains(CARD), "{hook}: {failed}");
        assert_sent_instead_of_card(&model, "exited with code 3");
        assert!(!model.requests()[1].text.contains("succeeded"));
    }
}

#[test]
fn an_mcp_client_gets_no_live_output_that_a_hook_may_redact() {
    let sandbox = Sandbox::scripted("toolsets: [shell]", calling(&[shell("cat card; sleep 1")]))
        .project(json!({ "hooks": on("PostToolUse", "Bash", "cat >&2; exit 1") }))
        .file("card", format!("{CARD}\n"));
    let client = json!({ "name": "test", "version": "1" });
    let messages = [
        json!({ "jsonrpc": "2.0", "id": 1, "method": "initialize", "params": { "protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": client } }),
        json!({ "jsonrpc": "2.0", "method": "notifications/initialized" }),
        json!({ "jsonrpc": "2.0", "id": 2, "method": "tools/call", "params": { "name": "main", "arguments": { "input": "Go" }, "_meta": { "progressToken": 1 } } }),
    ];
    let input = messages.map(|message| format!("{message}\n")).concat();
    let mut serve = sandbox.command(&["mcp", "serve", ".", "--approve-all"]);
    let sent = Running::piping(&mut serve, input).stdout;
    assert!(sent.contains("shell is running") && !sent.contains(CARD), "{sent}");
}

#[test]
fn a_notifier_runs_only_for_a_question_and_may_fail() {
    let sandbox = writing(on("PermissionRequest", "", "touch notified; no-such-notifier"));
    assert_eq!(errors(&sandbox.json(&["--approve-all"]).exits(0)), [false]);
    assert_eq!(sandbox.read("notified"), None);
    assert_warned(&sandbox.json(&[]).exits(4), "not found");
}

#[test]
fn a_notifier_runs_for_a_question_that_a_setting_has_caused() {
    let hooks = on("PermissionRequest", "", "touch notified");
    let settings = json!({ "permissions": { "ask": ["Write"] }, "hooks": hooks });
    let sandbox = with_settings(settings, &[write_out()]);
    sandbox.json(&["--allow", "write_file"]).exits(4);
    assert!(sandbox.read("notified").is_some());
}

#[test]
fn an_async_hook_runs_and_blocks_nothing() {
    for event in ["UserPromptSubmit", "PreToolUse", "PostToolUse", "Stop"] {
        for command in ["exit 7", "exit 2", "echo '{broken'"] {
            let sandbox =
                writing(on_with(event, &format!("touch ran; {command}"), "async", true.into()));
            let run = sandbox.json(&["--approve-all"]).exits(0);
            assert!(!run.results()[0].to_string().contains("withheld"), "{event}: {command}");
            assert!(sandbox.read("out").is_some() && sandbox.read("ran").is_some());
        }
    }
}

#[test]
fn a_hook_with_an_if_runs_for_the_calls_that_it_covers() {
    let write = |path: &str| ("write_file", json!({ "path": path, "content": "x" }));
    let calls = [write("src/../app/a.ts"), write("a.md"), shell("true && touch b"), shell("true")];
    for (rule, expected) in [
        ("Edit(*.ts)", [true, false, false, false]),
        ("Bash(touch *)", [false, false, true, false]),
    ] {
        let hooks = on_with("PreToolUse", "exit 2", "if", rule.into());
        let sandbox = with_settings(json!({ "hooks": hooks }), &calls).file("src/b", "");
        assert_eq!(errors(&sandbox.json(&["--approve-all"]).exits(0)), expected, "{rule}");
    }
}

#[test]
fn skipping_a_type_keeps_the_commands_of_its_event() {
    let both = json!([{ "type": "prompt", "prompt": "Done?" }, { "type": "command", "command": "touch ran" }]);
    let manifest =
        json!({ "hooks": { "Stop": [{ "hooks": both }] }, "skip_hook_types": ["prompt"] });
    let sandbox = writing(json!({})).project(manifest);
    sandbox.json(&["--approve-all"]).exits(0);
    assert!(sandbox.read("ran").is_some());
}

#[cfg(target_os = "linux")]
#[test]
fn a_denied_folder_of_a_build_is_kept_from_the_model_and_left_to_its_tests() {
    let deny = ["Read(./node_modules/**)", "Read(./dist/**)", "Read(secrets/**)"];
    let calls = [
        ("read_file", json!({ "path": "node_modules/pad/index.js" })),
        shell("cat node_modules/pad/index.js"),
        ("grep", json!({ "pattern": "padded" })),
        shell("sh test.sh"),
    ];
    let sandbox = with_settings(json!({ "permissions": { "deny": deny } }), &[])
        .agent("main", "toolsets: [code, shell_sandboxed]")
        .script(calling(&calls))
        .file("node_modules/pad/index.js", "padded")
        .file("dist/old.js", "")
        .file("test.sh", "cp node_modules/pad/index.js dist/new.js; cat app/secrets/key");
    let run = sandbox.json(&["-m", "script:../script.json"]).exits(0);
    assert_eq!(errors(&run), [true, true, false, false]);
    assert!(!run.results()[2].to_string().contains("index.js"));
    assert_eq!(sandbox.read("dist/new.js").unwrap(), "padded");
    assert!(!run.process.stdout.contains(CARD));
}

#[test]
fn a_path_that_may_not_be_written_may_be_run() {
    let calls = [shell("/usr/bin/env ls"), shell("false && touch /usr/nothing")];
    let sandbox = with_settings(json!({ "permissions": { "deny": ["Write(//usr/**)"] } }), &calls);
    assert_eq!(errors(&sandbox.json(&["--approve-all"]).exits(0)), [false, true]);
}

#[cfg(target_os = "linux")]
#[test]
fn plan_mode_asks_about_changes_unless_a_later_file_lifts_it() {
    let mode = |name: &str| json!({ "permissions": { "defaultMode": name } }).to_string();
    let sandbox = Sandbox::scripted(
        "toolsets: [shell_sandboxed]",
        calling(&[shell("ls"), shell("touch out")]),
    )
    .project(json!({ "hooks": [".claude/settings.json", ".claude/settings.local.json"] }))
    .file(".claude/settings.json", mode("plan"));
    assert_eq!(sandbox.json(&[]).exits(4).results()[0]["is_error"], false);
    assert_eq!(sandbox.read("out"), None);
    let sandbox = sandbox.file(".claude/settings.local.json", mode("acceptEdits"));
    assert_eq!(errors(&sandbox.json(&[]).exits(0)), [false, false]);
}

#[test]
fn a_skill_that_disallows_one_command_leaves_the_others() {
    let run = |command: &str| json!({ "tool": "shell", "args": { "command": command } });
    let replies = json!([
        { "turn": 1, "calls": [{ "tool": "load_skill", "args": { "name": "careful" } }] },
        { "turn": 2, "calls": [run("ls"), run("true && git push origin")] },
        { "text": "Done" },
    ]);
    let sandbox = Sandbox::scripted("toolsets: [skills, shell]", replies)
        .file(SKILL, "---\ndescription: Takes care.\ndisallowed-tools: Bash(git push *)\n---\n");
    assert_eq!(errors(&sandbox.json(&["--approve-all"]).exits(0)), [false, false, true]);
}
