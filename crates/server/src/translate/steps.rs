//! Tool calls as items, with the lifecycle events of those that the server runs.

use llm_do_project::events::{
    AgentEvent, AgentScope, StepFailure, StepId, StepOrigin, ToolKind, ToolResult,
};
use serde_json::{Value, json};

use super::{open_items::Step, translator::Translator};
use crate::api::{Event, ItemBody, ItemStatus, Lifecycle, waiting_id};

impl Translator {
    pub(super) fn follow_step(&mut self, scope: &AgentScope, event: &AgentEvent) {
        // If a hook has changed the arguments, the client must be asked about the changed call.
        if let AgentEvent::HookFinished { run, outcome, .. } = event
            && let Some(step) = run.step_id.and_then(|step_id| self.steps.get_mut(&step_id))
            && let Some(args) = &outcome.args
        {
            step.call.args = args.clone();
        }
        let (AgentEvent::StepStarted { step_id, .. }
        | AgentEvent::ToolExecuting { step_id, .. }
        | AgentEvent::ApprovalResolved { step_id, .. }
        | AgentEvent::ApprovalDeferred { step_id, .. }
        | AgentEvent::StepFinished { step_id, .. }) = *event
        else {
            return;
        };
        let step = match event {
            AgentEvent::StepStarted { call, kind, origin, .. } => Some(Step {
                call: call.clone(),
                kind: *kind,
                agent: scope.agent.clone(),
                may_be_the_clients: scope.depth == 0 && *origin == StepOrigin::Model,
                shown: None,
                awaits_approval: false,
                has_executed: false,
            }),
            _ => self.steps.remove(&step_id),
        };
        let Some(mut step) = step else { return };
        match event {
            AgentEvent::StepStarted { origin: StepOrigin::Provider, .. }
            | AgentEvent::ToolExecuting { .. } => {
                step.has_executed = true;
                step.shown = self.begin_call(&step);
            }
            AgentEvent::ApprovalDeferred { .. } => step.awaits_approval = true,
            // A journal of version 1 has a deferred approval as one that was not given.
            AgentEvent::ApprovalResolved { approved, .. } => step.awaits_approval = !approved,
            AgentEvent::StepFinished { failure: Some(StepFailure::Paused), .. } => {
                return self.hand_to_client(step_id, &step);
            }
            // It never ran, and a later response may run it.
            AgentEvent::StepFinished { failure: Some(failure), .. }
                if failure.leaves_unfinished() && !step.has_executed =>
            {
                return;
            }
            AgentEvent::StepFinished { result, .. } => {
                if let Some(shown) = step.shown.take().or_else(|| self.begin_call(&step)) {
                    self.end_call(shown, result);
                }
                return;
            }
            _ => {}
        }
        self.steps.insert(step_id, step);
    }

    /// `None` for a function, which has no item.
    fn begin_call(&mut self, step: &Step) -> Option<Lifecycle> {
        let (server_label, name) = step.label_and_name();
        let query = step.call.args["query"].as_str().unwrap_or_default();
        let (prefix, body) = match step.kind {
            ToolKind::Mcp => (
                "mcp",
                ItemBody::McpCall {
                    server_label,
                    name: name.clone(),
                    arguments: String::new(),
                    output: None,
                    error: None,
                },
            ),
            ToolKind::FileSearch => {
                ("fs", ItemBody::FileSearchCall { queries: vec![query.into()], results: None })
            }
            ToolKind::WebSearch => (
                "ws",
                ItemBody::WebSearchCall { action: json!({ "type": "search", "query": query }) },
            ),
            _ => return None,
        };
        let at = self.open_item(prefix, body);
        let call = Lifecycle { at: at.clone(), name, agent: step.agent.clone() };
        let events = match self.body(&at) {
            ItemBody::McpCall { arguments, .. } => {
                *arguments = step.call.args.to_string();
                vec![
                    Event::McpCallArgumentsDelta { at: at.clone(), delta: arguments.clone() },
                    Event::McpCallArgumentsDone { at: at.clone(), arguments: arguments.clone() },
                    Event::McpCallInProgress(call.clone()),
                ]
            }
            ItemBody::FileSearchCall { .. } => vec![
                Event::FileSearchCallInProgress(call.clone()),
                Event::FileSearchCallSearching(call.clone()),
            ],
            _ => vec![
                Event::WebSearchCallInProgress(call.clone()),
                Event::WebSearchCallSearching(call.clone()),
            ],
        };
        self.pending.extend(events);
        Some(call)
    }

    fn end_call(&mut self, call: Lifecycle, result: &ToolResult) {
        let (hits, at) = (result.content.as_array().into_iter().flatten(), call.at.clone());
        let event = match self.body(&at) {
            ItemBody::McpCall { error, .. } if result.is_error => {
                *error = Some(
                    json!({ "type": "mcp_tool_execution_error", "content": [{ "type": "text", "text": result.text() }] }),
                );
                Event::McpCallFailed(call)
            }
            ItemBody::McpCall { output, .. } => {
                *output = Some(result.text().into_owned());
                Event::McpCallCompleted(call)
            }
            ItemBody::FileSearchCall { results, .. } => {
                // A search gives only the order, so the score is 1, 1/2, 1/3 and so on.
                let passage = |(hit, rank): (&Value, u32)| {
                    let lines =
                        json!({ "start_line": hit["start_line"], "end_line": hit["end_line"] });
                    json!({ "file_id": hit["path"], "filename": hit["path"], "text": hit["text"], "score": 1.0 / f64::from(rank), "attributes": lines })
                };
                *results = (!result.is_error).then(|| hits.zip(1..).map(passage).collect());
                Event::FileSearchCallCompleted(call)
            }
            body => {
                if let ItemBody::WebSearchCall { action } = body {
                    action["sources"] = hits
                        .filter_map(|hit| {
                            Some(json!({ "type": "url", "url": hit["url"].as_str()? }))
                        })
                        .collect();
                }
                Event::WebSearchCallCompleted(call)
            }
        };
        self.pending.push(event);
        self.close_item(
            at.output_index,
            if result.is_error { ItemStatus::Failed } else { ItemStatus::Completed },
        );
    }

    /// Emits the item for a call that the client must answer. A step that is paused only because
    /// one under it is gets no item.
    fn hand_to_client(&mut self, step_id: StepId, step: &Step) {
        let ((server_label, name), arguments) = (step.label_and_name(), step.call.args.to_string());
        let at = if step.awaits_approval {
            self.open_item_as(
                waiting_id("mcpr", &self.run, step_id),
                ItemBody::McpApprovalRequest { server_label, name, arguments },
            )
        } else if step.may_be_the_clients
            && self.response.echo.tools.iter().any(|tool| tool["name"] == *name)
        {
            let call_id = waiting_id("call", &self.run, step_id);
            let at = self.open_item(
                "fc",
                ItemBody::FunctionCall {
                    call_id: call_id.clone(),
                    name: name.clone(),
                    arguments: String::new(),
                },
            );
            self.pending.push(Event::FunctionCallArgumentsDelta {
                at: at.clone(),
                delta: arguments.clone(),
            });
            self.pending.push(Event::FunctionCallArgumentsDone {
                at: at.clone(),
                name: name.clone(),
                arguments: arguments.clone(),
            });
            *self.body(&at) = ItemBody::FunctionCall { call_id, name, arguments };
            at
        } else {
            return;
        };
        self.close_item(at.output_index, ItemStatus::Completed);
    }
}
