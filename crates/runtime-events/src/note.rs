//! The facts that the runtime notes for the later runs of a task.

use serde::{Deserialize, Serialize};

use crate::{AgentEvent, MessageId, StepId};

const KEY: &str = "llm-do:run";

/// A fact that later runs need. It is the value of a `Noted` event and no event of its own, so that
/// a release which does not know it can still read the journal.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[cfg_attr(not(feature = "exhaustive"), non_exhaustive)]
pub enum RunNote {
    /// The allow rules that answers have added so far hold no longer.
    ForgotAllowed,
    /// This notice waits for the next request of the entry agent.
    NoticeQueued(String),
    /// The notices that were waiting are now part of the history.
    NoticesDelivered,
    /// This step's tool was announced as executing, but could not begin, and has had no effect.
    NotExecuted(StepId),
    /// A provider has reported no usage, and this many tokens count towards `max_tokens` instead.
    EstimatedTokens(u64),
    /// Code has been handed the result of one of its calls. When it runs again, it gets its results
    /// in the order of these notes.
    ResultTaken {
        /// The code's step.
        within: StepId,
        /// The id of the call.
        call_id: String,
        /// The tokens that the task had used by then, which a workflow can read.
        tokens: u64,
    },
    /// This step's code is watched in this run. If it makes a call or is an entry function, it has no
    /// effect of its own without an `OwnEffect`.
    Watched(StepId),
    /// This step's code is about to have its first effect that is no step, or has just had it in a call
    /// that was announced as having side effects.
    OwnEffect {
        /// The code's step.
        step_id: StepId,
        /// What it does, and where in the code.
        what: String,
    },
    /// This request has got no reply.
    RequestFailed {
        /// The id that the reply would have had.
        message_id: MessageId,
        /// What failed. `None` if the run was stopped.
        error: Option<String>,
        /// As in [`ReplyDetails`](crate::ReplyDetails).
        wire: Option<serde_json::Value>,
    },
}

impl From<RunNote> for AgentEvent {
    fn from(note: RunNote) -> Self {
        Self::Noted { key: KEY.into(), value: serde_json::json!(note) }
    }
}

impl AgentEvent {
    /// The runtime's note in this event. `None` for a tool's note, and for one of a later release.
    pub fn run_note(&self) -> Option<RunNote> {
        match self {
            Self::Noted { key, value } if key == KEY => RunNote::deserialize(value).ok(),
            _ => None,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_note_is_read_back_from_its_event() {
        let note = RunNote::NotExecuted(StepId::new(3));
        assert_eq!(AgentEvent::from(note.clone()).run_note(), Some(note));
    }

    #[test]
    fn a_note_of_a_later_release_is_passed_over() {
        let event = AgentEvent::Noted { key: KEY.into(), value: "newer".into() };
        assert_eq!(event.run_note(), None);
    }
}
