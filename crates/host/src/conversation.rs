mod notice;

use llm_do_project::{
    Checkpoint, EventCallback, Outcome, RuntimeEvent,
    events::{AgentEvent, RunError, RunId},
    journal::Status,
    runtime::Session,
};

use crate::{
    aftermath::{Aftermath, PutBack},
    error::HostError,
    handle::RunHandle,
    host::{Beginning, Carried, Host},
    spec::RunSpec,
    turns::{Point, SentMessage, Turns},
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
    turns: Turns,
    /// The run that it was opened at, until a rewind needs the turns up to there.
    unread: Option<RunId>,
    /// A rewind has gone back to an unfinished turn, which the dropped message has claimed for good.
    is_fork: bool,
    /// Until a turn follows a rewind: the stored run that was left, and the message gone back to.
    unstored_rewind: Option<(RunId, usize)>,
    /// Whether a command has run in the background of its session.
    has_background: bool,
}

/// Why a conversation cannot go back to a message.
#[derive(Debug, thiserror::Error)]
#[expect(missing_docs, reason = "the messages say it")]
pub enum RewindError {
    #[error("there is no message {number}; choose one from 1 to {count}")]
    NoSuchMessage { number: usize, count: usize },
    #[error("the turn before message {number} cannot be read: {source}; choose another message")]
    Unreadable { number: usize, source: Box<HostError> },
    #[error("the conversation's earlier turns cannot be read: {0}")]
    Host(#[from] HostError),
}

/// What a rewind does with the files that have been changed since its message.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Files {
    /// They stay as they are.
    Keep,
    /// They are undone, except those that something else has changed since.
    PutBack,
}

/// A rewind that is ready. Nothing changes unless it is carried out.
pub struct Rewind<'a> {
    /// What has been done since the message.
    pub aftermath: Aftermath,
    conversation: &'a mut Conversation,
    host: &'a Host,
    message: SentMessage,
    number: usize,
    /// That of the message's turn.
    position: usize,
    checkpoint: Checkpoint,
    stored: Option<RunId>,
    is_fork: bool,
}

/// A rewind that has been carried out.
pub struct Rewound {
    /// The message that the conversation now stands before.
    pub message: SentMessage,
    /// The runs from that message on.
    pub dropped: Vec<RunId>,
    /// What has become of their files.
    pub put_back: PutBack,
    /// Commands have run in the background, and none does any more.
    pub had_background_commands: bool,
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
            stored: Some(run.clone()),
            is_unfinished: log.info(run).await?.can_be_resumed(),
            unread: Some(run.clone()),
            ..Self::default()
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
        let Self {
            checkpoint,
            session,
            stored,
            is_unfinished,
            first_id,
            turns,
            is_fork,
            unstored_rewind,
            has_background,
            unread: _,
        } = self;
        spec.follows.clone_from(stored);
        // The checkpoint includes a refused turn, so the log must store it too.
        spec.forget_if_refused = false;
        let is_stored = host.runs().is_some() && !spec.no_journal;
        let carried = Carried { checkpoint: checkpoint.clone(), session: session.clone() };
        let id = first_id.clone().filter(|_| stored.is_none());
        let beginning = Beginning {
            id,
            carried: Some(carried),
            is_fork: *is_fork && !spec.resumes(),
            ..Beginning::default()
        };
        let follows = stored.clone();
        let fold = move |event: &RuntimeEvent| {
            turns.apply(event, |_| match &follows {
                Some(run) => Point::After(run.clone()),
                None => Point::InMemory(Box::new(checkpoint.clone())),
            });
            *has_background |= matches!(event.agent_event(), Some(AgentEvent::Background(_)));
            checkpoint.apply(event);
        };
        let (handle, run) = host.begin(spec, beginning, (fold, reader)).await?;
        let id = handle.id().clone();
        let turn = async move {
            *stored = is_stored.then_some(id);
            *is_fork = false;
            *unstored_rewind = None;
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

    /// The user's messages, oldest first. Those that steered a turn are part of that turn.
    ///
    /// # Errors
    ///
    /// A turn from before it was opened cannot be read.
    #[doc(hidden)]
    pub async fn messages(&mut self, host: &Host) -> Result<Vec<SentMessage>, HostError> {
        self.read_earlier_turns(host).await?;
        Ok(self.turns.messages().map(|(_, message, _)| message.clone()).collect())
    }

    async fn read_earlier_turns(&mut self, host: &Host) -> Result<(), HostError> {
        let Some(run) = &self.unread else { return Ok(()) };
        let mut earlier = Turns::default();
        let before = |follows: Option<&RunId>| {
            follows.cloned().map_or_else(|| Point::InMemory(Box::default()), Point::After)
        };
        host.runs_with(run)?.replay(run, |event| earlier.apply(event, before)).await?;
        self.turns.all.splice(..0, earlier.all);
        self.unread = None;
        Ok(())
    }

    /// Prepares to go back to just before one of its [`messages`](Self::messages), counted from 1.
    /// The stored runs stay, and the next turn begins a new branch of them.
    ///
    /// # Errors
    ///
    /// There is no such message, or the turns before it cannot be read.
    #[doc(hidden)]
    pub async fn rewind_to<'a>(
        &'a mut self,
        host: &'a Host,
        number: usize,
    ) -> Result<Rewind<'a>, RewindError> {
        self.read_earlier_turns(host).await?;
        let count = self.turns.messages().count();
        let found = number.checked_sub(1).and_then(|index| self.turns.messages().nth(index));
        let (position, message, point) =
            found.ok_or(RewindError::NoSuchMessage { number, count })?;
        let (checkpoint, stored, is_fork) = match point {
            Point::InMemory(checkpoint) => (Checkpoint::clone(checkpoint), None, false),
            Point::After(run) => {
                let read = async {
                    let status = host.runs_with(run)?.log().info(run).await?.status;
                    Ok((
                        host.checkpoint(run).await?,
                        Some(run.clone()),
                        status != Status::Completed,
                    ))
                };
                read.await.map_err(|source| RewindError::Unreadable {
                    number,
                    source: Box::new(source),
                })?
            }
        };
        let message = message.clone();
        let aftermath = Aftermath::of(&self.turns.all[position..], host.runs()).await;
        Ok(Rewind {
            aftermath,
            conversation: self,
            host,
            message,
            number,
            position,
            checkpoint,
            stored,
            is_fork,
        })
    }

    /// The stored run at which [`open`](Self::open) would give the conversation as it is now.
    #[doc(hidden)]
    pub fn run_to_open(&self) -> Option<&RunId> {
        self.stored.as_ref().filter(|_| !self.is_fork)
    }

    /// A rewind is stored only by the turn that follows it. Until there is one, this gives the
    /// newest stored run, and the number of the message that the conversation has gone back to.
    #[doc(hidden)]
    pub fn unstored_rewind(&self) -> Option<(&RunId, usize)> {
        self.unstored_rewind.as_ref().map(|(run, number)| (run, *number))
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

impl Rewind<'_> {
    /// Goes back. The conversation does so even if some files cannot.
    pub async fn carry_out(self, files: Files) -> Rewound {
        let conversation = self.conversation;
        // The session knows what the dropped turns have read and loaded. If it stayed, a write could
        // replace a change that the model has now never seen. It is closed first, so that no command
        // in the background writes while the files go back.
        std::mem::take(&mut conversation.session).close().await;
        let put_back = match self.host.runs().filter(|_| files == Files::PutBack) {
            Some(runs) => self.aftermath.put_back(runs).await,
            None => PutBack::default(),
        };
        let left = std::mem::replace(&mut conversation.stored, self.stored);
        // After two rewinds in a row, the newest stored run is still the one that the first has left.
        let newest = conversation.unstored_rewind.take().map(|(run, _)| run).or(left);
        conversation.unstored_rewind = newest.map(|run| (run, self.number));
        conversation.checkpoint = self.checkpoint;
        conversation.is_fork = self.is_fork;
        // The message had given up any unfinished turn before it.
        conversation.is_unfinished = false;
        conversation.first_id = None;
        conversation.turns.drop_from(self.position);
        let dropped = &conversation.turns.all[self.position..];
        Rewound {
            message: self.message,
            dropped: dropped.iter().map(|turn| turn.run.clone()).collect(),
            put_back,
            had_background_commands: std::mem::take(&mut conversation.has_background),
        }
    }
}
