//! A worker: it takes tasks from Temporal's queue, and runs them on hosts of its own.

mod activity;
mod attempt;
mod budgets;
mod health;
pub(crate) mod presence;

use std::{
    collections::HashMap,
    sync::{Arc, atomic::Ordering::Relaxed},
    time::Duration,
};

use llm_do_host::{
    Host,
    project::{ProjectBuilder, providers::RateShare, runtime::network::root_cause},
};
use temporalio_sdk::{
    Runtime, WorkerOptions,
    runtime::worker_tuner::{FixedSizeSlotSupplier, TunerHolder},
};
use tokio::{net::TcpListener, sync::Mutex};

pub(crate) use self::{activity::Activities, attempt::REFUSED};
use self::{budgets::Budgets, health::Metrics};
use crate::{
    ObjectLog, Variant, Warn,
    temporal::{TaskWorkflow, Temporal},
};

/// Temporal tells a worker of a cancel only in its reply to a heartbeat.
const LONGEST_HEARTBEAT_PAUSE: Duration = Duration::from_secs(5);
const WORKFLOW_SLOTS: usize = 100;

/// Serves one project from a task queue.
pub struct Worker {
    shared: Arc<Shared>,
    temporal: Temporal,
}

/// What a worker's tasks share.
struct Shared {
    log: ObjectLog,
    builder: Box<dyn Fn(&Variant) -> ProjectBuilder + Send + Sync>,
    hosts: Mutex<HashMap<Variant, Host>>,
    rate_share: RateShare,
    budgets: Budgets,
    metrics: Metrics,
    warn: Warn,
}

impl Shared {
    async fn host(&self, variant: &Variant) -> Result<Host, String> {
        let mut hosts = self.hosts.lock().await;
        if let Some(host) = hosts.get(variant) {
            return Ok(host.clone());
        }
        let builder = (self.builder)(variant).any_entry().rate_share(self.rate_share.clone());
        let loaded =
            tokio::task::spawn_blocking(move || builder.load().map_err(|error| error.to_string()))
                .await;
        let host =
            Host::new(loaded.map_err(|error| error.to_string())??).with_log(self.log.clone());
        Ok(hosts.entry(variant.clone()).or_insert(host).clone())
    }
}

impl Worker {
    /// Connects to Temporal. `builder` creates the project's builder for a task's variant.
    ///
    /// # Errors
    ///
    /// Temporal cannot be reached.
    pub async fn connect(
        mut log: ObjectLog,
        builder: impl Fn(&Variant) -> ProjectBuilder + Send + Sync + 'static,
        warn: Warn,
    ) -> Result<Self, String> {
        log.shows_answered = true;
        let shared = Shared {
            log,
            builder: Box::new(builder),
            hosts: Mutex::default(),
            rate_share: RateShare::default(),
            budgets: Budgets::default(),
            metrics: Metrics::default(),
            warn,
        };
        Ok(Self { shared: shared.into(), temporal: Temporal::connect().await? })
    }

    /// The host for the tasks that choose no model.
    ///
    /// # Errors
    ///
    /// The project does not load.
    pub async fn usual_host(&self) -> Result<Host, String> {
        self.shared.host(&Variant::default()).await
    }

    /// The task queue.
    pub fn queue(&self) -> &str {
        &self.temporal.queue
    }

    /// Does up to `max_runs` tasks at once, and answers health checks on `listener`. Once `shutdown` is ready it takes
    /// no more, and after `drain` it hands those that are unfinished to other workers.
    ///
    /// # Errors
    ///
    /// Temporal has refused the worker.
    pub async fn serve(
        self,
        listener: TcpListener,
        max_runs: usize,
        drain: Duration,
        shutdown: impl Future,
    ) -> Result<(), String> {
        let Self { shared, temporal } = self;
        let failed = |error: &(dyn std::error::Error + 'static)| {
            format!("the worker cannot go on: {}", root_cause(error))
        };
        let runtime =
            Runtime::from_current_tokio(Default::default()).map_err(|error| failed(&error))?;
        let slots = TunerHolder::builder()
            .workflow_task_slot_supplier(FixedSizeSlotSupplier::new(WORKFLOW_SLOTS))
            .activity_task_slot_supplier(FixedSizeSlotSupplier::new(max_runs))
            .local_activity_task_slot_supplier(FixedSizeSlotSupplier::new(1))
            .nexus_task_slot_supplier(FixedSizeSlotSupplier::new(1));
        let options = WorkerOptions::new(temporal.queue.clone())
            .register_workflow::<TaskWorkflow>()
            .map_err(|error| failed(&error))?;
        let options = options
            .register_activities(Activities(shared.clone()))
            .tuner(slots.build())
            // Cache no workflows. Their histories are only a few events, and a cached one would
            // wait for a worker that has died.
            .max_cached_workflows(0)
            .max_heartbeat_throttle_interval(LONGEST_HEARTBEAT_PAUSE)
            .graceful_shutdown_period(drain);
        let mut worker =
            temporalio_sdk::Worker::new(&runtime, temporal.client.clone(), options.build())
                .map_err(|error| failed(&error))?;

        let presence = presence::Presence::announce(&shared, &temporal.queue)
            .await
            .map_err(|error| error.to_string())?;
        let stop_polling = worker.shutdown_handle();
        let drain = async {
            shutdown.await;
            shared.metrics.is_draining.store(true, Relaxed);
            stop_polling();
            std::future::pending().await
        };
        let served = tokio::select! {
            served = worker.run() => served.map_err(|error| failed(&error)),
            error = health::serve(listener, shared.clone(), temporal.clone(), max_runs) => Err(failed(&error)),
            never = presence.keep_up() => never,
            never = drain => never,
        };
        presence.withdraw().await;
        for host in shared.hosts.lock().await.values() {
            host.shutdown(Duration::ZERO).await;
        }
        served
    }
}
