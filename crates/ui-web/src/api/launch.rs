//! Starts a resume or a rerun inside this process, or hands it to the fleet.

use std::{sync::Arc, time::Duration};

use llm_do_host::{
    Approvals, Following, Host, Launch, Placement, RunSpec, local_answerer,
    project::{
        Outcome, RuntimeEvent,
        events::{AnswerChannel, RunId},
    },
};
use tokio::sync::oneshot;

use super::on_thread;
use crate::{
    Load,
    error::{ApiError, Result},
    site::{Site, lock},
};

/// The page reads every run from the log, so it need not follow one on the fleet.
pub(super) const PLACEMENT: Placement = Placement::AsBefore(Following::Detach);

pub(super) enum Begun {
    /// It is in the log.
    Stored(RunId),
    /// A worker has yet to begin it.
    Queued(RunId),
}

/// The spec of a run whose calls are answered on the page.
pub(super) fn spec() -> RunSpec {
    let mut spec = RunSpec::default().with_approvals(Approvals::Wait);
    spec.answered_by = local_answerer(AnswerChannel::Web);
    spec
}

pub(super) async fn host_for(load: Load, launch: Launch) -> Result<(Host, Launch)> {
    on_thread(move || Ok((load(&launch).map_err(ApiError::refused)?, launch))).await
}

/// Starts the run, and shuts `host` down when that has ended.
pub(super) async fn begin(site: &Arc<Site>, host: Host, launch: Launch) -> Result<Begun> {
    let (begun, has_begun) = oneshot::channel();
    let mut begun = Some(begun);
    let reader = move |_: &RuntimeEvent| {
        if let Some(begun) = begun.take() {
            let _ = begun.send(());
        }
    };
    let (handle, running) = launch.start(&host, reader).await?;
    let id = handle.id().clone();
    lock(&site.resumed).insert(id.clone(), host.clone());
    let own_site = site.clone();
    let own_host = host.clone();
    let ended = tokio::spawn(async move {
        let outcome = running.await;
        own_host.shutdown(Duration::ZERO).await;
        lock(&own_site.resumed).remove(handle.id());
        outcome
    });
    if has_begun.await.is_ok() && host.watch(&id, 0).await.is_ok() {
        return Ok(Begun::Stored(id));
    }
    match ended.await.map_err(ApiError::failed)? {
        Outcome::Failed(error) => Err(ApiError::refused(error)),
        _ => Ok(Begun::Queued(id)),
    }
}

impl Site {
    pub(super) fn loader(&self) -> Result<Load> {
        self.display
            .load
            .ok_or_else(|| ApiError::refused("the run has stopped; `llm-do ui` can resume it"))
    }
}
