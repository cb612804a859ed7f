//! Commands that keep running after their call, until they end, are stopped, or the run or chat ends.

use std::{
    collections::BTreeMap,
    process::Stdio,
    sync::{Arc, Mutex, MutexGuard, PoisonError},
    time::Duration,
};

use llm_do_runtime::{
    BackgroundReport, RunResource, Tool, ToolContext, ToolError, ToolOutput, ToolSpec, async_trait,
};
use llm_do_sandbox::{
    boundary::Credentials,
    namespaces::Guard,
    process::{Capture, Group, cannot_start},
};
use serde::Deserialize;
use serde_json::{Value, json};
use tokio::{
    io::{AsyncRead, AsyncReadExt},
    process::Command,
    sync::watch,
    time::{Instant, sleep, sleep_until, timeout},
};
use tokio_util::sync::CancellationToken;

use super::settings::{KEPT_BYTES, MAX_SECONDS};

const MAX_RUNNING: usize = 16;
/// Long enough to see a server fail at its start.
const FIRST_WAIT: Duration = Duration::from_secs(1);
const REPORT_EVERY: Duration = Duration::from_secs(1);
const SWEEP_EVERY: Duration = Duration::from_secs(3);
/// How long a command that is stopped gets to clean up.
const GRACE: Duration = Duration::from_millis(500);
const LAST_LINE_BYTES: usize = 2000;

/// The background commands of a run or a chat, by their numbers.
#[derive(Default)]
struct Jobs(Mutex<BTreeMap<u64, Job>>);

#[derive(Clone)]
struct Job {
    state: watch::Sender<State>,
    stop: CancellationToken,
    /// What is kept out of its output.
    hidden: Arc<Credentials>,
}

struct State {
    /// The output that the model has not been given yet.
    unread: Capture,
    last_line: String,
    /// Warnings about what the sandbox has blocked since the last report.
    warnings: Vec<String>,
    exit_code: Option<i32>,
}

impl Jobs {
    fn of(context: &ToolContext) -> Arc<Self> {
        context.resource("")
    }

    fn all(&self) -> MutexGuard<'_, BTreeMap<u64, Job>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn running(&self) -> Vec<u64> {
        let jobs = self.all();
        jobs.iter()
            .filter(|(_, job)| job.state.borrow().exit_code.is_none())
            .map(|(number, _)| *number)
            .collect()
    }

    fn find(&self, number: u64) -> Result<Job, ToolError> {
        let found = self.all().get(&number).cloned();
        found.ok_or_else(|| {
            let running = self.running();
            ToolError::new(format!("there is no job {number}; the running ones are {running:?}, and none outlives its run or chat"))
        })
    }
}

#[async_trait]
impl RunResource for Jobs {
    async fn close(&self) {
        let jobs = std::mem::take(&mut *self.all());
        futures_util::future::join_all(jobs.values().map(Job::stop)).await;
    }
}

impl Drop for Jobs {
    fn drop(&mut self) {
        self.all().values().for_each(|job| job.stop.cancel());
    }
}

impl Job {
    async fn wait_until(&self, longest: Duration, is_ready: impl FnMut(&State) -> bool) {
        let _ =
            timeout(longest, async { self.state.subscribe().wait_for(is_ready).await.map(drop) })
                .await;
    }

    async fn stop(&self) {
        self.stop.cancel();
        self.wait_until(4 * GRACE, |state| state.exit_code.is_some()).await;
    }

    /// The job's new output, and a last line with its status.
    async fn report(&self, number: u64, context: &ToolContext) -> String {
        let mut taken = (Capture::new(KEPT_BYTES), Vec::new(), None);
        self.state.send_modify(|state| {
            std::mem::swap(&mut taken.0, &mut state.unread);
            taken.1 = std::mem::take(&mut state.warnings);
            taken.2 = state.exit_code;
        });
        let (unread, warnings, exit_code) = taken;
        let mut lines = vec![unread.into_text().0.trim_end().to_owned()];
        self.hidden.hide_in(&mut lines[0]);
        for warning in warnings {
            lines.push(format!("[{warning}]"));
            context.warn(warning).await;
        }
        lines.push(match exit_code {
            Some(code) => format!("[job {number} has ended with exit code {code}]"),
            None => format!("[job {number} is running]"),
        });
        lines.join("\n").trim_start_matches('\n').to_owned()
    }
}

/// A command that is about to run in the background.
pub(super) struct Launch<'a> {
    pub(super) text: &'a str,
    pub(super) command: Command,
    pub(super) guard: Option<Guard>,
    pub(super) hidden: Credentials,
    pub(super) time_limit: Option<Duration>,
    /// Whether the agent has `shell_output` and `shell_stop`.
    pub(super) has_job_tools: bool,
}

impl Launch<'_> {
    pub(super) async fn start(mut self, context: &ToolContext) -> Result<ToolOutput, ToolError> {
        let jobs = Jobs::of(context);
        if jobs.running().len() >= MAX_RUNNING {
            return Err(ToolError::new(format!(
                "{MAX_RUNNING} commands are running in the background; stop one first"
            )));
        }
        self.command.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::piped());
        let group =
            Group::spawn(&mut self.command).map_err(|error| cannot_start(&self.command, &error))?;
        let (report, leader) = (context.background(self.text), group.id());
        let state = State {
            unread: Capture::new(KEPT_BYTES),
            last_line: String::new(),
            warnings: Vec::new(),
            exit_code: None,
        };
        let (number, job) = (
            report.job(),
            Job {
                state: watch::Sender::new(state),
                stop: CancellationToken::new(),
                hidden: self.hidden.into(),
            },
        );
        jobs.all().insert(number, job.clone());
        tokio::spawn(supervise(group, job.clone(), report, self.guard, self.time_limit));

        job.wait_until(FIRST_WAIT, |state| state.exit_code.is_some()).await;
        let mut text = job.report(number, context).await;
        if !self.has_job_tools && job.state.borrow().exit_code.is_none() {
            text.push_str(&format!(
                "\n[`kill -- -{leader}` stops it. To read later output, send that to a file.]"
            ));
        }
        Ok(ToolOutput::new(text))
    }
}

async fn supervise(
    mut group: Group,
    job: Job,
    report: BackgroundReport,
    guard: Option<Guard>,
    time_limit: Option<Duration>,
) {
    let (guard, (_, stdout, stderr)) = (guard.map(Arc::new), group.take_pipes());
    let last_line = || job.state.borrow().last_line.clone();
    let warn =
        |warnings: Vec<String>| job.state.send_modify(|state| state.warnings.extend(warnings));
    let run = async {
        let deadline = async {
            sleep(time_limit?).await;
            Some(())
        };
        tokio::select! {
            () = group.wait_for_all() => {}
            () = job.stop.cancelled() => {}
            Some(()) = deadline => {}
        }
        group.terminate();
        let _ = timeout(GRACE, group.wait_for_all()).await;
        group.kill();
        group.wait().await.unwrap_or(-1)
    };
    let watch = async {
        let (mut shown, mut next_sweep) = (String::new(), Instant::now() + SWEEP_EVERY);
        loop {
            sleep_until(Instant::now() + REPORT_EVERY).await;
            if shown != last_line() {
                shown = last_line();
                report.update(shown.clone(), None);
            }
            if let Some(guard) = guard.clone().filter(|_| Instant::now() >= next_sweep) {
                let warning = tokio::task::spawn_blocking(move || guard.catch_up()).await;
                warn(warning.into_iter().flatten().collect());
                next_sweep = Instant::now() + SWEEP_EVERY;
            }
        }
    };
    let pumps = [tokio::spawn(pump(stdout, job.clone())), tokio::spawn(pump(stderr, job.clone()))];
    let exit_code = tokio::select! {
        exit_code = run => exit_code,
        never = watch => never,
    };
    for mut pump in pumps {
        // Something that escaped its group may still hold the pipe.
        let _ = timeout(GRACE / 2, &mut pump).await;
        pump.abort();
    }
    if let Some(guard) = guard.and_then(Arc::into_inner) {
        warn(tokio::task::spawn_blocking(|| guard.finish().warnings).await.unwrap_or_default());
    }
    report.update(last_line(), Some(exit_code));
    job.state.send_modify(|state| state.exit_code = Some(exit_code));
}

async fn pump(pipe: Option<impl AsyncRead + Unpin>, job: Job) {
    let Some(mut pipe) = pipe else { return };
    let mut buffer = vec![0; 64 << 10];
    while let Ok(count @ 1..) = pipe.read(&mut buffer).await {
        let bytes = &buffer[..count];
        let line =
            bytes.trim_ascii_end().rsplit(|byte| b"\r\n".contains(byte)).next().unwrap_or_default();
        job.state.send_modify(|state| {
            state.unread.push(bytes);
            // A line is shown whole or not at all, since a key that is cut would not be masked.
            if (1..=LAST_LINE_BYTES).contains(&line.len()) {
                state.last_line = String::from_utf8_lossy(line).into_owned();
                job.hidden.hide_in(&mut state.last_line);
            }
        });
    }
}

/// `shell_output` and `shell_stop`.
pub(super) fn tools() -> [Arc<dyn Tool>; 2] {
    let job =
        json!({ "type": "integer", "minimum": 1, "description": "The number that `shell` gave." });
    let wait = json!({ "type": "number", "minimum": 0, "default": 0, "description": "Seconds to wait for new output, or for its end." });
    let schema = |properties| json!({ "type": "object", "properties": properties, "required": ["job"], "additionalProperties": false });
    let reading = "Returns what a background command has written since you last looked, and whether it is still running.";
    let output =
        ToolSpec::new("shell_output", reading, schema(json!({ "job": job, "wait": wait })));
    let stop = ToolSpec::new(
        "shell_stop",
        "Stops a background command, and returns the rest of its output.",
        schema(json!({ "job": job })),
    );
    [
        Arc::new(JobTool { spec: Arc::new(output.read_only()), stops: false }),
        // Stopping is read-only: it is safe to repeat, and changes no file itself.
        Arc::new(JobTool { spec: Arc::new(stop.read_only().ordered()), stops: true }),
    ]
}

struct JobTool {
    spec: Arc<ToolSpec>,
    stops: bool,
}

#[derive(Deserialize)]
struct Args {
    job: u64,
    #[serde(default)]
    wait: f64,
}

#[async_trait]
impl Tool for JobTool {
    fn spec(&self) -> &Arc<ToolSpec> {
        &self.spec
    }

    async fn call(&self, args: Value, context: ToolContext) -> Result<ToolOutput, ToolError> {
        let Args { job: number, wait } = serde_json::from_value(args)?;
        let job = Jobs::of(&context).find(number)?;
        if self.stops {
            job.stop().await;
        }
        let wait = Duration::from_secs_f64(wait.clamp(0.0, MAX_SECONDS));
        job.wait_until(wait, |state| state.exit_code.is_some() || !state.unread.is_empty()).await;
        Ok(ToolOutput::new(job.report(number, &context).await))
    }
}
