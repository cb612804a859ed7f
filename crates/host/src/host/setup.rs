use std::{path::Path, sync::Arc, time::Duration};

use llm_do_project::{
    Checkpoint, Project,
    events::{RunId, RunSettings, Usage},
    journal::{FleetMark, Marks},
    runtime::Approver,
    tools::FileAttachments,
};
use llm_do_worktree::Baseline;

use crate::{
    checkpoints::Checkpoints,
    error::HostError,
    events::Events,
    group::{Group, Terms},
    handle::RunHandle,
    live::LiveRuns,
    log::RunLog,
    notifier::Warn,
    remote::{Following, Place},
    runs::Runs,
    spec::RunSpec,
    task::flags,
};

type ApproverFor = dyn Fn(&RunId) -> Arc<dyn Approver> + Send + Sync;

/// Starts the runs of a project. It is cheap to clone, and clones share their live runs.
#[derive(Clone)]
#[must_use]
pub struct Host {
    pub(super) project: Arc<Project>,
    runs: Option<Runs>,
    /// Who is asked for approvals. By default it is the project's approver.
    pub(crate) approver: Option<Arc<dyn Approver>>,
    /// Makes each run's approver, in place of that one.
    pub(super) approver_for: Option<Arc<ApproverFor>>,
    pub(crate) marks: Arc<Marks>,
    pub(super) log_hint: Arc<str>,
    pub(super) warn: Warn,
    pub(super) live: Arc<LiveRuns>,
    checkpoints: Arc<Checkpoints>,
    pub(super) baseline: Arc<Baseline>,
    /// Set if the fleet executes its runs.
    pub(super) following: Option<Following>,
    pub(super) group: Option<Group>,
    /// The working folder and the project that its runs are listed under, if they differ from its
    /// own.
    pub(super) sender: Option<Arc<(String, String)>>,
    pub(super) inherits_flags: bool,
    pub(super) applies_kept_rules: bool,
}

impl Host {
    /// A host that stores no runs.
    pub fn new(project: Project) -> Self {
        Self {
            approver: project.runtime().approver().cloned(),
            approver_for: None,
            project: Arc::new(project),
            runs: None,
            marks: Arc::default(),
            log_hint: Arc::default(),
            warn: Arc::new(|message| tracing::warn!(message)),
            live: Arc::default(),
            checkpoints: Arc::default(),
            baseline: Arc::default(),
            following: None,
            group: None,
            sender: None,
            inherits_flags: true,
            applies_kept_rules: false,
        }
    }

    /// Stores its runs in `log`, so that they can be resumed, and watched and answered from elsewhere.
    pub fn with_log(self, log: impl RunLog) -> Self {
        self.with_runs(Runs::new(log))
    }

    /// [`with_log`](Self::with_log), for a log that is in use already.
    pub fn with_runs(self, runs: Runs) -> Self {
        Self { runs: Some(runs), live: Arc::default(), checkpoints: Arc::default(), ..self }
    }

    /// Lets `mark` set the marks that each of its runs is stored with.
    #[doc(hidden)]
    pub fn marking(mut self, mark: impl FnOnce(&mut Marks)) -> Self {
        mark(Arc::make_mut(&mut self.marks));
        self
    }

    /// Adds `hint`, which says what the user can do, to the error of a run that cannot be stored.
    #[doc(hidden)]
    pub fn with_log_hint(self, hint: &str) -> Self {
        Self { log_hint: format!("; {hint}").into(), ..self }
    }

    /// Gives `warn` the faults that no event can carry, such as that of a `Notification` hook. They
    /// are logged otherwise.
    #[doc(hidden)]
    pub fn with_warnings(self, warn: Warn) -> Self {
        Self { warn, ..self }
    }

    /// Has the approver that `make` gives for a run answer that run's questions.
    #[doc(hidden)]
    pub fn asking(
        self,
        make: impl Fn(&RunId) -> Arc<dyn Approver> + Send + Sync + 'static,
    ) -> Self {
        Self { approver_for: Some(Arc::new(make)), ..self }
    }

    /// Applies the allow rules that the user has kept for the project. This is for runs that the
    /// user starts, and not for those of a server's clients.
    #[doc(hidden)]
    pub fn with_kept_rules(self) -> Self {
        Self { applies_kept_rules: true, ..self }
    }

    /// Makes it the host of a command that starts many runs, such as a batch or a server. The flags
    /// of that command are those of each run, whatever the run before it had.
    #[doc(hidden)]
    pub fn for_many_runs(self) -> Self {
        Self { inherits_flags: false, ..self }
    }

    /// Has the fleet execute its runs. Their handles can stop them, but not answer or steer them.
    #[doc(hidden)]
    pub fn on_fleet(self, following: Following) -> Self {
        Self { following: Some(following), ..self }
    }

    /// Makes it a worker's host for one attempt. Its runs are listed under the working folder and
    /// the project of their sender.
    #[doc(hidden)]
    pub fn for_attempt(self, mark: FleetMark, sender: (String, String)) -> Self {
        Self { sender: Some(sender.into()), ..self.marking(|marks| marks.fleet = Some(mark)) }
    }

    /// Makes its runs draw on the budget of `group`.
    #[doc(hidden)]
    pub fn in_group(self, group: Group) -> Self {
        Self { group: Some(group), ..self }
    }

    /// Sets the terms of the group `id`, whose tasks are known to have used `spent`. `spec` is like
    /// those of its runs.
    ///
    /// # Errors
    ///
    /// The log cannot be written.
    #[doc(hidden)]
    pub async fn open_group(
        &self,
        id: &str,
        terms: Terms,
        spent: Usage,
        spec: &RunSpec,
    ) -> Result<Group, HostError> {
        let log = self.runs().filter(|_| !spec.no_journal).map(|runs| runs.log.clone());
        let group = Group::open(id, log, terms, spent).await?;
        if let Some(following) = self.following {
            group.note_job(following == Following::Detach).await?;
        }
        Ok(group)
    }

    /// The project.
    pub fn project(&self) -> &Project {
        &self.project
    }

    /// The stored runs, if it has a log.
    pub fn runs(&self) -> Option<&Runs> {
        self.runs.as_ref()
    }

    /// Where its runs execute.
    #[doc(hidden)]
    pub fn place(&self) -> Place {
        Place { is_fleet: self.following.is_some() }
    }

    /// Checks that its runs can work in a folder that the caller has made.
    ///
    /// # Errors
    ///
    /// They execute on other machines.
    #[doc(hidden)]
    pub fn check_sees_local_files(&self) -> Result<(), HostError> {
        if self.following.is_some() { Err(HostError::FilesStayHere) } else { Ok(()) }
    }

    /// The approval mode, the rules and the limits of a new run of `spec`.
    #[doc(hidden)]
    pub fn settings_for(&self, spec: &RunSpec) -> RunSettings {
        let mut settings = self.project.runtime().settings().clone();
        spec.overrides.apply(&mut settings);
        settings
    }

    /// Reads files for a model, as a run of `spec` would.
    #[doc(hidden)]
    pub fn attachments(&self, spec: &RunSpec) -> FileAttachments {
        let mut flags = RunSpec { overrides: spec.overrides.clone(), ..RunSpec::default() };
        self.add_kept_rules(&mut flags);
        self.project.attachments().under(self.settings_for(&flags))
    }

    pub(super) fn add_kept_rules(&self, spec: &mut RunSpec) {
        if self.applies_kept_rules {
            flags::add_kept_rules(spec, &self.project);
        }
    }

    /// Keeps the output file at this real path out of the record of what its runs change.
    #[doc(hidden)]
    pub fn keep_out_of_records(&self, file: &Path) {
        self.baseline.leave_out(file.to_owned());
    }

    pub(crate) fn runs_with(&self, run: &RunId) -> Result<&Runs, HostError> {
        self.runs().ok_or_else(|| HostError::NoLog(run.clone()))
    }

    pub(crate) async fn checkpoint(&self, run: &RunId) -> Result<Checkpoint, HostError> {
        self.checkpoints.of(self.runs_with(run)?, run).await
    }

    /// The handle of `run`, if it is live on this host.
    pub fn live(&self, run: &RunId) -> Option<RunHandle> {
        self.live.get(run)
    }

    /// [`Runs::watch`], for a run in this host's log. It waits for one that has been started here and
    /// is not in the log yet.
    ///
    /// # Errors
    ///
    /// There is no such run, or it cannot be read.
    pub async fn watch(&self, run: &RunId, after: usize) -> Result<Events, HostError> {
        let runs = self.runs_with(run)?;
        if let Some(handle) = self.live(run) {
            handle.until_stored().await;
        }
        runs.watch(run, after).await
    }

    /// Stops a stored run, whether it is live on this host or on another, and waits for it to end.
    /// Its task can be resumed; [`Task::cancel`](crate::Task::cancel) ends that for good.
    ///
    /// # Errors
    ///
    /// The errors of [`Runs::cancel`].
    pub async fn cancel(&self, run: &RunId) -> Result<(), HostError> {
        let runs = self.runs_with(run)?;
        let Some(handle) = self.live(run) else { return runs.cancel(run).await };
        handle.cancel();
        handle.until_stored().await;
        runs.ended(run).await
    }

    /// Starts no more runs, gives the live ones `drain` to finish, cancels the rest, and waits for them to end.
    pub async fn shutdown(&self, drain: Duration) {
        self.live.shutdown(drain).await;
        self.project().close().await;
    }
}
