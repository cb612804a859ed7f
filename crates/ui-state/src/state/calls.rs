//! The calls that a running step's code has made: their phases, and which of them a log only counts.

use std::collections::{BTreeMap, BTreeSet};

use llm_do_ui_adapter::StepId;

use crate::{code::Counts, preview::counted, timeline::Ending};

/// So many calls of each tool are logged one by one, and so many failures among the rest.
const LOGGED_CALLS: u64 = 10;
/// A call that takes this long is logged in any case.
const SLOW_MS: u64 = 1000;

/// The steps to which a workflow has given the same phase.
#[derive(Clone, Debug, PartialEq)]
#[expect(missing_docs, reason = "the names say it")]
pub struct Phase {
    pub title: String,
    pub counts: Counts,
    pub running: BTreeSet<StepId>,
}

/// What the code of one step has called so far.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Calls {
    /// In the order of their first steps.
    phases: Vec<Phase>,
    positions: BTreeMap<String, usize>,
    tools: BTreeMap<String, ToolCalls>,
    logged_failures: u64,
    folded_failures: u64,
}

#[derive(Clone, Debug, Default, PartialEq)]
struct ToolCalls {
    begun: u64,
    folded: u64,
}

impl Calls {
    pub(super) fn join_phase(&mut self, title: &str, step_id: StepId) {
        let position = *self.positions.entry(title.to_owned()).or_insert(self.phases.len());
        if position == self.phases.len() {
            let title = title.to_owned();
            self.phases.push(Phase { title, counts: Counts::default(), running: BTreeSet::new() });
        }
        self.phases[position].counts.begin();
        self.phases[position].running.insert(step_id);
    }

    pub(super) fn leave_phase(&mut self, title: &str, step_id: StepId, ending: Ending) {
        if let Some(&position) = self.positions.get(title) {
            self.phases[position].counts.end(ending);
            self.phases[position].running.remove(&step_id);
        }
    }

    /// Counts a call that begins, and says whether it is folded.
    pub(super) fn begin(&mut self, tool: &str) -> bool {
        let calls = self.tools.entry(tool.to_owned()).or_default();
        calls.begun += 1;
        calls.begun > LOGGED_CALLS
    }

    /// Takes the end of a folded call, and says whether it stays folded.
    pub(super) fn end_folded(&mut self, tool: &str, has_failed: bool, duration_ms: u64) -> bool {
        if has_failed && self.logged_failures < LOGGED_CALLS {
            self.logged_failures += 1;
            return false;
        }
        if duration_ms >= SLOW_MS {
            return false;
        }
        self.tools.entry(tool.to_owned()).or_default().folded += 1;
        self.folded_failures += u64::from(has_failed);
        true
    }

    /// Its phases, in the order of their first steps.
    pub fn phases(&self) -> &[Phase] {
        &self.phases
    }

    /// Such as `4990 more calls of read_file, of which 3 failed`, if any call was folded.
    pub fn folded_words(&self) -> Option<String> {
        let folded = self.tools.iter().filter(|(_, calls)| calls.folded > 0);
        let words = folded
            .map(|(tool, calls)| format!("{} of {tool}", counted(calls.folded, "more call")))
            .reduce(|words, more| format!("{words}, {more}"))?;
        Some(match self.folded_failures {
            0 => words,
            failures => format!("{words}, of which {failures} failed"),
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_first_calls_of_each_tool_are_not_folded() {
        let mut calls = Calls::default();
        let folded = (0..12).filter(|_| calls.begin("read_file")).count();
        assert_eq!(folded, 2);
        assert!(!calls.begin("write_file"));
    }

    #[test]
    fn a_slow_call_is_logged_after_all() {
        let mut calls = Calls::default();
        assert!(!calls.end_folded("shell", false, SLOW_MS));
        assert_eq!(calls.folded_words(), None);
    }

    #[test]
    fn the_first_failures_are_logged_and_the_others_counted() {
        let mut calls = Calls::default();
        let folded = (0..13).filter(|_| calls.end_folded("read_file", true, 0)).count();
        assert_eq!(folded, 3);
        assert!(calls.end_folded("grep", false, 0));
        let expected = "1 more call of grep, 3 more calls of read_file, of which 3 failed";
        assert_eq!(calls.folded_words().as_deref(), Some(expected));
    }

    #[test]
    fn a_phase_that_opens_again_keeps_its_place() {
        let mut calls = Calls::default();
        calls.join_phase("Scan", StepId::new(1));
        calls.leave_phase("Scan", StepId::new(1), Ending::Fine);
        calls.join_phase("Fix", StepId::new(2));
        calls.join_phase("Scan", StepId::new(3));
        let phases = calls.phases().iter();
        let phases: Vec<_> =
            phases.map(|it| format!("{}: {}", it.title, it.counts.words())).collect();
        assert_eq!(phases, ["Scan: 1 done · 1 running", "Fix: 1 running"]);
    }
}
