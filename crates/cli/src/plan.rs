//! From the command line, and the stored run that it names, to a host and a run's spec.

use std::path::{Path, PathBuf};

use llm_do_host::{Approvals, Host, RunSpec, Runs};
use llm_do_project::{
    Project, ProjectBuilder,
    journal::{Origin, RunInfo, Status},
};
use llm_do_sandbox::paths::without_dots;
use llm_do_ui_display::short_id;

use crate::{
    approvers::CommandApprover,
    args::{Choice, InputArgs, ResumeArgs, RunFlags},
    store,
};

pub(crate) const NO_JOURNAL_HINT: &str = "to run without a journal, pass --no-journal";

/// What a run begins from.
pub(crate) enum Start {
    Project(PathBuf),
    /// The built-in agent, in the current folder.
    Coder,
    /// The stored run that these name, or the one that has resumed it since.
    Resume(ResumeArgs),
    /// This stored run and no other, since the spec has answers for its calls.
    Answer(ResumeArgs, Box<RunInfo>, Box<RunSpec>),
}

impl Start {
    /// What `llm-do run` begins from. The text of `-p` becomes the input's prompt.
    pub(crate) fn choose(
        path: Option<PathBuf>,
        task: Option<Option<String>>,
        input: &mut InputArgs,
    ) -> Result<Self, String> {
        match (path, task) {
            (Some(path), None)
                if input.chat && !path.exists() && path.to_string_lossy().contains(' ') =>
            {
                Err(format!(
                    "there is no project at `{}`; to begin a chat with a prompt, pass `--chat -p PROMPT`",
                    path.display()
                ))
            }
            (Some(path), None) => Ok(Self::Project(path)),
            // Do not read the word as a project's path, or a file in the folder could take over the
            // command.
            (Some(path), Some(Some(_))) => Err(format!(
                "-p runs the built-in agent, and takes no project or further word such as `{}`; put the prompt in quotes, or run a project with `llm-do PATH PROMPT`",
                path.display()
            )),
            (word, task) => {
                input.prompt =
                    task.flatten().or(word.map(|word| word.to_string_lossy().into_owned()));
                Ok(Self::Coder)
            }
        }
    }
}

pub(crate) struct Plan {
    /// `None` for the built-in agent.
    path: Option<PathBuf>,
    /// The working folder, if it is not the current one.
    folder: Option<PathBuf>,
    pub(crate) choice: Choice,
    /// The run's spec, without its input.
    pub(crate) spec: RunSpec,
    pub(crate) earlier: Option<RunInfo>,
    runs: Result<Runs, String>,
}

impl Plan {
    pub(crate) async fn new(start: Start, flags: &RunFlags) -> Result<Self, String> {
        let mut plan = Self {
            path: None,
            folder: None,
            choice: flags.choice.clone(),
            spec: RunSpec::default(),
            earlier: None,
            runs: store::runs().await,
        };
        let earlier = match start {
            Start::Project(path) => {
                plan.path = Some(path);
                None
            }
            Start::Coder => None,
            Start::Resume(args) => {
                let earlier = plan.find_earlier(&args.run).await?;
                Some((args, earlier))
            }
            Start::Answer(args, earlier, spec) => {
                plan.spec = *spec;
                Some((args, *earlier))
            }
        };
        plan.spec.overrides = flags.settings.to_overrides();
        plan.spec.no_journal = flags.no_journal;
        plan.spec.approvals =
            if flags.waits_for_approval() { Approvals::Wait } else { Approvals::Ask };
        // The overrides are inherited here rather than by the host, since the project is checked
        // against them as it loads.
        plan.spec.reset_overrides = true;
        if let Some((args, earlier)) = earlier {
            if !args.reset_flags {
                let is_same_task = !flags.input.is_given() && !flags.input.chat;
                plan.spec
                    .overrides
                    .inherit(&earlier.header, is_same_task)
                    .map_err(|error| error.to_string())?;
            }
            plan.locate(&earlier.header.origin, args.project.as_deref())?;
            plan.spec.follows = Some(earlier.header.run_id.clone());
            plan.earlier = Some(earlier);
        }
        Ok(plan)
    }

    /// Resumes `earlier` with the flags that it had, and no others.
    pub(crate) async fn resuming(earlier: RunInfo) -> Result<Self, String> {
        let mut spec = RunSpec::resuming(&earlier.header.run_id);
        spec.overrides.inherit(&earlier.header, true).map_err(|error| error.to_string())?;
        let mut plan = Self {
            path: None,
            folder: None,
            choice: Choice::default(),
            spec,
            earlier: None,
            runs: store::runs().await,
        };
        plan.locate(&earlier.header.origin, None)?;
        Ok(Self { earlier: Some(earlier), ..plan })
    }

    async fn find_earlier(&mut self, name: &str) -> Result<RunInfo, String> {
        let runs = self.runs.clone()?;
        let named = store::find(&runs, name).await?;
        // An editor's session is named by its first run, so look for its newest turn.
        let is_a_session = runs.log().info(&named).await.is_ok_and(|run| {
            run.header.resumed_from.is_none()
                && run.header.origin.extra.contains_key(llm_do_acp::MARK)
        });
        let latest = if is_a_session {
            runs.newest_turn(&named).await
        } else {
            runs.latest(&named, |successor| successor.status != Status::Completed).await
        };
        let latest = latest.map_err(|error| error.to_string())?;
        let (run, short) = (&latest.header.run_id, short_id(&latest.header.run_id));
        if *run != named && !is_a_session {
            self.spec.warnings.push(format!(
                "the run {} was resumed as {short}, so that run is used",
                short_id(&named)
            ));
        }
        // The host would refuse these too, but only once the project had loaded.
        match &latest.successor {
            Some(successor) => Err(successor.clone().refusal(run).to_string()),
            None if latest.status == Status::Running => Err(format!(
                "the run {run} is still running; `llm-do runs replay {short} --follow` watches it"
            )),
            None => Ok(latest),
        }
    }

    /// Takes the project, the working folder and the choices of the earlier run. Its shell commands
    /// and relative paths mean the same only in that folder.
    fn locate(&mut self, origin: &Origin, moved_to: Option<&Path>) -> Result<(), String> {
        let (mut folder, mut path) =
            (PathBuf::from(&origin.folder), PathBuf::from(&origin.project));
        match moved_to {
            Some(moved_to) => (folder, path) = after_move(&folder, &path, moved_to)?,
            None => {
                if let Some(gone) =
                    [folder.clone(), folder.join(&path)].into_iter().find(|place| !place.exists())
                {
                    return Err(format!(
                        "{} is no longer there; if the project has moved, name its new place with --project",
                        gone.display()
                    ));
                }
            }
        }
        self.path = Some(path).filter(|_| !origin.is_coder);
        self.folder =
            Some(folder).filter(|folder| std::env::current_dir().ok().as_ref() != Some(folder));
        let choice = &mut self.choice;
        if self.folder.is_some() {
            anchor_paths(choice).map_err(|error| format!("--env-file: {error}"))?;
        }
        if choice.rest.fallback_model.is_empty() {
            choice.rest.fallback_model.clone_from(&origin.fallback_models);
        }
        if choice.rest.env_file.is_empty() {
            choice.rest.env_file = origin.env_files.iter().map(PathBuf::from).collect();
        }
        choice.model = choice.model.take().or(origin.model.clone());
        self.choice.rest.agent = self.choice.rest.agent.take().or(origin.agent.clone());
        Ok(())
    }

    pub(crate) fn project(&self, approver: &CommandApprover) -> ProjectBuilder {
        self.unattended_project().approver(approver.clone())
    }

    /// The project's builder, without an approver in this process.
    pub(crate) fn unattended_project(&self) -> ProjectBuilder {
        let overrides = self.spec.overrides.clone();
        let project = self
            .choice
            .apply(self.path.clone().map_or_else(Project::coder, Project::builder))
            .settings(move |settings| overrides.apply(settings));
        self.folder.iter().fold(project, ProjectBuilder::working_folder)
    }

    pub(crate) fn host(&self, project: Project) -> Result<Host, String> {
        let host = Host::new(project).with_log_hint(NO_JOURNAL_HINT);
        match self.runs.clone() {
            Ok(runs) => Ok(host.with_runs(runs)),
            Err(_) if self.spec.no_journal => Ok(host),
            Err(error) => Err(format!("{error}; {NO_JOURNAL_HINT}")),
        }
    }
}

/// Makes the paths that were typed for the current folder absolute, for runs that work in another.
pub(crate) fn anchor_paths(choice: &mut Choice) -> std::io::Result<()> {
    choice.model.iter_mut().chain(&mut choice.rest.fallback_model).for_each(anchor_model_path);
    choice
        .rest
        .env_file
        .iter_mut()
        .try_for_each(|path| std::path::absolute(&*path).map(|whole| *path = whole))
}

/// Makes a path in a model's id absolute, if it was typed for the current folder.
fn anchor_model_path(id: &mut String) {
    if let Some((prefix @ ("script" | "local"), typed)) = id.split_once(':')
        && let Some(from_here) = std::path::absolute(typed).ok().filter(|path| path.exists())
    {
        *id = format!("{prefix}:{}", from_here.display());
    }
}

/// The working folder and the project's path, for a run that had `folder` and `path` and whose
/// project is now at `moved_to`.
fn after_move(folder: &Path, path: &Path, moved_to: &Path) -> Result<(PathBuf, PathBuf), String> {
    let moved_to = moved_to
        .canonicalize()
        .map_err(|error| format!("--project {}: {error}", moved_to.display()))?;
    // The old path no longer exists, so the disk cannot resolve it.
    let old = without_dots(&folder.join(path));
    let is_file = old.extension().is_some_and(|ending| {
        ["agent", "md", "json"].iter().any(|known| ending.eq_ignore_ascii_case(known))
    });
    let (old_root, file) =
        if is_file { (old.parent().unwrap_or(&old), old.file_name()) } else { (&*old, None) };
    let (new_root, path) = match file {
        _ if !moved_to.is_dir() => {
            (moved_to.parent().unwrap_or(&moved_to).to_owned(), moved_to.clone())
        }
        Some(file) => (moved_to.clone(), moved_to.join(file)),
        None => (moved_to.clone(), moved_to.clone()),
    };
    // A working folder inside the project has moved with it. One that contains the project may have
    // too.
    let inside =
        folder.strip_prefix(old_root).ok().map(|rest| new_root.join(rest).components().collect());
    let above = old_root.strip_prefix(folder).ok().filter(|rest| new_root.ends_with(rest));
    let above = above
        .and_then(|rest| new_root.ancestors().nth(rest.components().count()))
        .map(Path::to_owned);
    let candidates = [inside, Some(folder.to_owned()), above, std::env::current_dir().ok()];
    let folder = candidates.into_iter().flatten().find(|folder: &PathBuf| folder.is_dir());
    Ok((folder.unwrap_or(new_root), path))
}
