//! Makes a request, through as many rounds and polls as the server asks for.

use std::time::Duration;

use llm_do_runtime::ToolContext;
use serde_json::Value;
use tokio::time::{sleep, timeout};

use crate::{failure::Failure, link::Link, task};

/// How often a server may send one request back for more input.
const MAX_ROUNDS: u32 = 20;
/// The pause before repeating a request that was sent back with no question. It is multiplied by
/// the number of rounds so far.
const ROUND_PAUSE: Duration = Duration::from_millis(50);

impl Link {
    /// The final result. The server's progress and its questions go to `step`.
    pub(crate) async fn request(
        &self,
        method: &str,
        params: Value,
        step: Option<&ToolContext>,
    ) -> Result<Value, Failure> {
        let limit = self.server.timeouts.call;
        timeout(limit, self.in_rounds(method, params, step))
            .await
            .map_err(|_| self.late(limit, "call_timeout_s"))?
    }

    async fn in_rounds(
        &self,
        method: &str,
        first: Value,
        step: Option<&ToolContext>,
    ) -> Result<Value, Failure> {
        let mut params = first.clone();
        for round in 1..=MAX_ROUNDS {
            let result = self.exchange(method, &params, step).await?;
            match result["resultType"].as_str() {
                Some("input_required") => {}
                Some("task") => return task::follow(self, result, step).await,
                _ => return Ok(result),
            }
            params = first.clone();
            match self
                .answer_all(result["inputRequests"].as_object().into_iter().flatten(), step)
                .await?
            {
                answers if answers.is_empty() => sleep(round * ROUND_PAUSE).await,
                answers => params["inputResponses"] = answers.into(),
            }
            if let Some(state) = result.get("requestState") {
                params["requestState"] = state.clone();
            }
        }
        let why = format!("it asked for more input {MAX_ROUNDS} times");
        Err(Failure::NotDone(self.failure("gave no result", &why)))
    }
}
