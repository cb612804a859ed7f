//! From what a person asks for to a host and a spec: a new task, or the next run of a stored one,
//! here or on the fleet.

use std::{
    path::{Path, PathBuf},
    sync::Arc,
};

use llm_do_project::{
    EventCallback, LoadError, Outcome, Project, ProjectBuilder,
    events::RunId,
    journal::{Header, JournalError, Origin},
    runtime::Approver,
};

use crate::{
    choice::{Location, ProjectChoice},
    error::{HostError, short},
    handle::RunHandle,
    host::{Beginning, Host},
    overrides::Overrides,
    program,
    remote::Following,
    rerun::Rerun,
    runs::Runs,
    spec::RunSpec,
    task::{
        Task, TaskState, flags,
        plan::{self, Request, ResumePlan},
    },
};

/// Where a person wants a run to execute.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Placement {
    /// Where its task has run so far, and a new task here.
    AsBefore(Following),
    /// Here.
    Here,
    /// On the fleet.
    Fleet(Following),
}

/// What a person says in going on with a stored task, besides its flags.
#[derive(Clone, Debug, Default)]
pub struct Resumption {
    /// Where the project is now, if it has moved.
    pub moved_to: Option<PathBuf>,
    /// The spec will get an input, which continues the conversation.
    pub has_input: bool,
    /// The conversation is opened for any number of turns.
    pub is_chat: bool,
    /// They want another try, even if nothing has changed.
    pub insists: bool,
    /// Somebody in this process can answer a question.
    pub can_ask: bool,
}

/// Which project a run has.
#[derive(Clone)]
enum Source {
    /// The one at this path, or the built-in agent.
    Files(Option<PathBuf>),
    /// The one that the workers have. This machine needs no copy.
    Recorded(Box<Origin>),
}

/// A run that is about to begin.
#[derive(Clone)]
pub struct Launch {
    /// The run's spec. The caller adds its input.
    pub spec: RunSpec,
    /// How its project is loaded.
    pub choice: ProjectChoice,
    runs: Option<Runs>,
    approver: Option<Arc<dyn Approver>>,
    source: Source,
    /// The working folder, if it is not the current one.
    folder: Option<PathBuf>,
    /// Set if it goes to the fleet.
    following: Option<Following>,
    earlier: Option<Header>,
    /// It starts nothing, and shows what the fleet does with the task of this run.
    attaches_to: Option<RunId>,
}

impl Launch {
    /// A new task of the project at `path`, or of the built-in agent.
    ///
    /// # Errors
    ///
    /// It is for the fleet, which cannot run it or cannot be reached.
    pub async fn new(
        runs: Option<Runs>,
        path: Option<PathBuf>,
        choice: ProjectChoice,
        spec: RunSpec,
        placement: Placement,
    ) -> Result<Self, HostError> {
        let following = match placement {
            Placement::Fleet(_) if path.is_none() => return Err(HostError::CoderOnFleet),
            Placement::Fleet(following) => Some(following),
            Placement::AsBefore(_) | Placement::Here => None,
        };
        if following.is_some() {
            runs.as_ref().ok_or(HostError::NoFleet)?.connect_to_fleet().await?;
        }
        Ok(Self {
            spec,
            choice,
            runs,
            approver: None,
            source: Source::Files(path),
            folder: None,
            following,
            earlier: None,
            attaches_to: None,
        })
    }

    /// The next run of the task that `run` belongs to. It inherits what `choice` and `spec` leave
    /// open. A spec with answers is for `run` itself, and for no run that has resumed it.
    ///
    /// # Errors
    ///
    /// The task cannot go on, or its project is no longer there.
    pub async fn after(
        runs: &Runs,
        run: &RunId,
        resumption: Resumption,
        choice: ProjectChoice,
        mut spec: RunSpec,
        placement: Placement,
    ) -> Result<Self, HostError> {
        let task = task_to_go_on(runs, run, &mut spec).await?;
        let following = match placement {
            Placement::Fleet(following) => Some(following),
            Placement::AsBefore(following) => Some(following).filter(|_| task.is_on_fleet()),
            Placement::Here => None,
        };
        let request = Request {
            stays_on_fleet: following.is_some() && task.is_on_fleet(),
            has_input: resumption.has_input || resumption.is_chat,
            changes_flags: spec.reset_overrides
                || spec.overrides != Overrides::default()
                || choice != ProjectChoice::default()
                || resumption.moved_to.is_some(),
            insists: resumption.insists
                || matches!(placement, Placement::Fleet(_))
                || task.newest().is_some_and(|run| !run.decisions.denials.is_empty()),
            can_ask: resumption.can_ask,
        };
        let plan = plan::for_resume(task.state(), task.newest().map(|run| run.status), request);
        let mut launch = Self {
            spec,
            choice,
            runs: Some(runs.clone()),
            approver: None,
            source: Source::Recorded(Box::default()),
            folder: None,
            following,
            earlier: task.newest().map(|run| run.header.clone()),
            attaches_to: None,
        };
        match (plan, task.newest()) {
            (ResumePlan::Refuse(refusal), _) => return Err(task.refusal(refusal)),
            (ResumePlan::Follow, Some(earlier)) => {
                launch.follow(&earlier.header, &resumption, !request.has_input)?;
            }
            (ResumePlan::Follow | ResumePlan::Watch, _) => {
                launch.attaches_to = Some(task.newest_id().clone());
            }
        }
        if following.is_some() {
            runs.connect_to_fleet().await?;
        }
        Ok(launch)
    }

    /// A new task that reruns the task of `rerun`, with its project as it is now. It inherits what
    /// `choice` and `spec` leave open, apart from what was allowed.
    ///
    /// # Errors
    ///
    /// The task is not stored, or its project is no longer there.
    pub async fn rerunning(
        runs: &Runs,
        rerun: Rerun,
        moved_to: Option<&Path>,
        choice: ProjectChoice,
        mut spec: RunSpec,
        placement: Placement,
    ) -> Result<Self, HostError> {
        let task = runs.task(&rerun.of).await?;
        let earlier = &task.run_to_rerun()?.header;
        program::check(earlier, None, &spec)?;
        let placement = match placement {
            Placement::AsBefore(following) if task.is_on_fleet() => Placement::Fleet(following),
            placement => placement,
        };
        flags::inherit(&mut spec, earlier, false)?;
        spec.rerun = Some(rerun);
        let Location { folder, path } = Location::of(&earlier.origin, moved_to)?;
        let path = Some(path).filter(|_| !earlier.origin.is_coder);
        let mut launch = Self::new(Some(runs.clone()), path, choice, spec, placement).await?;
        launch.work_in(folder, &earlier.origin)?;
        Ok(launch)
    }

    /// Has it work in `folder`, with the choices of `origin` that it has not made anew.
    fn work_in(&mut self, folder: PathBuf, origin: &Origin) -> Result<(), HostError> {
        if std::env::current_dir().ok().as_ref() != Some(&folder) {
            self.folder = Some(folder);
            self.choice.anchor_paths()?;
        }
        self.choice.inherit(origin);
        Ok(())
    }

    fn follow(
        &mut self,
        earlier: &Header,
        resumption: &Resumption,
        is_same_task: bool,
    ) -> Result<(), HostError> {
        // The host checks this too, but the project may not even load without the program.
        program::check(earlier, None, &self.spec)?;
        // The host inherits the flags too, but the project is checked against them as it loads.
        flags::inherit(&mut self.spec, earlier, is_same_task)?;
        self.spec.follows = Some(earlier.run_id.clone());
        let origin = &earlier.origin;
        if self.following.is_some() {
            if origin.is_coder {
                return Err(HostError::CoderOnFleet);
            }
            // A worker has dotenv files of its own.
            let env_files = self.choice.env_files.clone();
            self.choice.inherit(origin);
            self.choice.env_files = env_files;
            self.source = match &resumption.moved_to {
                Some(path) => Source::Files(Some(path.clone())),
                None => Source::Recorded(Box::new(origin.clone())),
            };
            return Ok(());
        }
        let Location { folder, path } = Location::of(origin, resumption.moved_to.as_deref())?;
        self.source = Source::Files(Some(path).filter(|_| !origin.is_coder));
        self.work_in(folder, origin)
    }

    /// The run that it follows.
    pub fn earlier(&self) -> Option<&Header> {
        self.earlier.as_ref()
    }

    /// Whether it can be steered through its spec's handle, and is timed by this process.
    pub fn takes_steering(&self) -> bool {
        self.following.is_none()
    }

    /// What a person has to know, beyond the usual, to try again after it has failed.
    pub fn advice_after_failure(&self) -> Option<&'static str> {
        self.following.map(|_| {
            "`llm-do resume` alone shows a fleet's failed run again; with --fleet or another flag, a worker retries it"
        })
    }

    /// Has `approver` answer the run's questions in this process.
    pub fn ask(&mut self, approver: impl Approver + 'static) {
        self.approver = Some(Arc::new(approver));
    }

    /// Loads its project, and makes a host of that. `finish` adds what is the caller's own, such as
    /// an observer. This can take as long as Python's imports.
    ///
    /// # Errors
    ///
    /// The project does not load.
    pub fn load(
        &self,
        finish: impl FnOnce(ProjectBuilder) -> ProjectBuilder,
    ) -> Result<Host, LoadError> {
        let project = match &self.source {
            Source::Files(path) => finish(self.builder(path.clone())).load()?,
            Source::Recorded(origin) => {
                let mut origin = Origin::clone(origin);
                origin.model.clone_from(&self.choice.model);
                origin.fallback_models.clone_from(&self.choice.fallback_models);
                origin.agent.clone_from(&self.choice.agent);
                Project::recorded(origin)
            }
        };
        let mut host = Host::new(project).with_kept_rules();
        host.approver.clone_from(&self.approver);
        if let Some(runs) = &self.runs {
            host = host.with_runs(runs.clone());
        }
        Ok(self.following.into_iter().fold(host, Host::on_fleet))
    }

    fn builder(&self, path: Option<PathBuf>) -> ProjectBuilder {
        let overrides = self.spec.overrides.clone();
        let builder = self.choice.apply(path.map_or_else(Project::coder, Project::builder));
        let builder = builder.settings(move |settings| overrides.apply(settings));
        let builder = self.folder.iter().fold(builder, ProjectBuilder::working_folder);
        if self.following.is_some() { builder.runs_elsewhere() } else { builder }
    }

    /// [`Host::start`], on the host that [`load`](Self::load) has made. On the fleet `reader` gets
    /// the events of one run after another, and only the last one's end.
    ///
    /// # Errors
    ///
    /// The errors of `Host::start`.
    pub async fn start<R: EventCallback>(
        self,
        host: &Host,
        reader: R,
    ) -> Result<(RunHandle, impl Future<Output = Outcome> + Send + use<R>), HostError> {
        let beginning = Beginning { attaches_to: self.attaches_to, ..Beginning::default() };
        host.begin(self.spec, beginning, reader).await
    }
}

/// The task that a person means by `run`: its own or, if that was dropped for another prompt, the
/// one that this prompt began.
async fn task_to_go_on(runs: &Runs, run: &RunId, spec: &mut RunSpec) -> Result<Task, HostError> {
    let mut task = runs.task(run).await?;
    // An editor's session is named by its first run, whichever turn it has reached.
    let is_a_session = task.runs().first() == Some(run)
        && runs.log().info(run).await.is_ok_and(|first| {
            first.header.resumed_from.is_none() && first.header.origin.marks.is_in_editor
        });
    if is_a_session && spec.answers.is_empty() {
        return runs.task(&runs.newest_turn(run).await?.header.run_id).await;
    }
    let mut dropped = Vec::new();
    while let Some(next) = task.continued_by().filter(|&next| !dropped.contains(next)).cloned() {
        task = runs.task(&next).await?;
        dropped.push(next);
    }
    let newest = task.newest_id();
    if newest == run || (task.is_on_fleet() && spec.answers.is_empty()) {
        return Ok(task);
    }
    if *task.state() == TaskState::Done || !spec.answers.is_empty() {
        return Err(JournalError::Resumed { run: run.clone(), by: newest.clone() }.into());
    }
    let warning =
        format!("the run {} was resumed as {}, so that run is used", short(run), short(newest));
    spec.warnings.push(warning);
    Ok(task)
}
