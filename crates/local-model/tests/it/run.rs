//! Runs an agent and keeps what happened.

use std::{path::Path, sync::Arc};

use candle_core::DType;
use llm_do_local_model::LocalModel;
use llm_do_runtime::{
    Agent, Outcome, RunRequest, Runtime, RuntimeEvent,
    events::{AgentEvent, AssistantTurn, ModelSettings, Usage},
};
use tempfile::TempDir;

use crate::tiny::Tiny;

pub(crate) fn model(base_dir: &Path, name: &str) -> Arc<LocalModel> {
    Arc::new(LocalModel::new(Some(name), base_dir))
}

pub(crate) fn saved(tiny: Tiny) -> (TempDir, Arc<LocalModel>) {
    let folder = tempfile::tempdir().unwrap();
    tiny.save_safetensors(folder.path(), DType::BF16, 1);
    let model = model(folder.path(), ".");
    (folder, model)
}

pub(crate) fn greedy(max_output_tokens: u64) -> ModelSettings {
    let mut settings = ModelSettings::default();
    (settings.temperature, settings.max_output_tokens) = (Some(0.0), Some(max_output_tokens));
    settings
}

pub(crate) fn agent(model: &Arc<LocalModel>) -> Agent {
    Agent::new("main", model.clone()).with_settings(greedy(24))
}

#[derive(Debug)]
pub(crate) struct Run {
    pub(crate) outcome: Outcome,
    pub(crate) events: Vec<AgentEvent>,
}

pub(crate) async fn run(agent: Agent, request: impl Into<RunRequest>) -> Run {
    run_on(&Runtime::builder(agent).build(), request).await
}

pub(crate) async fn run_on(runtime: &Runtime, request: impl Into<RunRequest>) -> Run {
    let mut events = Vec::new();
    let keep = |event: &RuntimeEvent| events.extend(event.agent_event().cloned());
    let outcome = runtime.run(request, keep).await;
    Run { outcome, events }
}

/// Runs until `is_time` says so of an event, and cancels then.
pub(crate) async fn cancel_when(agent: Agent, is_time: fn(&AgentEvent) -> bool) {
    let cancel = llm_do_runtime::CancelHandle::new();
    let request = RunRequest::from("Hi").with_cancel(cancel.clone());
    let watch = |event: &RuntimeEvent| {
        if event.agent_event().is_some_and(is_time) {
            cancel.cancel();
        }
    };
    let outcome = Runtime::builder(agent).build().run(request, watch).await;
    assert!(matches!(outcome, Outcome::Cancelled(_)), "{outcome:?}");
}

impl Run {
    pub(crate) fn replies(&self) -> Vec<(&AssistantTurn, Usage)> {
        let replies = self.events.iter().filter_map(|event| match event {
            AgentEvent::ModelReplied { turn, usage, .. } => Some((&**turn, *usage)),
            _ => None,
        });
        replies.collect()
    }

    #[track_caller]
    pub(crate) fn last_reply(&self) -> (&AssistantTurn, Usage) {
        self.replies().pop().unwrap_or_else(|| panic!("no reply: {:?}", self.outcome))
    }

    #[track_caller]
    pub(crate) fn text(&self) -> String {
        self.last_reply().0.text()
    }

    /// The text deltas and the reasoning deltas, each joined.
    pub(crate) fn streamed(&self) -> (String, String) {
        let (mut text, mut reasoning) = (String::new(), String::new());
        for event in &self.events {
            match event {
                AgentEvent::TextDelta { delta, .. } => text += delta,
                AgentEvent::ReasoningDelta { delta, .. } => reasoning += delta,
                _ => {}
            }
        }
        (text, reasoning)
    }

    pub(crate) fn warns_of(&self, words: &str) -> bool {
        self.events.iter().any(|e| matches!(e, AgentEvent::Warning(text) if text.contains(words)))
    }

    #[track_caller]
    pub(crate) fn assert_fails_with(&self, words: &str) {
        let fits = matches!(&self.outcome, Outcome::Failed(e) if e.to_string().contains(words));
        assert!(fits, "expected `{words}` in {:?}", self.outcome);
    }
}
