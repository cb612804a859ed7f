//! How the commands of one folder are run.

use std::{
    path::{Path, PathBuf},
    sync::{OnceLock, atomic::AtomicBool},
};

use llm_do_runtime::{ToolContext, ToolError, events::ApprovalMode};
use llm_do_sandbox::{
    boundary::{Boundary, Credentials},
    programs::find_program,
    shortage,
};
use tokio::process::Command;

use crate::blocking::blocking;

pub(super) const MAX_SECONDS: f64 = 86_400.0;
/// How much of each stream a model is sent.
pub(super) const KEPT_BYTES: usize = 40_000;
/// How much of each stream a model can ask for, and code gets.
pub(super) const WHOLE_BYTES: usize = 8 << 20;

pub(super) const LEFT_RUNNING: &str = "What the command left running has been ended. To keep a server running, start it \
    in a call of its own with `background: true`.";

/// Variables that keep programs from waiting for input.
const NON_INTERACTIVE: [(&str, &str); 10] = [
    ("TERM", "dumb"),
    ("NO_COLOR", "1"),
    ("PAGER", "cat"),
    ("GIT_PAGER", "cat"),
    ("EDITOR", "true"),
    ("VISUAL", "true"),
    ("GIT_EDITOR", "true"),
    ("GIT_SEQUENCE_EDITOR", "true"),
    ("GIT_TERMINAL_PROMPT", "0"),
    ("DEBIAN_FRONTEND", "noninteractive"),
];

/// What a `shell` tool may run. An agent with several shell toolsets gets the union of their
/// access.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct ShellAccess {
    /// Programs that only read, confined to the folder, with no approval.
    pub reading: bool,
    /// `ls`, and `mv` with approval, confined to the folder.
    pub moving: bool,
    /// Any command line, through a shell, with approval.
    pub anything: bool,
}

pub(super) struct Settings {
    pub(super) folder: PathBuf,
    pub(super) boundary: Boundary,
    pub(super) hidden_variables: Vec<String>,
    pub(super) has_warned_of_kernel: AtomicBool,
    pub(super) shell: OnceLock<PathBuf>,
}

impl Settings {
    /// Models write bash, so that is the shell wherever it is installed.
    pub(super) fn shell(&self) -> &Path {
        let find = || {
            ["bash", "sh"]
                .into_iter()
                .find_map(|name| find_program(name, &self.boundary.environment))
        };
        self.shell.get_or_init(|| find().unwrap_or_else(|| "sh".into()))
    }

    pub(super) fn shell_name(&self) -> &str {
        if self.shell().ends_with("bash") { "bash" } else { "sh" }
    }

    /// The command that starts the shell, without its script.
    pub(super) fn shell_command(&self) -> std::process::Command {
        let mut command = self.boundary.environment.command(self.shell());
        command.args(["-c", "--"]).current_dir(&self.folder).envs(NON_INTERACTIVE);
        for name in &self.hidden_variables {
            command.env_remove(name);
        }
        command
    }

    /// The credentials to hide in the output of a command that nothing confines. Where a person or a
    /// rule has let it run, that is none. Approving all calls does not let a secret through.
    pub(super) async fn hidden_when_unconfined(
        &self,
        context: &ToolContext,
    ) -> Result<Credentials, ToolError> {
        if context.settings().approval_mode != ApprovalMode::ApproveAll {
            return Ok(Credentials::default());
        }
        let (boundary, settings) = (self.boundary.clone(), context.settings().clone());
        let find = move || {
            shortage::ensure_room()?;
            Ok(boundary.policy(&boundary.working_folder(), &settings).secret_lines())
        };
        let mut credentials = blocking(find).await?;
        // The runtime has a mask of its own for the providers' keys.
        credentials.forget_those_with(&context.secrets());
        Ok(credentials)
    }

    pub(super) fn through_shell(&self, text: &str) -> Command {
        let mut command = self.shell_command();
        command.arg(text);
        command.into()
    }
}
