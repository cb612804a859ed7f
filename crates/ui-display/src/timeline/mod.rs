//! A run's timeline, as [`terminal`] text and as an [`html`] page.

mod html;
mod terminal;

use llm_do_ui_adapter::{RunId, UiEvent};
use llm_do_ui_state::timeline::{self, Ending, Kind, Span};

use crate::{short_id, summary::REPEAT_EFFECTS};

/// Where a run's time and money went. Give it the events of any earlier runs that the run resumes
/// or continues, and then the run's own. The time between runs is left out.
#[derive(Default)]
pub struct Timeline(timeline::Timeline);

impl Timeline {
    /// A timeline that ends with the task of these runs, and gives the ids of that task's steps.
    pub fn of_task(runs: Vec<RunId>) -> Self {
        Self(timeline::Timeline::of_task(runs))
    }

    /// Takes the next event.
    pub fn push(&mut self, event: &UiEvent) {
        self.0.push(event);
    }

    /// Says that the newest run's calls have been answered or cancelled since it stopped.
    pub fn stop_waiting(&mut self) {
        self.0.stop_waiting();
    }

    /// The span's id and its mark of reuse, such as `s3 recorded`.
    fn tag(&self, index: usize) -> String {
        let mark = self.0.spans()[index].reuse.map(String::from);
        self.0.name_of(index).into_iter().chain(mark).collect::<Vec<_>>().join(" ")
    }

    /// The span's label and, for a phase, its counts.
    fn title(span: &Span) -> String {
        match span.counts {
            Some(counts) => format!("{} · {}", span.label, counts.stopped().words()),
            None => span.label.clone(),
        }
    }

    /// What goes with the rows: whose steps have no id, and what a rerun has reused.
    fn notes(&self, most_reasons: usize) -> Vec<String> {
        let (mut notes, reuse) = (Vec::new(), self.0.reuse());
        if self.0.has_earlier_turns() {
            notes.push("an earlier turn is another task; show its own run for its ids".into());
        }
        notes.extend(reuse.of().map(|run| format!("rerun of {}", short_id(run))));
        notes.extend(reuse.summary(REPEAT_EFFECTS));
        let reasons = reuse.reasons(most_reasons).into_iter();
        notes.extend(reasons.map(|reason| format!("not reused: {reason}")));
        notes
    }
}
