//! Decides whether a turn that calls no tool is the agent's answer.

use std::sync::Arc;

use crate::{
    agent::{definition::Agent, output},
    call::spec::ToolSpec,
    events::{AgentEvent, AssistantTurn, RepairKind, RunError, StopReason},
    repair,
    run::{emitter::Emitter, state::Interrupt},
    schema::LazySchema,
};

pub(super) enum Verdict {
    Answer(String),
    /// Ask the model again, with this message.
    AskAgain(String),
}

/// Checks each answer that a model proposes in one agent call, and counts the corrections.
pub(super) struct AnswerCheck<'a> {
    schema: Option<&'a LazySchema>,
    emitter: &'a Emitter,
    corrections: u32,
    has_queried_a_call: bool,
}

impl<'a> AnswerCheck<'a> {
    pub(super) fn new(agent: &'a Agent, emitter: &'a Emitter) -> Self {
        Self {
            schema: agent.output_schema.as_ref(),
            emitter,
            corrections: 0,
            has_queried_a_call: false,
        }
    }

    pub(super) async fn judge(
        &mut self,
        turn: &AssistantTurn,
        tools: &[Arc<ToolSpec>],
    ) -> Result<Verdict, Interrupt> {
        let (text, is_cut) = (turn.text(), turn.stop == StopReason::Length);
        let fault = match self.schema {
            Some(schema) => {
                match self.emitter.unless_stopped(output::check(&text, schema)).await? {
                    // JSON inside a reply that was cut off may be only a draft or an example.
                    Ok(checked) if checked.was_fenced && is_cut => {
                        Some("it was cut off by the output limit".into())
                    }
                    Ok(checked) => return Ok(self.accept_json(checked).await),
                    Err(fault) => Some(fault),
                }
            }
            None => None,
        };
        if !is_cut
            && !self.has_queried_a_call
            && let Some(tool) = repair::looks_like_a_call(&text, tools)
        {
            return Ok(self.ask_about_text_call(tool).await);
        }
        match fault {
            None => self.accept_text(text, is_cut).await,
            Some(fault) if self.corrections == output::MAX_CORRECTIONS => {
                // Masked first, since a secret that is cut in two is no longer recognised.
                let answer = self.emitter.secrets().masked(text);
                Err(Interrupt::Failed(RunError::InvalidOutput(output::failure(&fault, &answer))))
            }
            Some(fault) => {
                self.corrections += 1;
                Ok(Verdict::AskAgain(output::correction(&fault)))
            }
        }
    }

    async fn accept_json(&self, checked: output::Checked) -> Verdict {
        let unfenced =
            checked.was_fenced.then(|| "the answer is the JSON, without its code fence".into());
        let recased = (!checked.recased.is_empty()).then(|| checked.recased.join("; "));
        for detail in unfenced.into_iter().chain(recased) {
            self.emitter.emit(AgentEvent::Repaired { kind: RepairKind::Answer, detail }).await;
        }
        Verdict::Answer(checked.json)
    }

    async fn accept_text(&self, text: String, is_cut: bool) -> Result<Verdict, Interrupt> {
        let warning = match (is_cut, text.trim().is_empty()) {
            (true, true) => {
                return Err(out_of_output("before its answer began, the reply was cut off"));
            }
            (true, false) => "the answer was cut off by the model's output limit",
            (false, true) => "the model's answer is empty",
            (false, false) => return Ok(Verdict::Answer(text)),
        };
        self.emitter.warn(warning.into()).await;
        Ok(Verdict::Answer(text))
    }

    /// Asks the model whether it meant to call `tool`. It asks only once, because the text may
    /// really be the answer, such as an example of a call.
    async fn ask_about_text_call(&mut self, tool: &str) -> Verdict {
        self.has_queried_a_call = true;
        let warning = format!(
            "the model's text looks like a call of `{tool}`, so it is asked whether it meant one"
        );
        self.emitter.warn(warning).await;
        Verdict::AskAgain(format!(
            "`{tool}` was not called, because you wrote the call as text. To call it, make a tool call, or send \
             only valid JSON of the form {{\"name\": \"{tool}\", \"arguments\": {{…}}}}, with no code fence and no \
             other words. If that text was your answer, send it again."
        ))
    }
}

pub(super) fn out_of_output(what: &str) -> Interrupt {
    let message = format!("{what} by the model's output limit; raise `max_output_tokens`");
    Interrupt::Failed(RunError::Model(message))
}
