//! The interpreter's process, and the `llm_do` package that it is handed.

use std::{
    ffi::OsStr,
    io,
    process::{Child, Stdio},
};

use llm_do_python::BOOTSTRAP;
use llm_do_runtime::environment::Environment;
use serde_json::Value;

use llm_do_sandbox::process::platform;

/// The first line that the interpreter reads.
pub(super) fn package() -> Value {
    llm_do_python::modules().collect()
}

/// The interpreter's process. It is killed, with all that it has started, when this is dropped. It
/// uses the standard library's `Child` rather than Tokio's, because a project may be loaded outside
/// a Tokio runtime.
pub(super) struct Interpreter {
    pub(super) child: Child,
    is_killed: bool,
}

impl Interpreter {
    pub(super) fn start(program: &OsStr, environment: &Environment) -> io::Result<Self> {
        let mut command = environment.command(program);
        command
            .args(["-c", BOOTSTRAP])
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped());
        // Resumed code has to go through a set in the same order as before.
        if environment.raw_variable("PYTHONHASHSEED").is_none() {
            command.env("PYTHONHASHSEED", "0");
        }
        platform::isolate(&mut command);
        Ok(Self { child: command.spawn()?, is_killed: false })
    }

    /// Kills the process, and describes how it ended.
    pub(super) fn kill(&mut self) -> String {
        // Kill only once: after the process has been reaped, its id may be reused.
        if !std::mem::replace(&mut self.is_killed, true) {
            platform::kill(self.child.id());
            let _ = self.child.kill();
        }
        self.child.wait().map_or_else(|error| error.to_string(), |status| status.to_string())
    }
}

impl Drop for Interpreter {
    fn drop(&mut self) {
        self.kill();
    }
}
