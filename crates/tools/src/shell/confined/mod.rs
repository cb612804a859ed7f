//! Commands that run with no shell and cannot leave the current folder.
//!
//! Only options that are known to be harmless pass, and every path must lead inside the folder.
//! Where the kernel can, it enforces the same again.

mod find;
mod git;
mod kernel;
mod options;

use std::{
    path::{Path, PathBuf},
    sync::atomic::{AtomicBool, Ordering},
};

use llm_do_runtime::{ToolContext, ToolError, support::Environment};
use tokio::process::Command;

use self::kernel::Sandbox;
use super::{ShellAccess, line::Line};
use crate::{process::find_program, root::Root};

const READING: [&str; 9] = ["cat", "find", "grep", "head", "ls", "sort", "tail", "uniq", "wc"];
const GIT: &str = "git log/diff/show/status";

/// The programs that `access` runs confined, as a model is told of them.
pub(super) fn programs(access: ShellAccess) -> Vec<&'static str> {
    let mut programs = Vec::new();
    if access.reading {
        programs.extend(READING.into_iter().chain([GIT]));
    }
    if access.moving {
        programs.extend(if access.reading { &["mv"][..] } else { &["ls", "mv"] });
    }
    programs
}

pub(super) struct Confined {
    program: String,
    arguments: Vec<String>,
    folder: PathBuf,
}

impl Confined {
    pub(super) fn check(
        line: &Line,
        access: ShellAccess,
        folder: &Path,
    ) -> Result<Self, ToolError> {
        let Some([program, words @ ..]) = line.single_command() else {
            return Err(ToolError::new(
                "there is no shell here: give one command, with no pipe, redirection, `$`, `~` or `;`",
            ));
        };
        let (root, allowed) = (Root::open(folder)?, programs(access));
        let arguments = match program.as_str() {
            "git" if access.reading => git::check(words, &root)?,
            name if name == GIT || !allowed.contains(&name) => {
                return Err(ToolError::new(format!(
                    "`{program}` is not allowed; the programs are: {}",
                    allowed.join(", ")
                )));
            }
            "find" => find::check(words, &root)?,
            _ => options::check(program, words, &root)?,
        };
        Ok(Self { program: program.clone(), arguments, folder: root.path().to_owned() })
    }

    pub(super) fn only_reads(&self) -> bool {
        self.program != "mv"
    }

    pub(super) async fn into_command(
        self,
        context: &ToolContext,
        environment: &Environment,
        has_warned: &AtomicBool,
    ) -> Result<Command, ToolError> {
        let program = find_program(&self.program, environment)
            .ok_or_else(|| ToolError::new(format!("`{}` is not installed", self.program)))?;
        let mut sandbox = Sandbox::new(&program, &self.folder, self.only_reads());
        if self.program == "git" {
            sandbox.also_read(git::history_folders(&self.folder));
        }
        if !Sandbox::is_supported() && !has_warned.swap(true, Ordering::Relaxed) {
            context.warn("this system has no Landlock, so commands are confined by checking their arguments alone").await;
        }
        let bare = || {
            let mut command = Command::new(&program);
            let locale = environment.variables().into_iter().filter(|(name, _)| {
                name.to_str()
                    .is_some_and(|name| name == "LANG" || name == "TZ" || name.starts_with("LC_"))
            });
            command.current_dir(&self.folder).env_clear().envs(locale);
            #[cfg(unix)]
            command.arg0(&self.program);
            sandbox.apply(&mut command).map(|()| command)
        };
        let mut command = bare()?;
        if self.program == "git" {
            git::disarm(&mut command, bare()?, context).await?;
        }
        command.args(&self.arguments);
        Ok(command)
    }
}

fn refuse(program: &str, option: &str) -> ToolError {
    ToolError::new(format!(
        "`{program} {option}` is not allowed: it is not on the list of options that are known to be harmless"
    ))
}

fn lists(list: &str, word: &str) -> bool {
    list.split_whitespace().any(|listed| listed == word)
}
