//! Normalises a turn's tool calls, so that any provider accepts them when the history is sent back.

use std::collections::HashSet;

use crate::events::{ArgumentDefect, AssistantTurn, BlockContent, Message, StopReason, ToolCall};

/// Replaces a call's missing name, so that the model gets an error about it.
pub(crate) const NAMELESS: &str = "unnamed_tool";

/// The call ids of one conversation.
pub(crate) struct CallIds(HashSet<String>);

impl CallIds {
    /// Notes the ids that a conversation has used so far.
    pub(crate) fn of(history: &[Message], newest: Option<&AssistantTurn>) -> Self {
        let turns = history.iter().filter_map(|message| match message {
            Message::Assistant(turn) => Some(&**turn),
            _ => None,
        });
        Self(
            turns
                .chain(newest)
                .flat_map(|turn| turn.tool_calls())
                .map(|call| call.id.clone())
                .collect(),
        )
    }

    /// Gives every call a name and a unique id. If the turn was cut off, its calls are marked as
    /// defective.
    pub(crate) fn normalise(&mut self, turn: &mut AssistantTurn) {
        for block in &mut turn.blocks {
            let BlockContent::ToolCall(call) = &mut block.content else { continue };
            let mut number = self.0.len();
            while call.id.is_empty() || self.0.contains(&call.id) {
                number += 1;
                // Nine letters and digits: the only form that every vendor accepts.
                call.id = format!("c{number:08}");
            }
            self.0.insert(call.id.clone());
            if call.name.trim().is_empty() {
                call.name = NAMELESS.into();
            }
            // Even whole arguments may be only the first half of what the model meant to do.
            if turn.stop == StopReason::Length {
                call.defect = Some(ArgumentDefect::CutOff);
            }
        }
    }
}

const CODE_PREFIX: &str = "code_";

/// The id of the call that code makes with this number.
pub(super) fn for_code(number: usize) -> String {
    format!("{CODE_PREFIX}{number}")
}

/// The number of a call that code has made.
pub(crate) fn code_number(call: &ToolCall) -> Option<usize> {
    call.id.strip_prefix(CODE_PREFIX)?.parse().ok()
}
