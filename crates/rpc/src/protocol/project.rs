//! Opening and closing a project.

use std::path::PathBuf;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::Settings;

/// Loads a project. Requests that name it need not wait for the answer. If it does not load, each
/// of them tries again.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct OpenProject {
    /// A number of the client's choice, by which later requests name it.
    #[expect(dead_code, reason = "it is read first, in case the rest cannot be")]
    pub(crate) project: u64,
    /// A project's folder, its project.json, or one agent's file.
    pub(crate) path: Option<PathBuf>,
    /// In place of a path: agents, each with `instructions` and the keys of an agent file. The first
    /// is the entry agent.
    #[serde(default)]
    pub(crate) agents: Vec<Map<String, Value>>,
    /// The client's functions. Agents list them under `tools`, and the entry agent gets the others.
    #[serde(default)]
    pub(crate) functions: Vec<FunctionDefinition>,
    /// Whose runs these are, such as a tenant's id. A project lists, answers and goes on with only
    /// the runs that had the same.
    pub(crate) scope: Option<String>,
    /// The entry agent.
    pub(crate) agent: Option<String>,
    /// The model for every agent.
    pub(crate) model: Option<String>,
    /// The fallback models for every agent.
    #[serde(default)]
    pub(crate) fallback_models: Vec<String>,
    /// Dotenv files, which set the variables that the environment lacks.
    #[serde(default)]
    pub(crate) env_files: Vec<PathBuf>,
    /// For each of its runs.
    #[serde(default)]
    pub(crate) settings: Settings,
}

/// A function of the client's, as a tool.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct FunctionDefinition {
    pub(crate) name: String,
    #[serde(default)]
    pub(crate) description: String,
    /// The JSON Schema of its arguments, which are an object.
    pub(crate) parameters: Map<String, Value>,
    /// It has no side effects.
    #[serde(default)]
    pub(crate) read_only: bool,
    /// It does no harm if it runs again from its start, after it has made calls.
    #[serde(default)]
    pub(crate) repeatable: bool,
    #[serde(default)]
    pub(crate) needs_approval: bool,
    /// Any text that changes when its code does. A batch's rows are out of date after a change.
    #[serde(default)]
    pub(crate) version: String,
    /// The file that has its code, which sandboxed commands may then not change.
    pub(crate) file: Option<PathBuf>,
}

/// The project has loaded.
#[derive(Serialize, JsonSchema)]
pub(crate) struct ProjectOpened {
    /// The names of its agents, with the entry agent first.
    pub(crate) agents: Vec<String>,
}

/// Stops a project's runs so that they are due to be resumed, and ends its MCP servers and its Python.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct CloseProject {
    pub(crate) project: u64,
}
