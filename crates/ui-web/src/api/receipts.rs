//! Tells a page whether a message has arrived, when a reload or a lost connection has cost it the reply.
//! The page names each message with a random receipt.

use std::{
    collections::VecDeque,
    sync::{Arc, Mutex},
};

use axum::{
    Json,
    extract::{Path, State},
};
use llm_do_host::project::events::RunId;
use serde_json::json;
use tokio::sync::OnceCell;

use super::{Reply, Shared};
use crate::{
    error::{ApiError, Result},
    site::lock,
};

const MAX_KEPT: usize = 1000;

/// The run that has taken the message, or `None` if the page has been told that none has.
type Fate = Arc<OnceCell<Option<RunId>>>;

/// The newest is at the back.
#[derive(Default)]
pub(crate) struct Receipts(Mutex<VecDeque<(String, Fate)>>);

impl Receipts {
    fn fate_of(&self, receipt: &str) -> Fate {
        let mut all = lock(&self.0);
        if let Some((_, fate)) = all.iter().find(|(own, _)| own == receipt) {
            return fate.clone();
        }
        if all.len() == MAX_KEPT {
            all.pop_front();
        }
        let fate = Fate::default();
        all.push_back((receipt.into(), fate.clone()));
        fate
    }

    /// Awaits `delivery`, unless the fate of this receipt has been settled.
    pub(super) async fn deliver(
        &self,
        receipt: Option<&str>,
        delivery: impl Future<Output = Result<RunId>>,
    ) -> Result<RunId> {
        let Some(receipt) = receipt else { return delivery.await };
        let fate = self.fate_of(receipt);
        let run = fate.get_or_try_init(async || delivery.await.map(Some)).await?;
        run.clone()
            .ok_or_else(|| ApiError::refused("this message has not been sent; send it again"))
    }
}

/// Waits for a delivery that is under way. One that has not begun is refused from now on, so the
/// reply stays true.
pub(super) async fn settle(State(site): Shared, Path(receipt): Path<String>) -> Reply {
    let fate = site.receipts.fate_of(&receipt);
    Ok(Json(json!({ "run": fate.get_or_init(async || None).await })))
}
