//! The spans of scripts and workflows: phases, log lines, and which of many calls a short list shows.

use std::collections::{HashMap, HashSet};

use super::{Ending, Kind, Timeline};
use crate::code::{Counts, log_lines};

/// What a timeline keeps about code, apart from its spans.
#[derive(Default)]
pub(super) struct CodeSpans {
    /// The phases of the newest run, by the span of their workflow's step and their title.
    phases: HashMap<(usize, String), usize>,
    /// How many steps of a phase the task's earlier runs have finished, by the label of the
    /// workflow's step and the phase's title. A resumed run has no events for those steps.
    done_before: HashMap<(String, String), u64>,
    /// The steps whose progress is a workflow's log.
    pub(super) with_log: HashSet<usize>,
}

impl CodeSpans {
    /// A new input begins a new task.
    pub(super) fn forget_earlier_runs(&mut self) {
        self.done_before.clear();
    }
}

impl Timeline {
    /// The span that a new call of the step `code` goes under.
    pub(super) fn place_call(&mut self, code: usize, phase: Option<String>) -> usize {
        if !std::mem::replace(&mut self.spans[code].has_calls, true) {
            self.begin_nested_log(code);
        }
        let Some(title) = phase else { return code };
        let phase = match self.code.phases.get(&(code, title.clone())) {
            Some(&phase) => phase,
            None => self.add_phase(code, title),
        };
        let span = &mut self.spans[phase];
        span.counts.get_or_insert_default().begin();
        span.end_ms = None;
        span.ending = Ending::Unfinished;
        phase
    }

    fn add_phase(&mut self, code: usize, title: String) -> usize {
        let phase = self.add(Some(code), Kind::Phase, &title);
        let mut counts = Counts::default();
        let key = (self.spans[code].label.clone(), title.clone());
        counts.done_before = self.code.done_before.remove(&key).unwrap_or_default();
        self.spans[phase].counts = Some(counts);
        self.spans[phase].has_calls = true;
        self.code.phases.insert((code, title), phase);
        phase
    }

    /// Counts a step that has ended in its phase, if it has one.
    pub(super) fn leave_phase(&mut self, step: usize, ending: Ending) -> Option<()> {
        let phase = self.spans[step].parent?;
        let counts = self.spans[phase].counts.as_mut()?;
        counts.end(ending);
        let ending = counts.ending()?;
        self.end(phase, ending);
        Some(())
    }

    /// Keeps the counts of the workflows that the next run may go on with.
    pub(super) fn carry_phases_over(&mut self) {
        for ((code, title), phase) in self.code.phases.drain() {
            let (workflow, counts) = (&self.spans[code], self.spans[phase].counts);
            if let Some(counts) = counts.filter(|_| workflow.ending != Ending::Fine) {
                let key = (workflow.label.clone(), title);
                self.code.done_before.insert(key, counts.done_before + counts.done);
            }
        }
    }

    pub(super) fn add_log(&mut self, step: usize, message: &str) {
        for line in log_lines(message) {
            let row = self.add(Some(step), Kind::Log, &line);
            let span = self.end(row, Ending::Fine);
            if span.label != line {
                span.add_text("Text", &line);
            }
        }
    }

    /// A workflow that another has called looks like any tool until it makes a call itself.
    fn begin_nested_log(&mut self, step: usize) {
        let mut above = std::iter::successors(self.spans[step].parent, |&at| self.spans[at].parent);
        let caller = above.find(|&at| self.spans[at].kind != Kind::Phase);
        if caller.is_some_and(|caller| self.code.with_log.contains(&caller)) {
            self.code.with_log.insert(step);
            self.add_log(step, &self.spans[step].output.clone());
        }
    }

    /// The rows to leave out so that each script and each phase shows at most `most` of its calls that
    /// have succeeded, of its other calls, and of its log lines. The first of each parent comes with
    /// their number.
    pub fn calls_beyond(&self, most: usize) -> HashMap<usize, Option<usize>> {
        let mut left_out = HashMap::new();
        for parent in self.spans.iter().filter(|span| span.has_calls) {
            let [mut lines, mut fine, mut others] = [0; 3];
            let is_beyond = |&child: &usize| {
                let seen = match &self.spans[child] {
                    span if span.kind == Kind::Phase => return false,
                    span if span.kind == Kind::Log => &mut lines,
                    span if span.ending == Ending::Fine => &mut fine,
                    _ => &mut others,
                };
                *seen += 1;
                *seen > most
            };
            let beyond: Vec<_> = parent.children.iter().copied().filter(is_beyond).collect();
            left_out.extend(beyond.iter().map(|&child| (child, None)));
            left_out.extend(beyond.first().map(|&first| (first, Some(beyond.len()))));
        }
        left_out
    }
}
