//! The connection to Temporal, and the one workflow.

use std::time::Duration;

use llm_do_host::project::{
    events::RunId,
    runtime::{environment::variable, network::root_cause},
};
use serde::{Deserialize, Serialize};
use temporalio_client::{
    Client, ClientOptions, ClientTlsOptions, Connection, ConnectionOptions, RetryPolicy,
    TlsOptions, Url, WorkflowStartOptions,
    errors::{WorkflowGetResultError, WorkflowStartError},
    tonic::{Code, Request},
};
use temporalio_common::protos::temporal::api::workflowservice::v1::DescribeNamespaceRequest;
use tokio::time::{Instant, sleep, timeout};

pub(crate) use self::workflow::TaskWorkflow;
use crate::bucket::{OUTAGE_TIMEOUT, PROBE_TIMEOUT};

const DEFAULT_TIMEOUT_S: u64 = 20;
const RETRY_PAUSE: Duration = Duration::from_millis(500);

/// All that Temporal keeps of a task.
#[derive(Clone, Serialize, Deserialize)]
#[expect(unreachable_pub, reason = "the SDK's macros put it in public traits")]
pub struct Ticket {
    pub(crate) task: RunId,
    /// A worker that is silent for this long has lost the task.
    timeout_s: u64,
}

#[expect(unreachable_pub, reason = "the SDK's macros write public items")]
mod workflow {
    use temporalio_macros::{workflow, workflow_methods};
    use temporalio_sdk::{ActivityOptions, SyncWorkflowContext, WorkflowContext, WorkflowResult};

    use super::{Duration, RetryPolicy, Ticket};
    use crate::worker::Activities;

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
        pub async fn run(
            context: &mut WorkflowContext<Self>,
            ticket: Ticket,
        ) -> WorkflowResult<()> {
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
}

/// How a task's workflow has closed.
pub(crate) enum Closed {
    Completed,
    Cancelled,
    Failed(String),
}

#[derive(Clone)]
pub(crate) struct Temporal {
    pub(crate) client: Client,
    pub(crate) address: String,
    pub(crate) queue: String,
    timeout_s: u64,
}

/// The bytes in `NAME_DATA`, or in the file that `NAME_PATH` names.
fn pem(name: &str) -> Result<Option<Vec<u8>>, String> {
    match (variable(&format!("{name}_DATA")), variable(&format!("{name}_PATH"))) {
        (Some(text), _) => Ok(Some(text.into())),
        (None, Some(path)) => std::fs::read(&path)
            .map(Some)
            .map_err(|error| format!("{name}_PATH: cannot read {path}: {error}")),
        (None, None) => Ok(None),
    }
}

/// The SDK's own reader of these variables would bring in a crate under the MPL.
fn options(address: &str) -> Result<ConnectionOptions, String> {
    let (key, authority, domain) = (
        variable("TEMPORAL_API_KEY"),
        pem("TEMPORAL_TLS_SERVER_CA_CERT")?,
        variable("TEMPORAL_TLS_SERVER_NAME"),
    );
    let identity = match (pem("TEMPORAL_TLS_CLIENT_CERT")?, pem("TEMPORAL_TLS_CLIENT_KEY")?) {
        (Some(certificate), Some(key)) => Some(
            ClientTlsOptions::builder().client_cert(certificate).client_private_key(key).build(),
        ),
        (None, None) => None,
        _ => return Err(
            "set both TEMPORAL_TLS_CLIENT_CERT_PATH and TEMPORAL_TLS_CLIENT_KEY_PATH, or neither"
                .into(),
        ),
    };
    let uses_tls = match variable("TEMPORAL_TLS").map(|value| value.to_lowercase()).as_deref() {
        Some("1" | "true") => true,
        Some("0" | "false") => false,
        Some(other) => return Err(format!("TEMPORAL_TLS must be true or false, and is `{other}`")),
        None => {
            key.is_some()
                || authority.is_some()
                || domain.is_some()
                || identity.is_some()
                || address.starts_with("https://")
        }
    };
    let target = format!(
        "{}://{}",
        if uses_tls { "https" } else { "http" },
        address.rsplit("://").next().unwrap_or(address)
    );
    let target = Url::parse(&target)
        .map_err(|error| format!("TEMPORAL_ADDRESS must look like host:7233: {error}"))?;
    let tls = TlsOptions::builder()
        .maybe_server_root_ca_cert(authority)
        .maybe_domain(domain)
        .maybe_client_tls_options(identity)
        .build();
    let header = |(name, value): (std::ffi::OsString, std::ffi::OsString)| {
        Some((
            name.to_str()?.strip_prefix("TEMPORAL_GRPC_META_")?.to_lowercase().replace('_', "-"),
            value.into_string().ok()?,
        ))
    };
    let options = ConnectionOptions::new(target)
        .identity(format!("llm-do-{}", std::process::id()))
        .dns_load_balancing(None);
    Ok(options
        .maybe_api_key(key)
        .maybe_tls_options(uses_tls.then_some(tls))
        .headers(std::env::vars_os().filter_map(header).collect())
        .build())
}

fn workflow_id(task: &RunId) -> String {
    format!("llm-do-{task}")
}

impl Temporal {
    /// Connects as Temporal's usual variables say.
    pub(crate) async fn connect() -> Result<Self, String> {
        let setting = |name, usual: &str| variable(name).unwrap_or_else(|| usual.into());
        let (address, namespace) = (
            setting("TEMPORAL_ADDRESS", "localhost:7233"),
            setting("TEMPORAL_NAMESPACE", "default"),
        );
        let timeout_s = variable("LLM_DO_FLEET_TIMEOUT_S")
            .map_or(Some(DEFAULT_TIMEOUT_S), |text| {
                text.parse().ok().filter(|seconds| (2..=3600).contains(seconds))
            });
        let timeout_s =
            timeout_s.ok_or("LLM_DO_FLEET_TIMEOUT_S must be a number of seconds from 2 to 3600")?;
        let cannot = |why: String| format!("cannot use Temporal at {address}: {why}");
        let unreachable =
            |why: String| cannot(format!("{why}; check that it is up, and TEMPORAL_ADDRESS"));
        let connection = timeout(PROBE_TIMEOUT, Connection::connect(options(&address)?)).await;
        let connection = connection
            .map_err(|_| unreachable("it does not answer".into()))?
            .map_err(|error| unreachable(root_cause(&error)))?;
        let client = Client::new(connection, ClientOptions::new(namespace).build())
            .map_err(|error| cannot(error.to_string()))?;
        let temporal = Self {
            client,
            address: address.clone(),
            queue: setting("TEMPORAL_TASK_QUEUE", "llm-do"),
            timeout_s,
        };
        temporal.check().await.map(|()| temporal).map_err(cannot)
    }

    /// Checks that the namespace is reachable.
    pub(crate) async fn check(&self) -> Result<(), String> {
        let request = DescribeNamespaceRequest {
            namespace: self.client.options().namespace.clone(),
            ..Default::default()
        };
        let mut service = self.client.connection().workflow_service();
        match timeout(PROBE_TIMEOUT, service.describe_namespace(Request::new(request))).await {
            Ok(Ok(_)) => Ok(()),
            Ok(Err(status)) if status.code() == Code::NotFound => {
                Err(format!("{} Check TEMPORAL_NAMESPACE", status.message()))
            }
            Ok(Err(status)) => Err(status.message().into()),
            Err(_) => Err("it does not answer".into()),
        }
    }

    /// Asks a worker on `queue` to look at the task, and resume it if there is anything to do. This
    /// is always safe to repeat.
    pub(crate) async fn wake(&self, task: &RunId, queue: &str) -> Result<(), String> {
        let (ticket, deadline) = (
            Ticket { task: task.clone(), timeout_s: self.timeout_s },
            Instant::now() + OUTAGE_TIMEOUT,
        );
        // Temporal allows a workflow task two minutes at most.
        let options = || {
            WorkflowStartOptions::new(queue, workflow_id(task))
                .task_timeout(Duration::from_secs(self.timeout_s.min(10)))
                .build()
        };
        loop {
            let mut started = self
                .client
                .start_workflow(TaskWorkflow::run, ticket.clone(), options())
                .await
                .map(drop);
            if matches!(started, Err(WorkflowStartError::AlreadyStarted { .. })) {
                started = self
                    .client
                    .signal_with_start_workflow(
                        TaskWorkflow::run,
                        ticket.clone(),
                        TaskWorkflow::wake,
                        (),
                        options(),
                    )
                    .await
                    .map(drop);
            }
            match started {
                Ok(()) => return Ok(()),
                Err(WorkflowStartError::Rpc(status))
                    if Instant::now() < deadline
                        && !matches!(
                            status.code(),
                            Code::InvalidArgument | Code::PermissionDenied | Code::Unauthenticated
                        ) =>
                {
                    sleep(RETRY_PAUSE).await;
                }
                Err(error) => {
                    return Err(format!(
                        "cannot use Temporal at {}: {}",
                        self.address,
                        root_cause(&error)
                    ));
                }
            }
        }
    }

    /// Waits until the task's workflow has closed, even while Temporal is unavailable.
    pub(crate) async fn closed(self, task: RunId) -> Closed {
        let handle = self.client.get_workflow_handle::<TaskWorkflow>(workflow_id(&task));
        loop {
            match handle.get_result(Default::default()).await {
                // A workflow that Temporal has lost is started again, since the store says that the
                // task is unfinished.
                Ok(()) | Err(WorkflowGetResultError::NotFound(_)) => return Closed::Completed,
                Err(
                    WorkflowGetResultError::Cancelled { .. }
                    | WorkflowGetResultError::Terminated { .. },
                ) => return Closed::Cancelled,
                Err(error @ WorkflowGetResultError::Failed(_)) => {
                    return Closed::Failed(root_cause(&error));
                }
                Err(_) => sleep(RETRY_PAUSE).await,
            }
        }
    }
}
