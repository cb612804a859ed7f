//! The summary of a run in a list, and the filter that selects runs for a list.

use std::collections::HashSet;

use llm_do_runtime_events::{EventKind, RunId, Usage};
use serde_json::Value;

use crate::{
    Header, JournalError, Notes, RunDecisions, Status, Store,
    error::Result,
    format::{self, End},
    progress::{Progress, WaitingCall},
    summary::Summary,
};

/// How much of a run's input a search looks at.
const SEARCHED_CHARS: usize = 2000;
/// A shorter word, such as a year, would be the start of some run's id by chance.
const MIN_ID_CHARS: usize = 6;

/// The state of a stored run.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct RunInfo {
    /// Its journal's first record.
    pub header: Header,
    /// Whether it is alive, or how it ended.
    pub status: Status,
    /// How long it took or, if it has no end, the time to its last event.
    pub duration_ms: u64,
    /// What it has used.
    pub usage: Usage,
    /// The usage of this run and of the runs that it resumes.
    pub task_usage: Usage,
    /// The calls that wait for an answer. A run that has been resumed has none.
    pub waiting: Vec<WaitingCall>,
    /// The run that has resumed this one, if any.
    pub successor: Option<Successor>,
    /// What has been decided about it from outside.
    #[doc(hidden)]
    pub decisions: RunDecisions,
    /// A call that waited when it ended has been answered since.
    #[doc(hidden)]
    pub is_answered: bool,
    /// It ended because calls waited, whether or not they still do.
    has_stopped_to_wait: bool,
}

/// The run that has resumed an unfinished one.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Successor {
    /// A stored run.
    Stored(RunId),
    /// A run that kept no journal, or has been removed.
    NotStored,
}

impl Successor {
    /// The error for an attempt to resume `run` again.
    pub fn refusal(self, run: &RunId) -> JournalError {
        match self {
            Self::Stored(by) => JournalError::Resumed { run: run.clone(), by },
            Self::NotStored => JournalError::ResumedOffRecord(run.clone()),
        }
    }
}

impl RunInfo {
    /// Builds the summary from `progress`, which has been given the run's events. This is for
    /// stores other than [`Store`].
    pub fn new(
        header: Header,
        progress: &Progress,
        is_alive: bool,
        successor: Option<Successor>,
    ) -> Self {
        let no_end = if is_alive { Status::Running } else { Status::Interrupted };
        let status = progress.ending.unwrap_or(no_end);
        let waits = successor.is_none() && status != Status::Interrupted;
        Self {
            status,
            duration_ms: progress.last_event_ms.saturating_sub(header.started_at_ms),
            usage: progress.usage,
            task_usage: sum(progress.usage, progress.earlier_usage),
            waiting: if waits { progress.waiting() } else { Vec::new() },
            successor,
            decisions: RunDecisions::default(),
            is_answered: false,
            has_stopped_to_wait: progress.ending.is_some() && !progress.waiting().is_empty(),
            header,
        }
    }

    /// Applies the run's notes: a call that has been answered no longer waits, and a stopped run that
    /// is not to go on counts as cancelled.
    #[must_use]
    pub fn with_notes(mut self, notes: Notes) -> Self {
        self.decisions = notes.into();
        // Any other run is resumed by whoever says yes, so a stored yes for it is nobody's.
        if self.header.origin.marks.program.is_none() {
            self.decisions.approvals.clear();
        }
        if matches!(self.status, Status::Running | Status::Completed) {
            return self;
        }
        let waited = self.waiting.len();
        self.waiting.retain(|call| !self.decisions.has_answer_for(call.step_id));
        self.is_answered |= self.waiting.len() < waited;
        if self.decisions.is_cancelled || self.decisions.is_replaced {
            self.waiting.clear();
        }
        if self.decisions.is_cancelled {
            self.status = Status::Cancelled;
        }
        self
    }

    /// Whether its task is as it was before it: it has had no side effect, spent nothing and taken no
    /// decision. Only then may the run before it be resumed again, once it is removed. `progress`
    /// has been given all its events.
    pub fn has_come_to_nothing(&self, progress: &Progress) -> bool {
        !progress.binds_task
            && self.successor.is_none()
            && self.decisions == RunDecisions::default()
    }

    /// Checks that another run may follow it now.
    ///
    /// # Errors
    ///
    /// It is still running, or has been resumed already.
    pub fn check_can_be_followed(&self) -> Result<()> {
        let run = &self.header.run_id;
        match &self.successor {
            Some(successor) => Err(successor.clone().refusal(run)),
            None if self.status == Status::Running => Err(JournalError::Alive(run.clone())),
            None => Ok(()),
        }
    }

    /// Whether it has stopped short of an answer, and is the run that its task would go on from.
    pub fn can_be_resumed(&self) -> bool {
        !matches!(self.status, Status::Running | Status::Completed)
            && self.successor.is_none()
            && !self.decisions.is_cancelled
            && !self.decisions.is_replaced
    }

    /// Whether one of its calls waits for an approval.
    pub fn waits_for_approval(&self) -> bool {
        self.waiting.iter().any(|call| call.needs_approval)
    }

    /// The status as a person would put it. A run that stops for an approval is stored as an
    /// error, but has not failed: it is `waiting`, and `paused` once it has been answered.
    pub fn shown_status(&self) -> String {
        if self.waits_for_approval() {
            "waiting".into()
        } else if self.has_stopped_to_wait && self.status == Status::Error {
            Status::Paused.to_string()
        } else {
            self.status.to_string()
        }
    }
}

fn sum(mut own: Usage, earlier: Option<Usage>) -> Usage {
    own += earlier.unwrap_or_default();
    own
}

/// Selects runs. The default selects all.
#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct Filter {
    /// Only the newest this many.
    pub limit: Option<usize>,
    /// Only runs of this entry agent.
    pub agent: Option<String>,
    /// Only runs with this status.
    pub status: Option<Status>,
    /// Only runs that worked in this folder.
    pub folder: Option<String>,
    /// Only runs whose [`search_text`](Self::search_text) has this text, in any letter case.
    pub search: Option<String>,
    /// Only runs that have each of these words, in any letter case: in that text, or as the start
    /// of their id.
    pub words: Vec<String>,
    /// Only runs that wait for an approval.
    pub waiting: bool,
}

impl Filter {
    /// Whether the run meets all the conditions but `search` and `words`.
    pub fn matches(&self, run: &RunInfo) -> bool {
        self.agent.as_ref().is_none_or(|agent| *agent == run.header.agent)
            && self.status.is_none_or(|status| status == run.status)
            && self.folder.as_ref().is_none_or(|folder| *folder == run.header.origin.folder)
            && (!self.waiting || run.waits_for_approval())
    }

    /// Whether a run with this [`search_text`](Self::search_text) meets `search` and `words`.
    pub fn matches_text(&self, run: &RunId, text: &str) -> bool {
        let has = |word: String| {
            text.contains(&word) || (word.len() >= MIN_ID_CHARS && run.as_str().starts_with(&word))
        };
        self.search.as_ref().is_none_or(|search| text.contains(&search.to_lowercase()))
            && self.words.iter().map(|word| word.to_lowercase()).all(has)
    }

    /// What `search` looks at in a run with this header and input: the start of the input, in lower case.
    pub fn search_text(header: &Header, input: &Value) -> String {
        match input {
            Value::Null => header.prompt.to_lowercase(),
            input => format::start_of(input, SEARCHED_CHARS).to_lowercase(),
        }
    }
}

/// The runs that a [`Filter`] has selected.
#[derive(Debug, Default)]
#[non_exhaustive]
pub struct Listing {
    /// Newest first.
    pub runs: Vec<RunInfo>,
    /// What is wrong with each journal that does not open, whatever the filter.
    pub unreadable: Vec<JournalError>,
}

impl Store {
    /// The state of `run`. This reads only the two ends of the journal, unless the run has no end
    /// or may be waiting.
    ///
    /// # Errors
    ///
    /// It has been removed, or its journal does not open.
    pub fn info(&self, run: &RunId) -> Result<RunInfo> {
        Ok(self.info_from_journal(run)?.with_notes(self.notes(run.as_str())?))
    }

    fn info_from_journal(&self, run: &RunId) -> Result<RunInfo> {
        let (Summary { header, status, duration_ms }, end) = self.ends(run)?;
        let is_resumable = !matches!(status, Status::Running | Status::Completed);
        let successor = if is_resumable { self.successor(run)? } else { None };
        if let Some(End { usage, earlier_usage, may_wait, .. }) = end
            && (successor.is_some()
                || !may_wait.unwrap_or(matches!(status, Status::Error | Status::Paused)))
        {
            let task_usage = sum(usage, earlier_usage);
            return Ok(RunInfo {
                is_answered: false,
                header,
                status,
                duration_ms,
                usage,
                task_usage,
                waiting: Vec::new(),
                successor,
                decisions: RunDecisions::default(),
                has_stopped_to_wait: may_wait == Some(true),
            });
        }
        let mut progress = Progress::default();
        // Damage further on is reported to whoever replays or resumes the run.
        for event in
            self.open(run)?.with_histories_from(None).without_deltas().map_while(Result::ok)
        {
            progress.apply(&event);
        }
        // A run that was killed as it began has not yet said what its task had used before.
        if status == Status::Interrupted && progress.is_resume && progress.earlier_usage.is_none() {
            let earlier = header.resumed_from.as_ref();
            progress.earlier_usage = earlier.and_then(|earlier| self.task_usage_up_to(earlier));
        }
        progress.ending = progress.ending.or(end.map(|end| end.status));
        Ok(RunInfo {
            duration_ms,
            ..RunInfo::new(header, &progress, status == Status::Running, successor)
        })
    }

    /// What the task of `run` had used by the end of that run, which may be hidden.
    fn task_usage_up_to(&self, run: &RunId) -> Option<Usage> {
        let mut total = Usage::default();
        let mut seen = HashSet::new();
        let mut next = Some(run.clone());
        while let Some(run) = next.take().filter(|run| seen.insert(run.clone())) {
            let journal = self.open(&run).ok()?.with_histories_from(None).without_deltas();
            let follows = journal.header().resumed_from.clone();
            let mut progress = Progress::default();
            for event in journal.map_while(Result::ok) {
                progress.apply(&event);
            }
            total += progress.usage;
            match progress.earlier_usage {
                Some(earlier) => total += earlier,
                None => next = follows.filter(|_| progress.is_resume),
            }
        }
        Some(total)
    }

    pub(crate) fn search_text(&self, header: &Header) -> String {
        let read_input =
            || match self.open(&header.run_id).ok()?.with_histories_from(None).next()?.ok()?.kind {
                EventKind::RunStarted { input, .. } => Some(input),
                _ => None,
            };
        // Most prompts are whole in the header, which saves reading on.
        let is_cut = header.prompt.chars().count() == format::PROMPT_CHARS;
        Filter::search_text(header, &is_cut.then(read_input).flatten().unwrap_or_default())
    }
}
