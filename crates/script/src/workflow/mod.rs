//! A saved script, in the format of Claude Code's workflow files.

pub(crate) mod agent;
pub(crate) mod file;
mod literal;

use std::{path::PathBuf, sync::Arc};

use llm_do_runtime::{
    Agent, CodeCall, Model, PromptPart, Prompter, Tool, ToolContext, ToolError, ToolOutput,
    ToolSpec, ToolsetContext, async_trait, environment::Environment, schema::Schema,
};
use serde::Deserialize;
use serde_json::{Value, json};

use crate::{
    failure::Failure,
    limits::{self, Limits},
    protocol::{Globals, Request},
    session::{Dialect, Plan, Session},
};

/// A workflow that is ready to run.
pub struct Workflow {
    /// Its name among the project's agents.
    pub name: String,
    /// Its file, as messages name it.
    pub path: PathBuf,
    /// Its [body](file::WorkflowFile::body).
    pub body: Arc<str>,
    /// The schema of its `args`.
    pub input_schema: Option<Value>,
    /// The schema of what it returns.
    pub output_schema: Option<Schema>,
}

/// How one workflow names another.
#[derive(Deserialize)]
#[serde(untagged, expecting = "a workflow's name, or {scriptPath}")]
pub enum WorkflowName {
    /// By the name in its `meta`.
    Name(String),
    /// By its file.
    Path {
        /// That file's path.
        #[serde(rename = "scriptPath")]
        script_path: PathBuf,
    },
}

/// What becomes of the `model` that a workflow asks for.
pub enum ModelChoice {
    /// The agent gets this model and these fallbacks.
    Other(Arc<dyn Model>, Vec<Arc<dyn Model>>),
    /// The agent keeps its own, as the user wants.
    Own,
    /// The agent keeps its own, with this warning.
    Lacking(String),
}

/// What a workflow may ask of its project.
pub trait Library: Send + Sync {
    /// Resolves the id of a model.
    ///
    /// # Errors
    ///
    /// The model cannot be used.
    fn model(&self, id: &str) -> Result<ModelChoice, ToolError>;

    /// Finds another workflow.
    ///
    /// # Errors
    ///
    /// The project has no such workflow.
    fn workflow(&self, name: &WorkflowName) -> Result<Arc<Workflow>, ToolError>;

    /// Where its processes are started.
    fn environment(&self) -> &Environment;
}

/// Runs a workflow as one step.
pub struct WorkflowTool {
    spec: Arc<ToolSpec>,
    workflow: Arc<Workflow>,
    library: Arc<dyn Library>,
    /// Another workflow has called it.
    is_nested: bool,
}

impl WorkflowTool {
    fn new(workflow: Arc<Workflow>, library: Arc<dyn Library>, is_nested: bool) -> Self {
        let parameters = workflow.input_schema.clone().unwrap_or_else(|| json!({}));
        // All its effects are steps of their own, so it can always run again from its top.
        let spec = Arc::new(ToolSpec::new(&workflow.name, "", parameters).read_only());
        Self { spec, workflow, library, is_nested }
    }

    /// The workflow as an agent that is code, so that whatever can run an agent can run it.
    pub fn agent(workflow: Arc<Workflow>, library: Arc<dyn Library>) -> Agent {
        let tool = Self::new(workflow.clone(), library, false);
        let mut agent = Agent::from_code(&workflow.name, Arc::new(tool));
        if workflow.input_schema.is_none() {
            agent = agent.with_prompter(Arc::new(AnyInput));
        }
        match &workflow.output_schema {
            Some(schema) => agent.with_output_schema(schema.as_value().clone()),
            None => agent,
        }
    }
}

impl Workflow {
    /// The `args` that a run's input stands for. An input is always an object, so anything else comes
    /// as its only field, `input`.
    fn args_in<'a>(&self, input: &'a Value) -> Option<&'a Value> {
        let fields = input.as_object().filter(|_| self.input_schema.is_none());
        match fields.map(|fields| (fields.len(), fields.get("input"))) {
            Some((0, _)) => None,
            Some((1, Some(only))) => Some(only).filter(|only| *only != ""),
            _ => Some(input),
        }
    }

    fn input_for(&self, args: Option<Value>) -> Value {
        match args {
            None => json!({}),
            Some(args) if self.input_schema.is_some() => args,
            Some(args) => json!({ "input": args }),
        }
    }
}

/// Takes any input, and shows it as the run's first message.
struct AnyInput;

#[async_trait]
impl Prompter for AnyInput {
    async fn prompt(
        &self,
        input: &Value,
        _: &ToolsetContext,
    ) -> Result<Vec<PromptPart>, ToolError> {
        let text = input["input"].as_str().map_or_else(|| input.to_string(), String::from);
        Ok(vec![PromptPart::Text(text)])
    }
}

#[async_trait]
impl Tool for WorkflowTool {
    fn spec(&self) -> &Arc<ToolSpec> {
        &self.spec
    }

    async fn call(&self, input: Value, context: ToolContext) -> Result<ToolOutput, ToolError> {
        let workflow = &*self.workflow;
        let globals = Globals::Workflow {
            args: workflow.args_in(&input),
            max_tokens: context.settings().limits.max_tokens,
        };
        let mut dialect = Running { tool: self, agents: 0 };
        let environment = self.library.environment();
        let session = Session::new(&context, &mut dialect, Limits::OF_A_WORKFLOW, environment)?;
        let file = workflow.path.to_string_lossy();
        let value = match session.run(&workflow.body, globals).await?.result {
            Ok(value) => value.unwrap_or_default(),
            Err(failure) => {
                return Err(ToolError::new(failure.describe(&workflow.body, Some(&file))));
            }
        };
        if let Some(Err(fault)) = workflow.output_schema.as_ref().map(|schema| schema.check(&value))
        {
            return Err(ToolError::new(format!(
                "what {file} has returned does not suit its `output_schema`: {fault}"
            )));
        }
        Ok(ToolOutput::new(value))
    }
}

struct Running<'a> {
    tool: &'a WorkflowTool,
    agents: usize,
}

impl Running<'_> {
    fn nested(&self, name: &WorkflowName, args: Option<Value>) -> Result<CodeCall, ToolError> {
        if self.tool.is_nested {
            return Err(ToolError::new("a workflow that another has called cannot call a third"));
        }
        let workflow = self.tool.library.workflow(name)?;
        let input = workflow.input_for(args);
        let tool = WorkflowTool::new(workflow, self.tool.library.clone(), true);
        Ok(CodeCall::new(Arc::new(tool), input))
    }
}

impl Dialect for Running<'_> {
    fn plan(&mut self, request: Request, context: &ToolContext) -> Result<Plan, Failure> {
        Ok(match request {
            Request::Tool { name, args } => Plan::Call(CodeCall::by_name(&name, args), None),
            Request::Approve(reason) => Plan::Call(CodeCall::approval(&reason), None),
            Request::Agent(request) => {
                self.agents += 1;
                if self.agents > limits::AGENTS {
                    return Err(Failure::Agents);
                }
                request.plan(&*self.tool.library, context)?
            }
            Request::Workflow { name, mut args } => match self.nested(&name, args.pop()) {
                Ok(call) => Plan::Call(call, None),
                Err(error) => Plan::Answer(Err(error)),
            },
            Request::Result(_) | Request::Timer(_) => {
                Plan::Answer(Err(ToolError::new("a workflow cannot ask for this")))
            }
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn workflow(input_schema: Option<Value>) -> Workflow {
        let (name, path, body) = ("flow".into(), "flow.js".into(), "".into());
        Workflow { name, path, body, input_schema, output_schema: None }
    }

    #[test]
    fn args_are_the_prompt_or_the_json_that_was_given() {
        let cases = [
            (json!({}), None),
            (json!({ "input": "" }), None),
            (json!({ "input": "text" }), Some(json!("text"))),
            (json!({ "input": [1, 2] }), Some(json!([1, 2]))),
            (json!({ "input": 1, "more": 2 }), Some(json!({ "input": 1, "more": 2 }))),
        ];
        for (input, args) in cases {
            assert_eq!(workflow(None).args_in(&input), args.as_ref(), "{input}");
        }
    }

    #[test]
    fn with_a_schema_args_are_the_whole_input() {
        let input = json!({ "input": "text" });
        assert_eq!(workflow(Some(json!({}))).args_in(&input), Some(&input));
    }
}
