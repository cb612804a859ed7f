//! A resumed run starts the unfinished steps and agent calls of the previous run again. This module
//! tells those from new ones, so that each is counted once.

use std::{
    collections::{HashMap, HashSet},
    hash::{BuildHasher, BuildHasherDefault, DefaultHasher},
};

use llm_do_ui_adapter::{AgentUpdate, StepId, UiAgentEvent};

/// Names a call in every run of a task: a hash of the ids of the calls that lead to it.
type Path = u64;
const ENTRY: Path = 0;

/// What an event adds to the counts.
pub(super) enum Begun {
    AgentCall,
    Step,
}

#[derive(Clone, Debug, Default)]
pub(super) struct Resumable {
    /// The open steps of the newest run.
    paths: HashMap<StepId, Path>,
    /// The steps, and the agent calls under them, that have begun and have not succeeded.
    steps: HashSet<Path>,
    agents: HashSet<Path>,
    /// Those steps of the runs before that the newest run has not started again.
    left_over: HashSet<Path>,
    /// The entry agent has started after a run that it did not finish. Only what it does next shows
    /// whether it goes on with that call, or has a new input.
    may_get_input: bool,
}

impl Resumable {
    pub(super) fn apply(&mut self, AgentUpdate { scope, event }: &AgentUpdate) -> Option<Begun> {
        let path_of = |step: Option<StepId>| {
            step.and_then(|step| self.paths.get(&step).copied()).unwrap_or(ENTRY)
        };
        match event {
            UiAgentEvent::AgentStart { .. } => {
                if scope.depth == 0 {
                    self.left_over.extend(self.steps.drain());
                }
                let is_new = self.agents.insert(path_of(scope.parent_step_id));
                self.may_get_input = scope.depth == 0 && !is_new;
                return is_new.then_some(Begun::AgentCall);
            }
            UiAgentEvent::UserMessage { .. } if self.may_get_input => {
                *self = Self { agents: [ENTRY].into(), ..Self::default() };
                return Some(Begun::AgentCall);
            }
            UiAgentEvent::ModelRequest { .. } => self.may_get_input = false,
            UiAgentEvent::StepStart { step_id, within_step_id, .. } => {
                self.paths.insert(*step_id, path_of(within_step_id.or(scope.parent_step_id)));
            }
            UiAgentEvent::ToolCall { step_id, tool_call_id, .. } => {
                let path = self.paths.entry(*step_id).or_default();
                *path =
                    BuildHasherDefault::<DefaultHasher>::default().hash_one((*path, tool_call_id));
                self.steps.insert(*path);
                return (!self.left_over.remove(path)).then_some(Begun::Step);
            }
            UiAgentEvent::StepComplete { step_id, reason, .. } => {
                let path = self.paths.remove(step_id)?;
                // A resume may also go back into an agent that has failed.
                if reason.is_none_or(|reason| {
                    !reason.leaves_unfinished() && !self.agents.contains(&path)
                }) {
                    self.steps.remove(&path);
                    self.agents.remove(&path);
                }
            }
            UiAgentEvent::Final { .. } => *self = Self::default(),
            _ => {}
        }
        None
    }
}
