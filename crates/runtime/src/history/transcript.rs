//! An agent call's history, and which message in it is the task at hand.

use std::sync::Arc;

use crate::events::{AssistantTurn, BlockContent, Message, Part, UserMessage};

const SUMMARY_OPENS: &str = "<summary of=\"what came before, and your work on this so far\">\n";
const SUMMARY_CLOSES: &str = "\n</summary>";

#[derive(Clone, Debug, Default)]
pub(crate) struct Transcript {
    history: Vec<Message>,
    /// The place of the newest input, which no compaction changes.
    task_at: usize,
    /// A count of tokens, and how many of the messages it covers.
    pub(crate) measured: Option<(u64, usize)>,
    /// The last answer before the whole conversation was replaced with a summary.
    compacted_answer: Option<String>,
}

impl Transcript {
    pub(crate) fn history(&self) -> &[Message] {
        &self.history
    }

    /// Adds an input, and the turns on it that the caller has taken already.
    pub(crate) fn set_task(&mut self, task: Arc<UserMessage>, later: Vec<Message>) {
        self.add(Message::User(task));
        self.task_at = self.history.len() - 1;
        self.history.extend(later);
    }

    pub(crate) fn add(&mut self, message: Message) {
        // Some providers refuse an input that follows anything but a turn of the model's.
        if matches!(message, Message::User(_))
            && self.history.last().is_some_and(|last| !matches!(last, Message::Assistant(_)))
        {
            self.history.push(placeholder_turn("(I was interrupted here.)"));
        }
        self.history.push(message);
    }

    /// Adds a turn together with what answers it, so that no request can hold a call without its result.
    pub(crate) fn push(&mut self, turn: Arc<AssistantTurn>, answer: Option<Message>) {
        // No provider takes back a turn with nothing in it.
        let has_content = turn.tool_calls().next().is_some() || !turn.text().trim().is_empty();
        self.history.extend(has_content.then_some(Message::Assistant(turn)));
        self.history.extend(answer);
    }

    /// Takes the history that a compaction leaves, which begins with the task.
    pub(crate) fn replace(&mut self, history: Vec<Message>) {
        let is_answer =
            |turn: &AssistantTurn| !is_placeholder(turn) && turn.tool_calls().next().is_none();
        let newest = self.history.iter().rev().find_map(|message| match message {
            Message::Assistant(turn) if is_answer(turn) => Some(turn.text()),
            _ => None,
        });
        let compacted_answer = newest.or(self.compacted_answer.take());
        *self = Self { history, compacted_answer, ..Self::default() };
    }

    /// Voids what providers have signed, because something in front of it has changed.
    pub(crate) fn rebase(&mut self) {
        rebase(&mut self.history);
    }

    /// The answer that the history ends in, if it does.
    pub(crate) fn answer(&self) -> Option<String> {
        match self.history.last()? {
            Message::Assistant(turn) if is_placeholder(turn) && !self.summary().is_empty() => {
                Some(self.compacted_answer.clone().unwrap_or_else(|| self.summary().to_owned()))
            }
            Message::Assistant(turn) => Some(turn.text()),
            _ => None,
        }
    }

    pub(crate) fn task(&self) -> &[Part] {
        self.history.get(self.task_at).map_or(&[], |task| split_summary(task).0)
    }

    /// What the last compaction left of the messages that it removed.
    pub(crate) fn summary(&self) -> &str {
        self.history.first().map_or("", |first| split_summary(first).1)
    }

    /// The conversation ahead of the task, without the summary.
    pub(crate) fn earlier(&self) -> Vec<Message> {
        let mut earlier = self.history[..self.task_at].to_vec();
        if let Some(first @ Message::User(_)) = earlier.first_mut() {
            *first = with_summary(split_summary(first).0, "");
        }
        earlier
    }

    /// The work on the task.
    pub(crate) fn steps(&self) -> &[Message] {
        self.history.get(self.task_at + 1..).unwrap_or_default()
    }
}

pub(crate) fn rebase(messages: &mut [Message]) {
    for message in messages {
        if let Message::Assistant(turn) = message {
            Arc::make_mut(turn).is_rebased = true;
        }
    }
}

fn is_placeholder(turn: &AssistantTurn) -> bool {
    turn.model.is_empty()
}

/// A turn that no model wrote.
pub(crate) fn placeholder_turn(text: &str) -> Message {
    let blocks = vec![BlockContent::Text(text.into()).into()];
    Message::Assistant(Arc::new(AssistantTurn::new("", blocks)))
}

pub(crate) fn with_summary(task: &[Part], summary: &str) -> Message {
    let summary = (!summary.is_empty())
        .then(|| Part::Text(format!("{SUMMARY_OPENS}{summary}{SUMMARY_CLOSES}")));
    Message::User(Arc::new(UserMessage::new(task.iter().cloned().chain(summary).collect())))
}

fn split_summary(message: &Message) -> (&[Part], &str) {
    let Message::User(message) = message else { return (&[], "") };
    let split = match message.parts.split_last() {
        Some((Part::Text(last), task)) => last
            .strip_prefix(SUMMARY_OPENS)
            .and_then(|rest| rest.strip_suffix(SUMMARY_CLOSES))
            .map(|summary| (task, summary)),
        _ => None,
    };
    split.unwrap_or((&message.parts, ""))
}
