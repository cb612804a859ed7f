//! Answers the calls that wait in a task, whether it is live, stopped or on the fleet.

use futures_util::future::join_all;
use llm_do_project::{
    KeptRules,
    events::{AgentEvent, EventKind, RunId, StepId},
    journal::{Denial, JournalError, RunDecision, RunInfo, Status, Successor, WaitingCall},
    runtime::{Decision, schema::Schema},
};
use serde_json::{Map, Value};

use super::{model::Task, state::TaskState};
use crate::{
    error::{HostError, WhyNothingWaits},
    overrides::Overrides,
    spec::Answer,
};

/// What has become of an answer.
#[derive(Debug)]
pub enum Answered {
    /// The run is live. For each call, this says whether the run has taken the answer.
    Live(Vec<Result<(), HostError>>),
    /// A worker goes on with the task.
    Queued,
    /// The answer is stored, and the program that began the task is to resume it.
    Stored,
    /// The task has stopped, and the caller is to resume it with these answers. A no holds even if
    /// that fails.
    Stopped(Vec<(StepId, Answer)>),
}

/// Where an answer of "always" to a call of `run` is kept. A worker does not see this machine's
/// rules and a program does not apply them, so their runs have no such place.
pub fn kept_rules_for(run: &RunInfo) -> Option<KeptRules> {
    let origin = &run.header.origin;
    KeptRules::of(origin).filter(|_| origin.marks.fleet.is_none() && origin.marks.program.is_none())
}

impl Task {
    /// Those of `steps` that an earlier run has given to another of the calls that wait now. Somebody who
    /// works through that run's list would answer the wrong call by such an id.
    ///
    /// # Errors
    ///
    /// A journal cannot be read.
    pub async fn ambiguous_steps(&self, steps: &[StepId]) -> Result<Vec<StepId>, HostError> {
        let waiting = self.waiting()?;
        let mut ambiguous = Vec::new();
        for event in self.events().await? {
            if let EventKind::Agent { event: AgentEvent::StepStarted { step_id, call, .. }, .. } =
                &event.kind
                && event.run_id != *self.newest_id()
                && steps.contains(step_id)
                && waiting.iter().any(|now| now.call == *call && now.step_id != *step_id)
            {
                ambiguous.push(*step_id);
            }
        }
        Ok(ambiguous)
    }

    /// The calls that wait for an approval in the run by which the task was asked for. A step's id
    /// means something else in each run, so those of a later run are not given in their place.
    ///
    /// # Errors
    ///
    /// There are none.
    pub fn waiting(&self) -> Result<Vec<&WaitingCall>, HostError> {
        let nothing = |why| HostError::NothingWaits { run: self.named.clone(), why };
        if let Some(next) = self.continued_by() {
            return Err(nothing(WhyNothingWaits::ResumedAs(next.clone())));
        }
        let run = match (self.newest(), self.state()) {
            (None, _) if !self.is_named_by_newest() => {
                return Err(nothing(WhyNothingWaits::Resumed));
            }
            (None, TaskState::Unknown(loss)) => return Err(loss.clone().into()),
            (None, _) => return Err(nothing(WhyNothingWaits::NotBegun)),
            (Some(run), _) if !self.is_named_by_newest() => {
                return Err(nothing(WhyNothingWaits::ResumedAs(run.header.run_id.clone())));
            }
            (Some(run), _) => run,
        };
        let calls: Vec<_> = run.waiting.iter().filter(|call| call.needs_approval).collect();
        Err(nothing(match run.status {
            Status::Completed => WhyNothingWaits::Completed,
            _ if self.is_cancelled => WhyNothingWaits::Cancelled,
            _ if *self.state() == TaskState::Replaced => {
                return Err(HostError::Replaced(self.named.clone()));
            }
            _ if !calls.is_empty() => return Ok(calls),
            Status::Running => WhyNothingWaits::Answered,
            _ if *self.state() == TaskState::Queued || run.decisions.has_answers() => {
                WhyNothingWaits::Answered
            }
            status => WhyNothingWaits::Status(status),
        }))
    }

    /// Gives `decision` to the calls of `steps`. If a worker goes on with the task, `flags` apply
    /// over the task's own.
    ///
    /// # Errors
    ///
    /// This process may not answer, one of the calls does not wait, or the values do not fit its
    /// question.
    pub async fn answer(
        &self,
        steps: &[StepId],
        decision: &Decision,
        flags: &Overrides,
    ) -> Result<Answered, HostError> {
        self.runs.check_may_answer()?;
        let waiting = self.waiting()?;
        let mut calls = Vec::new();
        for &step in steps {
            let call = waiting.iter().find(|call| call.step_id == step);
            calls.push(*call.ok_or_else(|| self.not_waiting(step))?);
        }
        for call in &calls {
            check_values(call, decision)?;
        }
        match self.newest() {
            Some(run) if run.status != Status::Running => {
                self.answer_stopped(run, steps, decision, flags).await
            }
            // All at once, since the run only polls for messages.
            _ => Ok(Answered::Live(
                join_all(calls.iter().map(|call| self.answer_live(call, decision))).await,
            )),
        }
    }

    fn not_waiting(&self, step: StepId) -> HostError {
        HostError::NotWaiting { run: self.named.clone(), step }
    }

    /// Stores a no for `step`. False if there is one already.
    async fn store_denial(&self, step: StepId, reason: Option<String>) -> Result<bool, HostError> {
        let denial = Denial { reason, answered_by: self.runs.answerer().clone() };
        match self.runs.decide_about(&self.named, &RunDecision::Denied(step, denial)).await {
            // With such a log, the run that takes the answer is the first to store it.
            Err(HostError::Log(JournalError::NoNotes)) => Ok(true),
            stored => stored,
        }
    }

    async fn answer_live(&self, call: &WaitingCall, decision: &Decision) -> Result<(), HostError> {
        let is_a_question = call.request.as_ref().is_some_and(|request| request.form.is_some());
        if let Decision::Deny(reason) = decision
            && !is_a_question
        {
            // The run may die between taking the answer and writing it down.
            self.store_denial(call.step_id, reason.clone()).await?;
        }
        self.runs.decide(&self.named, call.step_id, decision.clone()).await
    }

    async fn answer_stopped(
        &self,
        run: &RunInfo,
        steps: &[StepId],
        decision: &Decision,
        flags: &Overrides,
    ) -> Result<Answered, HostError> {
        if run.waiting.iter().any(|call| !call.needs_approval) {
            return Err(HostError::AlsoNeedsResult);
        }
        if *self.state() == TaskState::Queued {
            // Whatever is queued will resume the run. It finds a no in the notes, but takes no yes.
            if !matches!(decision, Decision::Deny(_)) {
                return Err(HostError::NothingWaits {
                    run: self.named.clone(),
                    why: WhyNothingWaits::Resumed,
                });
            }
            return self.store_answers(steps, decision).await.map(|()| Answered::Queued);
        }
        if run.header.origin.marks.program.is_some() {
            if *flags != Overrides::default() {
                return Err(HostError::FlagsForProgram(self.named.clone()));
            }
            return self.store_answers(steps, decision).await.map(|()| Answered::Stored);
        }
        let answer = match decision {
            Decision::Deny(reason) => {
                self.store_answers(steps, decision).await?;
                Answer::Deny(reason.clone())
            }
            _ => Answer::Approve,
        };
        let answers = steps.iter().map(|&step| (step, answer.clone())).collect();
        match self.runs.remote.as_ref().filter(|_| self.is_on_fleet()) {
            Some(remote) => {
                match remote.answer(run, answers, self.runs.answerer().clone(), flags.clone()).await
                {
                    // Another answer has woken a worker, which finds this no in the notes.
                    Err(HostError::NotWaiting { .. }) if matches!(answer, Answer::Deny(_)) => {
                        Ok(Answered::Queued)
                    }
                    sent => sent.map(|()| Answered::Queued),
                }
            }
            None => Ok(Answered::Stopped(answers)),
        }
    }

    /// Stores `decision` for the calls of a run that has stopped.
    async fn store_answers(&self, steps: &[StepId], decision: &Decision) -> Result<(), HostError> {
        let Some(&first) = steps.first() else { return Ok(()) };
        let _claim = match self.runs.log.claim(&self.named).await.map_err(HostError::from) {
            Err(error) if error.is_race() => return Err(self.not_waiting(first)),
            claim => claim?,
        };
        let decided = self.runs.decisions(&self.named).await?;
        for &step in steps {
            let is_first = match decision {
                _ if decided.has_answer_for(step) => false,
                Decision::Deny(reason) => self.store_denial(step, reason.clone()).await?,
                _ => {
                    let yes = RunDecision::Approved(step, self.runs.answerer().clone());
                    self.runs.decide_about(&self.named, &yes).await?
                }
            };
            if !is_first {
                return Err(self.not_waiting(step));
            }
        }
        // A claim in an object store does not keep other machines out. But a run that is stored
        // after this check looks at the notes again before it executes anything.
        match self.runs.log.info(&self.named).await?.successor {
            None => Ok(()),
            Some(Successor::Stored(next))
                if matches!(decision, Decision::Deny(_))
                    && self.heeds_denial(&next, first).await? =>
            {
                Ok(())
            }
            Some(_) => Err(self.not_waiting(first)),
        }
    }

    /// Whether `next`, which began just as the no for `step` was stored, has found it.
    async fn heeds_denial(&self, next: &RunId, step: StepId) -> Result<bool, HostError> {
        let mut events = self.runs.watch(next, 0).await?;
        while let Some(event) = events.next().await? {
            match event.agent_event() {
                Some(&AgentEvent::DecisionGiven { earlier_step_id, approved: false, .. })
                    if earlier_step_id == step =>
                {
                    return Ok(true);
                }
                Some(AgentEvent::ToolExecuting { .. } | AgentEvent::ApprovalRequested(_)) => {
                    return Ok(false);
                }
                _ => {}
            }
        }
        // It has ended without a call, so the run after it takes the no.
        Ok(true)
    }
}

/// Validates the values for a tool's question now, so that the run does not have to ask again.
fn check_values(call: &WaitingCall, decision: &Decision) -> Result<(), HostError> {
    let form = call.request.as_ref().and_then(|request| request.form.as_ref());
    let (form, mut values) = match (form, decision) {
        (None, Decision::Fill(_)) => return Err(HostError::TakesNoValues(call.step_id)),
        (None, _) | (_, Decision::Deny(_)) => return Ok(()),
        (Some(form), Decision::Fill(values)) => (form, values.clone()),
        (Some(form), _) => (form, Map::new()),
    };
    let fields = &form.schema["properties"];
    for (name, field) in fields.as_object().into_iter().flatten() {
        if let Some(default) = field.get("default") {
            values.entry(name).or_insert_with(|| default.clone());
        }
    }
    Schema::new(form.schema.clone()).check(&Value::Object(values)).map_err(|fault| {
        HostError::UnfitValues {
            step: call.step_id,
            question: form.message.clone(),
            fault: fault.to_string(),
            fields: fields.to_string(),
        }
    })
}
