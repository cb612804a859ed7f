//! A request of the Responses API, and the checks that make it ready to run.

use std::collections::BTreeMap;

use llm_do_project::{
    events::{CallerTool, ReasoningEffort, RunOptions, ToolChoice},
    runtime::schema::check_schema,
};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

use super::{
    input::{self, InputItem},
    parsing::{count_values, parse},
    sampling::SamplingParameters,
};
use crate::{
    api::{Echo, Truncation},
    body::to_bytes,
    error::ApiError,
};

/// The most JSON values in the schemas of the tools and the answer. A run keeps several copies of
/// these.
const MAX_SCHEMA_VALUES: usize = 50_000;

const MAX_TOOLS: usize = 512;

const MAX_METADATA: (usize, usize, usize) = (16, 64, 512);

/// Hints, most of which only help OpenAI to route, cache or account for a request.
const IGNORED_PARAMETERS: [&str; 8] = [
    "user",
    "safety_identifier",
    "prompt_cache_key",
    "prompt_cache_retention",
    "prompt_cache_options",
    "service_tier",
    "stream_options",
    "verbosity",
];

/// The values of `include` that are accepted. A response has those parts anyway, or does not need
/// them.
const INCLUDED: [&str; 3] =
    ["file_search_call.results", "web_search_call.action.sources", "reasoning.encrypted_content"];

/// Any other parameter is a 400, unless it is null, has its default value, or only concerns OpenAI's accounting.
#[derive(Default, Deserialize, JsonSchema)]
pub(crate) struct ResponseRequest {
    /// The agent. Default: the project's entry agent.
    pub(crate) model: Option<String>,
    #[schemars(with = "Option<input::Input>")]
    #[serde(default)]
    pub(super) input: Value,
    /// Added to the agent's own.
    pub(super) instructions: Option<String>,
    /// Functions that the client runs. No other type is taken.
    #[schemars(with = "Option<Vec<FunctionTool>>")]
    #[schemars(length(max = 512))]
    pub(super) tools: Option<Vec<Value>>,
    /// `auto`, `none`, `required`, `{"type": "function", "name": …}` or `{"type": "allowed_tools", …}`.
    pub(super) tool_choice: Option<Value>,
    /// With false, the calls of each turn run in order.
    pub(super) parallel_tool_calls: Option<bool>,
    pub(super) text: Option<TextConfig>,
    pub(super) reasoning: Option<ReasoningConfig>,
    #[schemars(range(min = 0, max = 2))]
    pub(super) temperature: Option<f64>,
    #[schemars(range(min = 1))]
    pub(super) max_output_tokens: Option<u64>,
    /// Calls of its own tools that the agent may make.
    #[schemars(range(min = 1))]
    pub(super) max_tool_calls: Option<u64>,
    #[serde(flatten)]
    pub(super) sampling: SamplingParameters,
    pub(super) truncation: Option<Truncation>,
    pub(super) previous_response_id: Option<String>,
    /// Default: true.
    pub(super) store: Option<bool>,
    pub(super) background: Option<bool>,
    pub(crate) stream: Option<bool>,
    pub(super) metadata: Option<BTreeMap<String, String>>,
    pub(super) include: Option<Vec<String>>,
    #[serde(flatten)]
    pub(super) other: Map<String, Value>,
}

#[derive(Serialize, Deserialize, JsonSchema)]
struct FunctionTool {
    #[schemars(extend("const" = "function"))]
    r#type: String,
    name: String,
    description: Option<String>,
    /// A JSON Schema, against which the model's arguments are always validated.
    parameters: Option<Map<String, Value>>,
    strict: Option<bool>,
}

#[derive(Default, Deserialize, JsonSchema)]
pub(super) struct TextConfig {
    /// `{"type": "text"}`, `{"type": "json_object"}` or `{"type": "json_schema", "name": …, "schema": …}`.
    pub(super) format: Option<Value>,
    #[serde(flatten)]
    pub(super) other: Map<String, Value>,
}

#[derive(Default, Deserialize, JsonSchema)]
pub(super) struct ReasoningConfig {
    pub(super) effort: Option<ReasoningEffort>,
    /// With any value, reasoning comes as a summary's events.
    pub(super) summary: Option<Summary>,
    #[serde(flatten)]
    pub(super) other: Map<String, Value>,
}

#[derive(Clone, Copy, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub(super) enum Summary {
    Auto,
    Concise,
    Detailed,
}

/// A request that has been checked.
pub(crate) struct CheckedRequest {
    pub(crate) agent: Option<String>,
    pub(crate) items: Vec<InputItem>,
    pub(crate) options: RunOptions,
    pub(crate) echo: Echo,
    /// Messages of the user's that the model gets once the calls that wait have been answered.
    pub(crate) steering: Vec<InputItem>,
}

fn refuse_others(prefix: &str, others: &Map<String, Value>) -> Result<(), ApiError> {
    let changes_nothing = |name: &str, value: &Value| match name {
        _ if value.is_null() || IGNORED_PARAMETERS.contains(&name) => true,
        "n" => value.as_f64() == Some(1.0),
        "top_logprobs" => value.as_f64() == Some(0.0),
        "logprobs" => value == false,

        "logit_bias" => *value == json!({}),
        "modalities" => *value == json!(["text"]),

        "truncation" => value == "auto" || value == "disabled",
        _ => false,
    };
    match others.iter().find(|(name, value)| !changes_nothing(name, value)) {
        Some((name, _)) => {
            Err(ApiError::unsupported(&format!("{prefix}{name:.100}"), "leave it out"))
        }
        None => Ok(()),
    }
}

fn checked_schema(param: &str, schema: Value) -> Result<Value, ApiError> {
    let fault = check_schema(&schema).err().map(|error| error.short_message);
    fault.map_or(Ok(schema), |fault| {
        Err(ApiError::invalid(
            param,
            format!("this is not a valid, self-contained JSON Schema: {fault}"),
        ))
    })
}

fn tool(position: usize, value: Value) -> Result<(CallerTool, Value), ApiError> {
    let param = format!("tools[{position}]");
    if value["type"] != "function" {
        return Err(ApiError::unsupported(
            &format!("{param}.type"),
            "a request may declare only functions; the agent's own tools are set in its file",
        ));
    }
    let tool: FunctionTool = parse(&param, value)?;
    if !input::is_tool_name(&tool.name) {
        return Err(ApiError::invalid(
            &format!("{param}.name"),
            "it must be 1 to 64 letters, digits, `_` and `-`",
        ));
    }
    let mut schema = tool.parameters.clone().unwrap_or_default();
    schema.entry("type").or_insert("object".into());
    let schema = checked_schema(&format!("{param}.parameters"), schema.into())?;
    Ok((
        CallerTool::new(&tool.name, tool.description.clone().unwrap_or_default(), schema),
        json!(tool),
    ))
}

fn tool_choice(choice: &Value) -> Result<ToolChoice, ApiError> {
    match (choice.as_str().or(choice["type"].as_str()), choice["name"].as_str()) {
        (Some("auto"), None) => Ok(ToolChoice::Auto),
        (Some("none"), None) => Ok(ToolChoice::None),
        (Some("required"), None) => Ok(ToolChoice::Required),
        (Some("function"), Some(name)) => Ok(ToolChoice::Named(name.into())),
        _ => Err(ApiError::unsupported(
            "tool_choice",
            "it may be `auto`, `none`, `required` or a function",
        )),
    }
}

fn output_schema(format: &mut Value) -> Result<Option<Value>, ApiError> {
    match format["type"].as_str() {
        Some("text") => Ok(None),
        Some("json_object") => Ok(Some(json!({ "type": "object" }))),
        Some("json_schema") if format["schema"].is_object() => {
            format["name"] = format["name"].as_str().unwrap_or("answer").into();
            checked_schema("text.format.schema", format["schema"].clone()).map(Some)
        }
        _ => Err(ApiError::invalid(
            "text.format",
            "its type must be `text`, `json_object`, or `json_schema` with a `schema`",
        )),
    }
}

impl ResponseRequest {
    /// Its tools and its format, which have the schemas that [`check`](Self::check) compiles.
    pub(crate) fn schemas(&self) -> impl Iterator<Item = &Value> {
        self.tools.iter().flatten().chain(self.text.iter().flat_map(|text| &text.format))
    }

    pub(crate) fn check(self, can_store: bool) -> Result<CheckedRequest, ApiError> {
        self.check_bounds(can_store)?;
        let text = self.text.unwrap_or_default();
        let reasoning = self.reasoning.unwrap_or_default();
        refuse_others("", &self.other)?;
        refuse_others("text.", &text.other)?;
        refuse_others("reasoning.", &reasoning.other)?;
        let tools = self
            .tools
            .unwrap_or_default()
            .into_iter()
            .enumerate()
            .map(|(at, value)| tool(at, value));
        let (mut caller_tools, tools) = tools.collect::<Result<(Vec<_>, Vec<_>), _>>()?;
        let mut choice = self.tool_choice.unwrap_or("auto".into());
        let mut format = text.format.unwrap_or(json!({ "type": "text" }));

        let mut options = RunOptions::default();
        options.instructions = self.instructions.clone().filter(|text| !text.is_empty());
        options.tool_choice =
            match choice["tools"].as_array().filter(|_| choice["type"] == "allowed_tools") {
                Some(allowed) => {
                    caller_tools.retain(|tool| allowed.iter().any(|own| own["name"] == *tool.name));
                    choice["mode"] = choice["mode"].as_str().unwrap_or("auto").into();
                    tool_choice(&choice["mode"])?
                }
                None => tool_choice(&choice)?,
            };
        options.caller_tools = caller_tools;
        options.sampling = self.sampling.check()?;
        options.max_tool_calls = self.max_tool_calls;
        let sampling = options.sampling.clone().unwrap_or_default();
        let hint = |name: &str| Some(self.other.get(name)?.as_str()?.to_owned());
        options.output_schema = output_schema(&mut format)?;
        options.temperature = self.temperature;
        options.max_output_tokens = self.max_output_tokens;
        options.reasoning_effort = reasoning.effort;
        options.one_call_at_a_time = self.parallel_tool_calls == Some(false);
        options.is_remote = true;
        let echo = Echo {
            instructions: self.instructions,
            tools,
            tool_choice: choice,
            parallel_tool_calls: !options.one_call_at_a_time,
            text: json!({ "format": format }),
            reasoning: json!({ "effort": reasoning.effort, "summary": reasoning.summary }),
            temperature: self.temperature,
            top_p: sampling.top_p,
            presence_penalty: sampling.presence_penalty.unwrap_or_default(),
            frequency_penalty: sampling.frequency_penalty.unwrap_or_default(),
            max_tool_calls: self.max_tool_calls,
            truncation: self.truncation.unwrap_or_default(),
            safety_identifier: hint("safety_identifier"),
            prompt_cache_key: hint("prompt_cache_key"),
            max_output_tokens: self.max_output_tokens,
            previous_response_id: self.previous_response_id,
            store: self.store.unwrap_or(can_store),
            background: self.background.unwrap_or(false),
            metadata: self.metadata.unwrap_or_default(),
            ..Echo::default()
        };
        Ok(CheckedRequest {
            agent: self.model,
            items: input::items(self.input)?,
            options,
            echo,
            steering: Vec::new(),
        })
    }

    fn check_bounds(&self, can_store: bool) -> Result<(), ApiError> {
        let (pairs, key_chars, value_chars) = MAX_METADATA;
        let is_too_long = |(key, value): (&String, &String)| {
            key.chars().count() > key_chars || value.chars().count() > value_chars
        };
        let faults = [
            (
                "store",
                self.store == Some(true) && !can_store,
                "this server keeps no journal".into(),
            ),
            (
                "background",
                self.background == Some(true) && !self.store.unwrap_or(can_store),
                "it needs `store`".into(),
            ),
            (
                "temperature",
                self.temperature.is_some_and(|value| !(0.0..=2.0).contains(&value)),
                "it must be from 0 to 2".into(),
            ),
            ("max_output_tokens", self.max_output_tokens == Some(0), "it must be above 0".into()),
            ("max_tool_calls", self.max_tool_calls == Some(0), "it must be above 0".into()),
            (
                "tools",
                self.tools.as_ref().is_some_and(|tools| tools.len() > MAX_TOOLS),
                format!("there may be {MAX_TOOLS} at most"),
            ),
            (
                if self.tools.is_some() { "tools" } else { "text.format" },
                self.schemas().map(|schema| count_values(&to_bytes(schema))).sum::<usize>()
                    > MAX_SCHEMA_VALUES,
                format!("a request's schemas may have {MAX_SCHEMA_VALUES} JSON values at most"),
            ),
            (
                "include",
                self.include.iter().flatten().any(|name| !INCLUDED.contains(&name.as_str())),
                format!("it may name only {}", INCLUDED.join(", ")),
            ),
            (
                "metadata",
                self.metadata
                    .as_ref()
                    .is_some_and(|all| all.len() > pairs || all.iter().any(is_too_long)),
                format!(
                    "it may have {pairs} keys of {key_chars} characters, with values of {value_chars}"
                ),
            ),
        ];
        faults
            .into_iter()
            .find(|(_, is_wrong, _)| *is_wrong)
            .map_or(Ok(()), |(param, _, why): (_, _, String)| Err(ApiError::invalid(param, why)))
    }
}
