//! An eval file, as it is written. The doc comments are those of its JSON Schema.

use std::{borrow::Cow, collections::BTreeMap, fmt, marker::PhantomData};

use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::{
    Deserialize, Deserializer, Serialize,
    de::{self, MapAccess, SeqAccess, Visitor, value::MapAccessDeserializer},
};
use serde_json::{Map, Value};

#[derive(Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(title = "llm-do eval")]
pub(crate) struct EvalFile {
    #[serde(rename = "$schema")]
    _schema: Option<String>,
    /// The agent to test, in place of the project's entry.
    pub(crate) agent: Option<String>,
    /// The model for `judge` checks.
    pub(crate) judge_model: Option<String>,
    /// Checks for every case.
    #[serde(default)]
    pub(crate) expect: Vec<CheckSpec>,
    /// Canned results for every case, after its own.
    #[serde(default)]
    pub(crate) canned: Vec<CannedSpec>,
    pub(crate) cases: Vec<CaseSpec>,
}

#[derive(Default, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct CaseSpec {
    /// The case's name in reports and comparisons. Default: the start of its input.
    pub(crate) name: Option<String>,
    /// The prompt, or the object that the agent's input schema describes.
    pub(crate) input: Option<Value>,
    /// A conversation, in place of `input`. Each turn goes on from the one before.
    pub(crate) turns: Option<Vec<TurnSpec>>,
    /// An answer that is checked in place of the agent's, which does not run. It is for measuring a
    /// judge against `truth`.
    pub(crate) answer: Option<String>,
    /// Values for the agents' variables. A column of `data` sets the variable of its name too.
    pub(crate) variables: BTreeMap<String, Value>,
    /// Files to attach, from this file's folder.
    pub(crate) attachments: Vec<String>,
    /// A data file or folder, from this file's folder. Each row makes a case, in whose texts `{{column}}` is that row's cell.
    pub(crate) data: Option<String>,
    /// The sheet, if `data` is a workbook.
    pub(crate) sheet: Option<String>,
    /// The contents of a fresh folder that the case works in.
    pub(crate) files: Option<Files>,
    /// Results that stand in for tools.
    pub(crate) canned: Vec<CannedSpec>,
    /// The checks, all of which must hold. In a conversation they see the last answer, and the calls
    /// and usage of all turns.
    pub(crate) expect: Vec<CheckSpec>,
}

#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct TurnSpec {
    /// The prompt, or the object that the agent's input schema describes.
    pub(crate) input: Value,
    /// Files to attach, from this file's folder.
    #[serde(default)]
    pub(crate) attachments: Vec<String>,
    /// Checks on this turn alone.
    #[serde(default)]
    pub(crate) expect: Vec<CheckSpec>,
}

#[derive(Clone, Serialize, Deserialize, JsonSchema)]
#[serde(untagged, expecting = "it must be a folder's path, or paths with the text of each")]
pub(crate) enum Files {
    /// A folder to copy, from this file's folder.
    Folder(String),
    /// The text of each file, by its path.
    Texts(BTreeMap<String, String>),
}

/// A prepared result. A tool that has one is never executed, and a call gets the first result that
/// matches.
#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct CannedSpec {
    pub(crate) tool: String,
    /// The result matches only a call that has these arguments.
    #[serde(default)]
    pub(crate) args: Map<String, Value>,
    /// What the model gets.
    pub(crate) result: Option<Value>,
    /// What the model gets, as the tool's failure.
    pub(crate) error: Option<String>,
}

#[derive(Default, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct CheckSpec {
    /// The answer is this text, ignoring leading and trailing whitespace. Any other value is
    /// compared as JSON.
    pub(crate) equals: Option<Value>,
    /// The answer has this text in it, or each of these.
    pub(crate) contains: Option<Several<String>>,
    /// This regular expression matches somewhere in the answer.
    pub(crate) matches: Option<String>,
    /// The answer is this class, such as `"{{column}}"`. The report gives the accuracy, each class's
    /// precision, recall and F1, and a confusion matrix.
    pub(crate) label: Option<Value>,
    /// The field of a JSON answer that holds its `label`. Dots lead into nested fields.
    pub(crate) field: Option<String>,
    /// Ignore letter case in `equals`, `contains`, `matches` and `label`.
    pub(crate) ignore_case: bool,
    /// The answer is JSON that has these fields and values. `true` takes any JSON.
    pub(crate) json: Option<Value>,
    /// The answer is JSON that suits this JSON Schema.
    pub(crate) schema: Option<Value>,
    /// A model finds that the answer meets this rubric.
    pub(crate) judge: Option<String>,
    /// This program, which gets the answer on stdin, exits with 0.
    pub(crate) command: Option<CommandSpec>,
    /// Runs `command` outside the sandbox, also in a case with `files`.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub(crate) unsandboxed: bool,
    /// The `judge` gives a number, or the `command` prints one as its last line.
    pub(crate) score: bool,
    /// The lowest and the highest score. A judge's default is 1 to 5.
    pub(crate) scale: Option<[f64; 2]>,
    /// The lowest score that passes. A judge's default is the middle of its scale.
    pub(crate) at_least: Option<f64>,
    /// The highest score that passes.
    pub(crate) at_most: Option<f64>,
    /// A lower score is the better one.
    pub(crate) lower_is_better: bool,
    /// The verdict that the `judge` should give, such as `"{{column}}"`. The check holds if it agrees.
    pub(crate) truth: Option<Value>,
    /// What the report calls this `label`, `score` or `truth`.
    pub(crate) name: Option<String>,
    /// This check fails.
    pub(crate) not: Option<Box<CheckSpec>>,
    /// This call was made, at any depth. Those of a list were made in that order.
    pub(crate) calls: Option<Several<CallSpec>>,
    /// All agents together took at most this many model turns.
    pub(crate) max_turns: Option<u64>,
    /// All agents together read and wrote at most this many tokens.
    pub(crate) max_tokens: Option<u64>,
    /// The run cost at most this many US dollars.
    pub(crate) max_cost: Option<f64>,
    /// The run took at most this many seconds.
    pub(crate) max_seconds: Option<f64>,
}

#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(untagged, expecting = "it must be a line for the shell, or a list of words")]
pub(crate) enum CommandSpec {
    Line(String),
    Words(Vec<String>),
}

impl fmt::Display for CommandSpec {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Line(line) => f.write_str(line),
            Self::Words(words) => f.write_str(&words.join(" ")),
        }
    }
}

#[derive(Clone, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct CallSpec {
    /// The tool that is called.
    pub(crate) tool: Option<String>,
    /// The agent that is called.
    pub(crate) agent: Option<String>,
    /// The agent that makes the call.
    pub(crate) by: Option<String>,
    /// Arguments that the call has. It may have others too.
    pub(crate) args: Map<String, Value>,
    /// A regular expression that matches somewhere in the arguments' JSON.
    pub(crate) matching: Option<String>,
    /// Exactly this many calls match. Default: at least one.
    pub(crate) times: Option<usize>,
    /// At least this many calls match.
    pub(crate) at_least: Option<usize>,
    /// At most this many calls match.
    pub(crate) at_most: Option<usize>,
}

impl From<String> for CallSpec {
    fn from(tool: String) -> Self {
        Self { tool: Some(tool), ..Self::default() }
    }
}

/// One `T` or a list of them, where a plain word can stand for a `T`. It is not an untagged enum,
/// which would hide which key is at fault.
#[derive(Serialize)]
pub(crate) struct Several<T>(pub(crate) Vec<T>);

impl<'de, T: Deserialize<'de> + From<String>> Deserialize<'de> for Several<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(SeveralVisitor(PhantomData)).map(Self)
    }
}

struct SeveralVisitor<T>(PhantomData<T>);

impl<'de, T: Deserialize<'de> + From<String>> Visitor<'de> for SeveralVisitor<T> {
    type Value = Vec<T>;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a string")
    }

    fn visit_str<E: de::Error>(self, text: &str) -> Result<Vec<T>, E> {
        Ok(vec![text.to_owned().into()])
    }

    fn visit_u64<E: de::Error>(self, number: u64) -> Result<Vec<T>, E> {
        self.visit_str(&number.to_string())
    }

    fn visit_map<A: MapAccess<'de>>(self, fields: A) -> Result<Vec<T>, A::Error> {
        T::deserialize(MapAccessDeserializer::new(fields)).map(|one| vec![one])
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<Vec<T>, A::Error> {
        let mut all = Vec::new();
        while let Some(Several(more)) = items.next_element()? {
            all.extend(more);
        }
        if all.is_empty() { Err(de::Error::custom("the list is empty")) } else { Ok(all) }
    }
}

impl<T: JsonSchema> JsonSchema for Several<T> {
    fn inline_schema() -> bool {
        true
    }

    fn schema_name() -> Cow<'static, str> {
        format!("Several{}", T::schema_name()).into()
    }

    fn json_schema(generator: &mut SchemaGenerator) -> Schema {
        let one = json_schema!({ "anyOf": [{ "type": ["string", "integer"] }, generator.subschema_for::<T>()] });
        json_schema!({ "anyOf": [one, { "type": "array", "items": one, "minItems": 1 }] })
    }
}
