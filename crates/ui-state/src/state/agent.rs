//! What each running agent is waiting for.

use llm_do_ui_adapter::UiAgentEvent;

use crate::preview::one_line;

const MODEL_COLUMNS: usize = 100;

/// An agent call that has begun and not ended.
#[derive(Clone, Debug)]
#[expect(missing_docs, reason = "the names say it")]
pub struct RunningAgent {
    pub name: String,
    pub started_at_ms: u64,
    pub wait: Option<Wait>,
    /// Since when its history is being summarised.
    pub compacting_since_ms: Option<u64>,
}

/// What keeps an agent from going on.
#[derive(Clone, Debug)]
#[expect(missing_docs, reason = "the names say it")]
pub enum Wait {
    Download {
        model: String,
        done_bytes: u64,
        total_bytes: u64,
    },
    /// `is_held` if a rate limit keeps the request from being sent until `since_ms`.
    Reply {
        model: String,
        since_ms: u64,
        is_held: bool,
    },
    Retry {
        attempt: u32,
        at_ms: u64,
    },
    Hook {
        name: String,
        since_ms: u64,
    },
}

impl RunningAgent {
    pub(super) fn new(name: String, started_at_ms: u64) -> Self {
        Self { name, started_at_ms, wait: None, compacting_since_ms: None }
    }

    pub(super) fn apply(&mut self, event: &UiAgentEvent, timestamp: u64) {
        match *event {
            UiAgentEvent::ModelLoading { ref model, done_bytes, total_bytes } => {
                let model = one_line(model, MODEL_COLUMNS);
                self.wait = (done_bytes < total_bytes).then_some(Wait::Download {
                    model,
                    done_bytes,
                    total_bytes,
                });
            }
            UiAgentEvent::ModelRequest { ref model, .. } => {
                self.wait = Some(Wait::Reply {
                    model: one_line(model, MODEL_COLUMNS),
                    since_ms: timestamp,
                    is_held: false,
                });
            }
            UiAgentEvent::Retry { attempt, delay_ms, .. } => {
                self.wait =
                    Some(Wait::Retry { attempt, at_ms: timestamp.saturating_add(delay_ms) });
            }
            UiAgentEvent::RateLimit { ref model, delay_ms, .. } => {
                self.wait = Some(Wait::Reply {
                    model: one_line(model, MODEL_COLUMNS),
                    since_ms: timestamp.saturating_add(delay_ms),
                    is_held: true,
                });
            }
            UiAgentEvent::HookStart(ref run) => {
                self.wait = Some(Wait::Hook {
                    name: one_line(&run.hook, MODEL_COLUMNS),
                    since_ms: timestamp,
                });
            }
            UiAgentEvent::Usage { .. } | UiAgentEvent::HookComplete { .. } => self.wait = None,
            UiAgentEvent::CompactionStart { .. } => self.compacting_since_ms = Some(timestamp),
            UiAgentEvent::CompactionComplete { .. } => self.compacting_since_ms = None,
            _ => {}
        }
    }
}
