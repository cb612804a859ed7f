//! A task as a tree of what was said and done, without times or generated ids.

use std::{collections::HashMap, sync::Arc};

use llm_do_host::project::{
    Outcome, RuntimeEvent,
    events::{
        AgentEvent, AgentScope, AssistantTurn, Definitions, EventKind, RunId, Sent, StepId,
        StepOrRequest, ToolCall, UserMessage,
    },
};
use llm_do_ui_adapter::subject_of;
use serde_json::json;

/// A text under its heading.
pub(super) type Part = (&'static str, Arc<str>);

pub(super) const ROOT: usize = 0;

/// What a node is. Only two of one kind can be each other's counterparts.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) enum Kind {
    Task,
    Reply,
    Message,
    Call(String),
}

pub(super) struct Node {
    pub(super) kind: Kind,
    pub(super) label: String,
    /// What tells it from its siblings of the same kind: a call's arguments, or a text.
    pub(super) content: Arc<str>,
    pub(super) run: RunId,
    pub(super) id: Option<StepOrRequest>,
    /// What it began with, and what came of it after its children.
    pub(super) opening: Vec<Part>,
    pub(super) closing: Vec<Part>,
    pub(super) children: Vec<usize>,
}

fn set(parts: &mut Vec<Part>, heading: &'static str, text: Arc<str>) {
    match parts.iter_mut().find(|(own, _)| *own == heading) {
        Some((_, old)) => *old = text,
        None => parts.push((heading, text)),
    }
}

fn has(parts: &[Part], heading: &str) -> bool {
    parts.iter().any(|(own, _)| *own == heading)
}

#[derive(Default)]
pub(super) struct Tree {
    /// It is empty if the task has no events.
    pub(super) nodes: Vec<Node>,
    /// The nodes of the newest run's steps.
    steps: HashMap<StepId, usize>,
    /// By its parent and its call's id, each call that a resume may start again.
    calls: HashMap<(usize, String), usize>,
    /// Each agent's tools, as its newest request in the newest run has them.
    tools: HashMap<String, Arc<str>>,
}

impl Tree {
    /// The tree of the events of all runs of one task.
    pub(super) fn of(events: &[RuntimeEvent]) -> Self {
        let mut tree = Self::default();
        for event in events {
            tree.apply(event);
        }
        tree
    }

    fn apply(&mut self, RuntimeEvent { run_id, kind, .. }: &RuntimeEvent) -> Option<()> {
        match kind {
            EventKind::RunStarted { agent, .. } => {
                (self.steps, self.tools) = Default::default();
                if self.nodes.is_empty() {
                    self.add(None, run_id, Kind::Task, agent.clone(), Arc::default());
                }
                self.nodes[ROOT].closing.clear();
            }
            EventKind::Agent { scope, event } => self.apply_agent(run_id, scope, event)?,
            EventKind::RunFinished { outcome, .. } => {
                let part = match outcome {
                    Outcome::Completed(answer) => ("Answer", answer.as_str().into()),
                    Outcome::Failed(error) => ("Error", error.to_string().into()),
                    _ => ("Error", "it was stopped".into()),
                };
                self.nodes.get_mut(ROOT)?.closing = vec![part];
            }
            _ => {}
        }
        Some(())
    }

    fn apply_agent(&mut self, run: &RunId, scope: &AgentScope, event: &AgentEvent) -> Option<()> {
        let owner = match scope.parent_step_id {
            Some(step) => *self.steps.get(&step)?,
            None => ROOT,
        };
        let opening = &mut self.nodes.get_mut(owner)?.opening;
        match event {
            AgentEvent::Started { model, instructions, settings } => {
                set(opening, "Model", model.as_str().into());
                set(opening, "Instructions", instructions.clone());
                set(opening, "Settings", format!("{:#}", json!(settings)).into());
            }
            AgentEvent::Instructed { text, .. } if !text.is_empty() => {
                set(opening, "Added instructions", text.clone());
            }
            AgentEvent::UserMessage(message) if !has(opening, "Input") => {
                set(opening, "Input", text_of(message));
            }
            AgentEvent::UserMessage(message) | AgentEvent::SteeringQueued(message) => {
                let text = text_of(message);
                let node =
                    self.add(Some(owner), run, Kind::Message, "message".into(), text.clone());
                node.opening.push(("Text", text));
            }
            AgentEvent::ModelRequested { sent: Some(sent), .. } => {
                if let Some(tools) = tools_of(sent) {
                    self.tools.insert(scope.agent.clone(), tools);
                }
                if !has(opening, "Tools") {
                    set(opening, "Tools", self.tools.get(&scope.agent)?.clone());
                }
            }
            AgentEvent::ModelReplied { message_id, turn, .. } => {
                let text = reply_of(turn);
                let node = self.add(Some(owner), run, Kind::Reply, "reply".into(), text.clone());
                node.id = Some(StepOrRequest::Request(*message_id));
                node.opening.push(("Reply", text));
            }
            AgentEvent::StepStarted { step_id, call, within, heading, .. } => {
                let code = within.and_then(|step| self.steps.get(&step).copied());
                self.begin_call(code.unwrap_or(owner), run, *step_id, call);
                let label = heading.as_ref().and_then(|heading| heading.label.clone())?;
                self.nodes[*self.steps.get(step_id)?].label = label;
            }
            AgentEvent::StepFinished { step_id, result, .. } => {
                let heading = if result.is_error { "Error" } else { "Result" };
                self.nodes[*self.steps.get(step_id)?].closing =
                    vec![(heading, result.text().into())];
            }
            _ => {}
        }
        Some(())
    }

    fn begin_call(&mut self, parent: usize, run: &RunId, step_id: StepId, call: &ToolCall) {
        let key = (parent, call.id.clone());
        let resumed = self.calls.get(&key).copied().filter(|&at| self.nodes[at].run != *run);
        let index = resumed.unwrap_or_else(|| {
            let label = format!("{} {}", call.name, subject_of(&call.args)).trim_end().to_owned();
            let mut args = call.args.clone();
            args.sort_all_objects();
            let args: Arc<str> = format!("{args:#}").into();
            let node =
                self.add(Some(parent), run, Kind::Call(call.name.clone()), label, args.clone());
            node.opening.push(("Arguments", args));
            self.nodes.len() - 1
        });
        let node = &mut self.nodes[index];
        (node.run, node.id) = (run.clone(), Some(StepOrRequest::Step(step_id)));
        node.closing.clear();
        self.calls.insert(key, index);
        self.steps.insert(step_id, index);
    }

    fn add(
        &mut self,
        parent: Option<usize>,
        run: &RunId,
        kind: Kind,
        label: String,
        content: Arc<str>,
    ) -> &mut Node {
        let index = self.nodes.len();
        if let Some(parent) = parent {
            self.nodes[parent].children.push(index);
        }
        let (opening, closing, children) = Default::default();
        let run = run.clone();
        self.nodes.push(Node { kind, label, content, run, id: None, opening, closing, children });
        &mut self.nodes[index]
    }

    /// How many nodes are under this one, at any depth.
    pub(super) fn size_under(&self, node: &Node) -> usize {
        node.children.iter().map(|&child| 1 + self.size_under(&self.nodes[child])).sum()
    }
}

fn text_of(message: &UserMessage) -> Arc<str> {
    let parts = message.parts.iter().map(|part| match part.to_text() {
        Ok(text) => text.into_owned(),
        Err(file) => format!("(attached) {}, {}", file.name, file.media_type),
    });
    parts.collect::<Vec<_>>().join("\n\n").into()
}

fn reply_of(turn: &AssistantTurn) -> Arc<str> {
    let text = Some(turn.text()).filter(|text| !text.is_empty());
    let refusal = turn.refusal().map(|words| format!("(declined) {words}"));
    let calls = turn.tool_calls().map(|call| format!("→ {} {}", call.name, call.args));
    text.into_iter().chain(refusal).chain(calls).collect::<Vec<_>>().join("\n").into()
}

/// `None` if they are those of the agent's request before, or are not on record.
fn tools_of(sent: &Sent) -> Option<Arc<str>> {
    let definitions: Definitions = serde_json::from_str(sent.definitions.as_ref()?).ok()?;
    let tools = definitions.tools.iter();
    let tools =
        tools.map(|tool| format!("{}: {}\n  {}", tool.name, tool.description, tool.parameters));
    let schema = definitions.output_schema.iter().map(|schema| format!("(answer) {schema}"));
    Some(tools.chain(schema).collect::<Vec<_>>().join("\n").into())
}
