use crate::{
    call::output::ToolError,
    events::{Outcome, RunError, StepFailure, StepId},
    run::state::Run,
};

/// Why a step has no output, and what the model is told instead.
pub(crate) struct StepError {
    pub(crate) failure: StepFailure,
    pub(crate) message: String,
}

impl From<ToolError> for StepError {
    fn from(error: ToolError) -> Self {
        Self { failure: StepFailure::Failed, message: error.message }
    }
}

impl StepError {
    pub(crate) fn paused() -> Self {
        Self {
            failure: StepFailure::Paused,
            message: "this call waits for the run's caller".into(),
        }
    }

    /// The error of a step that was interrupted by the end of the run.
    pub(crate) fn stopped(run: &Run, step_id: StepId) -> Self {
        let failure = match run.stopped() {
            Outcome::Failed(RunError::Limit(_)) => StepFailure::Limit,
            _ if run.was_waiting_for_approval(step_id) => StepFailure::NeedsApproval,
            _ => StepFailure::Cancelled,
        };
        Self { failure, message: "the run was stopped before this call finished".into() }
    }
}
