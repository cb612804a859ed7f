//! What a hook prints, at each point of a run. The run must end, and not by a bug of ours.

#![no_main]

use std::sync::LazyLock;

use llm_do_fuzz::{TOKIO, file};
use llm_do_project::{Outcome, Project, RuntimeEvent, events::RunError};
use serde_json::json;

const POINTS: [&str; 5] = ["SessionStart", "UserPromptSubmit", "PreToolUse", "PostToolUse", "Stop"];

/// One for each point, since a reply that is wrong for an early point would end the run there.
static PROJECTS: LazyLock<[Project; 5]> = LazyLock::new(|| {
    let replies = json!([{ "turn": 1, "calls": [{ "tool": "read_file", "args": { "path": "main.agent" } }] }, { "text": "Done" }]);
    file("script.json", json!({ "replies": replies }).to_string());
    file("main.agent", "---\nmodel: script:script.json\ntools: [read_file]\n---\n");
    let hook = json!([{ "hooks": [{ "type": "command", "command": format!("cat {}", file("reply", "").display()) }] }]);
    POINTS.map(|point| {
        let manifest = json!({ "agent_files": ["main.agent"], "hooks": { point: hook } });
        Project::builder(file("project.json", manifest.to_string())).load().unwrap()
    })
});

libfuzzer_sys::fuzz_target!(|data: &[u8]| {
    let project = &PROJECTS[data.len() % POINTS.len()];
    file("reply", data);
    let outcome = TOKIO.block_on(project.runtime().run("Go", |_: &RuntimeEvent| {}));
    assert!(!matches!(outcome, Outcome::Failed(RunError::Internal(_))), "{outcome:?}");
});
