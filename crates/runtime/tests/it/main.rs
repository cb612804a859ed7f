//! The runtime through its public API. Time is paused, so a wait costs nothing and a hang fails.

#![allow(clippy::unwrap_used)]

mod callbacks;
mod code;
mod steps;
mod tasks;

use std::{
    sync::{Arc, Mutex},
    time::Duration,
};

use llm_do_runtime::{events::*, *};
use serde_json::{Value, json};

const FOR_EVER: Duration = Duration::from_secs(1 << 20);

/// Makes its calls in the first turn, then streams `deltas` and says "Done".
#[derive(Default)]
struct Caller {
    calls: Vec<(&'static str, Value)>,
    deltas: usize,
    sent: Arc<Mutex<usize>>,
}

#[async_trait]
impl Model for Caller {
    fn id(&self) -> &str {
        "caller"
    }

    async fn reply(
        &self,
        request: &ModelRequest<'_>,
        deltas: &Deltas,
    ) -> Result<Reply, ModelError> {
        let calls = self.calls.iter().filter(|_| request.messages.len() == 1);
        let mut blocks: Vec<Block> = calls
            .map(|(name, args)| {
                BlockContent::ToolCall(ToolCall::new("", *name, args.clone())).into()
            })
            .collect();
        if blocks.is_empty() {
            for _ in 0..self.deltas {
                *self.sent.lock().unwrap() += 1;
                deltas.text("x").await;
            }
            blocks.push(BlockContent::Text("Done".into()).into());
        }
        Ok(Reply::new(AssistantTurn::new("caller", blocks), None))
    }
}

#[derive(serde::Deserialize, schemars::JsonSchema)]
struct Nap {
    ms: u64,
}

/// What happened, in order.
#[derive(Clone, Default)]
struct Diary(Arc<Mutex<Vec<String>>>);

impl Diary {
    fn note(&self, entry: impl Into<String>) {
        self.0.lock().unwrap().push(entry.into());
    }

    fn read(&self) -> String {
        self.0.lock().unwrap().join(", ")
    }

    /// A tool that sleeps, and notes when it starts and ends.
    fn nap(&self, name: &str, spec: fn(ToolSpec) -> ToolSpec) -> Arc<dyn Tool> {
        let diary = self.clone();
        let nap = move |Nap { ms }| {
            let diary = diary.clone();
            async move {
                diary.note(format!("start {ms}"));
                tokio::time::sleep(Duration::from_millis(ms)).await;
                diary.note(format!("end {ms}"));
                Ok(ms)
            }
        };
        Arc::new(FnTool::new(name, "Sleeps.", nap).with_spec(spec))
    }

    /// An agent that takes these naps in one turn. `ordered` keeps its place, and `gated` needs approval.
    fn agent(&self, naps: &[(&'static str, u64)]) -> Agent {
        let calls = naps.iter().map(|&(name, ms)| (name, json!({ "ms": ms }))).collect();
        Agent::new("main", Arc::new(Caller { calls, ..Caller::default() }))
            .with_tool(self.nap("nap", |spec| spec))
            .with_tool(self.nap("ordered", ToolSpec::ordered))
            .with_tool(self.nap("gated", ToolSpec::needs_approval))
    }
}

async fn record(
    runtime: RuntimeBuilder,
    request: impl Into<RunRequest>,
) -> (Outcome, Vec<RuntimeEvent>) {
    let mut events = Vec::new();
    let outcome =
        runtime.build().run(request, |event: &RuntimeEvent| events.push(event.clone())).await;
    (outcome, events)
}

/// How each step ended, and how long its tool ran, in the order of their ends.
fn endings(events: &[RuntimeEvent]) -> Vec<(Option<StepFailure>, u64)> {
    let ending = |event: &RuntimeEvent| match event.agent_event()? {
        AgentEvent::StepFinished { failure, duration_ms, .. } => Some((*failure, *duration_ms)),
        _ => None,
    };
    events.iter().filter_map(ending).collect()
}

/// A request that is cancelled this long after it is made.
fn cancelled_after(ms: u64) -> RunRequest {
    let cancel = CancelHandle::new();
    let request = RunRequest::from("Go").with_cancel(cancel.clone());
    tokio::spawn(async move {
        tokio::time::sleep(Duration::from_millis(ms)).await;
        cancel.cancel();
    });
    request
}
