//! Runs child processes. None outlives its call, and its output cannot fill the memory.

mod capture;
mod group;

use std::{io, process::Stdio, time::Duration};

use llm_do_runtime::{ToolContext, ToolError};
use tokio::{
    io::{AsyncRead, AsyncReadExt, AsyncWriteExt},
    process::Command,
    time::{Instant, sleep_until, timeout},
};
use tokio_util::sync::CancellationToken;

use self::capture::Unshown;
pub use self::{
    capture::Capture,
    group::{Group, platform},
};
use crate::{boundary::Credentials, shortage};

/// Each stream gives at most one progress event in this interval, however fast its output comes.
const PROGRESS_INTERVAL: Duration = Duration::from_millis(100);
/// After a command has ended, how long something that escaped its group may hold its pipes.
const DRAIN_WAIT: Duration = Duration::from_millis(500);

/// A program to run to its end.
pub struct Job {
    /// The program, with its arguments, folder and variables.
    pub command: Command,
    /// Its input, if it gets any.
    pub stdin: Option<Vec<u8>>,
    /// How long it may run before it is killed.
    pub time_limit: Duration,
    /// How much of each stream is kept: half from its start, and half from its end.
    pub kept_bytes: usize,
    /// Whether stdout is progress too. Stderr always is.
    pub shows_stdout: bool,
}

/// How a [`Job`] has ended.
pub struct Finished {
    /// What is kept of its stdout.
    pub stdout: Capture,
    /// What is kept of its stderr.
    pub stderr: Capture,
    /// `None` if it ran out of time.
    pub exit_code: Option<i32>,
    /// Some of its group were still running when it ended, and have been killed.
    pub left_processes: bool,
}

/// The error for a command that did not start.
pub fn cannot_start(command: &Command, error: &io::Error) -> ToolError {
    let program = command.as_std().get_program().to_string_lossy();
    let cause = if error.kind() == io::ErrorKind::NotFound {
        "it is not installed, or not on the PATH".into()
    } else {
        error.to_string()
    };
    shortage::failure(error, format!("cannot start `{program}`: {cause}"))
}

impl Job {
    /// Runs it to its end, or to its time limit. Its whole process group ends then, or when this
    /// future is dropped.
    pub async fn run(self, context: &ToolContext) -> Result<Finished, ToolError> {
        self.run_telling(Some(context)).await
    }

    /// Like [`run`](Self::run), for a job that may be no step's.
    pub async fn run_telling(self, progress: Option<&ToolContext>) -> Result<Finished, ToolError> {
        self.run_hiding(progress, &Credentials::default()).await
    }

    /// Keeps `hidden` out of the progress.
    pub async fn run_hiding(
        mut self,
        progress: Option<&ToolContext>,
        hidden: &Credentials,
    ) -> Result<Finished, ToolError> {
        let stdin = if self.stdin.is_some() { Stdio::piped() } else { Stdio::null() };
        self.command.stdin(stdin).stdout(Stdio::piped()).stderr(Stdio::piped());
        let mut group =
            Group::spawn(&mut self.command).map_err(|error| cannot_start(&self.command, &error))?;
        let (input, stdout, stderr) = group.take_pipes();
        let (mut out, mut err) = (Capture::new(self.kept_bytes), Capture::new(self.kept_bytes));

        let ended = CancellationToken::new();
        let feed = ended.run_until_cancelled(async {
            if let Some((mut pipe, bytes)) = input.zip(self.stdin) {
                // A command need not read its input.
                let _ = pipe.write_all(&bytes).await;
            }
        });
        let wait = async {
            let exit_code = timeout(self.time_limit, group.wait()).await.ok();
            let left_processes = group.has_members();
            group.kill();
            ended.cancel();
            (exit_code, left_processes)
        };
        let ((exit_code, left_processes), ..) = tokio::join!(
            wait,
            feed,
            pump(stdout, &mut out, progress.filter(|_| self.shows_stdout), hidden, &ended),
            pump(stderr, &mut err, progress, hidden, &ended),
        );
        Ok(Finished { stdout: out, stderr: err, exit_code: exit_code.transpose()?, left_processes })
    }
}

/// How a program outside any run has ended.
pub struct ProgramEnd {
    /// `None` if the time ran out.
    pub exit_code: Option<i32>,
    /// The start and the end of its output.
    pub stdout: String,
    /// The same for its errors.
    pub stderr: String,
}

/// Runs a program outside any run, with `stdin` as its input.
///
/// # Errors
///
/// It cannot be started.
pub async fn run_program(
    command: std::process::Command,
    stdin: Vec<u8>,
    time_limit: Duration,
) -> Result<ProgramEnd, ToolError> {
    let job = Job {
        command: command.into(),
        stdin: Some(stdin),
        time_limit,
        kept_bytes: 4000,
        shows_stdout: false,
    };
    let Finished { stdout, stderr, exit_code, .. } = job.run_telling(None).await?;
    Ok(ProgramEnd { exit_code, stdout: stdout.into_text().0, stderr: stderr.into_text().0 })
}

/// Reads a stream to its end, reporting its lines to `progress`.
async fn pump(
    pipe: Option<impl AsyncRead + Unpin>,
    capture: &mut Capture,
    progress: Option<&ToolContext>,
    hidden: &Credentials,
    ended: &CancellationToken,
) {
    let Some(mut pipe) = pipe else { return };
    let (mut buffer, mut unshown) = (vec![0; 64 << 10], Unshown::default());
    let mut next_report = Instant::now();
    let mut abandoned = std::pin::pin!(async {
        ended.cancelled().await;
        tokio::time::sleep(DRAIN_WAIT).await;
    });
    let shown = |mut lines: String| {
        hidden.hide_in(&mut lines);
        lines
    };
    let mut is_open = true;
    while is_open {
        tokio::select! {
            read = pipe.read(&mut buffer) => {
                let bytes = &buffer[..read.unwrap_or(0)];
                capture.push(bytes);
                if progress.is_some() {
                    unshown.push(bytes);
                }
                is_open = !bytes.is_empty();
            }
            // Once the command has ended, a slow reader must not eat the time left for its last bytes.
            () = sleep_until(next_report), if unshown.has_line() && !ended.is_cancelled() => {
                if let Some(context) = progress {
                    context.progress(shown(unshown.take_lines())).await;
                }
                next_report = Instant::now() + PROGRESS_INTERVAL;
            }
            () = &mut abandoned => is_open = false,
        }
    }
    if let Some((context, rest)) = progress.zip(unshown.take_rest()) {
        context.progress(shown(rest)).await;
    }
}
