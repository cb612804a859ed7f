//! What a step's code does by itself, outside any step of its own, such as a mail that Python sends.
//!
//! Resumed code runs again from its start, and would do that again. So the first such effect goes on
//! record, and a resume then asks. For a rerun, `reuse::calls` decides.

use crate::{
    agent::tool::ToolContext,
    call::{output::ToolError, spec::ToolSpec},
    events::{Reason, RunNote},
    history::{child::ChildState, record::OwnEffect},
};

/// Why code that has had `own_effect` in an earlier run may not run again unasked.
pub(super) fn doubt(
    own_effect: Option<&OwnEffect>,
    spec: &ToolSpec,
    repeats_effects: bool,
) -> Option<Reason> {
    Some(match own_effect.filter(|_| !repeats_effects && !spec.is_repeatable())? {
        OwnEffect::Seen(what) => Reason::OwnEffect(what.to_string()),
        OwnEffect::Unknown => Reason::Code(spec.name().into()),
    })
}

impl ToolContext {
    /// Stores that the step's code has an effect of its own, which `what` describes.
    ///
    /// # Errors
    ///
    /// The note may not have been stored, so the effect must not happen.
    #[doc(hidden)]
    pub async fn note_own_effect(&self, what: String) -> Result<(), ToolError> {
        let what = self.emitter.secrets().masked(what);
        let note = RunNote::OwnEffect { step_id: self.step_id, what };
        if self.ended.is_cancelled() || self.emitter.emit_and_confirm(note.into()).await.is_err() {
            return Err(ToolError::new("the run was stopped"));
        }
        Ok(())
    }

    /// Whether the step has ended only to wait for an answer.
    #[doc(hidden)]
    pub fn is_paused(&self) -> bool {
        self.paused.is_cancelled()
    }

    /// Whether the step's code has made calls, in this run or an earlier one. A resume enters such code
    /// again, and no other tool that has side effects.
    #[doc(hidden)]
    pub fn has_made_calls(&self) -> bool {
        match &*self.child_state() {
            ChildState::Untouched(record) => record.has_steps(),
            ChildState::Agent | ChildState::CodeCalls => true,
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn spec() -> ToolSpec {
        ToolSpec::new("main", "", json!({})).watched()
    }

    fn mail() -> OwnEffect {
        OwnEffect::Seen("a mail".into())
    }

    #[test]
    fn code_that_nobody_has_watched_asks() {
        let reason = doubt(Some(&OwnEffect::Unknown), &spec(), false);
        assert_eq!(reason, Some(Reason::Code("main".into())));
    }

    #[test]
    fn only_code_that_has_had_an_effect_asks() {
        assert_eq!(doubt(Some(&mail()), &spec(), false), Some(Reason::OwnEffect("a mail".into())));
        assert_eq!(doubt(None, &spec(), false), None);
    }

    #[test]
    fn the_user_or_the_author_can_accept_a_repeat() {
        assert_eq!(doubt(Some(&mail()), &spec(), true), None);
        assert_eq!(doubt(Some(&mail()), &spec().repeatable(), false), None);
        assert_eq!(doubt(Some(&mail()), &spec().declared_read_only(), false), None);
    }
}
