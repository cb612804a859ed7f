use std::sync::Arc;

use llm_do_runtime::{
    Review, Tool, ToolContext, ToolError, ToolOutput, ToolSpec, Toolset, ToolsetContext,
    async_trait,
};
use serde::Deserialize;
use serde_json::{Value, json};

use super::{Launcher, host::Host};

#[derive(Deserialize)]
pub(super) struct Definition {
    name: String,
    description: String,
    parameters: Value,
    ordered: bool,
    /// `None` if the toolset decides for each call.
    needs_approval: Option<bool>,
}

pub(super) struct PythonTool {
    spec: Arc<ToolSpec>,
    needs_approval: Option<bool>,
    home: Home,
}

enum Home {
    Tools(Arc<Launcher>),
    Entry(Arc<Launcher>),
    Toolset(Arc<Opened>),
}

/// A toolset that the host keeps open for as long as an agent call has its tools.
struct Opened {
    host: Arc<Host>,
    handle: u64,
}

impl Drop for Opened {
    fn drop(&mut self) {
        self.host.tell("close", json!({ "handle": self.handle }));
    }
}

impl PythonTool {
    fn at(home: Home, definition: &Definition) -> Arc<dyn Tool> {
        let spec =
            ToolSpec::new(&definition.name, &definition.description, definition.parameters.clone())
                .checks_own_arguments();
        let spec = Arc::new(if definition.ordered { spec.ordered() } else { spec });
        Arc::new(Self { spec, needs_approval: definition.needs_approval, home })
    }

    pub(super) fn single(launcher: &Arc<Launcher>, definition: &Definition) -> Arc<dyn Tool> {
        Self::at(Home::Tools(launcher.clone()), definition)
    }

    pub(super) fn entry(launcher: &Arc<Launcher>, name: &str) -> Arc<dyn Tool> {
        let spec = Arc::new(ToolSpec::new(name, "", json!({})));
        Arc::new(Self { spec, needs_approval: Some(false), home: Home::Entry(launcher.clone()) })
    }
}

#[async_trait]
impl Tool for PythonTool {
    fn spec(&self) -> &Arc<ToolSpec> {
        &self.spec
    }

    async fn review(&self, args: &Value) -> Result<Review, ToolError> {
        let (None, Home::Toolset(opened)) = (self.needs_approval, &self.home) else {
            return Ok(Review::new(self.needs_approval != Some(false)));
        };
        let params = json!({ "handle": opened.handle, "name": self.spec.name(), "args": args });
        Ok(Review::new(opened.host.ask("review", params, None).await? != false))
    }

    async fn get_ready(&self, context: &ToolsetContext) -> Result<(), ToolError> {
        match &self.home {
            Home::Tools(launcher) | Home::Entry(launcher) => {
                launcher.host(context.resource("")).await.map(drop)
            }
            Home::Toolset(_) => Ok(()),
        }
    }

    async fn call(&self, args: Value, context: ToolContext) -> Result<ToolOutput, ToolError> {
        let (host, handle) = match &self.home {
            Home::Tools(launcher) | Home::Entry(launcher) => {
                (launcher.host(context.resource("")).await?, None)
            }
            Home::Toolset(opened) => (opened.host.clone(), Some(opened.handle)),
        };
        let (method, params) = match self.home {
            Home::Entry(_) => ("entry", json!({ "args": args })),
            _ => ("call", json!({ "handle": handle, "name": self.spec.name(), "args": args })),
        };
        match host.ask(method, params, Some(&context)).await {
            Ok(result) => Ok(ToolOutput::new(result)),
            Err(failure) if failure.traceback.is_empty() => Err(failure.into()),
            // The model has no use for the traceback.
            Err(failure) => {
                let output = ToolOutput::new(
                    json!({ "error": failure.message, "traceback": failure.traceback }),
                );
                Ok(output.with_prose(failure.message).failed_if(true))
            }
        }
    }
}

pub(super) struct PythonToolset {
    pub(super) launcher: Arc<Launcher>,
    pub(super) name: String,
}

#[derive(Deserialize)]
struct Opening {
    handle: u64,
    tools: Vec<Definition>,
}

#[async_trait]
impl Toolset for PythonToolset {
    async fn open(&self, context: &ToolsetContext) -> Result<Vec<Arc<dyn Tool>>, ToolError> {
        let host = self.launcher.host(context.resource("")).await?;
        let opening =
            host.ask("open", json!({ "name": self.name }), None).await.map_err(|failure| {
                ToolError::new(
                    format!(
                        "the toolset `{}` did not open: {failure}\n{}",
                        self.name,
                        failure.traceback.join("\n")
                    )
                    .trim_end(),
                )
            });
        let Opening { handle, tools } = serde_json::from_value(opening?)?;
        let opened = Arc::new(Opened { host, handle });
        Ok(tools
            .iter()
            .map(|definition| PythonTool::at(Home::Toolset(opened.clone()), definition))
            .collect())
    }
}
