//! An agent call's history, and the position of its current task in it.

use std::sync::Arc;

use crate::events::{AssistantTurn, BlockContent, Message, Part, ToolResult, UserMessage};

const SUMMARY_OPENS: &str = "<summary of=\"what came before, and your work on this so far\">\n";
const INTERRUPTED: &str = "(I was interrupted here.)";
const SUMMARY_CLOSES: &str = "\n</summary>";

#[derive(Clone, Debug, Default)]
pub(crate) struct Transcript {
    history: Vec<Message>,
    /// The index of the newest input, which compaction always keeps.
    task_at: usize,
    /// A count of tokens, and how many of the messages it covers.
    pub(crate) measured: Option<(u64, usize)>,
    /// The last answer before the whole conversation was replaced with a summary.
    compacted_answer: Option<String>,
    /// Results that must survive compaction and that one has removed from the history, oldest
    /// first.
    lasting: Vec<Arc<ToolResult>>,
}

impl Transcript {
    pub(crate) fn history(&self) -> &[Message] {
        &self.history
    }

    /// Adds an input, and the messages that the caller has supplied to follow it.
    pub(crate) fn set_task(&mut self, task: Arc<UserMessage>, later: Vec<Message>) {
        self.add(Message::User(task));
        self.task_at = self.history.len() - 1;
        self.history.extend(later);
    }

    pub(crate) fn add(&mut self, message: Message) {
        if matches!(message, Message::User(_)) {
            self.end_in_a_turn(INTERRUPTED);
        }
        self.history.push(message);
    }

    /// Adds a message that the user sent during the work on the task.
    pub(crate) fn steer(&mut self, message: Arc<UserMessage>) {
        self.end_in_a_turn("(I will read the user's new message, and then go on.)");
        self.history.push(Message::User(message));
    }

    /// Adds notices from llm-do. They go ahead of a message that the model has not answered yet, so
    /// that what the user wants stays the last thing that it reads.
    pub(crate) fn add_notices(&mut self, notices: &[String]) {
        let parts = notices.iter().map(|text| Part::Text(format!("<notice>\n{text}\n</notice>")));
        if let Some(Message::User(message)) = self.history.last_mut() {
            Arc::make_mut(message).parts.splice(..0, parts);
        } else {
            self.steer(Arc::new(UserMessage::new(parts.collect())));
        }
    }

    /// Adds what the user saw of a reply that they stopped.
    pub(crate) fn add_interrupted(&mut self, text: &str) {
        self.end_in_a_turn(&format!("{text}\n\n{INTERRUPTED}"));
    }

    /// Adds a placeholder turn if the history does not end in one. Some providers refuse a user
    /// message that follows anything else.
    fn end_in_a_turn(&mut self, text: &str) {
        if self.history.last().is_some_and(|last| !matches!(last, Message::Assistant(_))) {
            self.history.push(placeholder_turn(text));
        }
    }

    /// Adds a turn together with its results, so that no request can hold a call without its
    /// result.
    pub(crate) fn push(&mut self, turn: Arc<AssistantTurn>, answer: Option<Message>) {
        // Every provider rejects an empty turn in the history.
        let has_content = turn.tool_calls().next().is_some() || !turn.text().trim().is_empty();
        self.history.extend(has_content.then_some(Message::Assistant(turn)));
        let finds_tools =
            results_in(answer.as_slice()).any(|result| !result.found_tools.is_empty());
        self.history.extend(answer);
        // The list of tools is about to change, and it is part of what a provider's signatures
        // cover.
        if finds_tools {
            self.rebase();
        }
    }

    /// Replaces the history after a compaction. The new one begins with the task.
    pub(crate) fn replace(&mut self, history: Vec<Message>) {
        let is_answer =
            |turn: &AssistantTurn| !is_placeholder(turn) && turn.tool_calls().next().is_none();
        let newest = self.history.iter().rev().find_map(|message| match message {
            Message::Assistant(turn) if is_answer(turn) => Some(turn.text()),
            _ => None,
        });
        let compacted_answer = newest.or(self.compacted_answer.take());
        let mut lasting = std::mem::take(&mut self.lasting);
        for result in results_in(&self.history).filter(|result| result.is_lasting) {
            if !results_in(&history).any(|kept| kept == result) {
                lasting.retain(|other| other.content != result.content);
                lasting.push(result.clone());
            }
        }
        *self = Self { history, compacted_answer, lasting, ..Self::default() };
    }

    pub(crate) fn lasting(&self) -> &[Arc<ToolResult>] {
        &self.lasting
    }

    /// Marks the providers' signatures as invalid, because something earlier in the prompt has
    /// changed.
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

    /// The summary from the last compaction.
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

    /// The messages after the task.
    pub(crate) fn steps(&self) -> &[Message] {
        self.history.get(self.task_at + 1..).unwrap_or_default()
    }
}

pub(crate) fn results_in(messages: &[Message]) -> impl Iterator<Item = &Arc<ToolResult>> {
    messages.iter().flat_map(|message| match message {
        Message::ToolResults(results) => results.as_slice(),
        _ => &[],
    })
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
