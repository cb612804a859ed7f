//! A server as a child process. rmcp's own transport neither reports stray output nor ends what a
//! launcher such as `npx` has started.

use std::{
    io,
    process::Stdio,
    sync::{
        Arc, Mutex, OnceLock, PoisonError,
        atomic::{AtomicBool, Ordering},
    },
    time::Duration,
};

use llm_do_runtime::{ToolError, exact_json, json::without_lone_surrogates};
use rmcp::{
    RoleClient,
    model::{ClientJsonRpcMessage, ServerJsonRpcMessage},
    transport::Transport,
};
use tokio::{
    io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader},
    process::{ChildStderr, ChildStdin, ChildStdout, Command},
    time::timeout,
};
use tokio_util::{sync::CancellationToken, task::TaskTracker};

use llm_do_sandbox::process::{Capture, Group, cannot_start};

const MAX_LINE_BYTES: usize = 32 << 20;
const KEPT_STDERR_BYTES: usize = 2000;
const QUOTED_WORDS: usize = 30;
/// How long the server gets to exit after its stdin is closed, and again after SIGTERM.
const TIMEOUT: Duration = Duration::from_millis(500);

/// Diagnostics about a server's process, for warnings and errors.
#[derive(Default)]
pub(crate) struct Diagnostics {
    /// Its first line that was not a message.
    stray_line: OnceLock<String>,
    has_warned: AtomicBool,
    /// Why the process has ended.
    pub(crate) end: OnceLock<String>,
    stderr: Mutex<Option<Capture>>,
}

impl Diagnostics {
    /// The warning about stray output. It is returned only once.
    pub(crate) fn take_warning(&self, server: &str) -> Option<String> {
        let line =
            self.stray_line.get().filter(|_| !self.has_warned.swap(true, Ordering::Relaxed))?;
        Some(format!(
            "the MCP server `{server}` writes lines that are not messages to its stdout, and they are skipped: {line}"
        ))
    }

    /// An error for a server that has exited or does not answer, with the end of its stderr.
    pub(crate) fn failure(&self, server: &str, what: &str, cause: &str) -> ToolError {
        let cause = self.end.get().map_or(cause, String::as_str);
        let stderr = Some(self.stderr()).filter(|text| !text.is_empty());
        let stderr = stderr.map(|text| format!("\nits stderr:\n{text}")).unwrap_or_default();
        ToolError::new(format!("the MCP server `{server}` {what}: {cause}{stderr}"))
    }

    fn stderr(&self) -> String {
        let kept = self.stderr.lock().unwrap_or_else(PoisonError::into_inner).clone();
        kept.map(|kept| kept.into_text().0.trim().to_owned()).unwrap_or_default()
    }
}

pub(crate) struct Pipes {
    stdin: Arc<tokio::sync::Mutex<Option<ChildStdin>>>,
    stdout: BufReader<ChildStdout>,
    /// The partly read line. It is kept here because rmcp may drop a read at any point.
    line: Vec<u8>,
    diagnostics: Arc<Diagnostics>,
    gone: CancellationToken,
}

/// Starts the server, under a task in `tasks` that ends its whole group once `shutdown` is cancelled.
pub(crate) fn start(
    mut command: Command,
    diagnostics: &Arc<Diagnostics>,
    tasks: &TaskTracker,
    shutdown: &CancellationToken,
) -> Result<Pipes, ToolError> {
    command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
    let mut group = Group::spawn(&mut command).map_err(|error| cannot_start(&command, &error))?;
    let (stdin, Some(stdout), Some(stderr)) = group.take_pipes() else {
        return Err(ToolError::new("it has no pipes"));
    };
    let gone = CancellationToken::new();
    tasks.spawn(supervise(group, stderr, diagnostics.clone(), shutdown.clone(), gone.clone()));
    Ok(Pipes {
        stdin: Arc::new(stdin.into()),
        stdout: BufReader::new(stdout),
        line: Vec::new(),
        diagnostics: diagnostics.clone(),
        gone,
    })
}

async fn supervise(
    mut group: Group,
    stderr: ChildStderr,
    diagnostics: Arc<Diagnostics>,
    shutdown: CancellationToken,
    gone: CancellationToken,
) {
    let mut listening = tokio::spawn(listen(stderr, diagnostics.clone()));
    // The server's stdin has been closed by now. If it does not exit, it gets SIGTERM and then
    // SIGKILL.
    let mut exit = shutdown.run_until_cancelled(group.wait()).await;
    if exit.is_none() {
        exit = timeout(TIMEOUT, group.wait()).await.ok();
    }
    group.terminate();
    // Stderr closes when the last of the group has gone.
    if timeout(TIMEOUT, &mut listening).await.is_err() {
        listening.abort();
    }
    group.kill();
    let code =
        exit.and_then(Result::ok).map(|code| format!(" with code {code}")).unwrap_or_default();
    diagnostics.end.get_or_init(|| format!("it exited{code}"));
    gone.cancel();
    // Reap the process, so that it is gone when the run ends.
    let _ = timeout(TIMEOUT, group.wait()).await;
}

async fn listen(mut stderr: ChildStderr, diagnostics: Arc<Diagnostics>) {
    let mut buffer = [0; 4096];
    while let Ok(count @ 1..) = stderr.read(&mut buffer).await {
        let mut kept = diagnostics.stderr.lock().unwrap_or_else(PoisonError::into_inner);
        kept.get_or_insert_with(|| Capture::new(KEPT_STDERR_BYTES)).push(&buffer[..count]);
    }
}

/// After a pipe has closed, gives the supervisor time to note the exit code and the last of stderr.
async fn learn_why(gone: &CancellationToken) {
    let _ = timeout(2 * TIMEOUT, gone.cancelled()).await;
}

impl Pipes {
    /// Whether the server has read all that was written to its stdin. On platforms that cannot
    /// tell, this is true.
    pub(crate) fn has_read_all(&self) -> bool {
        #[cfg(unix)]
        if let Some(stdin) = self.stdin.try_lock().ok().as_deref().and_then(Option::as_ref) {
            return rustix::io::ioctl_fionread(stdin).unwrap_or(0) == 0;
        }
        true
    }
}

impl Transport<RoleClient> for Pipes {
    type Error = io::Error;

    fn send(
        &mut self,
        message: ClientJsonRpcMessage,
    ) -> impl Future<Output = io::Result<()>> + Send + 'static {
        let (stdin, gone) = (self.stdin.clone(), self.gone.clone());
        async move {
            let mut line = serde_json::to_vec(&message)?;
            line.push(b'\n');
            let written = stdin
                .lock()
                .await
                .as_mut()
                .ok_or(io::ErrorKind::BrokenPipe)?
                .write_all(&line)
                .await;
            if written.is_err() {
                learn_why(&gone).await;
            }
            written
        }
    }

    async fn receive(&mut self) -> Option<ServerJsonRpcMessage> {
        loop {
            let room = (MAX_LINE_BYTES + 1).saturating_sub(self.line.len()) as u64;
            let mut limited = (&mut self.stdout).take(room);
            // Watch for the server's exit too, since a process that it started may hold the pipe
            // open.
            tokio::select! {
                biased;
                read = limited.read_until(b'\n', &mut self.line) => read.ok()?,
                () = self.gone.cancelled() => return None,
            };
            let line = std::mem::take(&mut self.line);
            if line.len() > MAX_LINE_BYTES {
                self.diagnostics
                    .end
                    .get_or_init(|| format!("it sent a line of over {} MiB", MAX_LINE_BYTES >> 20));
                return None;
            }
            if line.is_empty() {
                learn_why(&self.gone).await;
                return None;
            }
            let line = without_lone_surrogates(&line);
            let text = String::from_utf8_lossy(&line);
            let text = text.trim_start_matches('\u{feff}').trim();
            match exact_json::from_str(text) {
                Ok(message) => return Some(message),
                Err(_) if text.is_empty() => {}
                Err(_) => {
                    let words = text
                        .split_whitespace()
                        .take(QUOTED_WORDS)
                        .filter(|word| word.len() < KEPT_STDERR_BYTES);
                    self.diagnostics.stray_line.get_or_init(|| words.collect::<Vec<_>>().join(" "));
                }
            }
        }
    }

    async fn close(&mut self) -> io::Result<()> {
        self.stdin.lock().await.take();
        Ok(())
    }
}
