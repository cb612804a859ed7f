//! `--wait-for-approval`: tells whoever reads the output how to answer.

use llm_do_project::events::{APPROVE_TOOL, ApprovalRequest, RunId};
use llm_do_ui_display::short_id;

use crate::{display::SharedDisplay, output::tell};

pub(crate) fn notice(run: &RunId, request: &ApprovalRequest) -> String {
    let call = format!("{} {}", short_id(run), request.step_id);
    let agent = request.agent_path.last();
    // Include only names from the project. Text from a model could be mistaken for another command.
    if request.form.is_some() {
        return format!(
            "{} has a question. To answer:\n  llm-do runs approve {call} --answer JSON\n  llm-do runs deny {call}",
            request.tool
        );
    }
    let purpose =
        if request.tool == APPROVE_TOOL { "go on".into() } else { format!("use {}", request.tool) };
    format!(
        "{} waits for an approval to {purpose}. To answer:\n  llm-do runs approve {call}\n  llm-do runs deny {call}",
        agent.map_or("the run", String::as_str),
    )
}

pub(super) async fn announce(
    run: &RunId,
    request: &ApprovalRequest,
    display: Option<SharedDisplay>,
) {
    let notice = notice(run, request);
    // On a thread, since the write may block.
    let written = tokio::task::spawn_blocking(move || {
        match display.as_ref().map(|display| display.blocking_lock()).as_deref_mut() {
            Some(Some(display)) => display.step_aside(&mut || tell(&notice)),
            _ => tell(&notice),
        }
    });
    let _ = written.await;
}
