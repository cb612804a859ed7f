//! Notices an agent that is going round in circles.

use std::{
    collections::HashMap,
    hash::{BuildHasher, RandomState},
    sync::Arc,
};

use crate::events::{AssistantTurn, ToolResult};

/// How often each call has come back with a result that it had before, since anything new last
/// happened. So `A B A B …` is caught, and a check that recurs between real steps is not.
#[derive(Default)]
pub(crate) struct Repeats {
    hasher: RandomState,
    /// By the hash of a call and its result: its repeats, and the era in which they were counted.
    seen: HashMap<u64, (u32, u64)>,
    era: u64,
}

impl Repeats {
    /// Takes a turn, in which equal calls count once, and names a tool that has now repeated `most` times.
    pub(crate) fn exceeded<'a>(
        &mut self,
        turn: &'a AssistantTurn,
        results: &[Arc<ToolResult>],
        most: u32,
    ) -> Option<&'a str> {
        let pairs = turn.tool_calls().zip(results);
        let pairs: HashMap<_, _> = pairs
            .map(|(call, result)| {
                (
                    self.hasher.hash_one((&call.name, &call.args, &result.content)),
                    call.name.as_str(),
                )
            })
            .collect();
        let has_news = pairs.keys().any(|hash| !self.seen.contains_key(hash));
        self.era += u64::from(has_news);
        let mut culprit = None;
        for (hash, tool) in pairs {
            let (repeats, era) = self.seen.entry(hash).or_default();
            *repeats = if *era == self.era { *repeats + 1 } else { u32::from(!has_news) };
            *era = self.era;
            culprit = culprit.or((most > 0 && *repeats >= most).then_some(tool));
        }
        culprit
    }
}
