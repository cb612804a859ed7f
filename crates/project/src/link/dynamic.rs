//! `dynamic_agents`: agents that a model makes during a run.

use std::{
    collections::HashMap,
    fs,
    path::PathBuf,
    sync::{Arc, Mutex, MutexGuard, PoisonError},
};

use llm_do_runtime::{
    Agent, Review, RunResource, Subject, Tool, ToolContext, ToolError, ToolOutput, ToolSpec,
    Toolset, ToolsetContext, async_trait, events::TextEdit,
};
use llm_do_sandbox::shortage;
use serde::Deserialize;
use serde_json::{Value, json};

use super::{
    agent_tools::{AgentTools, LinkError},
    catalogue::Catalogue,
    commands::check_tool_name,
    models::AgentModels,
    providers::LinkedProviders,
};
use crate::{
    agent_file::EXTENSION, diagnostic::Diagnostic, document::read_text, manifest::AgentApprovals,
};

/// A line in the frontmatter of a saved agent. A file without it was written by a person, and is
/// never replaced.
const MARK: &str =
    "# Made by agent_create, which may replace this file for as long as it has this line.";

/// Everything that is needed to build an agent during a run.
pub(super) struct AgentFactory {
    pub(super) catalogue: Catalogue,
    pub(super) providers: Arc<LinkedProviders>,
    /// The variables that tools do not get.
    pub(super) hidden_variables: Vec<String>,
    /// `--model` was given, and wins for these agents too.
    pub(super) is_model_forced: bool,
    pub(super) approvals: AgentApprovals,
    pub(super) save_in: Option<PathBuf>,
    /// The project's own agent files, which a created agent must never replace.
    pub(super) own_files: Vec<PathBuf>,
}

/// The toolset, as one agent has it.
#[derive(Clone)]
pub(super) struct DynamicAgents {
    factory: Arc<AgentFactory>,
    name: String,
    models: AgentModels,
    agent_tools: Arc<AgentTools>,
}

/// The agents that one agent has created in this run. No other agent can call them, since it may
/// lack their tools.
#[derive(Default)]
struct CreatedAgents(Mutex<HashMap<String, Arc<Agent>>>);

impl RunResource for CreatedAgents {}

impl CreatedAgents {
    fn agents(&self) -> MutexGuard<'_, HashMap<String, Arc<Agent>>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl AgentFactory {
    /// Resolves the model that a creator has chosen. Only hosted models are allowed, since any
    /// other id would let a model make llm-do read or download files.
    pub(super) fn chosen_model(&self, id: &str) -> Result<AgentModels, String> {
        let credentials = self.providers.known.cloud_variables(id);
        if !credentials.iter().all(|name| self.hidden_variables.iter().any(|hidden| hidden == name))
        {
            return Err("no agent of this run uses that cloud".into());
        }
        Ok(AgentModels {
            first: self.providers.model(id).map_err(|error| error.to_string())?,
            fallbacks: Vec::new(),
        })
    }

    /// Gives `agent` its tools, including `dynamic_agents` if its design lists that.
    pub(super) fn add_tools(
        self: &Arc<Self>,
        agent: Agent,
        models: AgentModels,
        lineage: &str,
        agent_tools: AgentTools,
    ) -> Agent {
        let (factory, name) = (self.clone(), lineage.to_owned());
        agent_tools.give_to(agent, |agent_tools| {
            Arc::new(DynamicAgents { factory, name, models, agent_tools: Arc::new(agent_tools) })
        })
    }
}

#[async_trait]
impl Toolset for DynamicAgents {
    async fn open(&self, context: &ToolsetContext) -> Result<Vec<Arc<dyn Tool>>, ToolError> {
        let made = context.resource::<CreatedAgents>(&self.name);
        let text = |description| json!({ "type": "string", "description": description });
        let names = |description| json!({ "type": "array", "items": { "type": "string" }, "description": description });
        let object = |properties: Value, required: &[&str]| json!({ "type": "object", "properties": properties, "required": required, "additionalProperties": false });
        let creating = json!({
            "name": text("Letters, digits, `_` and `-`."),
            "instructions": text("Its system prompt."),
            "description": text("What it does."),
            "model": text("A model's id. Default: your own."),
            "tools": names("Single tools for it."),
            "toolsets": names("Toolsets for it, such as `filesystem_project_ro`."),
        });
        let creating = object(creating, &["name", "instructions", "description"]);
        let calling = json!({ "agent": text("Its name."), "input": text("The task."), "attachments": names("Paths of project files to attach.") });
        let create = ToolSpec::new(
            "agent_create",
            "Makes a new agent, to be called with `agent_call`.",
            creating,
        )
        .ordered()
        .needs_approval();
        let call = ToolSpec::new(
            "agent_call",
            "Calls an agent that you have made.",
            object(calling, &["agent", "input"]),
        )
        .read_only();
        let create = Create { spec: Arc::new(create), maker: self.clone(), made: made.clone() };
        // Recreate the agents of earlier runs. Skip one that exists already, or can no longer be
        // built.
        for design in context.notes(&create.note_key()).flat_map(Design::deserialize) {
            if let Ok(agent) = create.build(&design) {
                made.agents().insert(design.name, Arc::new(agent));
            }
        }
        Ok(vec![
            Arc::new(create),
            Arc::new(Call { spec: Arc::new(call), factory: self.factory.clone(), made }),
        ])
    }
}

#[derive(Deserialize)]
struct Design {
    name: String,
    instructions: String,
    description: String,
    model: Option<String>,
    #[serde(default)]
    tools: Vec<String>,
    #[serde(default)]
    toolsets: Vec<String>,
}

impl Design {
    /// Renders the design as an `.agent` file. Each value is written as JSON, which is valid YAML,
    /// so no text can inject a key.
    fn to_file(&self) -> String {
        let keys = [
            ("name", json!(self.name)),
            ("description", json!(self.description)),
            ("model", json!(self.model)),
            ("tools", json!(self.tools)),
            ("toolsets", json!(self.toolsets)),
        ];
        let used = keys.iter().filter(|(_, value)| !value.is_null() && *value != json!([]));
        let lines: String = used.map(|(key, value)| format!("{key}: {value}\n")).collect();
        format!("---\n{MARK}\n{lines}---\n{}\n", self.instructions.trim())
    }
}

fn refusal(fault: Diagnostic) -> ToolError {
    ToolError::new(fault.one_line())
}

struct Create {
    spec: Arc<ToolSpec>,
    maker: DynamicAgents,
    made: Arc<CreatedAgents>,
}

impl Create {
    fn build(&self, design: &Design) -> Result<Agent, ToolError> {
        let (DynamicAgents { factory, models: own_models, .. }, name) = (&self.maker, &design.name);
        check_tool_name(name).map_err(refusal)?;
        let is_a_persons = |path: &PathBuf| {
            let is_listed = path.canonicalize().is_ok_and(|real| factory.own_files.contains(&real));
            path.exists() && (is_listed || !read_text(path).is_ok_and(|text| text.contains(MARK)))
        };
        let is_own_file = self.path(design).as_ref().is_some_and(is_a_persons);
        if factory.catalogue.has_name(name) || is_own_file || self.made.agents().contains_key(name)
        {
            return Err(ToolError::new(format!("the name `{name}` is taken; choose another")));
        }
        let models = match design
            .model
            .as_deref()
            .filter(|id| !factory.is_model_forced && *id != own_models.first.id())
        {
            Some(id) => factory.chosen_model(id).map_err(|error| {
                ToolError::new(format!(
                    "cannot use the model `{id}`: {error}; leave `model` out to use your own"
                ))
            })?,
            None => own_models.clone(),
        };
        let (agent_tools, errors) =
            AgentTools::gather(&factory.catalogue, &design.toolsets, &design.tools);
        if let Some((
            ..,
            LinkError::Missing(fault) | LinkError::Wrong(fault) | LinkError::LeftOut(fault),
        )) = errors.into_iter().next()
        {
            return Err(refusal(fault));
        }
        let agent = models.agent(name).with_instructions(design.instructions.trim());
        Ok(factory.add_tools(agent, models, &format!("{}/{name}", self.maker.name), agent_tools))
    }

    fn note_key(&self) -> String {
        format!("agent_create:{}", self.maker.name)
    }

    fn path(&self, design: &Design) -> Option<PathBuf> {
        Some(self.maker.factory.save_in.as_ref()?.join(format!("{}.{EXTENSION}", design.name)))
    }

    /// The tools and toolsets in the design that its creator does not have.
    fn gains<'a>(&self, design: &'a Design) -> Vec<&'a str> {
        let catalogue = &self.maker.factory.catalogue;
        let toolsets = design.toolsets.iter().map(|name| (name, catalogue.toolset(name)));
        let named = toolsets.chain(design.tools.iter().map(|name| (name, catalogue.tool(name))));
        named
            .filter(|(_, source)| {
                !source.as_ref().is_ok_and(|source| self.maker.agent_tools.covers(source))
            })
            .map(|(name, _)| name.as_str())
            .collect()
    }
}

#[async_trait]
impl Tool for Create {
    fn spec(&self) -> &Arc<ToolSpec> {
        &self.spec
    }

    async fn review(&self, args: &Value) -> Result<Review, ToolError> {
        let design = Design::deserialize(args)?;
        drop(self.build(&design)?);
        let old_text = self.path(&design).and_then(|path| read_text(&path).ok());
        let edit = TextEdit::new(old_text, design.to_file());
        let review = Review::new(true).stays_in_folder().with_edit(edit);
        let (name, gains) = (&design.name, self.gains(&design));
        if gains.is_empty() {
            return Ok(review.with_description(format!("make the agent {name}")));
        }
        let marked: Vec<_> = gains.iter().map(|gain| format!("+{gain}")).collect();
        let subject = Subject::command(
            marked.join(" "),
            Some(marked.iter().map(|gain| vec![gain.clone()]).collect()),
        );
        let description = format!(
            "make the agent {name}, and give it what its maker lacks: {}",
            gains.join(", ")
        );
        Ok(review.exceptional().with_subject(subject).with_description(description))
    }

    async fn call(&self, args: Value, context: ToolContext) -> Result<ToolOutput, ToolError> {
        let design = Design::deserialize(&args)?;
        let agent = self.build(&design)?;
        if let Some(path) = self.path(&design) {
            // Removed first, so that a link of that name is not written through.
            let _ = fs::remove_file(&path);
            let saved = path
                .parent()
                .map_or(Ok(()), fs::create_dir_all)
                .and_then(|()| fs::write(&path, design.to_file()));
            saved.map_err(|error| {
                shortage::failure(&error, format!("cannot save {}: {error}", path.display()))
            })?;
        }
        self.made.agents().insert(design.name.clone(), Arc::new(agent));
        context.note(self.note_key(), args).await;
        Ok(ToolOutput::new(design.name))
    }
}

struct Call {
    spec: Arc<ToolSpec>,
    factory: Arc<AgentFactory>,
    made: Arc<CreatedAgents>,
}

impl Call {
    /// The agent that is named, and its input.
    fn target(&self, args: &Value) -> Result<(Arc<Agent>, Value), ToolError> {
        let mut input = args.clone();
        let name = input
            .as_object_mut()
            .and_then(|fields| fields.shift_remove("agent"))
            .unwrap_or_default();
        let agent = self.made.agents().get(name.as_str().unwrap_or_default()).cloned();
        Ok((
            agent.ok_or_else(|| {
                ToolError::new(format!(
                    "you have made no agent named {name}; use `agent_create` first"
                ))
            })?,
            input,
        ))
    }
}

#[async_trait]
impl Tool for Call {
    fn spec(&self) -> &Arc<ToolSpec> {
        &self.spec
    }

    async fn review(&self, args: &Value) -> Result<Review, ToolError> {
        let (agent, input) = self.target(args)?;
        Ok(self
            .factory
            .approvals
            .of(agent.name())
            .review(agent.name(), &input)
            .with_subject(Subject::text(agent.name())))
    }

    async fn call(&self, args: Value, context: ToolContext) -> Result<ToolOutput, ToolError> {
        let (agent, input) = self.target(&args)?;
        context.run_agent(agent, input).await.map(ToolOutput::new)
    }
}
