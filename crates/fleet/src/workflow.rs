//! The one workflow and the one activity, as Temporal knows them.

#![expect(unreachable_pub, reason = "the SDK's macros write public items")]

use std::{sync::Arc, time::Duration};

use futures_util::future::BoxFuture;
use llm_do_host::project::events::RunId;
use serde::{Deserialize, Serialize};
use temporalio_client::RetryPolicy;
use temporalio_macros::{activities, workflow, workflow_methods};
use temporalio_sdk::{
    ActivityOptions, SyncWorkflowContext, WorkflowContext, WorkflowResult,
    activities::{ActivityContext, ActivityError},
};

/// All that Temporal keeps of a task.
#[derive(Clone, Serialize, Deserialize)]
pub struct Ticket {
    pub(crate) task: RunId,
    /// A worker that is silent for this long has lost the task.
    pub(crate) timeout_s: u64,
}

/// The type of the failure of a task that no worker will run as it is.
pub(crate) const REFUSED: &str = "llm-do-refused";

type Attempt = BoxFuture<'static, Result<(), ActivityError>>;

/// Holds a worker's way to make one attempt at a task.
pub struct Activities(pub(crate) Box<dyn Fn(ActivityContext, Ticket) -> Attempt + Send + Sync>);

#[activities]
impl Activities {
    #[activity(name = "llm-do-run")]
    pub async fn run(
        self: Arc<Self>,
        context: ActivityContext,
        ticket: Ticket,
    ) -> Result<(), ActivityError> {
        (self.0)(context, ticket).await
    }
}

/// A task that has lost this many workers is probably what crashes them.
const MAX_ATTEMPTS: u32 = 50;
/// Temporal requires a limit on an attempt. It is set high, since the heartbeat detects a lost
/// worker and `--timeout` limits a run.
const LONGEST_ATTEMPT: Duration = Duration::from_secs(365 * 24 * 3600);

/// Runs the activity until the task has ended or waits for an approval, and then ends. An answer starts
/// a new workflow with the same id, so a task that waits costs nothing, and no history grows.
#[workflow]
#[derive(Default)]
pub struct TaskWorkflow {
    /// An answer has come while the activity that asked for it was still ending.
    is_woken: bool,
}

#[workflow_methods]
impl TaskWorkflow {
    #[run(name = "llm-do-task")]
    pub async fn run(context: &mut WorkflowContext<Self>, ticket: Ticket) -> WorkflowResult<()> {
        loop {
            context.state_mut(|workflow| workflow.is_woken = false);
            let retries = RetryPolicy::builder()
                .maximum_attempts(MAX_ATTEMPTS)
                .maximum_interval(Duration::from_secs(10))
                .build();
            let options = ActivityOptions::with_start_to_close_timeout(LONGEST_ATTEMPT)
                .heartbeat_timeout(Duration::from_secs(ticket.timeout_s));
            context
                .execute_activity(
                    Activities::run,
                    ticket.clone(),
                    options.retry_policy(retries).build(),
                )
                .await?;
            if !context.state(|workflow| workflow.is_woken) {
                return Ok(());
            }
        }
    }

    #[signal]
    pub fn wake(&mut self, _: &mut SyncWorkflowContext<Self>) {
        self.is_woken = true;
    }
}
