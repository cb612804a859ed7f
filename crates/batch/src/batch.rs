//! A whole batch, from its data to its output.

use std::{
    cell::RefCell,
    fs::File,
    path::{Path, PathBuf},
};

use futures_util::{StreamExt, stream};
use llm_do_host::{
    Aim, Host, Place, RunSpec,
    project::runtime::exact_json,
    project::{
        CancelHandle, Outcome, Project,
        journal::{Origin, Status, digest},
    },
};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::{
    data::FolderFiles,
    ended::{Breaker, Ended},
    error::Error,
    input::InputShape,
    ledger::{LEDGER, Ledger},
    output::{Output, OwnFile, RowResult, Target},
    progress::{Monitor, Progress, Verdict},
    runner::{Runner, Shared, Stop},
    spool::{CheckedRow, Spool},
};

const PROMPT_CHARS: usize = 200;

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
    /// Files for every row.
    pub attachments: Vec<Value>,
    /// The output file, or `-` for stdout. Its path identifies the batch.
    pub out: PathBuf,
    /// The folder that keeps the state of all batches.
    pub state: Option<PathBuf>,
    /// How many rows run at once.
    pub jobs: usize,
    /// Only the first this many rows.
    pub limit: Option<usize>,
    /// Run the rows that have failed, and no others.
    pub retry_failed: bool,
    /// The budget for all rows together, and what else holds for all of them.
    pub shared: Shared,
}

/// The state of a batch when its command ends.
pub struct Summary {
    /// The rows within the limit.
    pub progress: Progress,
    /// Why some of them were not run.
    pub stop: Option<Stop>,
    /// How many failed rows the same command would try again.
    pub blocked: usize,
    /// How many failed rows no retry would run, since they are cancelled or lost.
    pub beyond_retry: usize,
    /// How many rows have warnings.
    pub warned: usize,
    /// Whether running the same command again would resume the batch rather than restart it.
    pub can_go_on: bool,
}

/// The ledger's first record, which identifies the batch.
#[derive(Serialize, Deserialize)]
struct Header {
    out: String,
    data_digest: String,
    root: String,
    agent: String,
    model: String,
    origin: Origin,
    attachments: Vec<Value>,
    #[serde(default, rename = "is_on_fleet")]
    place: Place,
}

impl Header {
    fn new(batch: &Batch, spool: &Spool, out: &Path) -> Self {
        let project = batch.host.project();
        let root = project.root().canonicalize().unwrap_or_else(|_| project.root().into());
        Self {
            out: out.to_string_lossy().into(),
            data_digest: spool.digest.clone(),
            root: root.to_string_lossy().into(),
            agent: project.runtime().entry_name().into(),
            model: project.runtime().entry_model().into(),
            origin: project.origin().clone(),
            attachments: batch.attachments.clone(),
            place: batch.host.place(),
        }
    }

    /// Checks that the batch described by `now` may resume the one that this header describes.
    fn check(&self, now: &Self, shown: &Path) -> Result<(), Error> {
        let why = if (&self.root, &self.agent) != (&now.root, &now.agent) {
            format!("is from the agent `{}` in {}", self.agent, self.root)
        } else if self.data_digest != now.data_digest {
            "is from other rows: the data or the template has changed".into()
        } else if self.place != now.place {
            format!("was started {}, and can only be resumed in the same way", self.place.flag())
        } else {
            return Ok(());
        };
        Err(Error::Usage(format!(
            "{} {why}; name another output, or remove it to begin again, which runs every row again with its side effects",
            shown.display()
        )))
    }
}

/// The real path of an output that is, or will be, a regular file.
fn real_file(out: &Path) -> Result<Option<PathBuf>, Error> {
    let refuse = |why: &str| Err(Error::Usage(format!("cannot write {}: {why}", out.display())));
    let ending = out.extension().unwrap_or_default().to_string_lossy().to_lowercase();
    let folder =
        out.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(Path::new("."));
    match (out.canonicalize(), folder.canonicalize(), out.file_name()) {
        _ if out.is_dir() => refuse("it is a folder"),
        _ if ["xlsx", "xls", "ods"].contains(&ending.as_str()) => {
            refuse("llm-do writes no workbooks; name a .csv file")
        }
        _ if out == Path::new("-")
            || folder == Path::new("/dev")
            || (out.exists() && !out.is_file()) =>
        {
            Ok(None)
        }
        (Ok(real), ..) => Ok(Some(real)),
        (_, Ok(folder), Some(name)) => Ok(Some(folder.join(name))),
        _ => refuse("there is no such folder"),
    }
}

impl RowResult {
    fn of(ended: &Ended, prompt: String, project: &Project) -> Self {
        let output = match &ended.outcome {
            Outcome::Completed(answer) => {
                let parsed =
                    project.runtime().answers_in_json().then(|| exact_json::from_str(answer).ok());
                parsed.flatten().unwrap_or_else(|| answer.as_str().into())
            }
            _ => Value::Null,
        };
        let status = Status::from(&ended.outcome);
        Self {
            prompt,
            duration_ms: ended.duration_ms,
            status,
            output,
            error: ended.error(),
            run_id: ended.run_id.clone(),
            usage: ended.usage,
            warnings: ended.warnings.clone(),
            is_waiting: ended.is_waiting,
            is_lost: ended.is_lost,
            is_blocked: ended.blocked_by.is_some() && status != Status::Completed,
        }
    }

    fn verdict(&self) -> Verdict {
        match self.status {
            Status::Completed => Verdict::Good,
            _ if self.is_waiting => Verdict::Waiting,
            _ => Verdict::Failed,
        }
    }
}

impl Batch {
    /// Checks every row, and then runs those that have no result yet.
    ///
    /// # Errors
    ///
    /// The data or the output is wrong, or a file cannot be written.
    pub async fn run(&self, monitor: &dyn Monitor, cancel: CancelHandle) -> Result<Summary, Error> {
        let shape =
            InputShape::of(self.host.project(), self.template.as_deref()).map_err(Error::Usage)?;
        let data = self.data.clone();
        let file = real_file(&self.out)?;
        if let Some(file) = &file {
            self.host.keep_out_of_records(file);
        }
        let files =
            FolderFiles { source: self.host.attachments(&self.spec), left_out: file.clone() };
        let reading = tokio::task::spawn_blocking(move || Spool::read(&data, &shape, &files));
        let spool = tokio::select! {
            spool = reading => spool.map_err(|error| Error::Storage(error.to_string()))??,
            reason = cancel.cancelled() => {
                let stop = Some(Stop::Cancelled(reason));
                return Ok(Summary { progress: Progress::default(), stop, blocked: 0, beyond_retry: 0, warned: 0, can_go_on: false });
            }
        };
        let header = Header::new(self, &spool, file.as_ref().unwrap_or(&self.out));
        let (ledger, target) = match &file {
            Some(file) => self.open_file(file, &header, monitor).await?,
            None => self.open_stream(&header)?,
        };
        let mut output =
            Output::begin(target, &self.out, self.host.project().runtime(), &spool, &ledger)?;
        let summary = self.run_rows(&ledger, &spool, &mut output, monitor, cancel).await;
        let written = output.finish();
        summary
            .and_then(|summary| written.map(|()| Summary { can_go_on: file.is_some(), ..summary }))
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

    async fn open_file(
        &self,
        path: &Path,
        now: &Header,
        monitor: &dyn Monitor,
    ) -> Result<(Ledger<RowResult>, Target), Error> {
        let shown = self.out.display();
        let state = self.state.as_ref().ok_or_else(|| {
            Error::Usage("there is no folder to keep a batch's state in: set LLM_DO_HOME".into())
        })?;
        let folder = state.join(&digest(path.as_os_str().as_encoded_bytes())[..32]);
        let ledger = Ledger::open(&folder.join(LEDGER))?;
        let ledger = ledger
            .ok_or_else(|| Error::Usage(format!("another batch is writing {shown} just now")))?;
        let file = OwnFile::new(path, &folder.join("copy"))?;
        match (ledger.header::<Header>(), path.metadata()) {
            (Some(then), Ok(_)) => {
                then.check(now, &self.out)?;
                file.check()?;
                let mut changed = self.host.project().changes_since(&then.origin);
                changed.extend((then.model != now.model).then(|| "the model".into()));
                changed.extend(
                    (then.attachments != now.attachments).then(|| "the attachments".into()),
                );
                if !changed.is_empty() {
                    let changed = changed.join(", ");
                    monitor.on_warning(&format!("the finished rows stay as they are, though this has changed since the batch began: {changed}; to run all again, remove {shown}"));
                }
            }
            (None, Ok(found)) if found.len() > 0 => {
                return Err(Error::Usage(format!(
                    "{shown} exists, and this batch did not write it; name another output, or remove it"
                )));
            }
            _ => {
                self.check_may_begin()?;
                self.retire_earlier_rows(&ledger).await?;
                ledger.begin(now)?;
            }
        }
        Ok((ledger, Target::File(file)))
    }

    /// What is wanted of a row that has `result`. `None` if the row is to be left as it is.
    fn aim_for(&self, result: Option<&RowResult>, is_under_way: bool) -> Option<Aim> {
        let Some(result) = result else { return (!self.retry_failed).then_some(Aim::Finish) };
        match result.verdict() {
            Verdict::Good => None,
            Verdict::Failed if is_under_way || result.is_blocked => Some(Aim::Finish),
            Verdict::Failed if self.retry_failed => Some(Aim::Retry),
            Verdict::Failed => result.is_lost.then_some(Aim::Finish),
            Verdict::Waiting | Verdict::Error if self.retry_failed => Some(Aim::RetryIfFailed),
            Verdict::Waiting | Verdict::Error => Some(Aim::Finish),
        }
    }

    async fn run_rows(
        &self,
        ledger: &Ledger<RowResult>,
        spool: &Spool,
        output: &mut Output<'_>,
        monitor: &dyn Monitor,
        cancel: CancelHandle,
    ) -> Result<Summary, Error> {
        let total = spool.outline.rows.min(self.limit.unwrap_or(usize::MAX));
        let mut progress = Progress::new(total);
        let mut plans = Vec::with_capacity(total);
        let mut unanswered = Vec::new();
        for row in 0..total {
            let result = ledger.result(row)?;
            plans.push(self.aim_for(result.as_ref(), ledger.is_under_way(row)));
            if ledger.has_begun(row)
                && result.as_ref().is_none_or(|row| row.verdict() != Verdict::Good)
            {
                unanswered.push(row);
            }
            match (result, plans[row]) {
                (Some(result), None) => progress.add(result.verdict(), result.usage),
                (None, None) => progress.total -= 1,
                _ => {}
            }
        }
        let like = (&self.host, &self.spec);
        let runner =
            &Runner::open(ledger, like, &self.shared, &unanswered, cancel, monitor).await?;
        ledger.set_total(total)?;
        progress.ended_before = progress.ended();
        progress.spent = ledger.spent();
        monitor.on_progress(&progress);

        let breaker = RefCell::new(Breaker::default());
        let failure = RefCell::new(None);
        let stop =
            || runner.stop().or(breaker.borrow().fault().map(|fault| Stop::Fault(fault.into())));
        let due = spool
            .rows()
            .zip(plans)
            .enumerate()
            .filter_map(|(number, (row, plan))| Some((number, row, plan?)));
        let goes_on = || {
            let is_cancelled = matches!(runner.stop(), Some(Stop::Cancelled(_)));
            !is_cancelled && breaker.borrow().fault().is_none() && failure.borrow().is_none()
        };
        let due = due.take_while(|_| goes_on()).filter(|(number, ..)| runner.may_take(*number));
        let runs = due.map(async |(number, row, aim)| {
            let row = row?;
            let text =
                row.input["input"].as_str().map_or_else(|| row.input.to_string(), String::from);
            let prompt: String = text.chars().take(PROMPT_CHARS).collect();
            let ended =
                runner.run(&self.host, self.spec_for(row), Some((number, aim)), |_| {}).await?;
            Ok::<_, Error>(ended.map(|ended| (number, aim, prompt, ended)))
        });
        let mut take = |(number, aim, prompt, ended): (usize, Aim, String, Ended)| {
            // Retried rows have all failed before, so consecutive failures among them do not stop
            // the batch.
            if aim == Aim::Finish || ended.blocked_by.is_some() {
                breaker.borrow_mut().note(&ended);
            }
            let result = RowResult::of(&ended, prompt, self.host.project());
            ledger.end(number, &result)?;
            progress.add(result.verdict(), result.usage);
            progress.spent = ledger.spent();
            monitor.on_item(
                &format!("row {}", number + 1),
                result.verdict(),
                Some(&result.run_id),
                result.error.as_deref(),
            );
            monitor.on_progress(&progress);
            output.add(number, &result)
        };
        let mut runs = std::pin::pin!(stream::iter(runs).buffer_unordered(self.jobs));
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
        if progress.ended() == total {
            runner.finish().await?;
        }
        let mut blocked = 0;
        let mut beyond_retry = 0;
        let mut warned = 0;
        for row in 0..total {
            if let Some(result) = ledger.result(row)? {
                blocked += usize::from(result.is_blocked);
                beyond_retry += usize::from(result.is_lost || result.status == Status::Cancelled);
                warned += usize::from(!result.warnings.is_empty());
            }
        }
        progress.spent = ledger.spent();
        Ok(Summary {
            stop: stop().filter(|_| progress.ended() < progress.total),
            progress,
            blocked,
            beyond_retry,
            warned,
            can_go_on: false,
        })
    }

    fn spec_for(&self, CheckedRow { mut input, variables, .. }: CheckedRow) -> RunSpec {
        if !self.attachments.is_empty() {
            let own = input["attachments"].as_array().cloned().unwrap_or_default();
            input["attachments"] = [own, self.attachments.clone()].concat().into();
        }
        let mut spec = self.spec.clone();
        spec.input = input;
        spec.overrides.variables.extend(variables);
        spec
    }
}
