//! An `.agent` file: YAML frontmatter between `---` lines, then the instructions.

use std::{
    collections::BTreeMap,
    num::NonZeroU64,
    path::{Path, PathBuf},
};

use llm_do_runtime::{
    events::{ModelSettings, ReasoningEffort, ServerTool},
    placeholders,
};
use llm_do_script::WorkflowFile;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Map, Value};

use crate::{
    diagnostic::{Diagnostic, Report},
    document::{Document, OneOrMore, UnknownKeys},
    frontmatter, skills, subagent, workflow_file,
};

pub(crate) const EXTENSION: &str = "agent";
const MODE_KEY: &str = "permissionMode";

/// The frontmatter of an `.agent` file.
#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
#[schemars(title = "llm-do agent")]
pub(crate) struct Frontmatter {
    /// Default: the file's name without its ending.
    name: Option<String>,
    /// What the agent does.
    pub(crate) description: Option<String>,
    /// Whether it is kept from the clients of a server and from editors. Other agents can call it.
    pub(crate) private: bool,
    /// A model's id, `provider:name`, or a list of a model and its fallbacks. `--model` overrides it.
    pub(crate) model: Option<OneOrMore>,
    /// In place of `model`: globs, one of which the model's id must match, ignoring case.
    pub(crate) compatible_models: Option<Vec<String>>,
    /// Single tools, by our names or by Claude Code's: a list, or a text with commas.
    #[schemars(extend("type" = ["array", "string"]))]
    pub(crate) tools: Vec<String>,
    /// Tools that the agent does not get, whatever else gives them.
    #[serde(rename = "disallowedTools")]
    #[schemars(extend("type" = ["array", "string"]))]
    pub(crate) disallowed_tools: Vec<String>,
    /// Whether the model looks tools up when it needs them, rather than being sent them all.
    pub(crate) tool_search: bool,
    /// Whether the AGENTS.md files of the working folder's repository join the instructions.
    pub(crate) agents_md: bool,
    /// The variables that `{{name}}` can refer to in the instructions, with their defaults. One
    /// whose default is null must be set with `--var`.
    #[schemars(with = "BTreeMap<String, Value>")]
    variables: Value,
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
    /// The model's context window, in tokens.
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
    /// The agent's name, which by default is that of its file.
    fn name_in(&self, path: &Path) -> String {
        let stem = || path.file_stem().unwrap_or_default().to_string_lossy().into_owned();
        let own = self.name.as_deref().map(str::trim).filter(|name| !name.is_empty());
        own.map_or_else(stem, String::from)
    }

    pub(crate) fn model_settings(&self) -> ModelSettings {
        let mut settings = ModelSettings::default();
        settings.temperature = self.temperature;
        settings.max_output_tokens = self.max_output_tokens.map(NonZeroU64::get);
        settings.reasoning_effort = self.reasoning_effort;
        settings.server_side_tools.clone_from(&self.server_side_tools);
        settings
    }
}

/// Which program an agent's file was written for.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Dialect {
    Agent,
    /// A Markdown file for any program. A tool that llm-do lacks is left out, with a warning.
    Markdown,
    /// A Markdown file under `.claude/agents`. It inherits the settings that it does not state.
    Subagent,
    /// The built-in agent, which has no file, as the entry agent of a project of subagents.
    BuiltInLead,
    /// One of the agents that a workflow can call without a file.
    BuiltIn,
    /// JavaScript, which has no model.
    Workflow,
}

pub(crate) struct AgentFile {
    pub(crate) dialect: Dialect,
    /// The declared variables, each with its default.
    pub(crate) variables: BTreeMap<String, Option<String>>,
    /// A subagent's own `hooks`.
    pub(crate) hooks: Option<Value>,
    /// A subagent's `permissionMode`.
    pub(crate) mode: subagent::Mode,
    pub(crate) name: String,
    pub(crate) frontmatter: Frontmatter,
    pub(crate) instructions: String,
    pub(crate) document: Document,
    /// Set for a workflow whose `meta` could be read.
    pub(crate) workflow: Option<WorkflowFile>,
}

impl AgentFile {
    /// The names in the file that may refer to other agents.
    pub(crate) fn possible_callees(&self) -> impl Iterator<Item = &str> {
        let Frontmatter { toolsets, before, .. } = &self.frontmatter;
        toolsets.iter().chain(before.iter().map(|call| &call.tool)).map(String::as_str)
    }

    /// Whether it lists the skills among its tools.
    pub(crate) fn has_skills(&self) -> bool {
        self.frontmatter.toolsets.iter().any(|name| name == skills::TOOLSET)
            || self.frontmatter.tools.iter().any(|name| name.eq_ignore_ascii_case("Skill"))
    }

    /// The description that calling agents see.
    pub(crate) fn description(&self) -> String {
        const CHARS: usize = 200;
        self.frontmatter
            .description
            .clone()
            .unwrap_or_else(|| self.instructions.chars().take(CHARS).collect())
    }

    /// Whether it runs on its caller's model.
    pub(crate) fn inherits_model(&self) -> bool {
        match &self.frontmatter.model {
            Some(ids) => {
                matches!(ids.all(), [id] if id.trim().eq_ignore_ascii_case(subagent::INHERIT))
            }
            None => {
                self.dialect == Dialect::Subagent && self.frontmatter.compatible_models.is_none()
            }
        }
    }

    /// Parses an agent file. A file that is too broken to read still gives an agent named after the
    /// file, so that references to it are not reported as errors too.
    pub(crate) fn parse(path: &Path, text: &str, report: &mut Report) -> Self {
        if workflow_file::has_its_ending(path) {
            return Self::parse_workflow(path, text, report);
        }
        let dialect = match path
            .extension()
            .is_some_and(|ending| ending.eq_ignore_ascii_case(subagent::EXTENSION))
        {
            true if subagent::repository_of(path).is_some() => Dialect::Subagent,
            true => Dialect::Markdown,
            false => Dialect::Agent,
        };
        let read = if dialect == Dialect::Agent { Document::yaml } else { frontmatter::lenient };
        let parsed = frontmatter::split(path, text)
            .and_then(|(yaml, instructions)| Ok((read(path, yaml)?, instructions)));
        let (document, instructions) =
            report.note(parsed).unwrap_or_else(|| (Document::empty(path), ""));
        Self::of_document(document, instructions, dialect, report)
    }

    /// An agent that a program has defined, by the keys of a file and `instructions`.
    pub(crate) fn defined(mut keys: Map<String, Value>, report: &mut Report) -> Self {
        let name = keys.entry("name").or_insert("main".into());
        // It stands where messages have a file's name, and is the name of no file.
        let path = PathBuf::from(format!("<the agent {}>", name.as_str().unwrap_or_default()));
        let instructions = match keys.shift_remove("instructions") {
            None => String::new(),
            Some(Value::String(text)) => text,
            Some(_) => {
                report.add(Diagnostic::error("`instructions` must be text").in_file(&path, None));
                String::new()
            }
        };
        let keys = Value::Object(keys);
        let text = format!("{keys:#}");
        Self::of_document(Document::new(&path, keys, text), &instructions, Dialect::Agent, report)
    }

    fn of_document(
        mut document: Document,
        instructions: &str,
        dialect: Dialect,
        report: &mut Report,
    ) -> Self {
        let mode = report.note(mode_of(&document, dialect)).unwrap_or(subagent::Mode::Unrestricted);
        let fields = document.value_mut().as_object_mut();
        let hooks = fields.and_then(|fields| normalize(fields, dialect, mode));
        refuse_lost_guards(&mut document, report);
        let frontmatter: Frontmatter =
            document.read(UnknownKeys::WarnAtTopLevel, report).unwrap_or_default();
        if frontmatter.temperature.is_some_and(|temperature| temperature < 0.0) {
            report.add(
                document
                    .error(&["temperature"], "`temperature` cannot be below 0")
                    .with_hint("most models take 0 to 1"),
            );
        }
        let variables = variables(&frontmatter, instructions, &document, report);
        Self {
            dialect,
            variables,
            hooks,
            mode,
            name: frontmatter.name_in(document.path()),
            frontmatter,
            instructions: instructions.trim().to_owned(),
            document,
            workflow: None,
        }
    }

    fn parse_workflow(path: &Path, text: &str, report: &mut Report) -> Self {
        let (workflow, document) = report.note(workflow_file::parse(path, text)).unzip();
        let mut document = document.unwrap_or_else(|| Document::empty(path));
        let frontmatter: Frontmatter =
            document.read(UnknownKeys::WarnAtTopLevel, report).unwrap_or_default();
        Self {
            dialect: Dialect::Workflow,
            variables: BTreeMap::new(),
            hooks: None,
            mode: subagent::Mode::Unrestricted,
            name: frontmatter.name_in(path),
            frontmatter,
            instructions: String::new(),
            document,
            workflow,
        }
    }

    /// Whether it comes with llm-do, and so has no file.
    pub(crate) fn is_built_in(&self) -> bool {
        matches!(self.dialect, Dialect::BuiltInLead | Dialect::BuiltIn)
    }
}

fn mode_of(document: &Document, dialect: Dialect) -> Result<subagent::Mode, Diagnostic> {
    match &document.value()[MODE_KEY] {
        Value::Null => Ok(subagent::Mode::Unrestricted),
        _ if dialect == Dialect::Agent => Ok(subagent::Mode::Unrestricted),
        mode => {
            subagent::Mode::parse(&mode.as_str().map_or_else(|| mode.to_string(), String::from))
                .map_err(|fault| document.place(&[MODE_KEY], false, fault))
        }
    }
}

/// Makes an error of each key that is meant to restrict the agent and would be ignored. Other
/// unknown keys are only warnings.
fn refuse_lost_guards(document: &mut Document, report: &mut Report) {
    const READ_HERE: [&str; 2] = ["private", "disallowedTools"];
    let plain = |key: &str| key.to_lowercase().replace(['_', '-'], "");
    let keys: Vec<_> =
        document.value().as_object().into_iter().flat_map(Map::keys).cloned().collect();
    for key in keys.iter().filter(|key| !READ_HERE.contains(&key.as_str())) {
        let is_meant = |guard: &&str| strsim::damerau_levenshtein(&plain(guard), &plain(key)) <= 1;
        let hint = match READ_HERE.into_iter().chain([MODE_KEY, "hooks"]).find(is_meant) {
            // Words such as `books` are near to `hooks` by chance.
            Some("hooks") if !plain(key).starts_with("hook") => continue,
            Some(guard) if guard == key => {
                "only a subagent's .md file has it; put hooks and rules in project.json".into()
            }
            Some(guard) => format!("did you mean `{guard}`?"),
            None => continue,
        };
        report.add(document.key_error(&[key], format!("unknown key `{key}`")).with_hint(hint));
        if let Some(fields) = document.value_mut().as_object_mut() {
            fields.shift_remove(key);
        }
    }
}

/// Turns comma-separated tools into lists, and fills in a subagent's default tools. Returns the
/// subagent's hooks.
fn normalize(
    fields: &mut Map<String, Value>,
    dialect: Dialect,
    mode: subagent::Mode,
) -> Option<Value> {
    for key in ["tools", "disallowedTools"] {
        if let Some(Value::String(text)) = fields.get(key) {
            fields[key] = subagent::tool_names(text).into();
        }
    }
    if dialect == Dialect::Agent {
        return None;
    }
    // `color` is only for Claude Code's display.
    fields.shift_remove("color");
    fields.shift_remove(MODE_KEY);
    if mode == subagent::Mode::Plan {
        match fields.entry("disallowedTools").or_insert(Value::Null) {
            Value::Array(refused) => refused.extend(subagent::CHANGING_TOOLS.map(Value::from)),
            refused @ Value::Null => *refused = subagent::CHANGING_TOOLS.as_slice().into(),
            // Any other value is reported when the frontmatter is read.
            _ => {}
        }
    }
    let is_all = |name: &Value| {
        name.as_str().is_some_and(|name| name == "*" || name.eq_ignore_ascii_case("all"))
    };
    let has_all = match fields.get("tools") {
        Some(tools) => tools.as_array().is_some_and(|names| names.first().is_some_and(is_all)),
        // A misspelt `tools` key must not give the subagent every tool.
        None => {
            let is_like_tools = |key: &String| {
                key != "disallowedTools"
                    && (key.to_lowercase().contains("tool") && key != "tool_search")
            };
            dialect == Dialect::Subagent && !fields.keys().any(is_like_tools)
        }
    };
    if has_all {
        fields.insert("tools".into(), subagent::DEFAULT_TOOLS.as_slice().into());
    }
    fields.shift_remove("hooks")
}

fn variables(
    frontmatter: &Frontmatter,
    instructions: &str,
    document: &Document,
    report: &mut Report,
) -> BTreeMap<String, Option<String>> {
    const KEY: &str = "variables";
    let declared = &frontmatter.variables;
    let Some(declared) = declared.as_object() else {
        if !declared.is_null() {
            let fault = document
                .error(&[KEY], "`variables` is not used, since it has no names with values");
            report.add(
                fault.with_hint("write it like {tone: polite, customer: null}").into_warning(),
            );
        }
        return BTreeMap::new();
    };
    let is_a_name = |name: &str| {
        !name.is_empty() && name.chars().all(|letter| letter.is_alphanumeric() || letter == '_')
    };
    let arguments =
        frontmatter.before.iter().map(|call| Value::from(call.args.clone()).to_string());
    let templates: Vec<_> = arguments.chain([instructions.to_owned()]).collect();
    for (name, _) in templates
        .iter()
        .flat_map(|template| placeholders(template))
        .filter(|(name, _)| is_a_name(name) && !declared.contains_key(*name))
    {
        let fault = document.key_error(
            &[KEY],
            format!("`{{{{{name}}}}}` stays as it is, since there is no variable `{name}`"),
        );
        report.add(fault.with_choices(name, declared.keys().map(String::as_str)).into_warning());
    }
    for (name, number) in declared.iter().filter(|(_, default)| default.is_f64()) {
        let fault = document
            .error(&[KEY, name], format!("the default of `{name}` is read as the number {number}"));
        report.add(fault.with_hint("put it in quotes, to keep it as it is written").into_warning());
    }
    let text = |value: &Value| {
        (!value.is_null()).then(|| value.as_str().map_or_else(|| value.to_string(), String::from))
    };
    declared.iter().map(|(name, default)| (name.clone(), text(default))).collect()
}
