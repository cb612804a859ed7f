//! What has been decided about a run from outside it, as its notes say.

use std::{collections::BTreeMap, path::PathBuf};

use llm_do_runtime_events::{Answerer, StepId};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::notes::{NoteMode, Notes};

const CANCELLED: &str = "cancelled";
const REPLACED: &str = "replaced";
const UNDONE: &str = "undone";
const DENIED: &str = "denied-";
const APPROVED: &str = "approved-";
const FILES: &str = "files-";

/// One decision about a run.
#[derive(Clone, Debug, PartialEq)]
pub enum RunDecision {
    /// Its task is not to go on.
    Cancelled,
    /// A batch has started its row anew, so its task is not to go on.
    Replaced,
    /// The call of this step may not run.
    Denied(StepId, Denial),
    /// The call of this step may run, once the program that began the task resumes it.
    Approved(StepId, Answerer),
    /// Whether its changes to files are undone.
    Undone(bool),
    /// An undo or a redo has changed files that its model knows of. The text is a unique name.
    Restored(String, RestoredFiles),
}

/// A no.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Denial {
    /// What the model is told.
    pub reason: Option<String>,
    /// Who has said it.
    pub answered_by: Answerer,
}

/// The files that one undo or redo has changed.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct RestoredFiles {
    /// False for a redo.
    pub is_undo: bool,
    /// Their paths in the working folder.
    pub paths: Vec<PathBuf>,
}

impl RunDecision {
    /// The name and the value of the note that keeps it, and how that is written.
    pub fn to_note(&self) -> (String, Value, NoteMode) {
        match self {
            Self::Cancelled => (CANCELLED.into(), Value::Null, NoteMode::Once),
            Self::Replaced => (REPLACED.into(), Value::Null, NoteMode::Once),
            Self::Denied(step, denial) => {
                (format!("{DENIED}{step}"), json!(denial), NoteMode::Once)
            }
            Self::Approved(step, answerer) => {
                (format!("{APPROVED}{step}"), json!(answerer), NoteMode::Once)
            }
            Self::Undone(is_undone) => (UNDONE.into(), json!(is_undone), NoteMode::Replace),
            Self::Restored(name, RestoredFiles { is_undo, paths }) => {
                let paths: Vec<_> = paths.iter().map(|path| path.to_string_lossy()).collect();
                let value = json!({ "is_undo": is_undo, "paths": paths });
                (format!("{FILES}{name}"), value, NoteMode::Replace)
            }
        }
    }
}

/// All decisions about one run.
#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct RunDecisions {
    /// See [`RunDecision::Cancelled`].
    pub is_cancelled: bool,
    /// See [`RunDecision::Replaced`].
    pub is_replaced: bool,
    /// Its changes to files have been undone.
    pub is_undone: bool,
    /// The calls that have been denied.
    pub denials: BTreeMap<StepId, Denial>,
    /// The calls that have been approved, each with who has said so. None of them has been denied.
    pub approvals: BTreeMap<StepId, Answerer>,
    /// The undos and redos since the run began, of its own changes or of an earlier turn's.
    pub restored: Vec<RestoredFiles>,
}

impl RunDecisions {
    /// Whether any call has been answered.
    pub fn has_answers(&self) -> bool {
        !self.denials.is_empty() || !self.approvals.is_empty()
    }

    /// Whether the call of `step` has been answered.
    pub fn has_answer_for(&self, step: StepId) -> bool {
        self.denials.contains_key(&step) || self.approvals.contains_key(&step)
    }
}

impl From<Notes> for RunDecisions {
    fn from(notes: Notes) -> Self {
        let mut decisions = Self::default();
        for (name, value) in notes {
            match name.as_str() {
                CANCELLED => decisions.is_cancelled = true,
                REPLACED => decisions.is_replaced = true,
                UNDONE => decisions.is_undone = value == true,
                _ if name.starts_with(FILES) => {
                    decisions.restored.extend(RestoredFiles::deserialize(value).ok());
                }
                _ if let Some(Ok(step)) = name.strip_prefix(DENIED).map(str::parse) => {
                    // A no holds even if its reason cannot be read.
                    decisions.denials.insert(step, Denial::deserialize(value).unwrap_or_default());
                }
                _ if let Some(Ok(step)) = name.strip_prefix(APPROVED).map(str::parse) => {
                    decisions.approvals.extend(Answerer::deserialize(value).map(|by| (step, by)));
                }
                _ => {}
            }
        }
        decisions.approvals.retain(|step, _| !decisions.denials.contains_key(step));
        decisions
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn decisions_are_read_back_from_their_notes() {
        let denial = Denial { reason: Some("Not today".into()), ..Denial::default() };
        let all = [RunDecision::Cancelled, RunDecision::Denied(StepId::new(3), denial.clone())];
        let notes = all.iter().map(RunDecision::to_note).map(|(name, value, _)| (name, value));
        let read = RunDecisions::from(notes.collect::<Notes>());
        assert!(read.is_cancelled && !read.is_replaced);
        assert_eq!(read.denials, BTreeMap::from([(StepId::new(3), denial)]));
    }

    #[test]
    fn a_yes_counts_only_if_it_is_whole_and_there_is_no_no() {
        let yes = json!(Answerer::default());
        let notes = [
            ("approved-s1", yes.clone()),
            ("approved-s2", yes),
            ("denied-s2", Value::Null),
            ("approved-s3", Value::Null),
        ];
        let read = RunDecisions::from(Notes::from(notes.map(|(name, note)| (name.into(), note))));
        assert_eq!(read.approvals.into_keys().collect::<Vec<_>>(), [StepId::new(1)]);
    }

    #[test]
    fn a_garbled_no_is_still_a_no() {
        let read = RunDecisions::from(Notes::from([("denied-s2".into(), Value::Null)]));
        assert!(read.denials.contains_key(&StepId::new(2)));
    }
}
