//! An `.agent` file: YAML frontmatter between `---` lines, then the instructions.

use std::{num::NonZeroU64, path::Path};

use llm_do_runtime::events::{ModelSettings, ReasoningEffort, ServerTool};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Map, Value};

use crate::{
    diagnostic::{Diagnostic, Report},
    document::{Document, OneOrMore, UnknownKeys, place_in},
};

pub(crate) const EXTENSION: &str = "agent";

/// The frontmatter of an `.agent` file.
#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
#[schemars(title = "llm-do agent")]
pub(crate) struct Frontmatter {
    /// Default: the file's name without its ending.
    name: Option<String>,
    /// What the agent does.
    pub(crate) description: Option<String>,
    /// A model's id, `provider:name`, or a list of a model and its fallbacks. `--model` overrides it.
    pub(crate) model: Option<OneOrMore>,
    /// In place of `model`: globs, one of which the model's id must match, ignoring case.
    pub(crate) compatible_models: Option<Vec<String>>,
    /// Single tools, by name.
    pub(crate) tools: Vec<String>,
    /// Built-in toolsets, other agents and MCP servers, by name.
    pub(crate) toolsets: Vec<String>,
    /// The JSON Schema of the agent's input, or the path of a file that holds it.
    pub(crate) input_schema: Option<SchemaSource>,
    /// In place of `input_schema`: a Python class, as `file.py:Class` or `module.Class`.
    pub(crate) input_model_ref: Option<String>,
    /// The JSON Schema of the agent's answer, or the path of a file that holds it.
    pub(crate) output_schema: Option<SchemaSource>,
    /// Tools that the provider runs itself.
    pub(crate) server_side_tools: Vec<ServerTool>,
    /// Tool calls that run ahead of the first model turn. Their results go in front of the input.
    pub(crate) before: Vec<BeforeCall>,
    /// How many tokens fit the model.
    pub(crate) context_window: Option<NonZeroU64>,
    /// The sampling temperature; 0 always takes the likeliest token.
    #[schemars(range(min = 0))]
    temperature: Option<f64>,
    /// The most tokens in one reply.
    max_output_tokens: Option<NonZeroU64>,
    /// How long a reasoning model thinks.
    reasoning_effort: Option<ReasoningEffort>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct BeforeCall {
    /// The tool's name. It need not be one that the model is offered.
    pub(crate) tool: String,
    /// Its arguments. One whose whole value is `$input`, or `$field`, takes that field of the input.
    #[serde(default)]
    pub(crate) args: Map<String, Value>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(untagged, expecting = "it must be a schema, or a file's path")]
pub(crate) enum SchemaSource {
    Path(String),
    Inline(Map<String, Value>),
}

impl Frontmatter {
    pub(crate) fn model_settings(&self) -> ModelSettings {
        let mut settings = ModelSettings::default();
        settings.temperature = self.temperature;
        settings.max_output_tokens = self.max_output_tokens.map(NonZeroU64::get);
        settings.reasoning_effort = self.reasoning_effort;
        settings.server_side_tools.clone_from(&self.server_side_tools);
        settings
    }
}

pub(crate) struct AgentFile {
    pub(crate) name: String,
    pub(crate) frontmatter: Frontmatter,
    pub(crate) instructions: String,
    pub(crate) document: Document,
}

impl AgentFile {
    /// The names in it that may be those of agents.
    pub(crate) fn possible_callees(&self) -> impl Iterator<Item = &str> {
        let Frontmatter { toolsets, before, .. } = &self.frontmatter;
        toolsets.iter().chain(before.iter().map(|call| &call.tool)).map(String::as_str)
    }

    /// A file that is too broken to read still gives an agent of its stem's name, so that those
    /// that name it are not reported too.
    pub(crate) fn parse(path: &Path, text: &str, report: &mut Report) -> Self {
        let parsed = split(path, text)
            .and_then(|(yaml, instructions)| Ok((Document::yaml(path, yaml)?, instructions)));
        let (mut document, instructions) =
            report.note(parsed).unwrap_or_else(|| (Document::empty(path), ""));

        let frontmatter: Frontmatter =
            document.read(UnknownKeys::WarnAtTopLevel, report).unwrap_or_default();
        if frontmatter.temperature.is_some_and(|temperature| temperature < 0.0) {
            report.add(
                document
                    .error(&["temperature"], "`temperature` cannot be below 0")
                    .with_hint("most models take 0 to 1"),
            );
        }
        let stem = || path.file_stem().unwrap_or_default().to_string_lossy().into_owned();
        let name = frontmatter
            .name
            .as_deref()
            .map(str::trim)
            .filter(|name| !name.is_empty())
            .map_or_else(stem, String::from);
        Self { name, frontmatter, instructions: instructions.trim().to_owned(), document }
    }
}

/// The frontmatter, on the lines that it has in the file, and the instructions.
fn split<'a>(path: &Path, text: &'a str) -> Result<(String, &'a str), Diagnostic> {
    let is_fence =
        |line: &str| line.trim_end().len() >= 3 && line.trim_end().bytes().all(|byte| byte == b'-');
    let body = text.trim_start();
    let opening_line = text[..text.len() - body.len()].matches('\n').count() + 1;
    let fault = |message, hint| {
        Diagnostic::error(message).with_hint(hint).in_file(path, place_in(text, opening_line, 1))
    };
    let mut lines = body.split_inclusive('\n');
    let Some(opening) = lines.next().filter(|line| is_fence(line)) else {
        return Err(fault(
            "the file has no frontmatter",
            "begin it with a `---` line, then its keys, then another `---` line",
        ));
    };
    let (mut yaml, mut rest) = ("\n".repeat(opening_line), &body[opening.len()..]);
    for line in lines {
        rest = &rest[line.len()..];
        if is_fence(line) {
            return Ok((yaml, rest));
        }
        yaml.push_str(line);
    }
    Err(fault(
        "the frontmatter is never closed",
        "put a `---` line between its keys and the instructions",
    ))
}

/// The names under `toolsets` that need no definition in the project.
pub(crate) const BUILT_IN_TOOLSETS: [&str; 10] = [
    "filesystem_project",
    "filesystem_project_ro",
    "filesystem_cwd",
    "filesystem_cwd_ro",
    "file_search",
    "shell_readonly",
    "shell_file_ops",
    "shell",
    "web",
    "dynamic_agents",
];
