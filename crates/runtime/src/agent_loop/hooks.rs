//! Runs the hooks of one point, and acts on what they say about a prompt or an answer.

use std::sync::Arc;

use tokio::time::Instant;

use crate::{
    agent_loop::unchecked,
    call::{
        hook::{Hook, HookEvent, ReviewedCall},
        spec::ToolSpec,
    },
    events::{
        AgentEvent, HookDecision, HookOutcome, HookPoint, HookRun, Message, Part, RunError, StepId,
        ToolCall, ToolResult, UserMessage,
    },
    history::hooks::HookRecord,
    run::{
        emitter::Emitter, panics::contain, shortage::Shortage, stamps::millis, state::Interrupt,
        steering::Waiting,
    },
};

/// The combined outcome of all the hooks at one point.
#[derive(Default)]
pub(super) struct Verdict {
    pub(super) decision: Option<HookDecision>,
    /// The reason for blocking the call or asking about it.
    pub(super) reason: String,
    /// The changed call, if a hook has changed it.
    pub(super) call: Option<ToolCall>,
    /// The changed result, if a hook has replaced it.
    pub(super) result: Option<ToolResult>,
    /// That is only a notice.
    pub(super) is_withheld: bool,
    pub(super) context: Vec<String>,
}

impl Verdict {
    pub(super) fn blocks(&self) -> bool {
        self.decision == Some(HookDecision::Block)
    }

    fn add(&mut self, outcome: &HookOutcome, event: &HookEvent<'_>) {
        let Some((_, call)) = event.call else { return self.add_decision(outcome) };
        if let Some((output, result)) = outcome.output.as_ref().zip(event.result) {
            let mut replaced = ToolResult::new(call, output.clone(), result.is_error);
            replaced.is_lasting = result.is_lasting;
            replaced.found_tools.clone_from(&result.found_tools);
            unchecked::keep_failure(result, &mut replaced);
            self.result = Some(replaced);
            self.is_withheld |= outcome.withholds;
        }
        if let Some(args) = outcome.args.as_ref().filter(|_| event.result.is_none()) {
            self.call = Some(ToolCall::new(&call.id, &call.name, args.clone()));
            // An earlier hook's `allow` was for the call before this change, so it no longer
            // applies.
            self.decision.take_if(|decision| *decision == HookDecision::Allow);
        }
        self.add_decision(outcome);
    }

    fn add_decision(&mut self, outcome: &HookOutcome) {
        match outcome.decision {
            Some(HookDecision::Allow) => self.decision = self.decision.or(outcome.decision),
            Some(decision) if decision == HookDecision::Block || !self.blocks() => {
                let reason = reason_of(outcome);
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

fn reason_of(outcome: &HookOutcome) -> &str {
    outcome.reason.as_deref().unwrap_or("it gave no reason")
}

/// The outcome of a hook that has failed. Where it may be a guard, it lets nothing through.
fn outcome_of_failure(event: &HookEvent<'_>, failure: String) -> HookOutcome {
    let mut outcome = match (event.point, event.result) {
        // The model is not told of the failure itself, whose text may quote the result.
        (_, Some(result)) => HookOutcome::default()
            .withholding(unchecked::notice(result, "a hook that checks it has failed")),
        (HookPoint::PreToolUse | HookPoint::UserPromptSubmit, _) => HookOutcome::block(&failure),
        _ => HookOutcome::default(),
    };
    outcome.notice = Some(failure);
    outcome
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
            reviewed: None,
            session: &self.run.session,
            earlier_notes: &self.run.notes,
            is_resumed: self.run.is_resumed,
        }
    }

    fn hooks_at(&self, event: &HookEvent<'_>) -> impl Iterator<Item = &Arc<dyn Hook>> {
        let is_reviewed = event.reviewed.is_some();
        self.run.config.hooks.iter().filter(move |hook| hook.follows_review() == is_reviewed)
    }

    pub(super) fn has_hooks_for(&self, event: &HookEvent<'_>) -> bool {
        self.hooks_at(event).any(|hook| hook.matches(event))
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
        for hook in self.hooks_at(&event) {
            let call: Option<(&ToolSpec, _)> =
                event.call.map(|(spec, call)| (spec, verdict.call.as_ref().unwrap_or(call)));
            let result = verdict.result.as_ref().or(event.result);
            let has_asked = verdict.decision == Some(HookDecision::Ask);
            let asked = event.reviewed.filter(|_| has_asked).map(ReviewedCall::once_a_hook_asks);
            let reviewed = asked.as_ref().or(event.reviewed);
            let now = HookEvent { call, result, reviewed, ..event };
            let outcome = match record.take(event.point, &self.secrets().masked(hook.name().into()))
            {
                Some(outcome) => outcome,
                None if hook.matches(&now) => self.run_hook(&**hook, &now, step_id).await?,
                None => continue,
            };
            verdict.add(&outcome, &event);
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
        // A hook may do anything, so a dry run goes by what it said before.
        if let Some(reuse) = self.run.config.reuse.as_ref().filter(|reuse| reuse.is_dry) {
            let said = reuse.hook_outcome(step_id.or(self.scope.parent_step_id), point, &run.hook);
            return Ok(said.unwrap_or_else(|| match point {
                HookPoint::PreToolUse => HookOutcome::block("a dry run cannot ask it").into(),
                _ => Arc::default(),
            }));
        }
        self.emit_and_confirm(AgentEvent::HookStarted(run.clone())).await?;
        let mut shortage = Shortage::default();
        let ended = loop {
            match self.unless_stopped(contain(hook.run(event))).await? {
                Ok(Err(error)) if error.is_out_of_resources() => {
                    shortage.wait(self, &error).await?;
                }
                ended => break ended,
            }
        };
        let mut outcome = match ended.and_then(|ended| ended.map_err(|error| error.message)) {
            Ok(outcome) => outcome,
            Err(error) => outcome_of_failure(
                event,
                format!("the {point} hook `{}` failed: {error}", run.hook),
            ),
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
        // A recorded outcome does not get here, so a resumed run is not stopped by it again.
        if outcome.stops_run {
            let why = format!("a {point} hook has stopped the run: {}", reason_of(&outcome));
            self.run.halt(RunError::Code(why));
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

fn refusal(what: &str, verdict: &Verdict) -> Interrupt {
    let fault = format!("a hook has refused {what}: {}", verdict.reason);
    Interrupt::Failed(RunError::InvalidInput(fault))
}

/// Runs the hooks once on all the user's messages in a history that the caller has supplied. A chat
/// client sends a refused message again with each later one.
async fn screen_history(emitter: &Emitter, record: &mut HookRecord) -> Result<(), Interrupt> {
    if emitter.run.config.hooks.is_empty() {
        return Ok(());
    }
    let mut parts = Vec::new();
    for message in emitter.run.options.earlier.iter().chain(&emitter.run.options.later) {
        if let Message::User(message) = message {
            parts.extend(message.parts.iter().cloned());
        }
    }
    if parts.is_empty() {
        return Ok(());
    }
    let history = UserMessage::new(parts);
    let verdict = screen(emitter, HookPoint::UserPromptSubmit, &history, record).await?;
    if verdict.blocks() { Err(refusal("an earlier message", &verdict)) } else { Ok(()) }
}

/// Runs the hooks on the run's input, and returns the input with the context that they add.
pub(crate) async fn submit_prompt(
    emitter: &Emitter,
    mut message: UserMessage,
    is_first: bool,
    record: &mut HookRecord,
) -> Result<UserMessage, Interrupt> {
    let mut context = Vec::new();
    let start = is_first.then_some(HookPoint::SessionStart);
    for point in start.into_iter().chain([HookPoint::UserPromptSubmit]) {
        let verdict = screen(emitter, point, &message, record).await?;
        if verdict.blocks() {
            return Err(refusal("the prompt", &verdict));
        }
        context.extend(verdict.context);
    }
    screen_history(emitter, record).await?;
    add_context(&mut message, &context);
    Ok(message)
}

/// Runs the hooks that come before a compaction. `is_requested` says that the run is only for that,
/// so that no prompt has had its history screened.
pub(super) async fn permit_compaction(
    emitter: &Emitter,
    is_requested: bool,
) -> Result<(), Interrupt> {
    if is_requested {
        screen_history(emitter, &mut HookRecord::default()).await?;
    }
    let trigger = if is_requested { "manual" } else { "auto" };
    let event = HookEvent { text: trigger, ..emitter.hook_event(HookPoint::PreCompact) };
    let verdict = emitter.run_hooks(event, None, &mut HookRecord::default()).await?;
    if verdict.blocks() {
        let why = format!("a hook has blocked the conversation's compaction: {}", verdict.reason);
        return Err(Interrupt::Failed(RunError::ContextOverflow(why)));
    }
    Ok(())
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
/// the agent call fails.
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
            return Err(Interrupt::Failed(RunError::Code(format!(
                "a {point} hook still refuses the answer, after it has sent the agent back {MAX_REFUSALS} times with no tool call in between: {}",
                verdict.reason
            ))));
        }
        (self.was_sent_back, self.refusals) = (true, self.refusals + 1);
        let texts = [&[verdict.reason][..], &verdict.context].concat();
        Ok(Some(format!("You are not done yet.\n{}", tagged(&texts.join("\n")))))
    }
}
