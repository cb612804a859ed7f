//! What a task's events add up to.

use std::collections::{BTreeSet, HashMap, HashSet};

use llm_do_project::{
    Outcome, RuntimeEvent,
    events::{
        AgentEvent, EventKind, Limit, RunError, RunId, RunNote, Saving, StepId, StepOrigin, Usage,
    },
};

const MAX_DOUBTS: usize = 5;
const MAX_WARNINGS: usize = 5;

/// The one fold over a task's events, stored or live.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Facts {
    /// Its newest run.
    pub run_id: Option<RunId>,
    /// How that has ended, if it has.
    pub outcome: Option<Outcome>,
    /// What all its runs have used.
    pub usage: Usage,
    /// How long they took, without the time between them.
    pub duration_ms: u64,
    /// How many calls with side effects have begun, and how often code has had one of its own.
    pub side_effects: usize,
    /// How many calls of the tasks that it reruns have had effects outside the folder, or been denied.
    pub earlier_effects: usize,
    /// Whether a task that it reruns is not on record, and may have had effects.
    follows_unknown_task: bool,
    /// Whether code has run that may have had effects which no event shows.
    pub has_run_entry_code: bool,
    /// The steps of that code, which are those of entry functions that were not watched.
    unwatched_entries: HashSet<(Option<RunId>, StepId)>,
    /// What the replies that it has reused took when a model wrote them.
    pub saving: Saving,
    /// How many calls were not made, since an earlier task has made them.
    pub calls_reused: usize,
    /// The tools of the calls that have ended with an unknown outcome.
    cut_off: BTreeSet<String>,
    /// The tools of the newest run's calls with side effects that have not ended.
    executing: HashMap<StepId, String>,
    /// Whether a person has denied a call.
    pub has_refusal: bool,
    /// The first few warnings about the task itself, such as that its answer was cut off.
    pub warnings: Vec<String>,
    /// The model that wrote the entry agent's newest reply. It may be a fallback.
    pub model: Option<String>,
    /// The models that have replied in place of an agent's own, at any depth.
    pub fallback_models: BTreeSet<String>,
    /// The models of each agent call of the newest run, by the step that made the call.
    agents: HashMap<Option<StepId>, AgentModels>,
    /// Why a model could not be used at all, by any agent of the newest run.
    unusable_model: Option<String>,
    last_event_ms: u64,
    /// Whether an agent has started. Earlier warnings are about the project, not about this task.
    has_agent: bool,
}

#[derive(Clone, Debug)]
struct AgentModels {
    own: String,
    last_asked: String,
}

impl Facts {
    /// Applies the task's next event.
    pub fn apply(&mut self, event: &RuntimeEvent) {
        let before = std::mem::replace(&mut self.last_event_ms, event.timestamp_ms);
        if let EventKind::RunStarted { rerun, .. } = &event.kind {
            self.earlier_effects += rerun.as_ref().map_or(0, |record| record.effects.len());
            self.follows_unknown_task |= rerun.as_ref().is_some_and(|it| it.has_unknown_effects);
            self.run_id = Some(event.run_id.clone());
            self.outcome = None;
            self.unusable_model = None;
            self.has_agent = false;
            self.executing.clear();
            self.agents.clear();
            return;
        }
        self.duration_ms += event.timestamp_ms.saturating_sub(before);
        if let EventKind::RunFinished { outcome, .. } = &event.kind {
            self.outcome = Some(outcome.clone());
        }
        let EventKind::Agent { scope, event } = &event.kind else { return };
        self.note_model(scope.parent_step_id, event);
        if let Some(usage) = event.usage() {
            self.usage += usage;
        }
        self.saving += event.saving().unwrap_or_default();
        self.side_effects += usize::from(event.starts_side_effect());
        match event.run_note() {
            // A read-only call that is taken back was never counted.
            Some(RunNote::NotExecuted(step_id)) => {
                self.side_effects -= usize::from(self.executing.remove(&step_id).is_some());
            }
            Some(RunNote::Watched(step_id)) => {
                self.unwatched_entries.remove(&(self.run_id.clone(), step_id));
                self.has_run_entry_code = !self.unwatched_entries.is_empty();
            }
            _ => {}
        }
        self.has_refusal |= event.is_denial();
        match event {
            AgentEvent::ToolExecuting { step_id, tool, .. } if event.starts_side_effect() => {
                self.executing.insert(*step_id, tool.clone());
            }
            AgentEvent::CallReused { .. } => self.calls_reused += 1,
            AgentEvent::ModelUnusable { reason, .. } => self.unusable_model = Some(reason.clone()),
            AgentEvent::StepStarted { step_id, origin: StepOrigin::Entry, .. } => {
                self.unwatched_entries.insert((self.run_id.clone(), *step_id));
                self.has_run_entry_code = true;
            }
            AgentEvent::Started { .. } => self.has_agent = true,
            AgentEvent::Warning(message)
                if self.has_agent
                    && self.warnings.len() < MAX_WARNINGS
                    && !self.warnings.contains(message) =>
            {
                self.warnings.push(message.clone());
            }
            AgentEvent::StepFinished { step_id, result, .. } => {
                self.executing.remove(step_id);
                if result.has_unknown_outcome() {
                    self.cut_off.insert(result.tool.clone());
                }
            }
            _ => {}
        }
    }

    /// It goes by the requests, since a fallback's reply that is reused comes with no `FellBack`.
    fn note_model(&mut self, agent: Option<StepId>, event: &AgentEvent) {
        match (event, self.agents.get_mut(&agent)) {
            (AgentEvent::Started { model, .. }, _) => {
                let models = AgentModels { own: model.clone(), last_asked: model.clone() };
                self.agents.insert(agent, models);
            }
            (AgentEvent::ModelRequested { model, .. }, Some(models)) => {
                models.last_asked.clone_from(model);
            }
            (AgentEvent::ModelReplied { .. }, Some(AgentModels { own, last_asked })) => {
                // An agent that names only a provider, such as `local`, learns its model as that loads.
                let provider = last_asked.split_once(':').map(|(provider, _)| provider);
                if last_asked != own && provider != Some(own) {
                    self.fallback_models.insert(last_asked.clone());
                }
                if agent.is_none() {
                    self.model = Some(last_asked.clone());
                }
            }
            _ => {}
        }
    }

    /// The tools that have had a call which may or may not have taken effect. If the task is still
    /// running, those that are executing are among them.
    pub fn unknown_outcomes(&self) -> BTreeSet<&String> {
        self.cut_off.iter().chain(self.executing.values()).collect()
    }

    /// Warnings about the first few of the [unknown outcomes](Self::unknown_outcomes).
    pub fn doubts(&self) -> impl Iterator<Item = String> {
        self.unknown_outcomes().into_iter().take(MAX_DOUBTS).map(|tool| {
            format!("a call of `{tool}` was interrupted, and may or may not have taken effect")
        })
    }

    /// The error that its newest run has ended with.
    pub fn error(&self) -> Option<&RunError> {
        match &self.outcome {
            Some(Outcome::Failed(error)) => Some(error),
            _ => None,
        }
    }

    /// The fault in its newest run that would stop any task, such as a wrong key.
    pub fn blocked_by(&self) -> Option<String> {
        match self.error() {
            Some(error @ (RunError::Toolset(_) | RunError::InvalidProject(_))) => {
                Some(error.to_string())
            }
            _ => self.unusable_model.clone(),
        }
    }

    /// Whether its newest run has stopped at a limit on tokens or money.
    pub fn is_out_of_budget(&self) -> bool {
        matches!(self.error(), Some(RunError::Limit(Limit::MaxTokens(_) | Limit::MaxCost(_))))
    }

    /// Whether starting the task anew would repeat a side effect, forget a no or spend a used-up
    /// budget again.
    pub(super) fn forbid_a_new_start(&self) -> bool {
        self.side_effects + self.earlier_effects > 0
            || self.follows_unknown_task
            || self.has_refusal
            || self.is_out_of_budget()
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use llm_do_project::events::{AgentScope, AssistantTurn, MessageId, ToolCall, ToolKind};

    use super::*;

    fn executing(step: u64, read_only: bool) -> AgentEvent {
        let step_id = StepId::new(step);
        AgentEvent::ToolExecuting {
            step_id,
            tool: "t".into(),
            kind: ToolKind::Function,
            read_only,
            stays_in_folder: false,
        }
    }

    fn taken_back(step: u64) -> AgentEvent {
        RunNote::NotExecuted(StepId::new(step)).into()
    }

    fn facts_of(events: impl IntoIterator<Item = AgentEvent>) -> Facts {
        let mut facts = Facts::default();
        for event in events {
            let kind = EventKind::Agent { scope: Arc::new(AgentScope::entry("main")), event };
            facts.apply(&RuntimeEvent::new("run".into(), 0, kind));
        }
        facts
    }

    /// The agent, whose own model is `a`, asks each of `asked`, and the last one replies.
    fn asking(asked: &[&str]) -> Facts {
        let (model, message_id) = ("a".to_owned(), MessageId::new(1));
        let started =
            AgentEvent::Started { model, instructions: "".into(), settings: Default::default() };
        let requests = asked.iter().map(|&model| AgentEvent::ModelRequested {
            model: model.into(),
            message_id,
            sent: None,
        });
        let replied = AgentEvent::ModelReplied {
            message_id,
            turn: Arc::new(AssistantTurn::new("", Vec::new())),
            usage: Usage::default(),
            duration_ms: 0,
            details: None,
        };
        facts_of([started].into_iter().chain(requests).chain([replied]))
    }

    #[test]
    fn only_the_model_that_replied_is_named() {
        let facts = asking(&["a", "b", "c"]);
        assert_eq!(facts.model.as_deref(), Some("c"));
        assert_eq!(Vec::from_iter(facts.fallback_models), ["c"]);
    }

    #[test]
    fn a_providers_default_model_is_no_fallback() {
        let facts = asking(&["a:small"]);
        assert_eq!((facts.model.as_deref(), facts.fallback_models.len()), (Some("a:small"), 0));
    }

    #[test]
    fn a_retry_is_no_fallback() {
        let facts = asking(&["a", "a"]);
        assert_eq!((facts.model.as_deref(), facts.fallback_models.len()), (Some("a"), 0));
    }

    fn entry(step: u64) -> AgentEvent {
        AgentEvent::StepStarted {
            step_id: StepId::new(step),
            call: ToolCall::new("entry", "main", serde_json::json!({})),
            kind: ToolKind::Function,
            origin: StepOrigin::Entry,
            within: None,
            heading: None,
        }
    }

    #[test]
    fn entry_code_is_in_doubt_unless_all_of_it_was_watched() {
        let watched = || RunNote::Watched(StepId::new(2)).into();
        assert!(!facts_of([entry(2), watched()]).has_run_entry_code);
        assert!(facts_of([entry(1), entry(2), watched()]).has_run_entry_code);
    }

    #[test]
    fn an_effect_of_the_code_itself_forbids_a_new_start() {
        let note = RunNote::OwnEffect { step_id: StepId::new(1), what: "a mail".into() };
        assert!(facts_of([entry(1), note.into()]).forbid_a_new_start());
    }

    #[test]
    fn a_call_that_never_began_is_no_side_effect() {
        let facts = facts_of([executing(1, false), taken_back(1)]);
        assert!(!facts.forbid_a_new_start() && facts.unknown_outcomes().is_empty());
    }

    #[test]
    fn a_read_that_never_began_does_not_hide_a_side_effect() {
        let facts = facts_of([executing(1, false), executing(2, true), taken_back(2)]);
        assert_eq!(facts.side_effects, 1);
    }
}
