//! The connection to Temporal.

use std::{io, sync::Arc, time::Duration};

use llm_do_host::{
    HostError,
    project::{
        events::RunId,
        runtime::{environment::variable, network::root_cause},
    },
};
use temporalio_client::{
    Client, ClientOptions, ClientTlsOptions, Connection, ConnectionOptions, TlsOptions, Url,
    WorkflowExecutionStatus, WorkflowStartOptions,
    errors::{WorkflowGetResultError, WorkflowInteractionError, WorkflowStartError},
    tonic::{Code, Request},
};
use temporalio_common::{
    error::IncomingError, protos::temporal::api::workflowservice::v1::DescribeNamespaceRequest,
};
use tokio::{
    sync::{Mutex, Semaphore},
    time::{Instant, sleep, timeout},
};

use crate::{
    bucket::{OUTAGE_TIMEOUT, PROBE_TIMEOUT},
    workflow::{REFUSED, TaskWorkflow, Ticket},
};

const DEFAULT_TIMEOUT_S: u64 = 20;
const RETRY_PAUSE: Duration = Duration::from_millis(500);
/// Temporal allows a namespace 1,200 long polls at once, which all senders share.
const MAX_LONG_POLLS: usize = 100;
/// How often a workflow is asked about while it has no long poll, at most.
const ASK_EVERY: Duration = Duration::from_secs(1);
/// The least time between two such questions of one process. That makes 200 a second.
const ASKING_GAP: Duration = Duration::from_millis(5);

type Cause = Box<dyn std::error::Error + Send + Sync>;

/// Why Temporal cannot be used.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
#[expect(missing_docs, reason = "each variant's message says what it is")]
pub enum TemporalError {
    #[error("{name}_PATH: cannot read {path}: {cause}")]
    UnreadableFile { name: &'static str, path: String, cause: io::Error },
    #[error("set both TEMPORAL_TLS_CLIENT_CERT_PATH and TEMPORAL_TLS_CLIENT_KEY_PATH, or neither")]
    HalfAnIdentity,
    #[error("TEMPORAL_TLS must be true or false, and is `{0}`")]
    BadTlsSwitch(String),
    #[error("TEMPORAL_ADDRESS must look like host:7233: {0}")]
    BadAddress(Cause),
    #[error("LLM_DO_FLEET_TIMEOUT_S must be a number of seconds from 2 to 3600")]
    BadTimeout,
    #[error(
        "cannot use Temporal at {address}: it does not answer; check that it is up, and TEMPORAL_ADDRESS"
    )]
    Silent { address: String },
    #[error(
        "cannot use Temporal at {address}: {}; check that it is up, and TEMPORAL_ADDRESS",
        root_cause(&**cause)
    )]
    Unreachable { address: String, cause: Cause },
    #[error(
        "cannot use Temporal at {address}: it has no namespace `{namespace}`; check TEMPORAL_NAMESPACE"
    )]
    NoNamespace { address: String, namespace: String },
    #[error("cannot use Temporal at {address}: {}", root_cause(&**cause))]
    Failed { address: String, cause: Cause },
}

impl From<TemporalError> for HostError {
    fn from(error: TemporalError) -> Self {
        Self::Remote(error.into())
    }
}

/// How a task's workflow has closed.
pub(crate) enum Closed {
    Completed,
    Cancelled,
    /// No worker will run the task as it is, for this reason.
    Refused(String),
    Failed(String),
}

impl Closed {
    /// The workflow's failure wraps the activity's, which wraps the worker's own.
    fn of_failure(failure: &IncomingError) -> Self {
        let mut chain = std::iter::successors(Some(failure), |failure| failure.cause());
        let refusal = chain.find(|failure| {
            matches!(failure, IncomingError::Application(own) if own.type_name() == Some(REFUSED))
        });
        match refusal {
            Some(refusal) => Self::Refused(refusal.failure().message.clone()),
            None => Self::Failed(root_cause(failure)),
        }
    }
}

#[derive(Clone)]
pub(crate) struct Temporal {
    pub(crate) client: Client,
    pub(crate) address: String,
    pub(crate) queue: String,
    timeout_s: u64,
    long_polls: Arc<Semaphore>,
    /// Held for the gap between two questions.
    asking: Arc<Mutex<()>>,
}

/// The bytes in `NAME_DATA`, or in the file that `NAME_PATH` names.
fn pem(name: &'static str) -> Result<Option<Vec<u8>>, TemporalError> {
    match (variable(&format!("{name}_DATA")), variable(&format!("{name}_PATH"))) {
        (Some(text), _) => Ok(Some(text.into())),
        (None, Some(path)) => std::fs::read(&path)
            .map(Some)
            .map_err(|cause| TemporalError::UnreadableFile { name, path, cause }),
        (None, None) => Ok(None),
    }
}

/// The SDK's own reader of these variables would bring in a crate under the MPL.
fn options(address: &str) -> Result<ConnectionOptions, TemporalError> {
    let key = variable("TEMPORAL_API_KEY");
    let authority = pem("TEMPORAL_TLS_SERVER_CA_CERT")?;
    let domain = variable("TEMPORAL_TLS_SERVER_NAME");
    let identity = match (pem("TEMPORAL_TLS_CLIENT_CERT")?, pem("TEMPORAL_TLS_CLIENT_KEY")?) {
        (Some(certificate), Some(key)) => Some(
            ClientTlsOptions::builder().client_cert(certificate).client_private_key(key).build(),
        ),
        (None, None) => None,
        _ => return Err(TemporalError::HalfAnIdentity),
    };
    let uses_tls = match variable("TEMPORAL_TLS").map(|value| value.to_lowercase()).as_deref() {
        Some("1" | "true") => true,
        Some("0" | "false") => false,
        Some(other) => return Err(TemporalError::BadTlsSwitch(other.into())),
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
    let target = Url::parse(&target).map_err(|error| TemporalError::BadAddress(error.into()))?;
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
    pub(crate) async fn connect() -> Result<Self, TemporalError> {
        let setting = |name, usual: &str| variable(name).unwrap_or_else(|| usual.into());
        let address = setting("TEMPORAL_ADDRESS", "localhost:7233");
        let namespace = setting("TEMPORAL_NAMESPACE", "default");
        let timeout_s = match variable("LLM_DO_FLEET_TIMEOUT_S").map(|text| text.parse()) {
            None => DEFAULT_TIMEOUT_S,
            Some(Ok(seconds @ 2..=3600)) => seconds,
            Some(_) => return Err(TemporalError::BadTimeout),
        };
        let connection = match timeout(PROBE_TIMEOUT, Connection::connect(options(&address)?)).await
        {
            Ok(Ok(connection)) => connection,
            Ok(Err(error)) => {
                return Err(TemporalError::Unreachable { address, cause: error.into() });
            }
            Err(_) => return Err(TemporalError::Silent { address }),
        };
        let client = match Client::new(connection, ClientOptions::new(namespace).build()) {
            Ok(client) => client,
            Err(error) => return Err(TemporalError::Failed { address, cause: error.into() }),
        };
        let temporal = Self {
            client,
            address,
            queue: setting("TEMPORAL_TASK_QUEUE", "llm-do"),
            timeout_s,
            long_polls: Arc::new(Semaphore::new(MAX_LONG_POLLS)),
            asking: Arc::default(),
        };
        temporal.check().await?;
        Ok(temporal)
    }

    /// Checks that the namespace is reachable.
    pub(crate) async fn check(&self) -> Result<(), TemporalError> {
        let address = self.address.clone();
        let namespace = self.client.options().namespace.clone();
        let request =
            DescribeNamespaceRequest { namespace: namespace.clone(), ..Default::default() };
        let mut service = self.client.connection().workflow_service();
        match timeout(PROBE_TIMEOUT, service.describe_namespace(Request::new(request))).await {
            Ok(Ok(_)) => Ok(()),
            Ok(Err(status)) if status.code() == Code::NotFound => {
                Err(TemporalError::NoNamespace { address, namespace })
            }
            Ok(Err(status)) => {
                Err(TemporalError::Failed { address, cause: status.message().into() })
            }
            Err(_) => Err(TemporalError::Silent { address }),
        }
    }

    /// Asks a worker on `queue` to look at the task, and resume it if there is anything to do. This
    /// is always safe to repeat.
    pub(crate) async fn wake(&self, task: &RunId, queue: &str) -> Result<(), TemporalError> {
        let ticket = Ticket { task: task.clone(), timeout_s: self.timeout_s };
        let deadline = Instant::now() + OUTAGE_TIMEOUT;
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
                    let address = self.address.clone();
                    return Err(TemporalError::Failed { address, cause: error.into() });
                }
            }
        }
    }

    /// Asks about the task's workflow now and then, until it has closed.
    async fn ask_until_closed(&self, task: &RunId) {
        let handle = self.client.get_workflow_handle::<TaskWorkflow>(workflow_id(task));
        loop {
            sleep(ASK_EVERY).await;
            let turn = self.asking.lock().await;
            sleep(ASKING_GAP).await;
            drop(turn);
            match handle.describe(Default::default()).await.map(|workflow| workflow.status()) {
                Ok(WorkflowExecutionStatus::Running | WorkflowExecutionStatus::Paused) => {}
                Ok(_) | Err(WorkflowInteractionError::NotFound(_)) => return,
                Err(_) => {}
            }
        }
    }

    /// Waits until the task's workflow has closed, even while Temporal is unavailable.
    pub(crate) async fn closed(self, task: RunId) -> Closed {
        // Without asking, a quick task would wait for the slow ones that hold the long polls. For a
        // closed workflow, the poll below returns at once.
        let _long_poll = tokio::select! {
            permit = self.long_polls.acquire() => permit.ok(),
            () = self.ask_until_closed(&task) => None,
        };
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
                Err(WorkflowGetResultError::Failed(failure)) => {
                    return Closed::of_failure(&failure);
                }
                Err(_) => sleep(RETRY_PAUSE).await,
            }
        }
    }
}
