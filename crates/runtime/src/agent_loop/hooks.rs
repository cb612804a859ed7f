//! Runs the hooks of one point, and acts on what they say about a prompt or an answer.

use std::sync::Arc;

use tokio::time::Instant;

use crate::{
    call::{
        hook::{Hook, HookEvent},
        spec::ToolSpec,
    },
    events::{
        AgentEvent, HookDecision, HookOutcome, HookPoint, HookRun, Part, RunError, StepId,
        ToolCall, UserMessage,
    },
    history::hooks::HookRecord,
    run::{emitter::Emitter, state::Interrupt, steering::Waiting},
    support::{contain, millis},
};

/// The combined outcome of all the hooks at one point.
#[derive(Default)]
pub(super) struct Verdict {
    pub(super) decision: Option<HookDecision>,
    /// The reason for blocking the call or asking about it.
    pub(super) reason: String,
    /// The changed call, if a hook has changed it.
    pub(super) call: Option<ToolCall>,
    pub(super) context: Vec<String>,
}

impl Verdict {
    pub(super) fn blocks(&self) -> bool {
        self.decision == Some(HookDecision::Block)
    }

    fn add(&mut self, outcome: &HookOutcome, call: Option<&ToolCall>) {
        if let Some((args, call)) = outcome.args.as_ref().zip(call) {
            self.call = Some(ToolCall::new(&call.id, &call.name, args.clone()));
            // An earlier hook's `allow` was for the call before this change, so it no longer
            // applies.
            self.decision.take_if(|decision| *decision == HookDecision::Allow);
        }
        match outcome.decision {
            Some(HookDecision::Allow) => self.decision = self.decision.or(outcome.decision),
            Some(decision) if decision == HookDecision::Block || !self.blocks() => {
                let reason = outcome.reason.as_deref().unwrap_or("it gave no reason");
                self.reason = if self.blocks() {
                    format!("{}\n{reason}", self.reason)
                } else {
                    reason.into()
                };
                self.decision = Some(decision);
            }
            _ => {}
        }
        self.context.extend(outcome.context.clone());
    }
}

/// Wraps a hook's text in tags for the model.
pub(super) fn tagged(text: &str) -> String {
    format!("<hook>\n{text}\n</hook>")
}

impl Emitter {
    pub(super) fn hook_event(&self, point: HookPoint) -> HookEvent<'_> {
        HookEvent {
            point,
            run_id: &self.run.id,
            conversation_id: &self.run.conversation_id,
            scope: &self.scope,
            call: None,
            result: None,
            text: "",
            was_sent_back: false,
        }
    }

    pub(super) fn has_hooks_for(&self, event: &HookEvent<'_>) -> bool {
        self.run.config.hooks.iter().any(|hook| hook.matches(event))
    }

    /// Runs the hooks that match `event`. A hook whose outcome is in `record` is not run again.
    pub(super) async fn run_hooks(
        &self,
        event: HookEvent<'_>,
        step_id: Option<StepId>,
        record: &mut HookRecord,
    ) -> Result<Verdict, Interrupt> {
        let (mut verdict, is_before_call) =
            (Verdict::default(), event.point == HookPoint::PreToolUse);
        for hook in &self.run.config.hooks {
            let call: Option<(&ToolSpec, _)> =
                event.call.map(|(spec, call)| (spec, verdict.call.as_ref().unwrap_or(call)));
            let now = HookEvent { call, ..event };
            let outcome = match record.take(event.point, &self.secrets().masked(hook.name().into()))
            {
                Some(outcome) => outcome,
                None if hook.matches(&now) => self.run_hook(&**hook, &now, step_id).await?,
                None => continue,
            };
            verdict.add(&outcome, event.call.filter(|_| is_before_call).map(|(_, call)| call));
            if verdict.blocks() && (is_before_call || event.point == HookPoint::UserPromptSubmit) {
                break;
            }
        }
        Ok(verdict)
    }

    async fn run_hook(
        &self,
        hook: &dyn Hook,
        event: &HookEvent<'_>,
        step_id: Option<StepId>,
    ) -> Result<Arc<HookOutcome>, Interrupt> {
        let (point, started) = (event.point, Instant::now());
        let run = HookRun::new(point, self.secrets().masked(hook.name().into()), step_id);
        self.emit_and_confirm(AgentEvent::HookStarted(run.clone())).await?;
        let ended = self.unless_stopped(contain(hook.run(event))).await?;
        let mut outcome = match ended.and_then(|ended| ended.map_err(|error| error.0)) {
            Ok(outcome) => outcome,
            Err(error) => {
                let failure = format!("the {point} hook `{}` failed: {error}", run.hook);
                let mut outcome = match point {
                    HookPoint::PreToolUse => HookOutcome::block(&failure),
                    _ => HookOutcome::default(),
                };
                outcome.notice = Some(failure);
                outcome
            }
        };
        self.secrets().mask_within(&mut outcome);
        let (outcome, duration_ms) = (Arc::new(outcome), millis(started.elapsed()));
        // A hook may have effects of its own, so the journal gets its outcome before the run goes on.
        self.emit_and_confirm(AgentEvent::HookFinished {
            run,
            outcome: outcome.clone(),
            duration_ms,
        })
        .await?;
        if let Some(notice) = &outcome.notice {
            self.warn(notice.clone()).await;
        }
        Ok(outcome)
    }
}

async fn screen(
    emitter: &Emitter,
    point: HookPoint,
    message: &UserMessage,
    record: &mut HookRecord,
) -> Result<Verdict, Interrupt> {
    if emitter.run.config.hooks.is_empty() {
        return Ok(Verdict::default());
    }
    let texts = message.parts.iter().filter_map(|part| match part {
        Part::Text(text) => Some(text.as_str()),
        Part::Attachment(_) => None,
    });
    let text = &texts.collect::<Vec<_>>().join("\n\n");
    emitter.run_hooks(HookEvent { text, ..emitter.hook_event(point) }, None, record).await
}

fn add_context(message: &mut UserMessage, context: &[String]) {
    message.parts.extend(context.iter().map(|text| Part::Text(tagged(text))));
}

/// Runs the hooks on the run's input, and returns the input with the context that they add.
pub(crate) async fn submit_prompt(
    emitter: &Emitter,
    mut message: UserMessage,
    is_first: bool,
    record: &mut HookRecord,
) -> Result<UserMessage, Interrupt> {
    let mut context = Vec::new();
    if is_first {
        context = screen(emitter, HookPoint::SessionStart, &message, record).await?.context;
    }
    let verdict = screen(emitter, HookPoint::UserPromptSubmit, &message, record).await?;
    if verdict.blocks() {
        let fault = format!("a hook has refused the prompt: {}", verdict.reason);
        return Err(Interrupt::Failed(RunError::InvalidInput(fault)));
    }
    add_context(&mut message, &[context, verdict.context].concat());
    Ok(message)
}

/// Takes the messages that the user has sent during the run, once the hooks have seen each.
pub(super) async fn deliver_steering(
    emitter: &Emitter,
) -> Result<Vec<Arc<UserMessage>>, Interrupt> {
    let Some(steering) = emitter.steering() else { return Ok(Vec::new()) };
    let mut position = 0;
    loop {
        let message = match steering.peek_or_deliver(position) {
            Waiting::Next(message) => message,
            Waiting::Delivered(messages) => return Ok(messages),
        };
        let verdict =
            screen(emitter, HookPoint::UserPromptSubmit, &message, &mut HookRecord::default())
                .await?;
        if verdict.blocks() {
            emitter.warn(format!("a hook has refused your message: {}", verdict.reason)).await;
            let stand_in = Part::Text(
                "(A hook has refused a message from the user. Go on without it.)".into(),
            );
            steering.revise(position, Arc::new(UserMessage::new(vec![stand_in])));
        } else if !verdict.context.is_empty() {
            let mut message = Arc::unwrap_or_clone(message);
            add_context(&mut message, &verdict.context);
            steering.revise(position, Arc::new(message));
        }
        position += 1;
    }
}

/// How many times in a row hooks may refuse an answer, with no tool call in between. After that,
/// the answer is accepted.
const MAX_REFUSALS: u32 = 8;

/// Runs the `Stop` and `SubagentStop` hooks on the answers of one agent call.
pub(super) struct StopHooks {
    pub(super) was_sent_back: bool,
    /// How many answers have been refused since the agent last called a tool.
    pub(super) refusals: u32,
}

impl StopHooks {
    /// Returns the message that sends the agent back to work, if a hook refuses the answer.
    pub(super) async fn judge(
        &mut self,
        emitter: &Emitter,
        text: &str,
        mut record: HookRecord,
    ) -> Result<Option<String>, Interrupt> {
        let point =
            if emitter.scope.depth == 0 { HookPoint::Stop } else { HookPoint::SubagentStop };
        let event =
            HookEvent { text, was_sent_back: self.was_sent_back, ..emitter.hook_event(point) };
        let verdict = emitter.run_hooks(event, None, &mut record).await?;
        if !verdict.blocks() {
            return Ok(None);
        }
        if self.refusals == MAX_REFUSALS {
            let warning = format!(
                "a {point} hook has sent the agent back {MAX_REFUSALS} times and it has called no tool, so its answer is accepted: {}",
                verdict.reason
            );
            emitter.warn(warning).await;
            return Ok(None);
        }
        (self.was_sent_back, self.refusals) = (true, self.refusals + 1);
        let texts = [&[verdict.reason][..], &verdict.context].concat();
        Ok(Some(format!("You are not done yet.\n{}", tagged(&texts.join("\n")))))
    }
}
