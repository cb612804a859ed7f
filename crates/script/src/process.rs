//! Starts an engine, and exchanges messages with it.
//!
//! The engine is this very program, started again. A fork would be quicker, but would give hostile
//! code a copy of the keys and of every other run.

use std::{
    io::{self, Write},
    path::PathBuf,
    process::{Command, Stdio},
    sync::atomic::{AtomicBool, Ordering},
    time::Duration,
};

use llm_do_runtime::{ToolError, environment::Environment, exact_json};
use llm_do_sandbox::{programs::find_program, shortage};
use serde::Serialize;
use tokio::{
    io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader},
    process::{Child, ChildStdin, ChildStdout},
};

use crate::{
    engine,
    failure::Failure,
    limits,
    protocol::{EXIT_BUSY, Message, Start, Thrown},
    workflow::file::SourceError,
};

/// It names the version, since only an engine of the same one speaks this protocol.
const ENGINE_FLAG: &str = concat!("--script-engine-", env!("CARGO_PKG_VERSION"));
/// The engine keeps to its own limit, in processor time. This ends one that has been taken over.
const SILENCE: Duration = Duration::from_secs(300);

static IS_OWN_ENGINE: AtomicBool = AtomicBool::new(false);

/// Lets this program run scripts and workflows by itself. Call it first in `main`.
///
/// A script runs in a confined child process. With this call, that is a second copy of this program,
/// in which the call does not return. Without it, `llm-do` must be on the `PATH`.
pub fn run_engine_if_asked() {
    if std::env::args_os().nth(1).is_some_and(|word| word == ENGINE_FLAG) {
        engine::main();
    }
    IS_OWN_ENGINE.store(true, Ordering::Relaxed);
}

fn program(environment: &Environment) -> io::Result<PathBuf> {
    if !IS_OWN_ENGINE.load(Ordering::Relaxed) {
        let name = format!("llm-do{}", std::env::consts::EXE_SUFFIX);
        let advice = "put `llm-do` on the PATH, or call `run_engine_if_asked()` first in `main`";
        return find_program(&name, environment).ok_or_else(|| io::Error::other(advice));
    }
    // This link still leads to the running program after an upgrade has replaced its file.
    let own = PathBuf::from("/proc/self/exe");
    if own.exists() { Ok(own) } else { std::env::current_exe() }
}

fn command(environment: &Environment) -> io::Result<Command> {
    let mut command = Command::new(program(environment)?);
    // A local time zone would make a script take another path on another machine.
    command.arg(ENGINE_FLAG).env_clear().env("TZ", "UTC0");
    for name in ["LD_LIBRARY_PATH", "SYSTEMROOT"] {
        command.envs(std::env::var_os(name).map(|value| (name, value)));
    }
    command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::null());
    // Ctrl-C must stop the run, and not make the script fail.
    #[cfg(unix)]
    std::os::unix::process::CommandExt::process_group(&mut command, 0);
    Ok(command)
}

fn line_of(message: &impl Serialize) -> io::Result<Vec<u8>> {
    let mut line = serde_json::to_vec(message)?;
    line.push(b'\n');
    Ok(line)
}

/// About how many values `json` holds. Parsing it to find out could already take too much memory.
fn values_in(json: &[u8]) -> usize {
    let (mut values, mut is_in_text) = (0, false);
    let mut bytes = json.iter();
    while let Some(byte) = bytes.next() {
        match byte {
            b'\\' => _ = bytes.next(),
            b'"' => is_in_text = !is_in_text,
            b',' | b'[' | b'{' => values += usize::from(!is_in_text),
            _ => {}
        }
    }
    values
}

/// Compiles `source` without running it, and returns its first syntax error. It blocks.
///
/// # Errors
///
/// The engine cannot be started.
pub fn check_syntax(source: &str, environment: &Environment) -> io::Result<Option<SourceError>> {
    let busy_ms = limits::Limits::OF_A_WORKFLOW.busy.as_millis() as u64;
    let start = Start { source: source.into(), only_compiles: true, busy_ms, ..Start::default() };
    let mut child = command(environment)?.spawn()?;
    let written = child.stdin.take().map(|mut stdin| stdin.write_all(&line_of(&start)?));
    let output = child.wait_with_output()?;
    written.transpose()?;
    match serde_json::Deserializer::from_slice(&output.stdout).into_iter().next().transpose()? {
        Some(Message::Idle) => Ok(None),
        Some(Message::Threw(thrown)) => {
            let line = thrown.line().unwrap_or(1).min(source.lines().count());
            Ok(Some(SourceError { message: thrown.explained(), line, column: None }))
        }
        Some(Message::Broken(why)) => Err(io::Error::other(why)),
        _ => Err(io::Error::other(output.status.to_string())),
    }
}

/// A running engine, which is killed when this is dropped.
pub(crate) struct Engine {
    child: Child,
    input: ChildStdin,
    output: BufReader<ChildStdout>,
    busy_limit: Duration,
    traffic_bytes: usize,
}

impl Engine {
    pub(crate) fn spawn(
        environment: &Environment,
        busy_limit: Duration,
    ) -> Result<Self, ToolError> {
        let spawn = || {
            let mut command = tokio::process::Command::from(command(environment)?);
            let mut child = command.kill_on_drop(true).spawn()?;
            let pipes = child.stdin.take().zip(child.stdout.take());
            let (input, output) = pipes.ok_or_else(|| io::Error::other("it has no pipes"))?;
            Ok(Self { child, input, output: BufReader::new(output), busy_limit, traffic_bytes: 0 })
        };
        spawn().map_err(|error: io::Error| {
            shortage::failure(&error, format!("cannot start the script's process: {error}"))
        })
    }

    fn count(&mut self, bytes: usize) -> Result<(), Failure> {
        self.traffic_bytes += bytes;
        if self.traffic_bytes > limits::TRAFFIC_BYTES { Err(Failure::Traffic) } else { Ok(()) }
    }

    pub(crate) async fn send(&mut self, message: &impl Serialize) -> Result<(), Failure> {
        let line = line_of(message)?;
        self.count(line.len())?;
        // If the engine has gone, the next read says why.
        let written = tokio::time::timeout(SILENCE, self.input.write_all(&line)).await;
        written.map(drop).map_err(|_| self.too_busy())
    }

    pub(crate) async fn receive(&mut self) -> Result<Message, Failure> {
        let mut line = Vec::new();
        let mut limited = (&mut self.output).take(limits::MESSAGE_BYTES as u64);
        let read = tokio::time::timeout(SILENCE, limited.read_until(b'\n', &mut line)).await;
        read.map_err(|_| self.too_busy())??;
        self.count(line.len() + values_in(&line) * limits::VALUE_BYTES)?;
        if line.ends_with(b"\n") {
            return exact_json::from_slice(&line).map_err(Failure::Unreadable);
        }
        if line.len() == limits::MESSAGE_BYTES {
            return Err(Failure::Message);
        }
        let status = self.child.wait().await?;
        Err(match status.code() {
            Some(EXIT_BUSY) => self.too_busy(),
            _ => Failure::Crashed(status.to_string()),
        })
    }

    fn too_busy(&self) -> Failure {
        Failure::Busy(self.busy_limit, Thrown::default())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_is_in_a_text_is_no_value() {
        assert_eq!(values_in(br#"{"a":[1,2],"b":"x,\",[y"}"#), 4);
    }
}
