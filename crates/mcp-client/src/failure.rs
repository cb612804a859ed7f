//! Why a server gave no result, and whether it may have done the work all the same.

use llm_do_runtime::ToolError;

pub(crate) enum Failure {
    /// The server's own error, or a fault in its answer. It does not name the server.
    Reported(ToolError),
    /// The server has not acted on the request.
    NotDone(ToolError),
    /// The server got the request, or may have, and its result did not arrive.
    Lost(ToolError),
}

impl Failure {
    /// The error of a tool's call.
    pub(crate) fn of_call(self) -> ToolError {
        match self {
            Self::Reported(error) | Self::NotDone(error) => error,
            Self::Lost(error) => ToolError::unknown_outcome(error),
        }
    }

    /// The same failure, of a request that follows work which the server has begun.
    pub(crate) fn while_under_way(self) -> Self {
        Self::Lost(self.into())
    }
}

/// For a request that has no side effect.
impl From<Failure> for ToolError {
    fn from(failure: Failure) -> Self {
        match failure {
            Failure::Reported(error) | Failure::NotDone(error) | Failure::Lost(error) => error,
        }
    }
}
