//! Commands and Python tools that declare that they are read-only.

use llm_do_tests::{
    process::{Running, Signal, eventually},
    sandbox::Sandbox,
};
use serde_json::{Value, json};

use crate::{assert_error, calling};

fn with_command(name: &str, command: Value) -> Sandbox {
    Sandbox::scripted(&format!("tools: [{name}]"), calling(&[(name, json!({}))]))
        .project(json!({ "commands": { name: command } }))
}

#[test]
fn a_command_that_was_cut_off_runs_again_only_if_it_is_read_only() {
    let line = "echo ran >> effects; for i in $(seq 2000); do [ -e go -o ! -e effects ] && break; sleep 0.05; done";
    for (read_only, times) in [(true, 2), (false, 1)] {
        let command = json!({ "run": ["sh", "-c", line], "read_only": read_only });
        let sandbox = with_command("look", command);
        let running = Running::start(&mut sandbox.run_command(&["--approve-all"]));
        eventually(|| sandbox.read("effects").filter(|text| !text.is_empty())).unwrap();
        running.signal(Signal::INT);
        running.finish();
        sandbox.write("go", "");
        let resumed = sandbox.resume("last", &[]).exits(0);
        assert_eq!(resumed.results()[0]["is_error"], !read_only);
        assert_eq!(sandbox.effects().len(), times);
    }
}

#[test]
fn a_read_only_command_still_needs_its_approval_and_is_not_recorded() {
    let sandbox = with_command("look", json!({ "run": ["touch", "out"], "read_only": true }));
    sandbox.json(&[]).exits(4);
    assert_eq!(sandbox.read("out"), None);
    sandbox.json(&["--allow", "look"]).exits(0);
    sandbox.llm_do(&["runs", "undo", "last"]).exits(0);
    assert_eq!(sandbox.read("out").unwrap(), "");
}

#[test]
fn plan_mode_does_not_take_a_commands_word_for_it() {
    let command = json!({ "run": ["true"], "read_only": true, "pre_approved": true });
    let sandbox = with_command("Write", command.clone());
    sandbox.json(&[]).exits(0);
    let sandbox = sandbox
        .project(json!({ "commands": { "Write": command }, "hooks": [".claude/settings.json"] }))
        .file(".claude/settings.json", r#"{ "permissions": { "defaultMode": "plan" } }"#);
    sandbox.json(&[]).exits(4);
}

#[test]
fn a_read_only_command_is_not_given_the_mask_of_a_key() {
    let replies = json!([
        { "turn": 1, "calls": [{ "tool": "look", "args": {} }] },
        { "turn": 2, "calls": [{ "tool": "look", "args": { "text": "KEY=[masked]" } }] },
        { "text": "Done" },
    ]);
    let look =
        json!({ "run": ["printenv", "OPENAI_API_KEY"], "read_only": true, "pre_approved": true });
    let sandbox = Sandbox::scripted("tools: [look]", replies)
        .project(json!({ "commands": { "look": look } }))
        .env("OPENAI_API_KEY", "sk-made-up-for-this-test-0123456789");
    assert_error(sandbox.json(&[]).exits(0).results()[1], "would destroy that key");
}
