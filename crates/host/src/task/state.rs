//! The states of a task.

use llm_do_project::journal::{RunInfo, Status};

use crate::{error::Loss, remote::Standing};

/// Where a task stands.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum TaskState {
    /// A worker of the fleet will begin it, or go on with it.
    Queued,
    /// A process is running it.
    Running,
    /// It has stopped, and calls wait for an approval.
    Waiting,
    /// It has stopped for another reason, and can be resumed.
    Stopped,
    /// A person has cancelled it for good.
    Cancelled,
    /// A rerun or a batch has given it up, to start it anew.
    Replaced,
    /// It has its answer.
    Done,
    /// Nobody can tell what it has done. It never counts as not begun.
    Unknown(Loss),
}

/// What has been decided about a task as a whole.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Verdicts {
    pub(super) is_cancelled: bool,
    pub(super) is_replaced: bool,
}

impl TaskState {
    /// Whether it is running or queued.
    pub fn is_at_work(&self) -> bool {
        matches!(self, Self::Queued | Self::Running)
    }

    /// The state of a task whose newest run is `newest`.
    pub(super) fn of(newest: &RunInfo, verdicts: Verdicts, standing: Standing) -> Self {
        Self::decide(newest.status, newest.waits_for_approval(), verdicts, standing)
    }

    fn decide(status: Status, waits: bool, verdicts: Verdicts, standing: Standing) -> Self {
        if status == Status::Completed {
            Self::Done
        } else if status == Status::Running {
            Self::Running
        } else if verdicts.is_cancelled {
            Self::Cancelled
        } else if verdicts.is_replaced {
            Self::Replaced
        } else if standing == Standing::Due {
            Self::Queued
        } else if waits {
            Self::Waiting
        } else {
            Self::Stopped
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const CANCELLED: Verdicts = Verdicts { is_cancelled: true, is_replaced: false };

    #[test]
    fn a_cancel_outweighs_a_wait_and_a_queue() {
        let state = TaskState::decide(Status::Paused, true, CANCELLED, Standing::Due);
        assert_eq!(state, TaskState::Cancelled);
    }

    #[test]
    fn an_answer_that_came_before_the_cancel_stands() {
        let state = TaskState::decide(Status::Completed, false, CANCELLED, Standing::Idle);
        assert_eq!(state, TaskState::Done);
    }

    #[test]
    fn a_run_that_ctrl_c_has_stopped_is_not_a_cancelled_task() {
        let state =
            TaskState::decide(Status::Cancelled, false, Verdicts::default(), Standing::Idle);
        assert_eq!(state, TaskState::Stopped);
    }

    #[test]
    fn a_run_that_has_lost_its_worker_is_queued() {
        let state =
            TaskState::decide(Status::Interrupted, false, Verdicts::default(), Standing::Due);
        assert_eq!(state, TaskState::Queued);
    }
}
