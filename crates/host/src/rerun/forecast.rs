//! What a dry run finds out.

use llm_do_project::{
    Outcome, RuntimeEvent,
    events::{AgentEvent, EventKind, Reason, ResultSource, RunError, Saving},
};

use crate::{
    error::HostError,
    host::{Beginning, Host},
    spec::RunSpec,
};

/// What a rerun would do, as far as that can be known without a request or a side effect.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Forecast {
    /// The project's files that have changed since the earlier task.
    pub changed_files: Vec<String>,
    /// What the replies that it would reuse have cost.
    pub saving: Saving,
    /// The tool of each call with effects that it would not make again.
    pub reused_calls: Vec<String>,
    /// The requests that it would make. What follows one of them depends on its reply.
    pub requests: Vec<Anew>,
    /// The calls that it would execute and that have effects or need an approval.
    pub calls: Vec<Anew>,
    /// The warnings that it would give.
    pub warnings: Vec<String>,
    /// Its answer, if that needs no request and each of those calls gives the result that it gave.
    pub answer: Option<String>,
    /// The error that it would end with, if that is certain.
    pub error: Option<RunError>,
}

/// Requests or calls that would be made for one reason.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Anew {
    /// The agent that would make them.
    pub agent: String,
    /// Why.
    pub reason: Reason,
    /// How many.
    pub count: usize,
}

impl Forecast {
    fn apply(&mut self, event: &RuntimeEvent) {
        let EventKind::Agent { scope, event } = &event.kind else { return };
        self.saving += event.saving().unwrap_or_default();
        match event {
            AgentEvent::CallReused { tool, source: ResultSource::Recorded, .. } => {
                self.reused_calls.push(tool.clone());
            }
            AgentEvent::NotReused { step_id, reason } => {
                let list = if step_id.is_some() { &mut self.calls } else { &mut self.requests };
                match list.iter_mut().find(|it| it.agent == scope.agent && it.reason == *reason) {
                    Some(known) => known.count += 1,
                    None => list.push(Anew {
                        agent: scope.agent.clone(),
                        reason: reason.clone(),
                        count: 1,
                    }),
                }
            }
            AgentEvent::Warning(message) if !self.warnings.contains(message) => {
                self.warnings.push(message.clone());
            }
            _ => {}
        }
    }
}

impl Host {
    /// Goes through the rerun that `spec` asks for, without a request or a call with side effects, and
    /// stores nothing. Read-only calls execute, here.
    ///
    /// # Errors
    ///
    /// The errors of [`start`](Self::start), or `spec` is no rerun.
    pub async fn dry_run(&self, mut spec: RunSpec) -> Result<Forecast, HostError> {
        let run = spec.rerun.as_ref().ok_or(HostError::NotARerun)?.of.clone();
        let mut forecast = Forecast::default();
        if let Some(newest) = self.runs_with(&run)?.task(&run).await?.newest() {
            forecast.changed_files = self.project().changes_since(&newest.header.origin);
        }
        spec.no_journal = true;
        let beginning = Beginning { is_dry: true, ..Beginning::default() };
        let (_, run) =
            self.begin(spec, beginning, |event: &RuntimeEvent| forecast.apply(event)).await?;
        let outcome = run.await;
        // A dry run pauses where it would have to ask a model or make a call.
        if outcome != Outcome::Paused {
            match outcome.into_result() {
                Ok(answer) => forecast.answer = Some(answer),
                Err(error) => forecast.error = Some(error),
            }
        }
        Ok(forecast)
    }
}
