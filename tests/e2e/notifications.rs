//! What a `Notification` hook is given, and what becomes of its failure.

use llm_do_host::project::{Notice, NotifyError};
use llm_do_tests::sandbox::Sandbox;
use serde_json::{Value, json};

use crate::code_files::builder;

async fn notify(groups: Value) -> (Sandbox, Result<(), NotifyError>) {
    let sandbox = Sandbox::default()
        .agent("main", "name: main")
        .project(json!({ "hooks": { "Notification": groups } }));
    let request = json!({
        "approval_id": "a1", "step_id": "s3", "agent_path": ["main", "pay"],
        "tool": "shell", "args": { "command": "ls" }, "description": "ls",
    });
    let notice = Notice {
        run_id: serde_json::from_value(json!("5f0c")).unwrap(),
        request: serde_json::from_value(request).unwrap(),
        command: "llm-do runs approve 5f0c s3".into(),
        is_batch: false,
    };
    let notified = builder(&sandbox).load().unwrap().notify(&notice).await;
    (sandbox, notified)
}

#[tokio::test]
async fn the_hook_gets_the_call_and_the_command_that_answers_it() {
    let (sandbox, notified) =
        notify(json!([{ "matcher": "permission_prompt", "hooks": [{ "command": "cat >told" }] }]))
            .await;
    notified.unwrap();
    let input = &sandbox.json_lines("told")[0];
    let fields =
        ["notification_type", "tool_name", "tool_input", "agent_type", "run_id", "answer_command"];
    assert_eq!(
        json!(fields.map(|field| &input[field])),
        json!(["permission_prompt", "Bash", { "command": "ls" }, "pay", "5f0c", "llm-do runs approve 5f0c s3"])
    );
}

#[tokio::test]
async fn a_hook_for_another_type_does_not_run() {
    let (sandbox, _) = notify(
        json!([{ "matcher": "elicitation_dialog", "hooks": [{ "command": "touch told" }] }]),
    )
    .await;
    assert_eq!(sandbox.read("told"), None);
}

#[tokio::test]
async fn the_hook_gets_no_providers_key() {
    let (sandbox, _) = notify(json!([{ "command": "printf %s \"$OPENAI_API_KEY\" >told" }])).await;
    assert_eq!(sandbox.read("told").as_deref(), Some(""));
}

#[tokio::test]
async fn a_hook_that_hangs_is_ended_and_holds_back_no_other() {
    let (sandbox, notified) =
        notify(json!([{ "command": "sleep 60", "timeout": 0.2 }, { "command": "touch told" }]))
            .await;
    assert!(matches!(notified, Err(NotifyError::Unfinished { .. })), "{notified:?}");
    assert!(sandbox.read("told").is_some());
}
