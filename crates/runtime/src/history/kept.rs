//! The results of which one agent call's model has seen only a part. They outlast a compaction, and
//! no other agent can read them.

use std::{collections::VecDeque, sync::Arc};

use super::{size, transcript::results_in};
use crate::events::{Message, ToolResult};

/// A larger result is cut for good.
pub(super) const MAX_RESULT_BYTES: usize = 64 << 20;
/// Past this, the oldest results are forgotten.
const MAX_TOTAL_BYTES: usize = 256 << 20;

#[derive(Clone, Debug, Default)]
pub(crate) struct KeptResults {
    /// Oldest first, each with its size.
    results: VecDeque<(Arc<ToolResult>, usize)>,
}

fn name_of(result: &ToolResult) -> Option<&str> {
    result.kept.as_ref().map(|kept| kept.name.as_str())
}

impl KeptResults {
    /// Adds `result`, if it has been cut.
    pub(crate) fn add(&mut self, result: &Arc<ToolResult>) {
        if result.kept.is_none() {
            return;
        }
        self.results.retain(|(other, _)| name_of(other) != name_of(result));
        self.results.push_back((result.clone(), size::held_by_result(result)));
        while self.bytes() > MAX_TOTAL_BYTES {
            self.results.pop_front();
        }
    }

    /// Adds the results that a compaction has had to cut.
    pub(crate) fn add_all_in(&mut self, history: &[Message]) {
        for result in results_in(history) {
            self.add(result);
        }
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.results.is_empty()
    }

    pub(super) fn bytes(&self) -> usize {
        self.results.iter().map(|(_, bytes)| bytes).sum()
    }

    pub(crate) fn names(&self) -> impl Iterator<Item = &str> {
        self.results.iter().filter_map(|(result, _)| name_of(result))
    }

    pub(crate) fn find(&self, name: &str) -> Option<&Arc<ToolResult>> {
        self.results.iter().map(|(result, _)| result).find(|it| name_of(it) == Some(name))
    }
}
