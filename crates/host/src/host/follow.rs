//! Prepares a run that follows a stored one.

use std::{collections::BTreeMap, path::PathBuf, time::Duration};

use llm_do_project::{
    CancelHandle, Checkpoint, EventCallback, RuntimeEvent,
    events::{AgentEvent, RunId, StepId},
    journal::{JournalError, RestoredFiles, RunDecisions, RunInfo, Status},
    runtime::{CallbackError, Decision, ToolOutput},
};

use super::setup::Host;
use crate::{
    checkpoints::give_denials,
    error::HostError,
    log::{LogClaim, RunLog},
    program, run_changes,
    runs::Runs,
    spec::{Answer, RunSpec},
    task::{TaskState, flags},
};

const MAX_NAMED_FILES: usize = 20;
const CLAIM_TRIES: usize = 250;
const CLAIM_PAUSE: Duration = Duration::from_millis(20);

/// A run that has been claimed, so that another can follow it.
pub(super) struct Followed {
    /// `None` for a fork.
    pub(super) claim: Option<Box<dyn LogClaim>>,
    pub(super) checkpoint: Checkpoint,
    pub(super) earlier: RunInfo,
}

impl Host {
    /// Gives `spec` what it inherits from `earlier`, and refuses it if it would resume a task that
    /// is not to go on.
    pub(super) async fn inherit(
        &self,
        spec: &mut RunSpec,
        earlier: &RunInfo,
    ) -> Result<(), HostError> {
        let run = &earlier.header.run_id;
        if spec.resumes() && earlier.status != Status::Completed {
            let refusal = match self.runs_with(run)?.task(run).await?.state() {
                TaskState::Cancelled => Some(HostError::Cancelled(run.clone())),
                TaskState::Replaced => Some(HostError::Replaced(run.clone())),
                _ => None,
            };
            match refusal {
                // A worker stores a run that ends at once, since the sender waits for one.
                Some(_) if self.marks.fleet.is_some() => {
                    spec.cancel.get_or_insert_default().cancel();
                }
                Some(refusal) => return Err(refusal),
                None => {}
            }
        }
        program::check(&earlier.header, self.marks.program.as_ref(), spec)?;
        if self.inherits_flags {
            let is_same_task = spec.resumes();
            flags::inherit(spec, &earlier.header, is_same_task)?;
        }
        spec.agent = spec.agent.take().or(earlier.header.origin.agent.clone());
        Ok(())
    }

    /// Claims `run`, which `spec` follows, and builds its checkpoint unless that is `known`.
    pub(super) async fn follow(
        &self,
        run: &RunId,
        spec: &mut RunSpec,
        known: Option<Checkpoint>,
        is_fork: bool,
    ) -> Result<Followed, HostError> {
        let log = self.runs_with(run)?.log();
        let mut earlier = log.info(run).await?;
        let claim = if is_fork { None } else { Some(claim(log, run, &spec.answers).await?) };
        if earlier.status != Status::Completed {
            // Until it was claimed, it could still end or be answered.
            earlier = log.info(run).await?;
        }
        self.inherit(spec, &earlier).await?;
        if earlier.status == Status::Interrupted
            && let Err(error) = run_changes::recover(log, &earlier).await
        {
            tracing::warn!(%error, "cannot finish the record of what the earlier run changed");
        }
        let mut checkpoint = match known {
            Some(checkpoint) => checkpoint,
            None => self.checkpoint(run).await?,
        };
        give_answers(spec, &earlier, &mut checkpoint)?;
        if spec.reset_overrides && spec.resumes() {
            checkpoint.forget_allowed();
        }
        if let Some(notice) = undo_notice(&earlier.decisions.restored) {
            if spec.resumes() && checkpoint.has_entry_code_calls() {
                spec.warnings.push(
                    "this run's changes have been undone, but its code takes them as made; \
                     `llm-do runs redo` brings them back, and `llm-do rerun` makes them anew"
                        .into(),
                );
            }
            checkpoint.tell_model(notice);
        }
        if spec.resumes() && earlier.status == Status::Completed {
            spec.warnings.push(
                "this run has completed, and this is its answer; add a prompt to go on".into(),
            );
        }
        let changed = self.project.changes_since(&earlier.header.origin);
        if !changed.is_empty() {
            spec.warnings.push(format!(
                "the project's files have changed since that run: {}",
                changed.join(", ")
            ));
        }
        Ok(Followed { claim, checkpoint, earlier })
    }
}

/// Whoever brings a no has stored it, and so has won over every other answer. Each of those holds
/// the claim for a moment to find that out, so the winner waits for them.
async fn claim(
    log: &dyn RunLog,
    run: &RunId,
    answers: &[(StepId, Answer)],
) -> Result<Box<dyn LogClaim>, JournalError> {
    if answers.iter().any(|(_, answer)| matches!(answer, Answer::Deny(_))) {
        for _ in 0..CLAIM_TRIES {
            match log.claim(run).await {
                Err(JournalError::Claimed(_)) => tokio::time::sleep(CLAIM_PAUSE).await,
                claimed => return claimed,
            }
        }
    }
    log.claim(run).await
}

fn give_answers(
    spec: &mut RunSpec,
    earlier: &RunInfo,
    checkpoint: &mut Checkpoint,
) -> Result<(), HostError> {
    if spec.resumes() {
        give_denials(checkpoint, &earlier.decisions);
        for (&step, answerer) in &earlier.decisions.approvals {
            checkpoint.give_decision_as(step, Decision::Approve, answerer.clone());
        }
    }
    let mut waiting: Vec<_> = earlier.waiting.iter().collect();
    for (step, answer) in std::mem::take(&mut spec.answers) {
        if matches!(answer, Answer::Deny(_)) && earlier.decisions.denials.contains_key(&step) {
            continue;
        }
        let is_decision = !matches!(answer, Answer::Result(..));
        let position = waiting
            .iter()
            .position(|call| call.step_id == step && call.needs_approval == is_decision);
        let Some(position) = position else {
            return Err(HostError::NotWaiting { run: earlier.header.run_id.clone(), step });
        };
        waiting.swap_remove(position);
        let answerer = spec.answered_by.clone();
        match answer {
            Answer::Approve => checkpoint.give_decision_as(step, Decision::Approve, answerer),
            Answer::Deny(reason) => {
                checkpoint.give_decision_as(step, Decision::Deny(reason), answerer);
            }
            Answer::Result(content, files) => {
                let output =
                    files.into_iter().fold(ToolOutput::new(content), ToolOutput::with_attachment);
                checkpoint.give_result(step, output);
            }
        }
    }
    if spec.resumes() && waiting.iter().any(|call| !call.needs_approval) {
        return Err(HostError::NeedsResult);
    }
    Ok(())
}

/// What the model has to be told of the undos and redos since it last heard from us, if anything.
fn undo_notice(restored: &[RestoredFiles]) -> Option<String> {
    // For each file, how many more changes have been undone than redone.
    let mut net = BTreeMap::<&PathBuf, i32>::new();
    for files in restored {
        for path in &files.paths {
            *net.entry(path).or_default() += if files.is_undo { 1 } else { -1 };
        }
    }
    let mut sentences = Vec::new();
    for (verb, sign) in [("undone", 1), ("brought back", -1)] {
        let mut paths = net.iter().filter(|(_, count)| count.signum() == sign);
        let named = paths.by_ref().take(MAX_NAMED_FILES);
        let names: Vec<_> = named.map(|(path, _)| path.to_string_lossy()).collect();
        let more = if paths.next().is_some() { ", and more" } else { "" };
        if !names.is_empty() {
            sentences
                .push(format!("The user has {verb} your changes to: {}{more}.", names.join(", ")));
        }
    }
    (!sentences.is_empty()).then(|| sentences.join(" "))
}

/// Looks at the earlier run's notes once more, when the new run is in the log. Whoever writes a
/// note looks for a successor afterwards, so one of the two sees the other. This is one of the new
/// run's readers, so no tool executes before it has looked.
pub(super) struct SecondLook {
    runs: Runs,
    /// The earlier run, and the decisions that the new run was prepared with. `None` after the look.
    unchecked: Option<(RunId, RunDecisions)>,
    cancel: CancelHandle,
}

impl SecondLook {
    pub(super) fn new(runs: &Runs, earlier: RunInfo, cancel: CancelHandle) -> Self {
        Self {
            runs: runs.clone(),
            unchecked: Some((earlier.header.run_id, earlier.decisions)),
            cancel,
        }
    }
}

impl EventCallback for SecondLook {
    async fn on_event(&mut self, event: &RuntimeEvent) -> Result<(), CallbackError> {
        if matches!(event.agent_event(), Some(AgentEvent::Started { .. }))
            && let Some((earlier, known)) = self.unchecked.take()
        {
            let now = self.runs.decisions(&earlier).await?;
            if now.is_cancelled || now.is_replaced || now.denials.len() > known.denials.len() {
                self.cancel.cancel();
            }
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn restored(is_undo: bool, path: &str) -> RestoredFiles {
        RestoredFiles { is_undo, paths: vec![path.into()] }
    }

    #[test]
    fn an_undo_that_was_redone_is_not_worth_telling() {
        assert_eq!(undo_notice(&[restored(true, "a"), restored(false, "a")]), None);
    }

    #[test]
    fn the_notice_names_what_is_gone_and_what_is_back() {
        let notice = undo_notice(&[restored(true, "a"), restored(false, "b")]).unwrap();
        let expected =
            "The user has undone your changes to: a. The user has brought back your changes to: b.";
        assert_eq!(notice, expected);
    }
}
