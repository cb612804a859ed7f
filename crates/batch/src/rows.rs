//! Runs the rows that a plan says are due.

use std::cell::RefCell;

use futures_util::{StreamExt, stream};
use llm_do_host::{
    Aim, Rerun, RerunOf, RunSpec, TaskState,
    project::{
        events::{RunId, Usage},
        runtime::new_run_id,
    },
};

use crate::{
    batch::Batch,
    ended::{Breaker, Ended, has_effects},
    error::Error,
    forecast::Costs,
    input::size_of_input,
    output::{Output, RowResult},
    progress::{Monitor, Progress, Verdict},
    runner::{Runner, Stop},
    spool::{CheckedRow, Spool},
    update::{
        decision::Action,
        files::Files,
        label::{Label, Redo},
        planner::RowPlan,
        reads::ReadWatch,
    },
};

/// What the rows of one command share.
pub(crate) struct Rows<'a> {
    pub(crate) batch: &'a Batch,
    pub(crate) runner: &'a Runner<'a, RowResult>,
    pub(crate) spool: &'a Spool,
    pub(crate) plans: &'a [RowPlan],
    pub(crate) files: &'a Files,
    /// The id of the basis that new tasks have.
    pub(crate) basis: String,
    /// What the rows that the command is not for have used.
    pub(crate) spent_by_others: Usage,
}

/// A row that has ended.
struct Done {
    index: usize,
    ended: Ended,
    result: RowResult,
    input_bytes: usize,
}

impl Rows<'_> {
    /// Returns why some of them were not run, if that is so.
    pub(crate) async fn run(
        &self,
        output: &mut Output<'_>,
        progress: &mut Progress,
        costs: &mut Costs,
        monitor: &dyn Monitor,
    ) -> Result<Option<Stop>, Error> {
        let (runner, ledger) = (self.runner, self.runner.ledger);
        let breaker = RefCell::new(Breaker::default());
        let failure = RefCell::new(None);
        let goes_on = || {
            let is_cancelled = matches!(runner.stop(), Some(Stop::Cancelled(_)));
            !is_cancelled && breaker.borrow().fault().is_none() && failure.borrow().is_none()
        };
        // Every row takes its source, due or not, so that the next command pairs them in the same way.
        let mut reusable = self.batch.reuse.clone();
        let sources = self.spool.candidates.iter().map(|row| reusable.take_like(&row.content));
        let due = sources.enumerate().filter(|(index, _)| self.plans[*index].is_due());
        let due = due.take_while(|_| goes_on());
        let due = due.filter(|(index, _)| runner.may_take(self.plans[*index].item));
        let runs = due.map(|(index, source)| self.run_one(index, source));
        let mut take = |Done { index, ended, result, input_bytes }| {
            let plan = &self.plans[index];
            // Retried rows have all failed before, so consecutive failures among them do not stop
            // the batch.
            let is_retry = matches!(plan.action, Action::Run(Aim::Retry | Aim::RetryIfFailed));
            if !is_retry || ended.blocked_by.is_some() {
                breaker.borrow_mut().note(&ended);
            }
            ledger.end(plan.item, &result)?;
            progress.add(result.verdict(), result.usage);
            progress.saved += ended.saving.usage;
            progress.calls_reused += ended.facts.calls_reused;
            progress.spent = ledger.spent().since(self.spent_by_others);
            // A row that stopped half way says too little of what the others will cost.
            if !result.is_waiting && !result.is_blocked && !result.is_beyond_retry() {
                let mut usage = ended.usage;
                usage += ended.saving.usage;
                costs.add(usage, input_bytes, self.batch.host.project());
            }
            let name = format!("row {}", self.spool.candidates[index].position + 1);
            monitor.on_item(&name, result.verdict(), Some(&result.run_id), result.error.as_deref());
            monitor.on_progress(progress);
            output.add(index, &result)
        };
        let mut runs = std::pin::pin!(stream::iter(runs).buffer_unordered(self.batch.jobs));
        // Even after an error, wait for the rows that are running, so that none is interrupted in a
        // tool.
        while let Some(ended) = runs.next().await {
            if let Err(error) = ended.and_then(|ended| ended.map_or(Ok(()), &mut take)) {
                failure.borrow_mut().get_or_insert(error);
            }
        }
        if let Some(error) = failure.take() {
            return Err(error);
        }
        let fault = breaker.borrow().fault().map(|fault| Stop::Fault(fault.into()));
        Ok(runner.stop().or(fault))
    }

    /// `source` is the row's task in the batch or the eval that `--reuse` names.
    async fn run_one(&self, index: usize, source: Option<RunId>) -> Result<Option<Done>, Error> {
        let (host, plan) = (&self.batch.host, &self.plans[index]);
        let row = self.spool.row(index)?;
        let prompt = RowResult::prompt_of(&row, self.batch.template.as_deref());
        let candidate = &self.spool.candidates[index];
        let renewed = self.plan_anew(plan).await?;
        let plan = renewed.as_ref().unwrap_or(plan);
        let label = Label {
            content: candidate.content,
            basis: self.basis.clone(),
            cells: candidate.cells.clone(),
            redoes: plan.redoes.clone(),
        };
        let _labelled = self.runner.ledger.label_next_task(plan.item, &label);
        let (input_bytes, fault) = (size_of_input(&row.input), row.fault.clone());
        let is_refused = fault.is_some();
        let mut spec = self.spec_for(row);
        spec.rerun = self.rerun_for(plan, source);
        let mut reads = ReadWatch::default();
        let observe = |event: &_| reads.apply(event);
        let ended = match plan.action {
            _ if let Some(why) = fault => Some(self.refuse(plan.item, why).await?),
            Action::Run(aim) => {
                self.runner.run(host, spec, Some((plan.item, aim)), observe).await?
            }
            Action::Redo { .. } => self.runner.redo(host, spec, plan.item, observe).await?,
            Action::Leave | Action::Hold => None,
        };
        let Some(ended) = ended else { return Ok(None) };
        // An item with no label counts as free, so another row would get its result.
        if is_refused || !self.runner.ledger.has_begun(plan.item) {
            self.runner.ledger.add_label(plan.item, &label)?;
        }
        let options = self.batch.spec.options.as_ref();
        let is_json = host.project().runtime().answers_in_json()
            || options.is_some_and(|options| options.output_schema.is_some());
        let mut result = RowResult::of(&ended, prompt, is_json);
        result.has_effects = (!ended.is_lost).then(|| has_effects(&ended.facts, host.project()));
        result.reads = reads.finish(self.files);
        if result.verdict() != Verdict::Good
            && let Some(earlier) = self.runner.ledger.result(plan.item)?
        {
            result.keep_answer_of(earlier);
        }
        Ok(Some(Done { index, ended, result, input_bytes }))
    }

    /// Fails a row without a run. A task that it had before must not be answered any more.
    async fn refuse(&self, item: usize, why: String) -> Result<Ended, Error> {
        let ledger = self.runner.ledger;
        if let Some((runs, (run, _))) = self.batch.host.runs().zip(ledger.begun(item)?)
            && (ledger.is_under_way(item)
                || ledger.result(item)?.is_none_or(|it| it.verdict() != Verdict::Good))
        {
            runs.task(&run).await?.retire().await?;
        }
        Ok(Ended::refused(new_run_id(), why))
    }

    /// Another plan for a row that was cut off, if a file that it has read has changed since. Only its
    /// runs tell that, so it is found out here, for many rows at once.
    async fn plan_anew(&self, plan: &RowPlan) -> Result<Option<RowPlan>, Error> {
        let (host, ledger) = (&self.batch.host, self.runner.ledger);
        let redoes = plan.redoes.clone().unwrap_or_default();
        let is_due = matches!(plan.action, Action::Run(_))
            && ledger.is_under_way(plan.item)
            && !redoes.had_effects
            && !self.batch.shared.only_collects;
        let Some(runs) = host.runs().filter(|_| is_due) else { return Ok(None) };
        let Some((run, _)) = ledger.begun(plan.item)? else { return Ok(None) };
        let task = runs.task(&run).await?;
        if !matches!(task.state(), TaskState::Stopped | TaskState::Waiting | TaskState::Done) {
            return Ok(None);
        }
        // The runner reports a task that cannot be read.
        let Ok(events) = task.events().await else { return Ok(None) };
        let mut reads = ReadWatch::default();
        for event in &events {
            reads.apply(event);
        }
        let is_redone = reads.finish(self.files).has_changed()
            && !has_effects(&task.fold(&events), host.project());
        Ok(is_redone.then(|| RowPlan {
            item: plan.item,
            action: Action::Redo { is_fresh: false },
            redoes: Some(Redo { of: Some(run), ..Redo::default() }),
            stale: None,
            stays_stale: false,
        }))
    }

    fn rerun_for(&self, plan: &RowPlan, source: Option<RunId>) -> Option<Rerun> {
        let repeats_effects = self.batch.shared.may_repeat_effects;
        let redoes = plan.redoes.clone().unwrap_or_default();
        // A conversation that has failed is not worth having again.
        let is_retry = matches!(plan.action, Action::Run(Aim::Retry | Aim::RetryIfFailed));
        let is_fresh = redoes.is_fresh || is_retry;
        let is_finished =
            self.runner.ledger.has_result(plan.item) && !self.runner.ledger.is_under_way(plan.item);
        let has_own_past = redoes.had_effects || (redoes.of.is_some() && !is_finished);
        let (run, kind) = match (source, redoes.of) {
            (Some(run), _) if !has_own_past && !is_fresh => (run, RerunOf::Other),
            (_, own) => {
                (own?, RerunOf::Row { may_be_gone: !redoes.had_effects || repeats_effects })
            }
        };
        let mut rerun = Rerun::of(&run);
        rerun.kind = kind;
        rerun.fresh = is_fresh;
        rerun.asks_if_gone = kind == RerunOf::Other && !repeats_effects;
        rerun.repeat_effects = repeats_effects;
        Some(rerun)
    }

    fn spec_for(&self, CheckedRow { mut input, variables, .. }: CheckedRow) -> RunSpec {
        let batch = self.batch;
        if !batch.attachments.is_empty() {
            let own = input["attachments"].as_array().cloned().unwrap_or_default();
            input["attachments"] = [own, batch.attachments.clone()].concat().into();
        }
        let mut spec = batch.spec.clone();
        spec.input = input;
        spec.overrides.variables.extend(variables);
        spec
    }
}
