//! Applies the table of decisions to all the rows.

use std::{collections::HashSet, path::Path, sync::Arc};

use llm_do_host::{
    Host, Loss, TaskState,
    project::{events::RunId, journal::Status},
};
use serde::{Deserialize, Serialize};

use super::{
    changes::{Change, Changes},
    decision::{self, Action, Standing, Wishes},
    label::{Label, Redo},
    matching::{self, Candidate},
};
use crate::{
    Error, Ledger,
    data::BadRow,
    ended::has_effects,
    ledger::Stage,
    output::RowResult,
    progress::{Progress, Verdict},
    spool::Spool,
};

/// What a command is about to do.
#[derive(Debug, Default)]
pub struct Plan {
    /// The rows that have not begun.
    pub new: usize,
    /// The rows that are resumed, collected or retried.
    pub unfinished: usize,
    /// The rows that `--rerun` names.
    pub named: usize,
    /// The rows that are done again, by what has changed.
    pub changed: Vec<(String, usize)>,
    /// The numbers of the rows that have changed or are named, and are left for their side effects.
    pub held: Vec<usize>,
    /// How many of the rows that are done again have had side effects.
    pub with_effects: usize,
    /// The rows whose results stand.
    pub current: usize,
    /// The rows that leave the output, since they are no longer in the data.
    pub gone: usize,
    /// The rows that `--skip-bad-rows` leaves out.
    pub skipped: Vec<BadRow>,
}

impl Plan {
    /// How many rows will run.
    pub fn due(&self) -> usize {
        self.new + self.unfinished + self.redone()
    }

    /// How many rows get a new task in place of one that they have.
    pub fn redone(&self) -> usize {
        self.named + self.changed.iter().map(|(_, count)| count).sum::<usize>()
    }
}

/// What becomes of one row.
pub(crate) struct RowPlan {
    pub(crate) item: usize,
    pub(crate) action: Action,
    /// How a task that is begun for it takes the place of the one before.
    pub(crate) redoes: Option<Redo>,
    /// What has changed since the result that it has now.
    pub(crate) stale: Option<Arc<str>>,
    /// A result that its action brings is still from before that change.
    pub(crate) stays_stale: bool,
}

impl RowPlan {
    pub(crate) fn is_due(&self) -> bool {
        matches!(self.action, Action::Run(_) | Action::Redo { .. })
    }
}

/// What a ledger keeps of the data as a whole.
#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct DataNote {
    /// The items with side effects whose rows the user has let go.
    excused: Vec<usize>,
}

pub(crate) struct Planned {
    pub(crate) plan: Plan,
    pub(crate) rows: Vec<RowPlan>,
    /// With the chosen rows that are not due counted as ended.
    pub(crate) progress: Progress,
    /// The items of the chosen rows that have begun and have no answer.
    pub(crate) unanswered: Vec<usize>,
    /// The unfinished tasks whose rows are gone.
    pub(crate) orphans: Vec<RunId>,
    pub(crate) data: DataNote,
}

/// What is known of an item's task, once that matters.
#[derive(Default)]
struct Past {
    /// The run that a new task would reuse.
    run: Option<RunId>,
    has_effects: bool,
    is_on_record: bool,
    is_busy: bool,
}

pub(crate) struct Planner<'a> {
    pub(crate) host: &'a Host,
    pub(crate) ledger: &'a Ledger<RowResult>,
    pub(crate) changes: Changes<'a>,
    /// Whether the chosen rows are named by `--rerun`.
    pub(crate) names_rows: bool,
    pub(crate) wishes: Wishes,
    pub(crate) spool: &'a Spool,
    /// Where the batch's state is, unless it has none.
    pub(crate) folder: Option<&'a Path>,
}

impl Planner<'_> {
    pub(crate) async fn plan(&self) -> Result<Planned, Error> {
        let rows = &self.spool.candidates;
        let labels = (0..self.ledger.item_count()).map(|item| self.ledger.label(item));
        let labels: Vec<Option<Label>> = labels.collect::<Result<_, _>>()?;
        let before = self.ledger.arrangement()?;
        let items =
            matching::assign(rows, &labels, self.spool.key.as_deref(), |at| before.item_at(at));
        let now: HashSet<_> = items.iter().copied().filter(|&item| item < labels.len()).collect();
        let was_there = before.rows().map(|(item, _)| item as usize);
        let gone =
            was_there.filter(|item| self.ledger.has_result(*item) && !now.contains(item)).count();
        drop((before, now));
        let mut planned = Planned {
            plan: Plan { skipped: self.spool.outline.skipped.clone(), gone, ..Plan::default() },
            rows: Vec::with_capacity(rows.len()),
            progress: Progress::default(),
            unanswered: Vec::new(),
            orphans: Vec::new(),
            data: DataNote::default(),
        };
        self.check_vanished(rows, &items, &labels, &mut planned).await?;
        let mut reasons = HashSet::<Arc<str>>::new();
        for (row, &item) in rows.iter().zip(&items) {
            let label = labels.get(item).and_then(Option::as_ref);
            let mut own = self.plan_row(row, item, label, &mut planned).await?;
            // Nearly all rows have the same reason.
            own.stale = own.stale.map(|stale| {
                reasons.get(&stale).cloned().unwrap_or_else(|| {
                    reasons.insert(stale.clone());
                    stale
                })
            });
            planned.rows.push(own);
        }
        Ok(planned)
    }

    async fn plan_row(
        &self,
        row: &Candidate,
        item: usize,
        label: Option<&Label>,
        Planned { plan, progress, unanswered, .. }: &mut Planned,
    ) -> Result<RowPlan, Error> {
        let result = self.ledger.result(item)?;
        let is_under_way = self.ledger.is_under_way(item);
        let own_result = result.as_ref().filter(|_| !is_under_way);
        let change = label.and_then(|label| self.changes.of(&row.content, label, own_result));
        let redoes = label.and_then(|label| label.redoes.clone());
        let is_being_redone = is_under_way && redoes.is_some();
        let what = change.as_ref().map(|change| change.what.as_str());
        let stale = what.or(is_being_redone.then_some("its task")).map(Arc::from);
        let mut own = RowPlan { item, action: Action::Leave, redoes, stale, stays_stale: false };
        if !row.is_chosen {
            return Ok(own);
        }

        let standing = standing_of(result.as_ref(), is_under_way, self.wishes);
        let has_begun_afresh = is_under_way && own.redoes.as_ref().is_some_and(|it| it.is_fresh);
        let is_named = self.names_rows && !has_begun_afresh;
        let past = match label {
            Some(label) if change.is_some() || is_named => {
                self.past(item, label, own_result, is_named).await?
            }
            _ => Past::default(),
        };
        let facts = decision::Row {
            standing,
            is_named,
            has_changed: change.is_some(),
            is_another: change.as_ref().is_some_and(|change| change.is_of_row),
            has_effects: past.has_effects,
            is_on_record: past.is_on_record,
            is_busy: past.is_busy,
        };
        own.action = decision::decide(facts, self.wishes);
        match own.action {
            Action::Redo { is_fresh } => {
                own.redoes = Some(Redo { of: past.run, is_fresh, had_effects: past.has_effects });
            }
            Action::Run(_) => own.stays_stale = change.is_some(),
            Action::Leave | Action::Hold => {}
        }
        count(plan, row.position as usize, own.action, facts, change);
        match result.filter(|_| !own.is_due()) {
            Some(result) => {
                progress.total += 1;
                progress.add(result.verdict(), result.usage);
            }
            None => progress.total += usize::from(own.is_due()),
        }
        unanswered.extend((!matches!(standing, Standing::New | Standing::Done)).then_some(item));
        Ok(own)
    }

    /// `needs_record` asks for a look at the task even where the ledger says enough.
    async fn past(
        &self,
        item: usize,
        label: &Label,
        result: Option<&RowResult>,
        needs_record: bool,
    ) -> Result<Past, Error> {
        let redoes = label.redoes.clone().unwrap_or_default();
        let Some((run, stage)) = self.ledger.begun(item)? else { return Ok(Past::default()) };
        // Any task but a completed one may have gone on since.
        let done = result.filter(|result| result.status == Status::Completed);
        let stated = done.and_then(|result| result.has_effects);
        let mut past = Past {
            run: Some(run.clone()),
            has_effects: stated.unwrap_or(true) || redoes.had_effects,
            ..Past::default()
        };
        let needs_look = stated.is_none() || (needs_record && past.has_effects);
        let Some(runs) = self.host.runs().filter(|_| needs_look) else { return Ok(past) };
        let task = runs.task(&run).await?;
        match task.state() {
            TaskState::Queued | TaskState::Running => past.is_busy = true,
            // The command died between naming the run and storing it.
            TaskState::Unknown(Loss::Missing(_) | Loss::Damaged(_)) if stage == Stage::Named => {
                past = Past { run: redoes.of, has_effects: redoes.had_effects, ..past };
            }
            TaskState::Unknown(_) => {}
            _ => {
                if let Ok(facts) = task.facts().await {
                    past.is_on_record = true;
                    past.has_effects =
                        redoes.had_effects || has_effects(&facts, self.host.project());
                }
            }
        }
        Ok(past)
    }

    /// Refuses data in which a row that has had side effects may be hiding as a new one.
    async fn check_vanished(
        &self,
        rows: &[Candidate],
        items: &[usize],
        labels: &[Option<Label>],
        planned: &mut Planned,
    ) -> Result<(), Error> {
        let before: DataNote = self.ledger.data_note()?.unwrap_or_default();
        let key = self.spool.key.as_deref();
        let mut is_present = vec![false; labels.len()];
        for &item in items.iter().filter(|&&item| item < labels.len()) {
            is_present[item] = true;
        }
        let is_gone = |(label, is_present): (&Option<Label>, &bool)| label.is_some() && !is_present;
        let Some(folder) = self.folder.filter(|_| labels.iter().zip(&is_present).any(is_gone))
        else {
            return Ok(());
        };
        let contents = |are_new: bool| {
            let is_new = |item: usize| labels.get(item).is_none_or(Option::is_none);
            let rows = rows.iter().zip(items).filter(move |(_, item)| is_new(**item) == are_new);
            rows.map(|(row, _)| row.content)
        };
        let appeared = self.spool.inputs.appeared(folder, contents(false).map(|it| it.input))?;
        let new_inputs: HashSet<_> = match key {
            Some(_) => contents(true).map(|it| (it.input, it.variables)).collect(),
            None => HashSet::new(),
        };
        let mut renamed = 0;
        let excused: HashSet<_> = before.excused.into_iter().collect();
        let mut suspects = Vec::new();
        for (item, label) in labels.iter().enumerate().filter(|(item, _)| !is_present[*item]) {
            let Some(label) = label else { continue };
            let result = self.ledger.result(item)?.filter(|_| !self.ledger.is_under_way(item));
            if result.as_ref().is_none_or(|result| result.verdict() != Verdict::Good) {
                planned.orphans.extend(self.ledger.begun(item)?.map(|(run, _)| run));
            }
            let is_known_by_key = key.is_some_and(|key| label.cells.get(key).is_some());
            // A spreadsheet may have turned the key `01` into `1`.
            let is_renamed = is_known_by_key
                && new_inputs.contains(&(label.content.input, label.content.variables));
            if excused.contains(&item) {
                planned.data.excused.push(item);
            } else if (is_renamed || (appeared > 0 && !is_known_by_key))
                && self.past(item, label, result.as_ref(), false).await?.has_effects
            {
                planned.data.excused.push(item);
                renamed += usize::from(is_renamed);
                suspects.push(result.map(|result| result.prompt));
            }
        }
        if suspects.is_empty() || self.wishes.repeats_effects {
            return Ok(());
        }
        if renamed > 0 {
            return Err(Error::KeyChanged(renamed));
        }
        let example = suspects.iter().flatten().next().map(|it| crate::data::start_of(it));
        Err(Error::Vanished { gone: suspects.len(), appeared, example })
    }
}

fn standing_of(result: Option<&RowResult>, is_under_way: bool, wishes: Wishes) -> Standing {
    let Some(result) = result else {
        // A retry leaves alone whatever has not failed.
        return if is_under_way && !wishes.retries_failed {
            Standing::UnderWay
        } else {
            Standing::New
        };
    };
    match result.verdict() {
        Verdict::Good if is_under_way && wishes.retries_failed => Standing::Done,
        _ if is_under_way => Standing::UnderWay,
        Verdict::Good => Standing::Done,
        Verdict::Waiting | Verdict::Error => Standing::Waiting,
        Verdict::Failed if result.is_blocked || (result.is_lost && !wishes.retries_failed) => {
            Standing::Blocked
        }
        Verdict::Failed if result.status == Status::Cancelled => Standing::Cancelled,
        Verdict::Failed => Standing::Failed,
    }
}

fn count(
    plan: &mut Plan,
    position: usize,
    action: Action,
    row: decision::Row,
    change: Option<Change>,
) {
    plan.with_effects += usize::from(row.has_effects && matches!(action, Action::Redo { .. }));
    match (action, change) {
        (Action::Redo { .. }, Some(change)) if !row.is_named => {
            match plan.changed.iter_mut().find(|(what, _)| *what == change.what) {
                Some((_, count)) => *count += 1,
                None => plan.changed.push((change.what, 1)),
            }
        }
        (Action::Redo { .. }, _) => plan.named += 1,
        (Action::Run(_), _) if row.standing == Standing::New => plan.new += 1,
        (Action::Run(_), _) => plan.unfinished += 1,
        (Action::Hold, _) => plan.held.push(position + 1),
        (Action::Leave, None) if row.standing == Standing::Done => plan.current += 1,
        (Action::Leave, _) => {}
    }
}
