//! What all displays say alike about scripts and workflows: a phase's counts, log lines, a script's
//! code and a workflow's question.

use serde_json::Value;

use crate::{clean, preview::one_line, timeline::Ending, width::clip};

const HEADING_COLUMNS: usize = 80;
const LOG_COLUMNS: usize = 500;

/// How the steps of a phase stand.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Counts {
    /// Those that have succeeded in earlier runs of the task, where these are known.
    pub(crate) done_before: u64,
    pub(crate) done: u64,
    running: u64,
    failed: u64,
    waiting: u64,
    unfinished: u64,
}

impl Counts {
    pub(crate) fn begin(&mut self) {
        self.running += 1;
    }

    pub(crate) fn end(&mut self, ending: Ending) {
        self.running = self.running.saturating_sub(1);
        match ending {
            Ending::Fine => self.done += 1,
            Ending::Failed => self.failed += 1,
            Ending::Waiting => self.waiting += 1,
            Ending::Unfinished => self.unfinished += 1,
        }
    }

    /// The counts of a run that has ended without closing its steps.
    #[must_use]
    pub fn stopped(self) -> Self {
        Self { running: 0, unfinished: self.unfinished + self.running, ..self }
    }

    /// How the phase has ended, or `None` while a step runs. A later step opens it again.
    pub fn ending(&self) -> Option<Ending> {
        match self {
            Self { running: 1.., .. } => None,
            Self { waiting: 1.., .. } => Some(Ending::Waiting),
            Self { unfinished: 1.., .. } => Some(Ending::Unfinished),
            Self { failed: 1.., .. } => Some(Ending::Failed),
            _ => Some(Ending::Fine),
        }
    }

    /// Such as `12 done · 4 running · 1 failed`.
    pub fn words(&self) -> String {
        let parts = [
            (self.done, "done"),
            (self.running, "running"),
            (self.failed, "failed"),
            (self.waiting + self.unfinished, "unfinished"),
            (self.done_before, "done earlier"),
        ];
        let parts = parts.iter().filter(|(count, _)| *count > 0);
        parts.map(|(count, word)| format!("{count} {word}")).collect::<Vec<_>>().join(" · ")
    }
}

/// A phase or a label on one clean line, unless nothing is left of it.
pub fn heading(text: Option<&str>) -> Option<String> {
    Some(one_line(text?, HEADING_COLUMNS)).filter(|line| !line.is_empty())
}

/// The clean lines of what a workflow has logged.
pub(crate) fn log_lines(message: &str) -> Vec<String> {
    let text = clean(message);
    let lines = text.lines().filter(|line| !line.trim().is_empty());
    lines.map(|line| clip(line, LOG_COLUMNS)).collect()
}

/// The code of a call of `run_script`.
pub fn script_in<'a>(tool: &str, args: &'a Value) -> Option<&'a str> {
    only_text(args, "code").filter(|_| tool == "run_script")
}

/// What code asks a person with `approve(reason)`.
pub fn reason_in<'a>(tool: &str, args: &'a Value) -> Option<&'a str> {
    only_text(args, "reason").filter(|_| tool == llm_do_ui_adapter::APPROVE_TOOL)
}

/// A call with any other argument is shown as all calls are, so that nothing of it is hidden.
fn only_text<'a>(args: &'a Value, name: &str) -> Option<&'a str> {
    args.as_object().filter(|args| args.len() == 1)?.get(name)?.as_str()
}

/// An approval's description with `words` in place of the call's JSON, if it begins with that. What
/// follows it, such as a hook's reason, stays.
pub fn reworded(description: &str, tool: &str, args: &Value, words: &str) -> String {
    // A call that nobody could be asked about is described by its arguments alone.
    let unnamed = description.strip_prefix(&format!("{tool} ")).unwrap_or(description);
    match unnamed.strip_prefix(&args.to_string()) {
        Some(rest) => format!("{words}{rest}"),
        None => description.to_owned(),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn counts(endings: &[Ending], running: usize) -> Counts {
        let mut counts = Counts::default();
        for _ in 0..endings.len() + running {
            counts.begin();
        }
        for &ending in endings {
            counts.end(ending);
        }
        counts
    }

    #[test]
    fn a_phase_ends_as_the_step_that_most_needs_attention() {
        use Ending::{Failed, Fine, Unfinished, Waiting};
        assert_eq!(counts(&[Fine, Failed], 1).ending(), None);
        assert_eq!(counts(&[Unfinished, Waiting, Failed], 0).ending(), Some(Waiting));
        assert_eq!(counts(&[Failed, Unfinished], 0).ending(), Some(Unfinished));
        assert_eq!(counts(&[Failed, Fine], 0).ending(), Some(Failed));
        assert_eq!(counts(&[Fine], 0).ending(), Some(Fine));
    }

    #[test]
    fn nothing_runs_in_a_run_that_was_killed() {
        let counts = counts(&[Ending::Fine], 2);
        assert_eq!(counts.words(), "1 done · 2 running");
        assert_eq!(counts.stopped().words(), "1 done · 2 unfinished");
    }

    #[test]
    fn a_heading_of_control_characters_alone_is_none() {
        assert_eq!(heading(Some("\x1b[2J \n")), None);
        assert_eq!(heading(Some("a\x1b[31m\nb")).as_deref(), Some("a b"));
    }

    #[test]
    fn a_call_with_more_than_a_reason_is_no_plain_question() {
        assert_eq!(reason_in("approve()", &json!({ "reason": "Pay?" })), Some("Pay?"));
        assert_eq!(reason_in("approve()", &json!({ "reason": "Pay?", "sum": 9 })), None);
        assert_eq!(reason_in("approve", &json!({ "reason": "Pay?" })), None);
    }

    #[test]
    fn a_hooks_reason_outlasts_the_rewording() {
        let args = json!({ "reason": "Pay?" });
        let description = r#"approve {"reason":"Pay?"} (a hook asks: why)"#;
        assert_eq!(reworded(description, "approve", &args, "Pay?"), "Pay? (a hook asks: why)");
        assert_eq!(reworded("its own words", "approve", &args, "Pay?"), "its own words");
    }
}
