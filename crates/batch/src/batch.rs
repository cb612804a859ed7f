//! A whole batch, from its data to its output.

use std::{
    fs::File,
    path::{Path, PathBuf},
    sync::Arc,
};

use llm_do_host::{
    Host, RunSpec,
    project::{CancelHandle, events::CancelReason},
};
use serde_json::Value;

use crate::{
    choice::Choice,
    data::FolderFiles,
    error::Error,
    header::{Header, real_file, state_folder},
    input::InputShape,
    ledger::{LEDGER, Ledger},
    output::{Output, OwnFile, RowResult, Target},
    progress::{Monitor, Progress, Verdict},
    reuse::Reusable,
    rows::Rows,
    runner::{Runner, Shared, Stop},
    spool::{Reading, Spool},
    update::{
        basis::Basis,
        changes::Changes,
        decision::Wishes,
        files::Files,
        planner::{Plan, Planned, Planner},
        upgrade,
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
        let file = real_file(&self.out)?;
        let own = file.iter().cloned().chain(self.data.canonicalize());
        let files = Arc::new(Files::new(self.host.project(), own));
        let spool = tokio::select! {
            spool = self.read_data(file.clone(), files.clone()) => spool?,
            reason = cancel.cancelled() => return Ok(Summary::cancelled(reason)),
        };
        self.choice.check(spool.outline.rows)?;
        let basis = Basis::of(self.host.project(), &self.attachments, &files);
        let out = file.as_ref().unwrap_or(&self.out);
        let mut header = Header::new(&self.host, out, &spool.digest, &self.attachments);
        header.bases.insert(basis.id(), basis.clone());
        let (ledger, target) = match &file {
            Some(file) => self.open_file(file, &mut header, &basis, &spool).await?,
            None => self.open_stream(&header)?,
        };
        let planner = Planner {
            host: &self.host,
            ledger: &ledger,
            changes: Changes::new(&basis, &header.bases, &files),
            choice: &self.choice,
            wishes: self.wishes(),
            key: spool.key.as_deref(),
        };
        let agreed = async {
            let planned = planner.plan(&spool.candidates).await?;
            Ok::<_, Error>(agrees(&planned.plan).await.then_some(planned))
        };
        let planned = tokio::select! {
            agreed = agreed => agreed?,
            reason = cancel.cancelled() => return Ok(Summary::cancelled(reason)),
        };
        let Some(planned) = planned else {
            return Ok(Summary { stop: Some(Stop::Declined), ..Summary::default() });
        };
        self.adopt(&ledger, &header, &planned).await?;

        let Planned { plan, rows: plans, mut progress, unanswered, .. } = planned;
        let like = (&self.host, &self.spec);
        let runner =
            Runner::open(&ledger, like, &self.shared, &unanswered, cancel, monitor).await?;
        let shape = (self.out.as_path(), self.host.project().runtime());
        let mut output = Output::begin(target, shape, &spool, &ledger, &plans)?;
        ledger.set_total(progress.total)?;
        progress.ended_before = progress.ended();
        progress.spent = ledger.spent();
        monitor.on_progress(&progress);
        let basis = basis.id();
        let rows = Rows {
            batch: self,
            runner: &runner,
            spool: &spool,
            plans: &plans,
            files: &files,
            basis,
        };
        let stop = rows.run(&mut output, &mut progress, monitor).await;
        let totals = output.finish();
        let (stop, totals) = (stop?, totals?);
        let is_whole = progress.ended() == progress.total;
        if is_whole {
            runner.finish().await?;
        } else if let Some(stop) = &stop {
            ledger.note_stop(stop)?;
        }
        progress.spent = ledger.spent();
        Ok(Summary {
            progress,
            stop: stop.filter(|_| !is_whole),
            blocked: totals.blocked,
            beyond_retry: totals.beyond_retry,
            warned: totals.warned,
            out_of_date: totals.out_of_date,
            held: plan.held,
            can_go_on: file.is_some(),
        })
    }

    fn wishes(&self) -> Wishes {
        Wishes {
            retries_failed: self.retry_failed,
            keeps_done: self.keep_done,
            repeats_effects: self.shared.may_repeat_effects,
            only_collects: self.shared.only_collects,
        }
    }

    async fn read_data(&self, out: Option<PathBuf>, digests: Arc<Files>) -> Result<Spool, Error> {
        let project = self.host.project();
        if let Some(file) = &out {
            self.host.keep_out_of_records(file);
        }
        let mut variables = self.host.settings_for(&self.spec).variables;
        let declared = project.runtime().variables();
        variables.retain(|name, _| declared.contains_key(name.as_str()));
        let reading = Reading {
            shape: InputShape::of(project, self.template.as_deref()).map_err(Error::Usage)?,
            files: FolderFiles { source: self.host.attachments(&self.spec), left_out: out },
            key: self.key.clone(),
            variables,
            digests,
        };
        let data = self.data.clone();
        let read = tokio::task::spawn_blocking(move || Spool::read(&data, &reading)).await;
        read.map_err(|error| Error::Storage(error.to_string()))?
    }

    /// Records the data and the project as they are now.
    async fn adopt(
        &self,
        ledger: &Ledger<RowResult>,
        header: &Header,
        planned: &Planned,
    ) -> Result<(), Error> {
        // Answering the task of a row that is gone would act on data that the user has withdrawn.
        if let Some(runs) = self.host.runs() {
            for run in &planned.orphans {
                runs.task(run).await?.retire().await?;
            }
        }
        let items = planned.rows.iter().map(|row| row.item);
        ledger.set_rows(items, &planned.data)?;
        if ledger.header::<Header>().as_ref() != Some(header) {
            ledger.revise(header)?;
        }
        Ok(())
    }

    fn check_may_begin(&self) -> Result<(), Error> {
        if self.shared.only_collects {
            Err(Error::Usage(format!(
                "{} has been removed, so there is nothing to collect the job into; the batch's own command would run every row again",
                self.out.display()
            )))
        } else if self.retry_failed {
            Err(Error::Usage(format!(
                "no batch has written {}, so there is no row to retry",
                self.out.display()
            )))
        } else if self.choice.names_rows() {
            Err(Error::Usage(format!(
                "no batch has written {}, so there is no row to do again; leave out --rerun",
                self.out.display()
            )))
        } else {
            Ok(())
        }
    }

    fn open_stream(&self, header: &Header) -> Result<(Ledger<RowResult>, Target), Error> {
        self.check_may_begin()?;
        let ledger = Ledger::temporary()?;
        ledger.begin(header)?;
        let stream = if self.out == Path::new("-") {
            Box::new(std::io::stdout()) as _
        } else {
            Box::new(
                File::options()
                    .append(true)
                    .open(&self.out)
                    .map_err(Error::cannot("write", &self.out))?,
            ) as _
        };
        Ok((ledger, Target::Stream(stream)))
    }

    /// Gives up the tasks of an earlier batch that wrote the same output, so that answering one of
    /// them cannot do a row's work a second time.
    async fn retire_earlier_rows(&self, ledger: &Ledger<RowResult>) -> Result<(), Error> {
        let Some(runs) = self.host.runs() else { return Ok(()) };
        for row in 0..ledger.item_count() {
            if ledger.result(row)?.is_none_or(|result| result.verdict() != Verdict::Good)
                && let Some((run, _)) = ledger.begun(row)?
            {
                runs.task(&run).await?.retire().await?;
            }
        }
        Ok(())
    }

    /// Opens the ledger of the output at `path`, and adds the bases of its rows to `now`.
    async fn open_file(
        &self,
        path: &Path,
        now: &mut Header,
        basis: &Basis,
        spool: &Spool,
    ) -> Result<(Ledger<RowResult>, Target), Error> {
        let shown = self.out.display();
        let state = self.state.as_ref().ok_or_else(|| {
            Error::Usage("there is no folder to keep a batch's state in: set LLM_DO_HOME".into())
        })?;
        let folder = state_folder(state, path);
        let ledger = Ledger::open(&folder.join(LEDGER))?;
        let ledger = ledger
            .ok_or_else(|| Error::Usage(format!("another batch is writing {shown} just now")))?;
        let file = OwnFile::new(path, &folder.join("copy"))?;
        match (ledger.header::<Header>(), path.metadata()) {
            (Some(mut then), Ok(_)) => {
                then.check(now, &self.out)?;
                if self.shared.only_collects && then.data_digest != now.data_digest {
                    return Err(Error::Usage(format!(
                        "the data or the template has changed since the job was sent; the batch's own command collects it and brings {shown} up to date"
                    )));
                }
                file.check()?;
                if then.bases.is_empty() {
                    let rows = &spool.candidates;
                    let old =
                        upgrade::add_labels(&ledger, (&then, now), basis, rows, &self.host).await?;
                    then.bases.insert(old.id(), old);
                    ledger.revise(&then)?;
                }
                now.bases.extend(then.bases);
            }
            (None, Ok(found)) if found.len() > 0 => {
                return Err(Error::Usage(format!(
                    "{shown} exists, and this batch did not write it; name another output, or remove it"
                )));
            }
            _ => {
                self.check_may_begin()?;
                self.retire_earlier_rows(&ledger).await?;
                ledger.begin_labelled(now)?;
            }
        }
        Ok((ledger, Target::File(file)))
    }
}
