//! What a timeline has to do with reruns: the names by which a step is chosen, and what was reused.

use llm_do_ui_adapter::{RunId, StepId, UiAgentEvent};

use super::Timeline;
use crate::{
    preview::{duration, usage_words},
    reuse::{Reuse, source_word},
    short_id,
};

const NOT_REUSED: &str = "Not reused";

impl Timeline {
    /// A timeline that ends with the task of these runs, and may begin with earlier turns.
    pub fn of_task(runs: Vec<RunId>) -> Self {
        Self { task: Some(runs), ..Self::default() }
    }

    pub(super) fn is_of_task(&self, run: &str) -> bool {
        self.task.as_ref().is_none_or(|runs| runs.iter().any(|own| own.as_str() == run))
    }

    /// Whether it begins with runs of other tasks, whose steps have no [name](Self::name_of) here.
    pub fn has_earlier_turns(&self) -> bool {
        self.run_ids.iter().any(|run| !self.is_of_task(run))
    }

    /// What a rerun of the task calls this span: `s3`, `m2`, or `5f0c1a2b:s3` if it has several runs.
    pub fn name_of(&self, index: usize) -> Option<String> {
        let (id, run) = (self.spans.get(index)?.id?, self.run_of(index));
        let runs = self.task.as_ref().map_or(self.runs.len(), Vec::len);
        self.is_of_task(run).then(|| match runs {
            1 => id.to_string(),
            _ => format!("{}:{id}", short_id(&run.into())),
        })
    }

    /// What the task has reused.
    pub fn reuse(&self) -> &Reuse {
        &self.reuse
    }

    pub(super) fn push_reuse(&mut self, under: Option<StepId>, event: &UiAgentEvent) -> Option<()> {
        match event {
            UiAgentEvent::ReplyReused { saved, saved_ms } => {
                let span = &mut self.spans[*self.requests.get(&under)?];
                let words: Vec<_> =
                    usage_words(saved).into_iter().chain([duration(*saved_ms)]).collect();
                span.reuse = Some("reused");
                span.add_text("Saved", &words.join(" · "));
            }
            UiAgentEvent::CallReused { step_id, source, .. } => {
                self.spans[*self.steps.get(step_id)?].reuse = Some(source_word(*source));
            }
            UiAgentEvent::NotReused { step_id: Some(step_id), reason } => {
                self.spans[*self.steps.get(step_id)?].add_text(NOT_REUSED, reason);
            }
            UiAgentEvent::NotReused { reason, .. } => {
                self.reasons.insert(under, reason.clone());
            }
            _ => {}
        }
        Some(())
    }

    /// The reason comes ahead of the request that it is for.
    pub(super) fn explain_request(&mut self, under: Option<StepId>, request: usize) {
        if let Some(reason) = self.reasons.remove(&under) {
            self.spans[request].add_text(NOT_REUSED, &reason);
        }
    }
}
