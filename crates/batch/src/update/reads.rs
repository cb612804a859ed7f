//! Finds out from a task's events what it reads.
//!
//! The files are looked at when the task has ended, which may be days after a read. So a file that has
//! been written since is recorded as changed already.

use std::{
    collections::{BTreeMap, BTreeSet, HashMap},
    path::PathBuf,
};

use llm_do_host::project::{
    RuntimeEvent,
    events::{AgentEvent, EventKind, StepId, ToolKind},
};
use serde_json::Value;

use super::files::{CHANGED, Files, Reads, Seen};

/// The kernel stamps files by a coarse clock, which may be this far behind that of the events.
const FILE_CLOCK_LAG_MS: u64 = 10;

#[derive(Default)]
pub(crate) struct ReadWatch {
    /// When each file was first read.
    paths: BTreeMap<String, u64>,
    /// The newest run's calls of `read_file` that have not ended.
    reading: HashMap<StepId, String>,
    /// The paths at which `read_file` has found a file.
    found: BTreeSet<String>,
    /// The newest run's read-only calls that may read any file, and when they began.
    open_ended: BTreeMap<StepId, u64>,
    /// When the first such call of an earlier run began.
    read_any_at: Option<u64>,
    written: BTreeSet<PathBuf>,
    first_effect_at: Option<u64>,
}

impl ReadWatch {
    pub(crate) fn apply(&mut self, event: &RuntimeEvent) {
        let now = event.timestamp_ms;
        let EventKind::Agent { scope, event } = &event.kind else {
            if matches!(event.kind, EventKind::RunStarted { .. }) {
                self.end_run();
            }
            return;
        };
        if event.starts_side_effect() {
            self.first_effect_at.get_or_insert(now);
        }
        match event {
            AgentEvent::StepStarted { step_id, call, .. } => {
                let read = call.args["path"].as_str().filter(|_| call.name == "read_file");
                self.reading.extend(read.map(|path| (*step_id, path.into())));
                let attached = call.args["attachments"].as_array().into_iter().flatten();
                self.note(read.into_iter().chain(attached.filter_map(Value::as_str)), now);
            }
            AgentEvent::StepFinished { step_id, result, .. } => {
                self.found.extend(self.reading.remove(step_id).filter(|_| !result.is_error));
            }
            AgentEvent::Instructed { files, .. } => {
                self.note(files.iter().map(String::as_str), now);
            }
            AgentEvent::FileTargeted { path, .. } => drop(self.written.insert(path.into())),
            AgentEvent::ToolExecuting { step_id, tool, kind, read_only: true, .. }
                if matches!(kind, ToolKind::Function | ToolKind::FileSearch)
                    && !["read_file", "web_fetch"].contains(&tool.as_str()) =>
            {
                self.open_ended.insert(*step_id, now);
            }
            // The call of an agent reads nothing itself.
            AgentEvent::Started { .. } => {
                self.open_ended.retain(|step_id, _| Some(*step_id) != scope.parent_step_id);
            }
            _ => {}
        }
    }

    fn note<'a>(&mut self, paths: impl Iterator<Item = &'a str>, now: u64) {
        for path in paths {
            self.paths.entry(path.into()).or_insert(now);
        }
    }

    fn end_run(&mut self) {
        let first = std::mem::take(&mut self.open_ended).into_values().min();
        self.read_any_at = self.read_any_at.or(first);
        self.reading.clear();
    }

    /// What the task may have changed itself is left out, or its row would never be up to date.
    pub(crate) fn finish(mut self, files: &Files) -> Reads {
        self.end_run();
        let mut reads = Reads::default();
        for (path, &read_at) in &self.paths {
            let seen = files.of_path(path);
            let is_gone = self.found.contains(path) && seen.modified.is_none();
            let is_own_work = self.first_effect_at.is_some_and(|at| {
                is_gone
                    || seen.is_written_since(own_work_from(read_at, at))
                    || files.is_among(path, &self.written)
            });
            if !is_own_work {
                let digest = if is_gone { CHANGED.into() } else { as_read(&seen, read_at) };
                reads.files.insert(path.clone(), digest);
            }
        }
        let read_any_at = self.read_any_at.filter(|_| self.first_effect_at.is_none());
        reads.folder = read_any_at.map(|at| as_read(files.of_folders(), at));
        reads
    }
}

/// The earliest time of a file that the task may have written itself. The allowance for the file
/// clock does not reach back to before the read, or a file saved just before would go unwatched.
fn own_work_from(read_at: u64, first_effect_at: u64) -> u64 {
    (read_at + 1).clamp(first_effect_at.saturating_sub(FILE_CLOCK_LAG_MS), first_effect_at)
}

fn as_read(seen: &Seen, read_at: u64) -> String {
    if seen.is_written_since(read_at + 1) { CHANGED.into() } else { seen.digest.clone() }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_file_from_before_both_the_read_and_the_effect_is_not_the_tasks_own_work() {
        assert_eq!(own_work_from(500, 1000), 990);
        assert_eq!(own_work_from(997, 1000), 998);
        assert_eq!(own_work_from(2000, 1000), 1000);
    }
}
