//! A whole batch, from its data to its output.

use std::{path::PathBuf, sync::Arc};

use llm_do_host::{
    Host, Place, RunSpec,
    project::{
        CancelHandle,
        events::{CancelReason, Usage},
    },
};
use serde_json::Value;

use crate::{
    arrangement::Arrangement,
    choice::Choice,
    data::{FolderFiles, Options, folded},
    error::Error,
    forecast::{CostNote, Costs, Forecast},
    header::{Header, real_file},
    input::InputShape,
    ledger::Ledger,
    output::{Format, Output, Results, RowResult, scratch_beside},
    progress::{Monitor, Progress},
    reuse::Reusable,
    rows::Rows,
    runner::{Runner, Shared, Stop},
    spool::{Keeping, Spool},
    state::{Access, State},
    survey::{Request, Survey},
    update::{
        basis::Basis,
        changes::Changes,
        decision::{Action, Wishes},
        files::Files,
        likeness::Likeness,
        planner::{Plan, Planned, Planner, RowPlan},
    },
};

/// An agent, a data set, and where the results go.
pub struct Batch {
    /// Runs the rows.
    pub host: Host,
    /// The settings of each row's run, apart from its input.
    pub spec: RunSpec,
    /// A file, a folder, or `-` for stdin.
    pub data: PathBuf,
    /// How it is read.
    pub options: Options,
    /// Makes a row's prompt from its columns.
    pub template: Option<String>,
    /// The column that identifies rows. Without one, their inputs do.
    pub key: Option<String>,
    /// Files for every row.
    pub attachments: Vec<Value>,
    /// The output file, or `-` for stdout. Its path identifies the batch.
    pub out: PathBuf,
    /// The folder that keeps the state of all batches.
    pub state: Option<PathBuf>,
    /// How many rows run at once.
    pub jobs: usize,
    /// The rows that the command is for.
    pub choice: Choice,
    /// Run the rows that have failed, and no others.
    pub retry_failed: bool,
    /// Keep the answers that are out of date.
    pub keep_done: bool,
    /// The tasks of another batch or eval that rows may take replies from.
    pub reuse: Reusable,
    /// The budget for all rows together, and what else holds for all of them.
    pub shared: Shared,
}

/// The state of a batch when its command ends.
#[derive(Default)]
pub struct Summary {
    /// The chosen rows.
    pub progress: Progress,
    /// What the batch has ever spent, also on other rows and on tasks that have been replaced.
    pub spent_in_all: Usage,
    /// Why some of them were not run.
    pub stop: Option<Stop>,
    /// How many failed rows the same command would try again.
    pub blocked: usize,
    /// How many failed rows no retry would run, since they are cancelled or lost.
    pub beyond_retry: usize,
    /// How many rows have warnings of their own.
    pub warned: usize,
    /// How many rows of the output are marked as out of date.
    pub out_of_date: usize,
    /// How many cells of the output have got an apostrophe, so that they are no formulas.
    pub marked: usize,
    /// How many bad rows were left out.
    pub skipped: usize,
    /// The numbers of the rows that were not done again because of their side effects.
    pub held: Vec<usize>,
    /// Whether running the same command again would resume the batch rather than restart it.
    pub can_go_on: bool,
}

impl Summary {
    fn cancelled(reason: CancelReason) -> Self {
        Self { stop: Some(Stop::Cancelled(reason)), ..Self::default() }
    }
}

/// What a batch would do.
pub struct DryRun {
    /// How many rows the data has.
    pub rows: usize,
    /// How many of them the command is for.
    pub chosen: usize,
    /// How many of the data's files would fail, since they are empty or cannot be read.
    pub unreadable: usize,
    /// Which of the chosen rows would run.
    pub plan: Plan,
    /// What that would use.
    pub forecast: Forecast,
}

/// A batch whose data has been checked, and whose state is open.
struct Opened {
    state: State,
    format: Format,
    basis: Basis,
    files: Arc<Files>,
}

/// Does `work`, which blocks, on a thread of its own.
async fn blocking<T: Send + 'static>(
    work: impl FnOnce() -> Result<T, Error> + Send + 'static,
) -> Result<T, Error> {
    let done = tokio::task::spawn_blocking(work).await;
    done.map_err(|error| Error::Usage(format!("the data cannot be read: {error}")))?
}

/// All that the batch has spent, less what the chosen rows' tasks have, unless those are to be replaced.
fn spent_by_others(
    ledger: &Ledger<RowResult>,
    spool: &Spool,
    plans: &[RowPlan],
) -> Result<Usage, Error> {
    let mut own = Usage::default();
    for (plan, row) in plans.iter().zip(&spool.candidates) {
        if row.is_chosen && !matches!(plan.action, Action::Redo { .. }) {
            own += ledger.counted(plan.item)?;
        }
    }
    let others = ledger.spent().since(own);
    Ok(if others.requests == 0 { Usage::default() } else { others })
}

impl Batch {
    /// Checks every row, and then runs those that have no result or one that is out of date. `agrees`
    /// is told the plan first, and can call it off.
    ///
    /// # Errors
    ///
    /// The data or the output is wrong, or a file cannot be written.
    pub async fn run(
        &self,
        monitor: &dyn Monitor,
        agrees: impl AsyncFnOnce(&Plan) -> bool,
        cancel: CancelHandle,
    ) -> Result<Summary, Error> {
        let agreed = async {
            let (mut opened, survey) = self.open(Access::Write).await?;
            let (spool, planned) = self.plan(&mut opened, survey).await?;
            Ok::<_, Error>(agrees(&planned.plan).await.then_some((opened, spool, planned)))
        };
        let agreed = tokio::select! {
            agreed = agreed => agreed?,
            reason = cancel.cancelled() => return Ok(Summary::cancelled(reason)),
        };
        let Some((Opened { state, format, basis, files }, spool, planned)) = agreed else {
            return Ok(Summary { stop: Some(Stop::Declined), ..Summary::default() });
        };
        self.adopt(&state, &spool, &planned).await?;

        let (ledger, project) = (&state.ledger, self.host.project());
        let Planned { plan, rows: plans, mut progress, unanswered, .. } = planned;
        let like = (&self.host, &self.spec);
        let runner = Runner::open(ledger, like, &self.shared, &unanswered, cancel, monitor).await?;
        let results = Results::new(&spool, ledger, &plans);
        let mut output =
            Output::begin(state.target(&self.out)?, format, project.runtime(), results)?;
        ledger.set_total(progress.total)?;
        let spent_by_others = spent_by_others(ledger, &spool, &plans)?;
        progress.ended_before = progress.ended();
        progress.spent = ledger.spent().since(spent_by_others);
        monitor.on_progress(&progress);
        let rows = Rows {
            batch: self,
            runner: &runner,
            spool: &spool,
            plans: &plans,
            files: &files,
            basis: basis.id(),
            spent_by_others,
        };
        let (note, mut costs) = (self.cost_note(), Costs::default());
        let stop = rows.run(&mut output, &mut progress, &mut costs, monitor).await;
        let totals = output.finish();
        note.keep(costs, &self.out.to_string_lossy(), monitor);
        let (stop, totals) = (stop?, totals?);
        let is_whole = progress.ended() == progress.total;
        if is_whole {
            runner.finish().await?;
        } else if let Some(stop) = &stop {
            ledger.note_stop(stop)?;
        }
        progress.spent = ledger.spent().since(spent_by_others);
        Ok(Summary {
            progress,
            spent_in_all: ledger.spent(),
            stop: stop.filter(|_| !is_whole),
            blocked: totals.blocked,
            beyond_retry: totals.beyond_retry,
            warned: totals.warned,
            out_of_date: totals.out_of_date,
            marked: totals.marked,
            skipped: plan.skipped.len(),
            held: plan.held,
            can_go_on: state.folder().is_some(),
        })
    }

    /// Checks all that [`run`](Self::run) would, and says what it would do. It changes nothing.
    ///
    /// # Errors
    ///
    /// The data or the output is wrong.
    pub async fn dry_run(&self) -> Result<DryRun, Error> {
        let (mut opened, survey) = self.open(Access::Look).await?;
        let (rows, picked, unreadable) = (survey.outline.rows, survey.picked, survey.unreadable);
        let (mut plan, planned_for) =
            if opened.state.is_resumed() || opened.format == Format::Workbook {
                let (spool, planned) = self.plan(&mut opened, survey).await?;
                (planned.plan, spool.candidates.iter().filter(|row| row.is_chosen).count())
            } else {
                (Plan { skipped: survey.outline.skipped, ..Plan::default() }, 0)
            };
        plan.new += if self.retry_failed { 0 } else { picked.rows - planned_for };
        let bytes = picked.size as f64 / picked.rows as f64;
        let forecast = self.cost_note().forecast(plan.due() as u64, bytes);
        Ok(DryRun { rows, chosen: picked.rows, unreadable, plan, forecast })
    }

    fn cost_note(&self) -> CostNote<'_> {
        CostNote::new(self.state.as_deref(), self.host.project(), "batch")
    }

    fn wishes(&self) -> Wishes {
        Wishes {
            retries_failed: self.retry_failed,
            keeps_done: self.keep_done,
            repeats_effects: self.shared.may_repeat_effects,
            only_collects: self.shared.only_collects,
        }
    }

    async fn open(&self, access: Access) -> Result<(Opened, Survey), Error> {
        let project = self.host.project();
        let file = real_file(&self.out)?;
        let format = Format::of(&self.out, file.is_some())?;
        let written = file.iter().flat_map(|file| [file.clone(), scratch_beside(file)]);
        for file in written.clone() {
            self.host.keep_out_of_records(&file);
        }
        let files = Arc::new(Files::new(project, written.chain(self.data.canonicalize())));
        let request = Request {
            path: self.data.clone(),
            options: self.options.clone(),
            files: FolderFiles {
                source: self.host.attachments(&self.spec),
                left_out: file.clone(),
            },
            shape: InputShape::of(project, self.template.as_deref()).map_err(Error::Usage)?,
            key: self.key.clone(),
            choice: self.choice.clone(),
            copies_parquet: format == Format::Parquet && access == Access::Write,
        };
        let survey = blocking(move || Survey::of(request)).await?;
        let basis = Basis::of(project, &self.attachments, &files);
        let mut header =
            Header::new(&self.host, file.as_ref().unwrap_or(&self.out), &self.attachments);
        header.bases.insert(basis.id(), basis.clone());
        let state = State::open(self, file, header, access)?;
        Ok((Opened { state, format, basis, files }, survey))
    }

    async fn plan(&self, opened: &mut Opened, survey: Survey) -> Result<(Spool, Planned), Error> {
        let Opened { state, format, basis, files } = opened;
        let mut variables = self.host.settings_for(&self.spec).variables;
        let declared = self.host.project().runtime().variables();
        variables.retain(|name, _| declared.contains_key(name.as_str()));
        // A file is the same row after an edit.
        let key = self.key.as_deref().or(survey.data.is_folder().then_some("path")).map(folded);
        let mut like = Likeness::default();
        for input in self.reuse.inputs() {
            like.add_input(input);
        }
        state.add_labels_to(&mut like, key.as_deref())?;
        let keeping = Keeping {
            chosen: state.access == Access::Write || *format == Format::Workbook,
            like: Some(like).filter(|_| !state.lacks_labels()),
            key,
            needs_digest: state.lacks_labels() || self.host.place() != Place::default(),
            variables,
            files: files.clone(),
        };
        let spool = blocking(move || Spool::read(survey, &keeping)).await?;
        format.check(&spool)?;
        state.begin(self, basis, &spool).await?;
        let planner = Planner {
            host: &self.host,
            ledger: &state.ledger,
            changes: Changes::new(basis, &state.header.bases, files),
            names_rows: self.choice.names_rows(),
            wishes: self.wishes(),
            spool: &spool,
            folder: state.folder(),
        };
        let planned = planner.plan().await?;
        Ok((spool, planned))
    }

    /// Records the data and the project as they are now.
    async fn adopt(&self, state: &State, spool: &Spool, planned: &Planned) -> Result<(), Error> {
        // Answering the task of a row that is gone would act on data that the user has withdrawn.
        if let Some(runs) = self.host.runs() {
            for run in &planned.orphans {
                runs.task(run).await?.retire().await?;
            }
        }
        let rows = planned.rows.iter().zip(&spool.candidates);
        let arrangement = Arrangement::of(rows.map(|(plan, row)| (plan.item as u32, row.position)));
        state.ledger.set_rows(arrangement, &planned.data)?;
        if state.ledger.header::<Header>().as_ref() != Some(&state.header) {
            state.ledger.revise(&state.header)?;
        }
        state.folder().map_or(Ok(()), |folder| spool.inputs.keep_in(folder))
    }
}
