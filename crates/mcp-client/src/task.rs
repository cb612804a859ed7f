//! A long call that the server runs as an MCP task, and that we poll.

use std::{collections::HashSet, time::Duration};

use llm_do_runtime::{ToolContext, ToolError};
use serde_json::{Value, json};

use crate::{exchange, failure::Failure, link::Link};

const USUAL_POLL_MS: u64 = 1000;
const SHORTEST_POLL_MS: u64 = 20;
const LONGEST_POLL_MS: u64 = 60_000;

/// The result of the task that `task` describes. Dropping the future cancels the task.
pub(crate) async fn follow(
    link: &Link,
    mut task: Value,
    step: Option<&ToolContext>,
) -> Result<Value, Failure> {
    let id = json!({ "taskId": task["taskId"] });
    let mut running = Running { link, id: Some(&id) };
    let mut answered = HashSet::new();
    let mut shown = String::new();
    // The first description never has the result, even if the task is over.
    let mut is_first = true;
    loop {
        let news = task["statusMessage"].as_str().unwrap_or_default();
        let status = task["status"].as_str().unwrap_or_default();
        let is_over = ["completed", "failed", "cancelled"].contains(&status);
        if is_over && !is_first {
            running.id = None;
            return match status {
                "completed" => Ok(task["result"].clone()),
                "failed" => Err(Failure::Reported(ToolError::new(format!(
                    "the task has failed: {}",
                    task["error"]["message"].as_str().unwrap_or(news)
                )))),
                // It may have been cut off at any point.
                _ => Err(Failure::Lost(ToolError::new(
                    format!("the server has cancelled the task. {news}").trim_end(),
                ))),
            };
        }
        if let Some(step) = step.filter(|_| !news.is_empty() && news != shown) {
            step.progress(format!("{news}\n")).await;
            shown = news.into();
        }
        // The server lists a request until it has processed the answer, so skip those that are
        // answered.
        let requests = task["inputRequests"].as_object().into_iter().flatten();
        let requests: Vec<_> =
            requests.filter(|(key, _)| answered.insert(key.to_string())).collect();
        let answers =
            link.answer_all(requests.into_iter(), step).await.map_err(Failure::while_under_way)?;
        if !answers.is_empty() {
            link.exchange(
                "tasks/update",
                &json!({ "taskId": id["taskId"], "inputResponses": answers }),
                step,
            )
            .await
            .map_err(Failure::while_under_way)?;
        } else if !is_over {
            let wait = task["pollIntervalMs"].as_u64().unwrap_or(USUAL_POLL_MS);
            tokio::time::sleep(Duration::from_millis(
                wait.clamp(SHORTEST_POLL_MS, LONGEST_POLL_MS),
            ))
            .await;
        }
        task = link.exchange("tasks/get", &id, step).await.map_err(Failure::while_under_way)?;
        is_first = false;
    }
}

struct Running<'a> {
    link: &'a Link,
    /// `None` once the task is over.
    id: Option<&'a Value>,
}

impl Drop for Running<'_> {
    fn drop(&mut self) {
        if let Some(request) = self.id.and_then(|id| exchange::typed("tasks/cancel", id).ok()) {
            let peer = self.link.peer.clone();
            self.link.notify_later(async move { peer.send_request(request).await });
        }
    }
}
