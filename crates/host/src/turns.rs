//! What a conversation remembers of its runs, so that it can go back to before one of them.

use std::{
    collections::{BTreeMap, HashMap},
    path::PathBuf,
};

use llm_do_project::{
    Checkpoint, RuntimeEvent,
    events::{AgentEvent, EventKind, RunId, RunNote, StepId},
};
use serde::Deserialize;
use serde_json::Value;

/// A message of the user's that began a turn.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct SentMessage {
    /// What would be typed to send it again.
    pub text: String,
    /// The paths of the files that went with it.
    pub attachments: Vec<String>,
}

impl SentMessage {
    fn of(input: &Value) -> Self {
        #[derive(Deserialize)]
        #[serde(deny_unknown_fields)]
        struct Plain {
            input: String,
            #[serde(default)]
            attachments: Vec<String>,
        }
        match Plain::deserialize(input) {
            Ok(Plain { input, attachments }) => Self { text: input, attachments },
            Err(_) => Self {
                text: input.as_str().map_or_else(|| input.to_string(), String::from),
                attachments: Vec::new(),
            },
        }
    }
}

/// Where the conversation stood before a message.
pub(crate) enum Point {
    /// At the end of this stored run.
    After(RunId),
    /// At its beginning, or after a run that is not stored.
    InMemory(Box<Checkpoint>),
}

/// A call with side effects that has begun.
pub(crate) struct Effect {
    pub(crate) tool: String,
    /// The one file that it changes, if it does nothing else.
    pub(crate) file: Option<PathBuf>,
}

/// One run of a conversation.
pub(crate) struct Turn {
    pub(crate) run: RunId,
    /// `None` for a resume or a compaction.
    pub(crate) began_with: Option<(SentMessage, Point)>,
    pub(crate) effects: BTreeMap<StepId, Effect>,
    /// A rewind has left it behind. Its changes to files may still be there.
    pub(crate) is_dropped: bool,
}

/// A conversation's runs, in the order in which they ran.
#[derive(Default)]
pub(crate) struct Turns {
    pub(crate) all: Vec<Turn>,
    targets: HashMap<StepId, PathBuf>,
}

impl Turns {
    /// Applies the next event. `before` is asked where the conversation stands if a message begins
    /// here, and is given the run that the message follows.
    pub(crate) fn apply(
        &mut self,
        event: &RuntimeEvent,
        before: impl FnOnce(Option<&RunId>) -> Point,
    ) {
        if let EventKind::RunStarted { input, resumed_from, .. } = &event.kind {
            self.targets.clear();
            self.all.push(Turn {
                run: event.run_id.clone(),
                began_with: (!input.is_null())
                    .then(|| (SentMessage::of(input), before(resumed_from.as_ref()))),
                effects: BTreeMap::new(),
                is_dropped: false,
            });
        }
        let Some((event, turn)) = event.agent_event().zip(self.all.last_mut()) else { return };
        match event {
            AgentEvent::FileTargeted { step_id, path } => {
                self.targets.insert(*step_id, path.into());
            }
            AgentEvent::ToolExecuting { step_id, tool, .. } if event.starts_side_effect() => {
                let file = self.targets.remove(step_id);
                turn.effects.insert(*step_id, Effect { tool: tool.clone(), file });
            }
            _ if let Some(RunNote::NotExecuted(step_id)) = event.run_note() => {
                turn.effects.remove(&step_id);
            }
            _ => {}
        }
    }

    /// The messages that are still part of the conversation, each with the position of its turn.
    pub(crate) fn messages(&self) -> impl Iterator<Item = (usize, &SentMessage, &Point)> {
        let kept = self.all.iter().enumerate().filter(|(_, turn)| !turn.is_dropped);
        kept.filter_map(|(position, turn)| {
            turn.began_with.as_ref().map(|(message, point)| (position, message, point))
        })
    }

    /// Drops the turn at `position`, and all later ones.
    pub(crate) fn drop_from(&mut self, position: usize) {
        for turn in &mut self.all[position..] {
            turn.is_dropped = true;
            turn.began_with = None;
        }
    }
}

#[cfg(test)]
mod tests {
    use llm_do_project::{Outcome, Runtime};
    use serde_json::json;

    use super::*;

    fn begin(turns: &mut Turns, given: Value) {
        let [mut event, _] = Runtime::unstarted_run(Outcome::Completed(String::new()));
        if let EventKind::RunStarted { input, .. } = &mut event.kind {
            *input = given;
        }
        turns.apply(&event, |_| Point::InMemory(Box::default()));
    }

    fn listed(turns: &Turns) -> Vec<(usize, &str)> {
        turns.messages().map(|(position, message, _)| (position, &*message.text)).collect()
    }

    #[test]
    fn neither_a_resume_nor_a_dropped_turn_is_a_message() {
        let mut turns = Turns::default();
        for input in [json!("one"), Value::Null, json!("two"), json!("three")] {
            begin(&mut turns, input);
        }
        assert_eq!(listed(&turns), [(0, "one"), (2, "two"), (3, "three")]);
        turns.drop_from(2);
        begin(&mut turns, json!("four"));
        assert_eq!(listed(&turns), [(0, "one"), (4, "four")]);
    }

    #[test]
    fn a_message_is_given_back_as_it_would_be_typed() {
        let plain = SentMessage::of(&json!({ "input": "Look", "attachments": ["a"] }));
        assert_eq!(plain, SentMessage { text: "Look".into(), attachments: vec!["a".into()] });
        let typed = json!({ "input": "Look", "depth": 2 });
        assert_eq!(SentMessage::of(&typed).text, typed.to_string());
    }
}
