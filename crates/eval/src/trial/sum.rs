//! Adds up the turns of a conversation to one trial.

use llm_do_host::project::journal::digest;
use serde_json::Value;

use super::turn::Played;
use crate::{
    case_report::shown_input,
    trial_report::{Trial, TurnReport},
};

impl Played {
    pub(super) fn add(&mut self, next: Self) {
        self.trial.add(next.trial);
        self.trace.add(next.trace);
        self.run_id = next.run_id;
        self.unexecuted_tool = self.unexecuted_tool.take().or(next.unexecuted_tool);
    }
}

impl Trial {
    /// Makes it the turn `number` of a conversation.
    pub(super) fn note_turn(&mut self, input: &Value, number: usize) {
        for check in &mut self.checks {
            check.turn = Some(number);
        }
        self.conversation = vec![TurnReport {
            input: shown_input(input).clone(),
            output: self.output.clone(),
            run_id: self.run_id.clone(),
            replies_digest: self.replies_digest.clone(),
            original: self.original(),
        }];
    }

    /// The answer and the run become those of the `next` turn, and all else is summed.
    fn add(&mut self, next: Self) {
        let replies = [self.replies_digest.take(), next.replies_digest].into_iter().flatten();
        self.replies_digest = Some(digest(replies.collect::<String>().as_bytes())[..16].into());
        self.origin_run_id = self.origin().cloned();
        self.run_id = next.run_id;
        self.output = next.output;
        self.error = next.error;
        self.is_waiting = next.is_waiting;
        self.is_lost = next.is_lost;
        self.answered_by = next.answered_by.or(self.answered_by.take());
        self.status = self.status.max(next.status);
        self.has_effects = self.has_effects.max(next.has_effects);
        self.checks.extend(next.checks);
        self.measures.extend(next.measures);
        self.conversation.extend(next.conversation);
        for warning in next.warnings {
            if !self.warnings.contains(&warning) {
                self.warnings.push(warning);
            }
        }
        self.fallback_models.extend(next.fallback_models);
        self.usage += next.usage;
        self.turns += next.turns;
        self.duration_ms += next.duration_ms;
        self.judge_run_ids.extend(next.judge_run_ids);
        self.judge_digests.extend(next.judge_digests);
        self.judge_usage += next.judge_usage;
        self.judge_fallback_models.extend(next.judge_fallback_models);
        if let (Some(reuse), Some(next)) = (&mut self.reuse, next.reuse) {
            reuse.add(next);
        }
    }
}
