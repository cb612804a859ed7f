//! A workflow's `agent(prompt, options)`.

use std::sync::{
    Arc,
    atomic::{AtomicBool, Ordering},
};

use llm_do_runtime::{
    Agent, AgentFailure, AgentFailureKind, AgentTool, CodeCall, RunResource, Tool, ToolContext,
    ToolError, ToolOutput, ToolSpec, async_trait,
    events::{ReasoningEffort, ToolResult},
    exact_json,
    schema::check_schema,
};
use serde::Deserialize;
use serde_json::{Map, Value, json};

use super::{Library, ModelChoice};
use crate::{failure::Failure, session::Plan};

/// The agent of a call that names no `agentType`.
pub const DEFAULT_AGENT: &str = "general-purpose";
const OPTIONS: &str = "agent_options";
const KIND: &str = "kind";
const NO_REPLY: &str = "no_reply";
const UNUSABLE: &str = "unusable";

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct AgentRequest {
    /// A text, or the input of an agent that has an input schema.
    prompt: Value,
    agent_type: Option<String>,
    schema: Option<Value>,
    model: Option<String>,
    effort: Option<String>,
    isolation: Option<String>,
    disallowed_tools: Option<Value>,
}

impl AgentRequest {
    pub(super) fn plan(
        self,
        library: &dyn Library,
        context: &ToolContext,
    ) -> Result<Plan, Failure> {
        // These two are guards. An error that `parallel` could turn into null would hide that.
        if let Some(isolation) = &self.isolation {
            return Err(Failure::Fatal(format!(
                "`isolation: '{isolation}'` is not supported: llm-do cannot give an agent its own copy \
                 of the folder; remove the option to let the agent work in the real one"
            )));
        }
        if self.disallowed_tools.as_ref().is_some_and(|tools| *tools != json!([])) {
            return Err(Failure::Fatal(
                "`disallowedTools` is not supported in a call of `agent`; put it in an agent's file, \
                 and name that agent as `agentType`"
                    .into(),
            ));
        }
        Ok(match self.to_call(library, context) {
            Ok(call) => Plan::Call(call, Some(read_failure)),
            Err(error) => Plan::Answer(Err(error)),
        })
    }

    fn to_call(&self, library: &dyn Library, context: &ToolContext) -> Result<CodeCall, ToolError> {
        let name = self.agent_type.as_deref().unwrap_or(DEFAULT_AGENT);
        // Claude Code puts a plugin's name in front of its agents.
        let bare = name.rsplit(':').next().unwrap_or(name);
        let agent = context.agent_named(name).or_else(|_| context.agent_named(bare))?;
        let mut agent = Arc::unwrap_or_clone(agent);
        let mut args = match &self.prompt {
            Value::String(text) => json!({ "input": text }),
            Value::Object(_) => self.prompt.clone(),
            _ => return Err(ToolError::new("the prompt of `agent` must be a text")),
        };

        // The options are among the step's arguments, so that a resume notices when one has changed.
        let mut options = Map::new();
        let mut warning = None;
        if let Some(schema) = &self.schema {
            check_schema(schema).map_err(|fault| {
                ToolError::new(format!(
                    "`schema` is not a valid JSON Schema, at `{}`: {}",
                    fault.path, fault.message
                ))
            })?;
            agent = agent.with_output_schema(schema.clone());
            options.insert("schema".into(), schema.clone());
        }
        if let Some(id) = &self.model {
            match library.model(id)? {
                ModelChoice::Other(model, fallbacks) => agent = agent.with_models(model, fallbacks),
                ModelChoice::Own => {}
                ModelChoice::Lacking(why) => warning = Some(why),
            }
            options.insert("model".into(), id.as_str().into());
        }
        if let Some(effort) = &self.effort {
            let effort = Value::from(effort.to_lowercase());
            let level = ReasoningEffort::deserialize(&effort)
                .map_err(|error| ToolError::new(format!("`effort` is invalid: {error}")))?;
            agent = agent.with_effort(level);
            options.insert("effort".into(), effort);
        }

        let has_options = !options.is_empty();
        if has_options {
            args[OPTIONS] = options.into();
        }
        let spec = ToolSpec::new(agent.name(), "", json!({})).with_alias(AgentTool::ALIAS.into());
        let spec = Arc::new(spec.read_only());
        Ok(CodeCall::new(
            Arc::new(Call { spec, agent: Arc::new(agent), has_options, warning }),
            args,
        ))
    }
}

/// One call of an agent, as the workflow's options have made it.
struct Call {
    spec: Arc<ToolSpec>,
    agent: Arc<Agent>,
    /// The step's arguments have the workflow's options beside the agent's input.
    has_options: bool,
    warning: Option<String>,
}

/// Whether the warning that names this resource has been given.
#[derive(Default)]
struct Warned(AtomicBool);

impl RunResource for Warned {}

#[async_trait]
impl Tool for Call {
    fn spec(&self) -> &Arc<ToolSpec> {
        &self.spec
    }

    async fn call(&self, mut input: Value, context: ToolContext) -> Result<ToolOutput, ToolError> {
        if let Some(warning) = &self.warning
            && !context.resource::<Warned>(warning).0.swap(true, Ordering::Relaxed)
        {
            context.warn(warning).await;
        }
        if let Some(fields) = input.as_object_mut().filter(|_| self.has_options) {
            fields.shift_remove(OPTIONS);
        }
        match context.try_agent(self.agent.clone(), input).await {
            Ok(answer) if self.agent.answers_in_json() => {
                Ok(ToolOutput::new(exact_json::from_str::<Value>(&answer)?))
            }
            Ok(answer) => Ok(ToolOutput::new(answer)),
            Err(AgentFailure { error, kind }) => {
                let kind = match kind {
                    AgentFailureKind::NoReply => NO_REPLY,
                    AgentFailureKind::Unusable => UNUSABLE,
                    AgentFailureKind::Other => return Err(error),
                };
                // The kind is stored with the result, so that a resumed workflow gets the same.
                let content = json!({ "error": error.to_string(), KIND: kind });
                Ok(ToolOutput::new(content).with_prose(error.to_string()).failed_if(true))
            }
        }
    }
}

fn read_failure(result: &ToolResult) -> Result<Option<String>, Failure> {
    match result.content[KIND].as_str() {
        Some(NO_REPLY) => Ok(Some(format!(
            "{}; the workflow gets null for it, and a rerun asks again",
            result.text()
        ))),
        // Every other agent would fail too, and the workflow would seem to have found nothing.
        Some(UNUSABLE) => Err(Failure::Fatal(result.text().into())),
        _ => Ok(None),
    }
}
