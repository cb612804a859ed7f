//! The tool with which a model runs a script of its own.

use std::{collections::BTreeMap, sync::Arc};

use llm_do_runtime::{
    CodeCall, Tool, ToolContext, ToolError, ToolOutput, ToolSpec, async_trait, declaration,
    environment::Environment, identifier,
};
use llm_do_sandbox::seal;
use serde_json::{Value, json};

use crate::{
    failure::Failure,
    limits::Limits,
    protocol::{Globals, Request},
    session::{Dialect, Plan, Report, Session},
};

/// About 10,000 tokens.
const SHOWN_BYTES: usize = 40_000;
const DESCRIPTION: &str = "Runs JavaScript that calls your tools. Use it to filter, join or count \
large results, or to make many calls at once. You get only what it returns and what it prints with \
console.log. `code` is the body of an async function. It has no modules, files, network, clock or \
random numbers, and keeps nothing for the next script. A call that fails throws an Error. In a \
script, results are not cut short.";

/// `run_script`.
pub struct RunScript {
    spec: Arc<ToolSpec>,
    /// What a script may call, by the name that it has there.
    tools: BTreeMap<String, Arc<dyn Tool>>,
    environment: Environment,
}

impl RunScript {
    /// The tool's name.
    pub const NAME: &str = "run_script";

    /// The tool, before any agent call has given it its other tools.
    pub fn new(environment: Environment) -> Self {
        Self { spec: spec(DESCRIPTION.into()), tools: BTreeMap::new(), environment }
    }
}

fn spec(description: String) -> Arc<ToolSpec> {
    let parameters = json!({
        "type": "object",
        "properties": { "code": { "type": "string" } },
        "required": ["code"],
        "additionalProperties": false,
    });
    // It has no effects of its own, but its calls may, so it keeps its place among the model's others.
    let spec = ToolSpec::new(RunScript::NAME, description, parameters).read_only().ordered();
    let spec = spec.runs_scripts().showing_at_most(SHOWN_BYTES);
    Arc::new(if seal::IS_COMPLETE { spec } else { spec.needs_approval() })
}

#[async_trait]
impl Tool for RunScript {
    fn spec(&self) -> &Arc<ToolSpec> {
        &self.spec
    }

    fn beside(
        &self,
        offered: &[Arc<dyn Tool>],
        on_search: &[Arc<dyn Tool>],
    ) -> Option<Arc<dyn Tool>> {
        let mut tools = BTreeMap::new();
        for tool in offered.iter().chain(on_search) {
            tools.insert(tool.spec().name().to_owned(), tool.clone());
        }
        for tool in offered.iter().chain(on_search) {
            tools.entry(identifier(tool.spec().name())).or_insert_with(|| tool.clone());
        }
        let declare = |tool: &Arc<dyn Tool>| {
            let (name, line) = (tool.spec().name(), declaration(tool.spec()));
            let spelt = identifier(name);
            if tools.get(&spelt).is_some_and(|own| Arc::ptr_eq(own, tool)) {
                format!("  {line}\n")
            } else {
                // Another tool has that spelling, so this one is called by its real name.
                format!("  {}{}\n", Value::from(name), &line[spelt.len()..])
            }
        };
        let methods: String = offered.iter().map(declare).collect();
        let description = format!("{DESCRIPTION}\n\ndeclare const tools: {{\n{methods}}};");
        Some(Arc::new(Self {
            spec: spec(description),
            tools,
            environment: self.environment.clone(),
        }))
    }

    async fn call(&self, args: Value, context: ToolContext) -> Result<ToolOutput, ToolError> {
        let source = args["code"].as_str().unwrap_or_default();
        let tools = self.tools.keys().filter(|name| identifier(name) == **name).cloned().collect();
        let mut dialect = self;
        let session = Session::new(&context, &mut dialect, Limits::OF_A_MODEL, &self.environment)?;
        Ok(output(session.run(source, Globals::Script { tools }).await?, source))
    }
}

impl Dialect for &RunScript {
    fn plan(&mut self, request: Request, _: &ToolContext) -> Result<Plan, Failure> {
        Ok(match request {
            Request::Tool { name, args } => match self.tools.get(&name) {
                Some(tool) => Plan::Call(CodeCall::new(tool.clone(), args), None),
                None => Plan::Answer(Err(ToolError::new(format!(
                    "a script of yours can call no tool named `{name}`"
                )))),
            },
            Request::Result(name) => Plan::Kept(name),
            Request::Agent(_)
            | Request::Workflow { .. }
            | Request::Approve(_)
            | Request::Timer(_) => {
                Plan::Answer(Err(ToolError::new("only a workflow can ask for this")))
            }
        })
    }
}

fn output(Report { result, mut log, finished, unmade }: Report, source: &str) -> ToolOutput {
    match &result {
        Ok(Some(Value::String(text))) => log.push_str(text),
        Ok(Some(value)) => log.push_str(&value.to_string()),
        Ok(None) if log.is_empty() => log.push_str("The script has returned and logged nothing."),
        Ok(None) => {}
        Err(failure) => {
            log.push_str(&failure.describe(source, None));
            let counts: Vec<_> =
                finished.iter().map(|(tool, count)| format!("{count} of `{tool}`")).collect();
            if !counts.is_empty() {
                log.extend(["\nThese calls had succeeded, and stand: ", &counts.join(", "), "."]);
            }
            if unmade > 0 {
                log.push_str(&format!("\n{unmade} of its calls had not begun, and were not made."));
            }
        }
    }
    ToolOutput::new(log.trim_end()).failed_if(result.is_err())
}
