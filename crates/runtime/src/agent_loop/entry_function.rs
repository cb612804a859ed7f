//! An agent that is code, and has no model.

use std::{collections::BTreeSet, sync::Arc};

use crate::{
    agent::tool::Tool,
    agent_loop::{
        step::{self, Step},
        task::Task,
    },
    events::{AgentEvent, RunError, StepOrigin, ToolCall},
    history::record::ENTRY_CALL_ID,
    run::{emitter::Emitter, state::Interrupt},
};

/// Runs an agent that is code. It has one step, whose result is the answer.
pub(crate) async fn call(
    function: &Arc<dyn Tool>,
    emitter: &Emitter,
    mut task: Task,
    answers_in_json: bool,
) -> Result<String, Interrupt> {
    if let Some(message) = task.message.map(Arc::new) {
        emitter.emit(AgentEvent::UserMessage(message.clone())).await;
        task.record.accept_input(message, None);
    }
    let mut record =
        task.record.take_step(&ToolCall::new(ENTRY_CALL_ID, function.spec().name(), task.input));
    let mut not_retried = BTreeSet::new();
    for call in record.effects_it_failed_at() {
        if emitter.run.config.repeats_effects {
            call.try_again();
        } else {
            not_retried.insert(call.call().name.clone());
        }
    }
    for tool in not_retried {
        let warning = format!(
            "a call of `{tool}` failed before, and may have had an effect, so the code gets the same \
             error again; to make that call again, pass --repeat-effects"
        );
        emitter.warn(warning).await;
    }
    record.reopen_if_failed();
    let step = Step::new(record, std::slice::from_ref(function), StepOrigin::Entry);
    match step::run_all(emitter, &task.agents, vec![step], None).await?.pop() {
        Some(result) if result.is_error => {
            Err(Interrupt::Failed(RunError::Code(result.text().into_owned())))
        }
        // An answer that has a schema is JSON, even if it is a text or null.
        Some(result) if answers_in_json => Ok(result.content.to_string()),
        Some(result) if !result.content.is_null() => Ok(result.text().into_owned()),
        _ => Ok(String::new()),
    }
}
