//! A child process and its descendants. Killing only the child would leave what a launcher or a
//! shell has started.

use std::io;

use tokio::process::{Child, ChildStderr, ChildStdin, ChildStdout, Command};

/// A process group, which is killed when this is dropped.
pub struct Group {
    child: Child,
    /// `None` once the group is killed, since its id may then be reused.
    id: Option<u32>,
}

impl Group {
    /// Starts `command` in a group of its own.
    pub fn spawn(command: &mut Command) -> io::Result<Self> {
        platform::isolate(command.as_std_mut());
        let child = command.kill_on_drop(true).spawn()?;
        Ok(Self { id: child.id(), child })
    }

    /// The child's stdin, stdout and stderr, where they are piped.
    pub fn take_pipes(&mut self) -> (Option<ChildStdin>, Option<ChildStdout>, Option<ChildStderr>) {
        (self.child.stdin.take(), self.child.stdout.take(), self.child.stderr.take())
    }

    /// Waits for the child's exit code. As in a shell, death by a signal gives 128 plus the
    /// signal's number.
    pub async fn wait(&mut self) -> io::Result<i32> {
        let status = self.child.wait().await?;
        Ok(status.code().unwrap_or_else(|| 128 + platform::signal_of(status)))
    }

    /// Waits for the child, and then for all that it has left running.
    pub async fn wait_for_all(&mut self) {
        let _ = self.child.wait().await;
        while self.has_members() {
            tokio::time::sleep(std::time::Duration::from_millis(100)).await;
        }
    }

    /// The group's id, or 0 once it is killed.
    pub fn id(&self) -> u32 {
        self.id.unwrap_or(0)
    }

    pub(crate) fn has_members(&self) -> bool {
        self.id.is_some_and(platform::has_members)
    }

    /// Asks the group to end.
    pub fn terminate(&self) {
        self.id.inspect(|&id| platform::terminate(id));
    }

    /// Kills all that is left of the group.
    pub fn kill(&mut self) {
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
/// Groups for a child that is not Tokio's.
pub mod platform {
    use std::{
        os::unix::process::{CommandExt, ExitStatusExt},
        process::ExitStatus,
    };

    use rustix::process::{Pid, Signal, kill_process_group, setsid, test_kill_process_group};

    /// Starts the child in a new session, not just a new group. Without a controlling terminal, a
    /// program that asks for a password fails instead of waiting.
    #[expect(unsafe_code, reason = "the standard library has no stable way to call setsid")]
    pub fn isolate(command: &mut std::process::Command) {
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

    /// Kills the group with this id.
    pub fn kill(id: u32) {
        send(id, Signal::KILL);
    }

    pub(super) fn signal_of(status: ExitStatus) -> i32 {
        status.signal().unwrap_or(0)
    }
}

/// Here only the child itself can be ended.
#[cfg(not(unix))]
pub mod platform {
    /// Does nothing here.
    pub fn isolate(_: &mut std::process::Command) {}

    pub(super) fn has_members(_: u32) -> bool {
        false
    }

    pub(super) fn terminate(_: u32) {}

    /// Does nothing here.
    pub fn kill(_: u32) {}

    pub(super) fn signal_of(_: std::process::ExitStatus) -> i32 {
        0
    }
}
