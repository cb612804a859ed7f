//! A child and all that it starts. Killing only the child would leave what a launcher or a shell ran.

use std::io;

use tokio::process::{Child, ChildStderr, ChildStdin, ChildStdout, Command};

/// Killed when it is dropped.
pub(crate) struct Group {
    child: Child,
    /// `None` once killed, after which the number may become another's.
    id: Option<u32>,
}

impl Group {
    pub(crate) fn spawn(command: &mut Command) -> io::Result<Self> {
        platform::isolate(command.as_std_mut());
        let child = command.kill_on_drop(true).spawn()?;
        Ok(Self { id: child.id(), child })
    }

    pub(crate) fn take_pipes(
        &mut self,
    ) -> (Option<ChildStdin>, Option<ChildStdout>, Option<ChildStderr>) {
        (self.child.stdin.take(), self.child.stdout.take(), self.child.stderr.take())
    }

    /// The child's exit code. As in a shell, death by a signal is 128 and its number.
    pub(crate) async fn wait(&mut self) -> io::Result<i32> {
        let status = self.child.wait().await?;
        Ok(status.code().unwrap_or_else(|| 128 + platform::signal_of(status)))
    }

    /// Asks the group to end.
    pub(crate) fn terminate(&self) {
        self.id.inspect(|&id| platform::terminate(id));
    }

    pub(crate) fn kill(&mut self) {
        self.id.take().inspect(|&id| platform::kill(id));
        // It has usually gone already.
        let _ = self.child.start_kill();
    }
}

impl Drop for Group {
    fn drop(&mut self) {
        self.kill();
    }
}

#[cfg(unix)]
pub(crate) mod platform {
    use std::{
        os::unix::process::{CommandExt, ExitStatusExt},
        process::ExitStatus,
    };

    use rustix::process::{Pid, Signal, kill_process_group, setsid};

    /// A session rather than just a group: without a controlling terminal, a program that asks
    /// for a password fails rather than waits.
    #[expect(unsafe_code, reason = "the standard library has no stable way to call setsid")]
    pub(crate) fn isolate(command: &mut std::process::Command) {
        // SAFETY: the closure makes one system call, which is safe between fork and exec, and allocates nothing.
        unsafe {
            command.pre_exec(|| Ok(setsid().map(drop)?));
        }
    }

    fn send(id: u32, signal: Signal) {
        if let Some(group) = id.try_into().ok().and_then(Pid::from_raw) {
            // It fails when the group is empty, which is what is wanted.
            let _ = kill_process_group(group, signal);
        }
    }

    pub(super) fn terminate(id: u32) {
        send(id, Signal::TERM);
    }

    pub(crate) fn kill(id: u32) {
        send(id, Signal::KILL);
    }

    pub(super) fn signal_of(status: ExitStatus) -> i32 {
        status.signal().unwrap_or(0)
    }
}

/// Here only the child itself can be ended.
#[cfg(not(unix))]
pub(crate) mod platform {
    pub(crate) fn isolate(_: &mut std::process::Command) {}

    pub(super) fn terminate(_: u32) {}

    pub(crate) fn kill(_: u32) {}

    pub(super) fn signal_of(_: std::process::ExitStatus) -> i32 {
        0
    }
}
