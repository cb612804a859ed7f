//! From the command line to the launch of a run.

use std::path::PathBuf;

use llm_do_host::{Approvals, Following, Host, Launch, Placement, Resumption, RunSpec};
use llm_do_project::{LoadError, runtime::Approver};

use crate::{
    approvers::CommandApprover,
    args::{InputArgs, RerunArgs, ResumeArgs, RunFlags},
    error::CommandError,
    log, telemetry,
};

/// What a run begins from.
pub(crate) enum Start {
    Project(PathBuf),
    /// The built-in agent, in the current folder.
    Coder,
    /// The task of the stored run that these name. The spec may have answers for its calls.
    Resume(ResumeArgs, Box<RunSpec>),
    /// A new task with the input of a stored one.
    Rerun(Box<RerunArgs>),
}

impl Start {
    /// What `llm-do run` begins from. The text of `-p` becomes the input's prompt.
    pub(crate) fn choose(
        path: Option<PathBuf>,
        task: Option<Option<String>>,
        input: &mut InputArgs,
    ) -> Result<Self, CommandError> {
        match (path, task) {
            (Some(path), None)
                if input.chat && !path.exists() && path.to_string_lossy().contains(' ') =>
            {
                Err(CommandError::PromptAsProject(path.display().to_string()))
            }
            (Some(path), None) => Ok(Self::Project(path)),
            // Do not read the word as a project's path, or a file in the folder could take over the
            // command.
            (Some(path), Some(Some(_))) => {
                Err(CommandError::WordAfterPrompt(path.display().to_string()))
            }
            (word, task) => {
                input.prompt =
                    task.flatten().or(word.map(|word| word.to_string_lossy().into_owned()));
                Ok(Self::Coder)
            }
        }
    }

    /// Whether a stored task gives it its input.
    pub(crate) fn is_stored(&self) -> bool {
        matches!(self, Self::Resume(..) | Self::Rerun(_))
    }

    pub(crate) async fn launch(
        self,
        flags: &RunFlags,
        approver: &CommandApprover,
    ) -> Result<Launch, CommandError> {
        let choice = flags.choice.to_project_choice();
        let placement = placement(flags);
        let mut launch = match self {
            Self::Resume(args, spec) => {
                let runs = log::open().await?;
                let mut spec = with_flags(*spec, flags);
                spec.reset_overrides = args.reset_flags;
                spec.overrides.repeat_effects = args.repeat_effects;
                let resumption = Resumption {
                    moved_to: args.project,
                    has_input: flags.input.is_given(),
                    is_chat: flags.input.chat,
                    insists: false,
                    can_ask: approver.is_available(),
                };
                let run = runs.find(&args.run).await?;
                Launch::after(&runs, &run, resumption, choice, spec, placement).await?
            }
            Self::Rerun(args) => {
                let input = &flags.input;
                if !input.attach.is_empty() && input.prompt.is_none() && input.input_json.is_none()
                {
                    return Err(CommandError::AttachmentWithoutPrompt);
                }
                let runs = log::open().await?;
                let mut spec = with_flags(RunSpec::default(), flags);
                spec.reset_overrides = args.reset_flags;
                let rerun = args.to_rerun(&runs.find(&args.run).await?)?;
                let placement = if args.dry_run { Placement::Here } else { placement };
                let moved_to = args.project.as_deref();
                Launch::rerunning(&runs, rerun, moved_to, choice, spec, placement).await?
            }
            new => {
                let runs = log::open_for_runs(flags.no_journal, flags.fleet.fleet).await?;
                let path = if let Self::Project(path) = new { Some(path) } else { None };
                Launch::new(runs, path, choice, with_flags(RunSpec::default(), flags), placement)
                    .await?
            }
        };
        launch.ask(approver.clone());
        Ok(launch)
    }
}

fn with_flags(mut spec: RunSpec, flags: &RunFlags) -> RunSpec {
    spec.overrides = flags.settings.to_overrides();
    spec.no_journal = flags.no_journal;
    spec.with_approvals(if flags.waits_for_approval() { Approvals::Wait } else { Approvals::Ask })
}

fn placement(flags: &RunFlags) -> Placement {
    if flags.fleet.detach {
        Placement::Fleet(Following::Detach)
    } else if flags.fleet.fleet {
        Placement::Fleet(Following::Live)
    } else if flags.input.chat {
        Placement::Here
    } else {
        Placement::AsBefore(Following::Live)
    }
}

/// Loads the project of `launch`. This can take as long as Python's imports.
pub(crate) fn load(launch: &Launch) -> Result<Host, LoadError> {
    launch.load(telemetry::observing).map(log::for_terminal)
}
