//! The sandbox of `shell_sandboxed`, built from Linux's namespaces with no helper program.
//!
//! The commands of a run share a network with nothing but a loopback, and a temporary folder. Each
//! command gets its own processes and its own view of the files, in which only what it may read exists.
//!
//! `survey` finds what needs protection in the working folder, `layout` decides what is mounted
//! where, and `enter` has the kernel do it. A `supervisor` then watches the command. `single_program`
//! is a separate, narrower confinement, for `shell_readonly`.

#[cfg(target_os = "linux")]
mod enter;
#[cfg(target_os = "linux")]
mod file_calls;
#[cfg(target_os = "linux")]
mod filters;
#[cfg(target_os = "linux")]
mod git_objects;
#[cfg(target_os = "linux")]
mod git_settings;
#[cfg(target_os = "linux")]
mod git_view;
#[cfg(target_os = "linux")]
mod guard;
#[cfg(target_os = "linux")]
mod holder;
#[cfg(target_os = "linux")]
mod layout;
#[cfg(target_os = "linux")]
mod linux;
#[cfg(target_os = "linux")]
mod own_secrets;
#[cfg(target_os = "linux")]
mod placeholder;
#[cfg(target_os = "linux")]
mod private;
#[cfg(target_os = "linux")]
mod readable;
#[cfg(target_os = "linux")]
mod repository;
#[cfg(target_os = "linux")]
mod site;
#[cfg(target_os = "linux")]
mod supervisor;
#[cfg(target_os = "linux")]
mod survey;
#[cfg(target_os = "linux")]
mod usage;
#[cfg(target_os = "linux")]
mod variables;

use std::{io, path::PathBuf};

use llm_do_runtime::events::RunSettings;
use llm_do_worktree::{Touched, Trace};

#[cfg(not(target_os = "linux"))]
pub use self::other::{Guard, Sandbox, Surveys};
#[cfg(target_os = "linux")]
pub use self::{guard::Guard, linux::Sandbox, survey::Surveys};

/// How much one sandboxed command may use. `None` stands for the default.
#[derive(Clone, Copy, Debug, Default)]
pub struct CommandLimits {
    /// Processes at once.
    pub processes: Option<u32>,
    /// The memory of all its processes together.
    pub memory_mib: Option<u64>,
}

/// Why there is no sandbox.
#[derive(Debug, thiserror::Error)]
pub enum Obstacle {
    /// A command that may write in the working folder could change the whole home.
    #[error("the working folder contains your home; start in the folder of one project")]
    HoldsHome,
    /// A model may not read the working folder.
    #[error("the working folder is one that holds credentials, or llm-do's configuration")]
    HiddenFolder,
    /// A trial failed where AppArmor is the likely cause.
    #[error(
        "{0}; AppArmor restricts user namespaces here, and docs/security.md has a profile that allows them"
    )]
    AppArmor(io::Error),
    /// A trial failed.
    #[error("{0}; it needs Linux 5.12, and user namespaces, which containers often forbid")]
    Kernel(io::Error),
    /// This is another system.
    #[error("it needs Linux")]
    NotLinux,
    /// llm-do lacked the resources for a trial, so a later one may succeed.
    #[error("cannot set up the sandbox: {0}")]
    Shortage(io::Error),
}

/// What one command may do.
pub struct Permissions {
    /// Whether it may change the working folder.
    pub may_write: bool,
    /// Where its changes are reported, if the run records them.
    pub trace: Option<Trace>,
    /// The run's rules, which decide what it may read.
    pub settings: RunSettings,
    /// Variables that it gets although they hold credentials.
    pub passed_variables: Vec<String>,
    /// Whether its line names `git`.
    pub names_git: bool,
}

/// What a command has done that the model or the user is to know. Paths are from the working folder.
pub struct Aftermath {
    /// What the user is to be warned of.
    pub warnings: Vec<String>,
    /// What it may have changed.
    pub touched: Touched,
    /// What it tried to change, and could not because an undo could not restore it.
    pub beyond_undo: Vec<PathBuf>,
    /// What it tried to change, and could not because it is masked or hidden.
    pub covered: Vec<PathBuf>,
    /// All that was masked or hidden for it.
    pub all_covered: Vec<PathBuf>,
    /// The working folder is only a part of its repository, and the rest was not in the sandbox.
    pub lacked_the_rest: bool,
}

#[cfg(not(target_os = "linux"))]
#[expect(missing_docs, reason = "these stand in for the items of Linux")]
mod other {
    use std::{io, process::Command, sync::Arc};

    use super::{Aftermath, CommandLimits, Obstacle, Permissions};
    use crate::boundary::{Boundary, Credentials};

    pub enum Sandbox {}

    pub enum Guard {}

    #[derive(Default)]
    pub struct Surveys {}

    impl Sandbox {
        pub fn probe(_: &Boundary) -> Result<(), Obstacle> {
            Err(Obstacle::NotLinux)
        }

        pub fn open(_: &Boundary, _: CommandLimits, _: Arc<Surveys>) -> io::Result<Self> {
            Err(io::ErrorKind::Unsupported.into())
        }

        pub fn confine(&self, _: &mut Command, _: Permissions) -> io::Result<Guard> {
            match *self {}
        }
    }

    impl Guard {
        pub fn credentials(&self) -> &Credentials {
            match *self {}
        }

        pub fn catch_up(&self) -> Option<String> {
            match *self {}
        }

        pub fn finish(self) -> Aftermath {
            match self {}
        }
    }
}
