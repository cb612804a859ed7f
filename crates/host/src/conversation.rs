use llm_do_project::{
    Checkpoint, EventCallback, Outcome, RuntimeEvent,
    events::{RunError, RunId},
    runtime::Session,
};

use crate::{
    error::HostError,
    handle::RunHandle,
    host::{Beginning, Carried, Host},
    spec::RunSpec,
};

/// A chain of runs, each of which continues the one before. They share their MCP servers and their
/// Python process, and need no log.
///
/// It holds no claim between its turns, since a conversation may sit idle for days.
#[derive(Default)]
pub struct Conversation {
    checkpoint: Checkpoint,
    session: Session,
    /// The newest turn, if it is stored.
    stored: Option<RunId>,
    is_unfinished: bool,
    /// The id that its first turn is to have.
    first_id: Option<RunId>,
}

impl Conversation {
    /// An empty conversation.
    pub fn new() -> Self {
        Self::default()
    }

    /// An empty conversation, whose first turn gets the id `first`.
    #[doc(hidden)]
    pub fn beginning_as(first: RunId) -> Self {
        Self { first_id: Some(first), ..Self::default() }
    }

    /// Opens the conversation whose newest turn is the stored run `run`.
    ///
    /// # Errors
    ///
    /// That run cannot be resumed or continued.
    pub async fn open(host: &Host, run: &RunId) -> Result<Self, HostError> {
        let log = host.runs_with(run)?.log();
        let _claim = log.claim(run).await?;
        Ok(Self {
            checkpoint: host.checkpoint(run).await?,
            session: Session::new(),
            stored: Some(run.clone()),
            is_unfinished: log.info(run).await?.can_be_resumed(),
            first_id: None,
        })
    }

    /// [`Host::start`], for the next turn. A `spec` with no input resumes the newest turn.
    ///
    /// # Errors
    ///
    /// The errors of `Host::start`.
    pub async fn start<'a, R: EventCallback + 'a>(
        &'a mut self,
        host: &Host,
        mut spec: RunSpec,
        reader: R,
    ) -> Result<(RunHandle, impl Future<Output = Outcome> + Send + use<'a, R>), HostError> {
        let Self { checkpoint, session, stored, is_unfinished, first_id } = self;
        spec.follows.clone_from(stored);
        // The checkpoint includes a refused turn, so the log must store it too.
        spec.forget_if_refused = false;
        let is_stored = host.runs().is_some() && !spec.no_journal;
        let carried = Carried { checkpoint: checkpoint.clone(), session: session.clone() };
        let id = first_id.clone().filter(|_| stored.is_none());
        let beginning = Beginning { id, carried: Some(carried), ..Beginning::default() };
        let fold = |event: &RuntimeEvent| checkpoint.apply(event);
        let (handle, run) = host.begin(spec, beginning, (fold, reader)).await?;
        let id = handle.id().clone();
        let turn = async move {
            *stored = is_stored.then_some(id);
            *is_unfinished = true;
            let outcome = run.await;
            *is_unfinished = !matches!(outcome, Outcome::Completed(_));
            // Close the session, so that the next turn tries again to start the server that failed.
            if matches!(outcome, Outcome::Failed(RunError::Toolset(_))) {
                session.close().await;
            }
            outcome
        };
        Ok((handle, turn))
    }

    /// Whether it has had a turn.
    pub fn has_begun(&self) -> bool {
        self.checkpoint.run_id().is_some()
    }

    /// Whether its newest turn stopped before it had an answer.
    pub fn is_unfinished(&self) -> bool {
        self.is_unfinished
    }

    /// Its newest turn, if that is stored.
    pub fn stored_run(&self) -> Option<&RunId> {
        self.stored.as_ref()
    }

    /// The session that holds its MCP servers.
    #[doc(hidden)]
    pub fn session(&self) -> &Session {
        &self.session
    }

    /// Stops its MCP servers and its Python process.
    pub async fn close(self) {
        self.session.close().await;
    }
}
