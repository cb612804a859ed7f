use std::{
    collections::HashSet,
    sync::{Arc, Mutex},
};

use base64::{Engine, engine::general_purpose::STANDARD};
use llm_do_runtime::{
    Equipment, Review, Tool, ToolContext, ToolError, ToolOutput, ToolSpec, Toolset, ToolsetContext,
    async_trait,
};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::{
    host::Host,
    launcher::Launcher,
    plan::{Definition, Marks},
};
use crate::{attachments::attachment_from_bytes, lock::lock};

/// A step cannot go back to its approval once its tool has run, so the model has to make a new one.
const ASK_AGAIN: &str = "this call needs the user's approval, so it was not carried out; \
    make the same call again, and the user will be asked";

/// What a toolset says about one call.
#[derive(Deserialize)]
#[serde(rename_all = "snake_case")]
enum Approval {
    None,
    ForTool,
    /// The code has singled the call out, so a rule for the whole tool does not allow it.
    ForCall,
}

/// How a call has ended, if it has not failed.
#[derive(Default, Deserialize)]
#[serde(default)]
struct Returned {
    /// The tool has raised `ApprovalRequired`.
    needs_approval: bool,
    value: Value,
    /// The `content` of a `ToolReturn`.
    more: Vec<Value>,
    files: Vec<File>,
}

#[derive(Deserialize)]
struct File {
    name: String,
    /// In base64.
    data: String,
}

impl Returned {
    fn into_output(self) -> ToolOutput {
        let text = |value: &Value| value.as_str().map_or_else(|| value.to_string(), String::from);
        let (mut more, mut attachments) =
            (self.more.iter().map(text).collect::<Vec<_>>(), Vec::new());
        for File { name, data } in self.files {
            let bytes = STANDARD.decode(data).map_err(ToolError::from);
            match bytes.and_then(|bytes| attachment_from_bytes(&name, &bytes)) {
                Ok(attachment) => attachments.push(attachment),
                // The call has had its effect, so this must not fail it.
                Err(error) => more.push(format!("[{error}]")),
            }
        }
        let output = if more.is_empty() {
            ToolOutput::new(self.value)
        } else {
            ToolOutput::new(format!("{}\n\n{}", text(&self.value), more.join("\n")))
        };
        attachments.into_iter().fold(output, ToolOutput::with_attachment)
    }
}

pub(super) struct PythonTool {
    spec: Arc<ToolSpec>,
    needs_approval: Option<bool>,
    home: Home,
    /// The arguments, as JSON, at which the tool has raised `ApprovalRequired`.
    singled_out: Mutex<HashSet<String>>,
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

/// When the interpreter is to report the first effect that the code has by itself.
#[derive(Serialize)]
#[serde(rename_all = "snake_case")]
enum Report {
    Never,
    /// A tool that has made no call is never entered again, so most tools need not wait for the journal.
    OnceItCalls,
    AtOnce,
}

impl PythonTool {
    fn report(&self, context: &ToolContext) -> Report {
        if self.spec.is_repeatable() {
            Report::Never
        } else if matches!(self.home, Home::Entry(_)) || context.has_made_calls() {
            Report::AtOnce
        } else {
            Report::OnceItCalls
        }
    }

    fn at(home: Home, definition: &Definition) -> Arc<dyn Tool> {
        let spec =
            ToolSpec::new(&definition.name, &definition.description, definition.parameters.clone())
                .checks_own_arguments();
        let spec = spec.declared(definition.marks.read_only, definition.marks.repeatable);
        let spec = Arc::new(if definition.ordered { spec.ordered() } else { spec });
        Arc::new(Self {
            spec,
            needs_approval: definition.needs_approval,
            home,
            singled_out: Mutex::default(),
        })
    }

    pub(super) fn single(launcher: &Arc<Launcher>, definition: &Definition) -> Arc<dyn Tool> {
        Self::at(Home::Tools(launcher.clone()), definition)
    }

    pub(super) fn entry(launcher: &Arc<Launcher>, name: &str, marks: Marks) -> Arc<dyn Tool> {
        let spec = Arc::new(
            ToolSpec::new(name, "", json!({})).declared(marks.read_only, marks.repeatable),
        );
        Arc::new(Self {
            spec,
            needs_approval: Some(false),
            home: Home::Entry(launcher.clone()),
            singled_out: Mutex::default(),
        })
    }
}

#[async_trait]
impl Tool for PythonTool {
    fn spec(&self) -> &Arc<ToolSpec> {
        &self.spec
    }

    async fn review(&self, args: &Value) -> Result<Review, ToolError> {
        let approval = match (self.needs_approval, &self.home) {
            (None, Home::Toolset(opened)) => {
                let params =
                    json!({ "handle": opened.handle, "name": self.spec.name(), "args": args });
                serde_json::from_value(opened.host.ask("review", params, None).await?)?
            }
            (Some(false), _) => Approval::None,
            _ => Approval::ForTool,
        };
        if matches!(approval, Approval::ForCall)
            || lock(&self.singled_out).contains(&args.to_string())
        {
            return Ok(Review::new(true).only_by_name());
        }
        Ok(Review::new(matches!(approval, Approval::ForTool)))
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
        let report = self.report(&context);
        let (method, params) = match self.home {
            Home::Entry(_) => ("entry", json!({ "args": args, "report": report })),
            _ => (
                "call",
                json!({ "handle": handle, "name": self.spec.name(), "args": args, "is_approved": context.is_approved(), "report": report }),
            ),
        };
        match host.ask(method, params, Some(&context)).await {
            Ok(answer) if matches!(self.home, Home::Entry(_)) => Ok(ToolOutput::new(answer)),
            Ok(returned) => {
                let returned: Returned = serde_json::from_value(returned)?;
                if returned.needs_approval {
                    lock(&self.singled_out).insert(args.to_string());
                    return Err(ToolError::new(ASK_AGAIN));
                }
                Ok(returned.into_output())
            }
            Err(failure) if failure.is_cut_off && !matches!(self.home, Home::Entry(_)) => {
                Err(ToolError::unknown_outcome(failure))
            }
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
    instructions: String,
}

#[async_trait]
impl Toolset for PythonToolset {
    async fn open(&self, context: &ToolsetContext) -> Result<Vec<Arc<dyn Tool>>, ToolError> {
        Ok(self.equip(context).await?.tools)
    }

    async fn equip(&self, context: &ToolsetContext) -> Result<Equipment, ToolError> {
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
        let Opening { handle, tools, instructions } = serde_json::from_value(opening?)?;
        let opened = Arc::new(Opened { host, handle });
        let tools = tools
            .iter()
            .map(|definition| PythonTool::at(Home::Toolset(opened.clone()), definition))
            .collect();
        Ok(Equipment { tools, instructions, files: Vec::new() })
    }
}
