//! Commands that run with no shell and cannot leave the current folder.
//!
//! Only options that are known to be harmless pass, and every path must lead inside the folder.
//! Where the kernel can, it enforces the same again.

mod find;
mod gate;
mod git;
mod options;
mod words;

use std::{
    path::{Path, PathBuf},
    sync::atomic::{AtomicBool, Ordering},
};

use llm_do_runtime::{ToolContext, ToolError};
use llm_do_sandbox::{SingleProgram, boundary::Boundary, programs::find_program, shortage};
use tokio::process::Command;

pub(super) use self::gate::Gate;
use self::options::Checked;
use super::{line::Line, settings::ShellAccess};
use crate::{blocking::blocking, root::Root};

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
    arguments: Arguments,
    folder: PathBuf,
}

enum Arguments {
    Git(Vec<String>),
    Find(Vec<String>),
    Usual(Checked),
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
            "git" if access.reading => Arguments::Git(git::check(words, &root)?),
            name if name == GIT || !allowed.contains(&name) => {
                return Err(ToolError::new(format!(
                    "`{program}` is not allowed; the programs are: {}",
                    allowed.join(", ")
                )));
            }
            "find" => Arguments::Find(find::check(words, &root)?),
            _ => Arguments::Usual(options::check(program, words, &root)?),
        };
        Ok(Self { program: program.clone(), arguments, folder: root.path().to_owned() })
    }

    pub(super) fn only_reads(&self) -> bool {
        self.program != "mv"
    }

    /// The command, and the gate that has to live for as long as it runs.
    pub(super) async fn into_command(
        self,
        context: &ToolContext,
        boundary: &Boundary,
        has_warned: &AtomicBool,
    ) -> Result<(Command, Gate), ToolError> {
        shortage::ensure_room()?;
        let environment = &boundary.environment;
        let program = find_program(&self.program, environment)
            .ok_or_else(|| ToolError::new(format!("`{}` is not installed", self.program)))?;
        let mut sandbox = SingleProgram::new(&program, &self.folder, self.only_reads());
        if self.program == "git" {
            sandbox.also_read(git::history_folders(&self.folder));
        }
        if !SingleProgram::is_supported() && !has_warned.swap(true, Ordering::Relaxed) {
            context.warn("this system has no Landlock, so commands are confined by checking their arguments alone").await;
        }
        let bare = |sandbox: &SingleProgram| {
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
        let (mut git, mut tracked) = (None, Vec::new());
        if self.program == "git" {
            let (mut command, mut lister) = (bare(&sandbox)?, bare(&sandbox)?);
            git::disarm([&mut command, &mut lister], bare(&sandbox)?, context).await?;
            tracked = git::tracked_paths(lister, context).await?;
            git = Some(command);
        }
        let (name, folder, arguments) = (self.program.clone(), self.folder.clone(), self.arguments);
        let (boundary, settings) = (boundary.clone(), context.settings().clone());
        let (arguments, gate) = blocking(move || {
            if name == "git" {
                let stashed =
                    llm_do_sandbox::boundary::git::stashed(&folder, &boundary.environment);
                tracked.extend(stashed.iter().map(|(_, path)| path.to_string_lossy().into_owned()));
                tracked.sort();
                tracked.dedup();
            }
            let mut gate =
                Gate::new(Root::open(&folder)?, boundary.policy(&folder, &settings).within_root());
            Ok((arguments.through(&name, &tracked, &mut gate)?, gate))
        })
        .await?;
        sandbox.also_read(gate.copies.iter().map(|copies| copies.path().to_owned()).collect());
        let mut command = git.map_or_else(|| bare(&sandbox), Ok)?;
        command.args(arguments);
        Ok((command, gate))
    }
}

impl Arguments {
    /// The words for `program`, as `gate` lets them through. `tracked` has the paths in git's index.
    fn through(
        self,
        program: &str,
        tracked: &[String],
        gate: &mut Gate,
    ) -> Result<Vec<String>, ToolError> {
        match self {
            Self::Git(mut words) => git::obey(&mut words, tracked, gate).map(|()| words),
            Self::Find(words) => gate.check_names(find::starts(&words)).map(|()| words),
            Self::Usual(mut checked) => {
                gate.apply(program, &mut checked).map(|()| checked.into_arguments())
            }
        }
    }
}
