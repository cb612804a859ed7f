//! A child process and its descendants. Killing only the child would leave what a launcher or a
//! shell has started.

use std::io;

use tokio::process::{Child, ChildStderr, ChildStdin, ChildStdout, Command};

/// A process group, which is killed when this is dropped.
pub(crate) struct Group {
    child: Child,
    /// `None` once the group is killed, since its id may then be reused.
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

    /// Waits for the child's exit code. As in a shell, death by a signal gives 128 plus the
    /// signal's number.
    pub(crate) async fn wait(&mut self) -> io::Result<i32> {
        let status = self.child.wait().await?;
        Ok(status.code().unwrap_or_else(|| 128 + platform::signal_of(status)))
    }

    /// Waits for the child, and then for all that it has left running.
    pub(crate) async fn wait_for_all(&mut self) {
        let _ = self.child.wait().await;
        while self.has_members() {
            tokio::time::sleep(std::time::Duration::from_millis(100)).await;
        }
    }

    pub(crate) fn id(&self) -> u32 {
        self.id.unwrap_or(0)
    }

    pub(crate) fn has_members(&self) -> bool {
        self.id.is_some_and(platform::has_members)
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

    use rustix::process::{Pid, Signal, kill_process_group, setsid, test_kill_process_group};

    /// Starts the child in a new session, not just a new group. Without a controlling terminal, a
    /// program that asks for a password fails instead of waiting.
    #[expect(unsafe_code, reason = "the standard library has no stable way to call setsid")]
    pub(crate) fn isolate(command: &mut std::process::Command) {
        // SAFETY: the closure makes one system call, which is safe between fork and exec, and allocates nothing.
        unsafe {
            command.pre_exec(|| Ok(setsid().map(drop)?));
        }
    }

    fn send(id: u32, signal: Signal) {
        if let Some(group) = id.try_into().ok().and_then(Pid::from_raw) {
            // This fails if the group is already empty, which is fine.
            let _ = kill_process_group(group, signal);
        }
    }

    pub(super) fn has_members(id: u32) -> bool {
        id.try_into()
            .ok()
            .and_then(Pid::from_raw)
            .is_some_and(|group| test_kill_process_group(group).is_ok())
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

    pub(super) fn has_members(_: u32) -> bool {
        false
    }

    pub(super) fn terminate(_: u32) {}

    pub(crate) fn kill(_: u32) {}

    pub(super) fn signal_of(_: std::process::ExitStatus) -> i32 {
        0
    }
}
