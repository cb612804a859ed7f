//! Prepares the first run of a rerun, and the runs that resume it.

use std::sync::Arc;

use llm_do_project::{
    Checkpoint, RuntimeEvent,
    events::{EffectOutcome, EventKind, RerunRecord, RunId, RunNote},
    runtime::{EarlierTask, Reuse},
};

use super::{
    source::Source,
    wish::{Rerun, RerunOf},
};
use crate::{
    error::{HostError, short},
    host::Host,
    program,
    spec::RunSpec,
    task::{
        TaskState, flags,
        reruns::{RerunNote, Reruns},
    },
};

/// What the first run of a rerun starts from.
pub(crate) struct BegunRerun {
    pub(crate) reuse: Reuse,
    /// The conversation that the earlier task has continued.
    pub(crate) checkpoint: Checkpoint,
    pub(crate) of: RunId,
}

impl BegunRerun {
    /// For a task that follows one of which nothing is left.
    fn of_unknown(of: RunId) -> Self {
        let mut record = RerunRecord::new(of.clone());
        record.has_unknown_effects = true;
        record.enters_code = true;
        let reuse = Reuse::new(Arc::new(record), Vec::new());
        Self { reuse, checkpoint: Checkpoint::default(), of }
    }
}

impl Host {
    /// Checks the rerun that `spec` asks for, and gives `spec` what it inherits from the earlier task.
    ///
    /// # Errors
    ///
    /// The earlier task cannot be read or rerun, or has no such step.
    #[doc(hidden)]
    pub async fn settle_rerun(&self, spec: &mut RunSpec) -> Result<(), HostError> {
        if let Some(rerun) = spec.rerun.clone().filter(|rerun| rerun.kind == RerunOf::Named) {
            let source = self.source(&rerun.of).await?;
            check_has_ended(&source)?;
            self.inherit_input(spec, &source)?;
            plan(&rerun, &source, &source.fold(), &[])?;
        }
        Ok(())
    }

    /// Prepares the run `id`, which begins the rerun of `spec`. `None` if there is nothing to reuse.
    pub(crate) async fn begin_rerun(
        &self,
        spec: &mut RunSpec,
        id: &RunId,
        is_dry: bool,
    ) -> Result<Option<BegunRerun>, HostError> {
        let Some(rerun) = spec.rerun.take() else { return Ok(None) };
        let source = match rerun.kind {
            RerunOf::Named | RerunOf::Row { may_be_gone: false } => self.source(&rerun.of).await?,
            RerunOf::Row { may_be_gone: true } | RerunOf::Other => {
                let source = match self.runs() {
                    Some(_) => self.source_if_stored(&rerun.of).await?,
                    None => None,
                };
                let Some(source) = source else {
                    return Ok(rerun.asks_if_gone.then(|| BegunRerun::of_unknown(rerun.of)));
                };
                source
            }
        };
        if let Some(run) = source.task.newest() {
            // Its calls were made for somebody else, so none of them stands for one of this task's.
            if rerun.kind == RerunOf::Other && !program::has_scope_of(&run.header, self.program()) {
                return Ok(None);
            }
            // Of another batch's or eval's finished task, it takes only replies.
            let mut rerunning = RunSpec::rerunning(rerun.clone());
            rerunning.accepts_changes = spec.accepts_changes
                || (rerun.kind == RerunOf::Other && *source.task.state() == TaskState::Done);
            program::check(&run.header, self.program(), &rerunning)?;
        }
        if rerun.kind == RerunOf::Named {
            self.inherit_input(spec, &source)?;
        }
        let earlier = source.fold();
        let (wish, from) = ((&rerun, id, is_dry), (&source, &earlier));
        let mut record = match note_for(rerun.kind, &source) {
            None => plan(&rerun, &source, &earlier, &[])?,
            Some(_) if is_dry => self.succeed(wish, from, spec).await?,
            Some(note) => {
                // A rerun that is refused later on would leave its note, and count as lost.
                self.project_for(spec)?;
                source.task.note_rerun(id, note).await?;
                let record = self.succeed(wish, from, spec).await;
                if record.is_err() {
                    source.task.note_rerun(id, RerunNote::Withdrawn).await?;
                }
                record?
            }
        };
        for turn in &rerun.other_turns {
            if let Some(other) = self.source_if_stored(turn).await? {
                other.fold().add_effects_to(&mut record);
            }
        }
        if let (Some(own), Some(run)) = (self.program(), source.task.newest()) {
            let changes = self.project().changes_since(&run.header.origin);
            program::note_changes(own, &changes, &mut record);
        }
        let mut checkpoint = source.before;
        for notice in first_notices(&source.events) {
            checkpoint.tell_model(notice);
        }
        let of = record.of.clone();
        let reuse = Reuse::new(Arc::new(record), self.with_older_tasks(earlier).await?);
        Ok(Some(BegunRerun { reuse: if is_dry { reuse.dry() } else { reuse }, checkpoint, of }))
    }

    /// The record for the run `id`, which follows `source` and all that have rerun it so far. It takes
    /// the place of those that are unfinished.
    async fn succeed(
        &self,
        (rerun, id, is_dry): (&Rerun, &RunId, bool),
        (source, earlier): (&Source, &EarlierTask),
        spec: &mut RunSpec,
    ) -> Result<RerunRecord, HostError> {
        check_has_ended(source)?;
        let Reruns { stored, mut has_unknown, lacks_row } = source.task.reruns(Some(id)).await?;
        has_unknown |= lacks_row && !matches!(rerun.kind, RerunOf::Row { .. });
        let mut others = Vec::new();
        for task in stored {
            match self.source_if_stored(task.newest_id()).await? {
                Some(other) => others.push(other),
                None => has_unknown = true,
            }
        }
        if !is_dry {
            others.iter().try_for_each(check_has_ended)?;
        }
        let folded: Vec<_> = others.iter().map(Source::fold).collect();
        let mut record = plan(rerun, source, earlier, &folded)?;
        record.has_unknown_effects |= has_unknown;
        // A task that only asks "what if" does nothing unasked, and is not meant to replace another.
        if !is_dry && rerun.results.is_empty() {
            for replaced in others.iter().chain([source]) {
                take_over(replaced, spec).await?;
            }
        }
        Ok(record)
    }

    /// What is left to reuse for the rerun whose newest run is `run`.
    pub(crate) async fn resume_rerun(&self, run: &RunId) -> Result<Option<Reuse>, HostError> {
        let own = self.source(run).await?.fold();
        let Some(record) = own.record().cloned() else { return Ok(None) };
        let tasks = match self.source_if_stored(&record.of).await? {
            Some(source) => self.with_older_tasks(source.fold()).await?,
            None => Vec::new(),
        };
        Ok(Some(Reuse::new(record, tasks).after(own)))
    }

    /// Gives `spec` the input and the flags of the earlier task, where it has none of its own. This is
    /// idempotent.
    fn inherit_input(&self, spec: &mut RunSpec, source: &Source) -> Result<(), HostError> {
        let run = source.task.newest_id();
        let (Some(newest), Some(EventKind::RunStarted { input, attachments, options, .. })) =
            (source.task.newest(), source.events.first().map(|first| &first.kind))
        else {
            return Err(HostError::NothingToRerun(run.clone()));
        };
        let origin = &newest.header.origin;
        flags::inherit(spec, &newest.header, false)?;
        spec.agent = spec.agent.take().or(self.project().origin().agent.clone());
        spec.agent = spec.agent.take().or(origin.agent.clone());
        spec.options = spec.options.take().or(options.as_deref().cloned());
        if spec.input.is_null() {
            spec.input.clone_from(input);
            // A file that was only sent along because a worker lacks it is read anew.
            let is_on_disk = |name: &str| {
                let mut paths = input["attachments"].as_array().into_iter().flatten();
                origin.marks.fleet.is_some()
                    && paths.any(|path| path == name)
                    && self.project().root().join(name).is_file()
            };
            spec.attachments.extend(attachments.iter().filter(|it| !is_on_disk(&it.name)).cloned());
        }
        if spec.input.is_null() { Err(HostError::NothingToRerun(run.clone())) } else { Ok(()) }
    }
}

/// `None` if the new task only takes from `source`, and is not among its reruns.
fn note_for(kind: RerunOf, source: &Source) -> Option<RerunNote> {
    match (kind, source.task.state()) {
        (RerunOf::Row { .. }, _) => Some(RerunNote::Row),
        (RerunOf::Named, _)
        // It could still be answered or resumed, and both tasks would then do what is left.
        | (RerunOf::Other, TaskState::Waiting | TaskState::Stopped | TaskState::Replaced) => {
            Some(RerunNote::Named)
        }
        (RerunOf::Other, _) => None,
    }
}

fn check_has_ended(source: &Source) -> Result<(), HostError> {
    if source.task.state().is_at_work() {
        return Err(HostError::StillRunning(source.task.newest_id().clone()));
    }
    Ok(())
}

/// Ends an unfinished task for good, since it and its rerun would each do what is left.
async fn take_over(source: &Source, spec: &mut RunSpec) -> Result<(), HostError> {
    let (task, run) = (&source.task, source.task.newest_id());
    if !matches!(task.state(), TaskState::Waiting | TaskState::Stopped) {
        return Ok(());
    }
    task.replace().await?;
    let now = task.reread().await?;
    if *now.state() != TaskState::Replaced || now.newest_id() != run {
        return Err(HostError::StillRunning(now.newest_id().clone()));
    }
    spec.warnings.push(format!(
        "this task takes the place of the unfinished run {}, which can no longer be resumed",
        short(run)
    ));
    Ok(())
}

fn plan(
    rerun: &Rerun,
    source: &Source,
    earlier: &EarlierTask,
    reruns: &[EarlierTask],
) -> Result<RerunRecord, HostError> {
    let newest = source.task.newest_id();
    if rerun.kind == RerunOf::Named && !rerun.fresh && earlier.lacks_requests() {
        return Err(HostError::RequestsNotRecorded(newest.clone()));
    }
    let mut record = earlier.plan_rerun(newest.clone(), reruns);
    if rerun.executes_equal_calls {
        record.effects.retain(|effect| effect.outcome == EffectOutcome::Denied);
    }
    record.is_fresh = rerun.fresh;
    record.repeats_effects = rerun.repeat_effects;
    record.has_unknown_effects &= !rerun.repeat_effects;
    // Another batch or eval runs its entry code whether or not it reuses anything.
    record.enters_code = rerun.repeat_effects || rerun.kind == RerunOf::Other;
    record.from = rerun.from.as_ref().map(|name| earlier.find(name, &rerun.of)).transpose()?;
    for (name, text) in &rerun.results {
        earlier.give_result(&mut record, (name, &rerun.of), text.clone())?;
    }
    Ok(record)
}

/// What the model was told ahead of the task's input, such as that files had been put back.
fn first_notices(events: &[RuntimeEvent]) -> impl Iterator<Item = String> {
    let first_run = events.iter().take_while(|event| event.run_id == events[0].run_id);
    first_run.filter_map(|event| match event.agent_event()?.run_note()? {
        RunNote::NoticeQueued(text) => Some(text),
        _ => None,
    })
}
