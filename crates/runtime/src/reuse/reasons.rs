//! Says why a request has no recorded reply, by comparing it with the nearest one that has.

use std::collections::HashMap;

use super::{digest::Hasher, earlier::EarlierTask};
use crate::{
    events::{Definitions, Message, ModelSettings, Reason, ToolResult},
    history::requests::{Ending, StoredRequest},
};

/// A request that is about to be made.
pub(crate) struct NewRequest<'a> {
    pub(crate) agent: &'a str,
    pub(crate) digest: &'a str,
    /// The id of the agent's own model, and then those of its fallbacks.
    pub(crate) models: Vec<&'a str>,
    pub(crate) instructions: &'a str,
    pub(crate) settings: &'a ModelSettings,
    pub(crate) definitions: &'a Definitions,
    pub(crate) messages: &'a [Message],
    pub(crate) is_summary: bool,
}

/// The numbers of a task's requests, so that a wide tree is not searched for each new one.
#[derive(Default)]
pub(super) struct RequestIndex {
    by_place: HashMap<u64, Vec<usize>>,
    first_of_agent: HashMap<String, usize>,
}

impl RequestIndex {
    pub(super) fn of(task: &EarlierTask) -> Self {
        let mut index = Self::default();
        for (number, (request, position)) in
            task.log.requests().iter().zip(&task.requests).enumerate()
        {
            index.by_place.entry(position.place).or_default().push(number);
            index.first_of_agent.entry(request.scope.agent.clone()).or_insert(number);
        }
        index
    }

    /// `left_out` says which of the task's requests the user wants made anew.
    pub(super) fn explain(
        &self,
        task: &EarlierTask,
        left_out: &[bool],
        new: &NewRequest<'_>,
        place: u64,
    ) -> Reason {
        let all = task.log.requests();
        let own = self.by_place.get(&place).map_or(&[][..], Vec::as_slice);
        let own = own.iter().filter(|&&it| all[it].scope.agent == new.agent);
        // Of the requests that are as long, a retry's last attempt is the one with the reply.
        let nearest = own.copied().rev().min_by_key(|&number| {
            let old = &all[number];
            let length = task.log.messages(old).len();
            (old.is_summary != new.is_summary, length.abs_diff(new.messages.len()))
        });
        let Some(number) = nearest.or(self.first_of_agent.get(new.agent).copied()) else {
            return Reason::NewAgentCall;
        };
        let old = &all[number];
        if let Some(reason) = outside_the_messages(old, new) {
            return reason;
        }
        if left_out.get(number) == Some(&true) || (nearest.is_none() && !left_out.is_empty()) {
            return Reason::FromStep;
        }
        if nearest.is_none() {
            return Reason::NewAgentCall;
        }
        let messages = task.log.messages(old);
        match messages.iter().zip(new.messages).find_map(|(old, new)| difference(old, new)) {
            Some(_) if new.is_summary => Reason::EarlierReply,
            Some(reason) => reason,
            // All that is left is the provider's address, or the file of a scripted model.
            None if messages.len() == new.messages.len()
                && matches!(old.ending, Ending::Replied(_))
                && old.digest.as_deref() != Some(new.digest) =>
            {
                Reason::Model
            }
            None => Reason::NoReply,
        }
    }
}

fn outside_the_messages(old: &StoredRequest, new: &NewRequest<'_>) -> Option<Reason> {
    let Some(then) = &old.definitions else { return Some(Reason::NotRecorded) };
    let now = new.definitions;
    if !new.models.contains(&old.model.as_str()) {
        Some(Reason::Model)
    } else if old.is_summary != new.is_summary {
        None
    } else if *old.instructions != *new.instructions && then.output_schema == now.output_schema {
        Some(Reason::Instructions)
    } else if then.tools != now.tools {
        Some(Reason::Tools)
    } else {
        let is_same = *old.settings == *new.settings
            && then.output_schema == now.output_schema
            && then.context_window == now.context_window;
        (!is_same).then_some(Reason::Settings)
    }
}

fn difference(old: &Message, new: &Message) -> Option<Reason> {
    let of_message = |message| Hasher::default().message(message).finish();
    let of_result = |result: &ToolResult| Hasher::default().result(result).finish();
    if old == new || of_message(old) == of_message(new) {
        return None;
    }
    Some(match (old, new) {
        (Message::ToolResults(old), Message::ToolResults(new)) => {
            let changed = old.iter().zip(new).find(|(old, new)| of_result(old) != of_result(new));
            changed.map_or(Reason::EarlierReply, |(_, new)| Reason::Result(new.tool.clone()))
        }
        (Message::User(_), Message::User(_)) => Reason::Input,
        _ => Reason::EarlierReply,
    })
}
