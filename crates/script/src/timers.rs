//! `setTimeout`. A timer is a step like any call, so a resumed script sees it fire in the same order
//! and does not wait again.

use std::{collections::HashMap, sync::Arc, time::Duration};

use llm_do_runtime::{CodeCall, Tool, ToolContext, ToolError, ToolOutput, ToolSpec, async_trait};
use serde_json::{Value, json};
use tokio_util::sync::CancellationToken;

use crate::failure::Failure;

/// The timers of one script.
pub(crate) struct Timers {
    pending: HashMap<u64, (Duration, CancellationToken)>,
    /// The sum of those that have fired.
    total: Duration,
    limit: Duration,
}

impl Timers {
    pub(crate) fn new(limit: Duration) -> Self {
        Self { pending: HashMap::new(), total: Duration::ZERO, limit }
    }

    pub(crate) fn set(&mut self, id: u64, ms: u64) -> Result<CodeCall, Failure> {
        let (time, cleared) = (Duration::from_millis(ms), CancellationToken::new());
        self.pending.insert(id, (time, cleared.clone()));
        if time > self.limit.saturating_sub(self.total) {
            return Err(Failure::Sleep(self.limit));
        }
        let spec = Arc::new(ToolSpec::new("sleep", "", json!({})).read_only());
        Ok(CodeCall::new(Arc::new(Sleep { spec, time, cleared }), json!({ "ms": ms })))
    }

    /// Notes the end of a call, and says whether that was a timer.
    pub(crate) fn end(&mut self, id: u64) -> bool {
        let Some((time, cleared)) = self.pending.remove(&id) else { return false };
        if !cleared.is_cancelled() {
            self.total = self.total.saturating_add(time);
        }
        true
    }

    pub(crate) fn clear(&self, id: u64) {
        if let Some((_, cleared)) = self.pending.get(&id) {
            cleared.cancel();
        }
    }
}

struct Sleep {
    spec: Arc<ToolSpec>,
    time: Duration,
    cleared: CancellationToken,
}

#[async_trait]
impl Tool for Sleep {
    fn spec(&self) -> &Arc<ToolSpec> {
        &self.spec
    }

    async fn call(&self, _: Value, _: ToolContext) -> Result<ToolOutput, ToolError> {
        let slept = self.cleared.run_until_cancelled(tokio::time::sleep(self.time)).await;
        Ok(ToolOutput::new(if slept.is_some() { "done" } else { "cleared" }))
    }
}
