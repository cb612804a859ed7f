//! Detects an agent that keeps repeating the same calls.

use std::{
    collections::HashMap,
    hash::{BuildHasher, RandomState},
    sync::Arc,
};

use crate::events::{AssistantTurn, ToolResult};

/// Counts how often each call has returned a result that it returned before. The counts restart
/// whenever a call or a result is new. So `A B A B …` is caught, but a test that is run again after
/// each edit is not.
#[derive(Default)]
pub(crate) struct Repeats {
    hasher: RandomState,
    /// Maps the hash of a call and its result to its number of repeats, and the era in which they
    /// were counted. A new era begins with each new call or result.
    seen: HashMap<u64, (u32, u64)>,
    era: u64,
}

impl Repeats {
    /// Records a turn, and returns the name of a tool that has now been repeated `most` times.
    /// Equal calls in one turn count once.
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
