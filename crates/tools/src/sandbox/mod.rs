//! The sandbox of `shell_sandboxed`, built from Linux's namespaces with no helper program.
//!
//! The commands of a run share a network with nothing but a loopback, and a temporary folder. Each
//! command gets its own processes and its own view of the files, in which only what it may read exists.
//!
//! `survey` finds what needs protection in the working folder, `layout` decides what is mounted
//! where, and `enter` has the kernel do it. `shell::confined` is a separate, narrower confinement,
//! for `shell_readonly`.

#[cfg(target_os = "linux")]
mod enter;
#[cfg(target_os = "linux")]
mod filters;
#[cfg(target_os = "linux")]
mod layout;
#[cfg(target_os = "linux")]
mod linux;
#[cfg(target_os = "linux")]
mod placeholder;
#[cfg(target_os = "linux")]
mod readable;
#[cfg(target_os = "linux")]
mod survey;
#[cfg(target_os = "linux")]
mod variables;

use llm_do_runtime::events::Rule;

#[cfg(target_os = "linux")]
pub(crate) use self::linux::{Guard, Sandbox};
#[cfg(not(target_os = "linux"))]
pub(crate) use self::other::{Guard, Sandbox};

/// What one command may do.
#[cfg_attr(not(target_os = "linux"), expect(dead_code, reason = "only Linux has a sandbox"))]
pub(crate) struct Permissions {
    pub(crate) may_write: bool,
    pub(crate) deny: Vec<Rule>,
    /// Variables that it gets although they hold credentials.
    pub(crate) passed_variables: Vec<String>,
}

#[cfg(not(target_os = "linux"))]
mod other {
    use std::{io, process::Command, sync::Arc};

    use crate::Boundary;

    pub(crate) enum Sandbox {}

    pub(crate) enum Guard {}

    impl Sandbox {
        pub(crate) fn probe(_: &Boundary) -> Result<(), String> {
            Err("it needs Linux".into())
        }

        pub(crate) fn open(_: &Boundary) -> io::Result<Self> {
            Err(io::ErrorKind::Unsupported.into())
        }

        pub(crate) fn confine(
            self: &Arc<Self>,
            _: &mut Command,
            _: &super::Permissions,
        ) -> io::Result<Guard> {
            match **self {}
        }
    }

    impl Guard {
        pub(crate) fn sweep(&self) -> Option<String> {
            match *self {}
        }

        pub(crate) fn finish(self) -> Option<String> {
            match self {}
        }
    }
}
