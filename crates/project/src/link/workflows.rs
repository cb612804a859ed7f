//! Links a project's workflows, and answers what they ask of it during a run.

use std::{collections::HashMap, path::PathBuf, sync::Arc};

use llm_do_runtime::{Agent, ToolError, environment::Environment, schema::Schema};
use llm_do_script::{
    Library, ModelChoice, Workflow, WorkflowFile, WorkflowName, WorkflowTool, check_syntax,
};
use serde_json::{Value, json};

use super::{
    agent::{Linker, Purpose},
    dynamic::AgentFactory,
    models::AgentModels,
    schema,
};
use crate::{agent_file::AgentFile, diagnostic::Diagnostic, subagent, workflow_file};

/// What a model passes to a workflow that has no input schema.
pub(super) fn default_input_schema() -> Value {
    json!({
        "type": "object",
        "properties": {
            "input": { "type": "string", "description": "What the workflow needs: a text, or JSON." },
        },
        "additionalProperties": false,
    })
}

impl Linker<'_> {
    /// The project's workflows, each as an agent. `input_schemas` has an entry for each agent file.
    pub(super) fn workflows(&mut self, input_schemas: &[Option<Value>]) -> Vec<Agent> {
        let mut files = Vec::new();
        let mut workflows = Vec::new();
        for (file, input_schema) in self.sources.agents.iter().zip(input_schemas) {
            let Some(written) = &file.workflow else { continue };
            if self.purpose == Purpose::Check {
                let checked = check(file, written, &self.options.environment);
                self.report.note(checked);
            }
            let output_schema = self.report.note(schema::of_output(file, &self.sources.root));
            files.push(file);
            workflows.push(Arc::new(Workflow {
                name: file.name.clone(),
                path: file.document.path().to_owned(),
                body: written.body.clone(),
                input_schema: input_schema.clone(),
                output_schema: output_schema.flatten().map(Schema::new),
            }));
        }
        if workflows.is_empty() {
            return Vec::new();
        }
        let library = Arc::new(ProjectLibrary {
            real_paths: workflows.iter().map(|it| it.path.canonicalize().ok()).collect(),
            workflows: workflows.clone(),
            aliases: self.models.of_aliases(&self.variables),
            factory: self.factory.clone(),
            root: self.sources.absolute_root(),
            environment: self.options.environment.clone(),
        });
        let agent = |(file, workflow): (&AgentFile, _)| {
            WorkflowTool::agent(workflow, library.clone()).with_description(file.description())
        };
        files.into_iter().zip(workflows).map(agent).collect()
    }
}

fn check(
    file: &AgentFile,
    written: &WorkflowFile,
    environment: &Environment,
) -> Result<(), Diagnostic> {
    let path = file.document.path();
    match check_syntax(&written.body, environment) {
        Ok(None) => Ok(()),
        Ok(Some(error)) => Err(workflow_file::diagnostic(path, &written.body, error)),
        Err(error) => {
            Err(Diagnostic::error(format!("cannot compile the workflow: {error}"))
                .in_file(path, None))
        }
    }
}

struct ProjectLibrary {
    workflows: Vec<Arc<Workflow>>,
    /// One for each of `workflows`.
    real_paths: Vec<Option<PathBuf>>,
    aliases: HashMap<String, Result<AgentModels, String>>,
    factory: Arc<AgentFactory>,
    root: PathBuf,
    environment: Environment,
}

impl Library for ProjectLibrary {
    fn model(&self, id: &str) -> Result<ModelChoice, ToolError> {
        let id = id.trim();
        if self.factory.is_model_forced || id.eq_ignore_ascii_case(subagent::INHERIT) {
            return Ok(ModelChoice::Own);
        }
        let of_claude_code = subagent::model_id(id).filter(|_| !self.aliases.contains_key(id));
        let models =
            self.aliases.get(id).cloned().unwrap_or_else(|| {
                self.factory.chosen_model(of_claude_code.as_deref().unwrap_or(id))
            });
        match models {
            Ok(AgentModels { first, fallbacks }) => Ok(ModelChoice::Other(first, fallbacks)),
            // As for a subagent, so that the file also works for a user who has another provider.
            Err(why) if of_claude_code.is_some() => Ok(ModelChoice::Lacking(format!(
                "the workflow asks for the model `{id}`, and its agents use their own instead: {why}"
            ))),
            Err(why) => Err(ToolError::new(format!(
                "cannot use the model `{id}`: {why}; a workflow can name a hosted model, or an alias in config.json"
            ))),
        }
    }

    fn workflow(&self, name: &WorkflowName) -> Result<Arc<Workflow>, ToolError> {
        let (found, wanted) = match name {
            WorkflowName::Name(name) => {
                // Claude Code puts a plugin's name in front of its workflows.
                let bare = name.rsplit(':').next().unwrap_or(name);
                let position = |name| self.workflows.iter().position(|it| it.name == name);
                (position(name.as_str()).or_else(|| position(bare)), name.clone())
            }
            WorkflowName::Path { script_path } => {
                let paths = [self.root.join(script_path), self.environment.resolve(script_path)];
                let mut real = paths.iter().filter_map(|path| path.canonicalize().ok());
                let found = real.find_map(|real| {
                    self.real_paths.iter().position(|own| own.as_ref() == Some(&real))
                });
                (found, script_path.display().to_string())
            }
        };
        found.map(|position| self.workflows[position].clone()).ok_or_else(|| {
            let names: Vec<_> = self.workflows.iter().map(|it| it.name.as_str()).collect();
            ToolError::new(format!(
                "the project has no workflow `{wanted}`; it has {}; list others under `workflow_files`",
                names.join(", ")
            ))
        })
    }

    fn environment(&self) -> &Environment {
        &self.environment
    }
}
