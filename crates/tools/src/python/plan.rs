//! What a project asks its Python to load, and what comes of that.

use std::{collections::BTreeMap, path::PathBuf};

use serde::{Deserialize, Serialize};
use serde_json::Value;

/// The Python that a project declares.
#[derive(Debug, Default, Serialize)]
pub struct PythonPlan {
    /// The project's folder, as an absolute path.
    pub root: PathBuf,
    /// Its `python_files`.
    pub files: Vec<String>,
    /// Its `entry.function`.
    pub entry: Option<String>,
    /// By agent: its `input_model_ref`, and its file's folder.
    pub models: BTreeMap<String, (String, PathBuf)>,
    /// The agents that do not take the default input.
    pub typed_agents: Vec<String>,
    /// Every name that an agent lists under `tools`.
    pub named_tools: Vec<String>,
}

/// Why a project's Python does not load.
#[derive(Debug, Default, Deserialize)]
#[expect(missing_docs, reason = "the names say it")]
pub struct PythonFault {
    pub message: String,
    pub hint: Option<String>,
    pub file: Option<PathBuf>,
    pub line: Option<usize>,
    pub column: Option<usize>,
    /// Where the fault was declared, if known: `entry`, or `agent:` and a name.
    pub key: Option<String>,
}

#[derive(Deserialize)]
pub(super) struct Description {
    pub(super) faults: Vec<PythonFault>,
    pub(super) tools: Vec<Definition>,
    pub(super) toolsets: Vec<String>,
    pub(super) schemas: BTreeMap<String, Value>,
    pub(super) entry: Marks,
}

/// What a function's author has declared about its effects.
#[derive(Clone, Copy, Deserialize)]
pub(super) struct Marks {
    pub(super) read_only: bool,
    pub(super) repeatable: bool,
}

#[derive(Deserialize)]
pub(super) struct Definition {
    pub(super) name: String,
    pub(super) description: String,
    pub(super) parameters: Value,
    pub(super) ordered: bool,
    pub(super) marks: Marks,
    /// `None` if the toolset decides for each call.
    pub(super) needs_approval: Option<bool>,
}
