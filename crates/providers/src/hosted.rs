//! A model behind an HTTP API, in whichever dialect its provider speaks, and what the dialects share.

use std::{
    borrow::Cow,
    hash::{BuildHasher, BuildHasherDefault, DefaultHasher},
    sync::{
        Arc, OnceLock,
        atomic::{AtomicBool, Ordering},
    },
};

use llm_do_runtime::{
    Deltas, Model, ModelError, ModelRequest, Reply, ToolSpec, async_trait,
    events::{
        AssistantTurn, Attachment, AttachmentData, Block, Message, ModelSettings, Part,
        ReasoningEffort, ServerTool, ServerToolType, ToolKind,
    },
};
use serde_json::{Value, json};

use crate::{
    Dialect, anthropic, chat, config::ModelConfig, gemini, http::Endpoint, prices::Facts,
    responses, vendors::Quirks,
};

/// A server that streams for ever must not fill the memory.
pub(crate) const MAX_REPLY_BYTES: usize = 64 << 20;

/// What the models of one provider share.
pub(crate) struct Provider {
    pub(crate) prefix: String,
    pub(crate) dialect: Dialect,
    pub(crate) endpoint: Endpoint,
    pub(crate) quirks: Quirks,
    /// Its name in the table of prices.
    pub(crate) price_list: Option<&'static str>,
}

pub(crate) struct Hosted {
    pub(crate) id: String,
    pub(crate) name: String,
    pub(crate) provider: Arc<Provider>,
    pub(crate) memory: anthropic::Memory,
    config: Option<ModelConfig>,
    facts: OnceLock<Facts>,
    has_warned: AtomicBool,
}

impl Hosted {
    pub(crate) fn new(provider: Arc<Provider>, name: &str, config: Option<ModelConfig>) -> Self {
        let id = format!("{}:{name}", provider.prefix);
        Self {
            id,
            name: name.into(),
            provider,
            memory: Default::default(),
            config,
            facts: OnceLock::new(),
            has_warned: false.into(),
        }
    }

    pub(crate) fn facts(&self) -> &Facts {
        self.facts
            .get_or_init(|| Facts::of(self.provider.price_list, &self.name, self.config.as_ref()))
    }

    /// Whether this is one of OpenAI's models from before it had reasoning.
    pub(crate) fn never_reasons(&self) -> bool {
        ["gpt-3", "gpt-4", "chatgpt"].iter().any(|old| self.name.starts_with(old))
    }

    /// The settings without those that this model is known to refuse, so that an agent runs on any model.
    async fn accepted(&self, settings: &ModelSettings, deltas: &Deltas) -> ModelSettings {
        let is_openais_reasoner =
            ["gpt-5", "gpt-6", "o1", "o3", "o4"].iter().any(|family| self.name.starts_with(family));
        let refuses_temperature = match self.provider.dialect {
            Dialect::Anthropic => !anthropic::takes_temperature(&self.name, settings),
            _ => is_openais_reasoner && settings.reasoning_effort != Some(ReasoningEffort::None),
        };
        let mut settings = settings.clone();
        let temperature =
            settings.temperature.take_if(|_| refuses_temperature).map(|_| "temperature");
        let effort =
            settings.reasoning_effort.take_if(|_| self.never_reasons()).map(|_| "reasoning_effort");
        if let Some(key) =
            temperature.or(effort).filter(|_| !self.has_warned.swap(true, Ordering::Relaxed))
        {
            deltas
                .warn(format!(
                    "`{}` takes no `{key}` with these settings, so none is sent",
                    self.id
                ))
                .await;
        }
        settings
    }

    /// Whether this provider wrote the turn. Another's signatures mean nothing to it.
    pub(crate) fn wrote(&self, turn: &AssistantTurn) -> bool {
        turn.model.split(':').next() == Some(&self.provider.prefix)
    }

    /// A block as this provider sent it, in the dialect `key`.
    pub(crate) fn own_data<'a>(
        &self,
        turn: &AssistantTurn,
        block: &'a Block,
        key: &str,
    ) -> Option<&'a Value> {
        block.provider_data.as_ref().filter(|_| self.wrote(turn))?.get(key)
    }

    /// Each message, with the turn that it is or that it answers.
    pub(crate) fn with_turns(
        messages: &[Message],
    ) -> impl Iterator<Item = (&Message, Option<&AssistantTurn>)> {
        messages.iter().scan(None, |last, message| {
            if let Message::Assistant(turn) = message {
                *last = Some(&**turn);
            }
            Some((message, *last))
        })
    }

    /// A call's id. Another provider's may break this one's rules, so it becomes nine letters and digits.
    pub(crate) fn call_id<'a>(&self, turn: Option<&AssistantTurn>, id: &'a str) -> Cow<'a, str> {
        match turn.is_some_and(|turn| self.wrote(turn)) {
            true => id.into(),
            false => {
                format!("{:09x}", BuildHasherDefault::<DefaultHasher>::default().hash_one(id) >> 28)
                    .into()
            }
        }
    }
}

#[async_trait]
impl Model for Hosted {
    fn id(&self) -> &str {
        &self.id
    }

    fn context_window(&self) -> Option<u64> {
        self.facts().window
    }

    fn takes_tool_choice(&self) -> bool {
        true
    }

    fn is_priced(&self, settings: &ModelSettings) -> bool {
        let mut tools = settings.server_side_tools.iter().map(|tool| tool.tool_type);
        let has_extras = self.provider.dialect == Dialect::Responses
            && tools.clone().any(|tool| tool != ServerToolType::WebSearch);
        !has_extras && self.facts().is_priced(tools.any(|tool| tool == ServerToolType::WebSearch))
    }

    fn check_server_tool(&self, tool: &ServerTool) -> Result<(), String> {
        use ServerToolType::{CodeExecution, ImageGeneration, WebFetch, WebSearch};
        let (id, name) = (&self.id, tool.tool_type.name());
        let options: &[&str] = match (self.provider.dialect, tool.tool_type) {
            (Dialect::Anthropic, WebSearch | WebFetch) => {
                &["max_uses", "allowed_domains", "blocked_domains"]
            }
            (Dialect::Responses, WebSearch) => &["max_uses", "allowed_domains"],
            (Dialect::Anthropic | Dialect::Responses | Dialect::Gemini, CodeExecution)
            | (Dialect::Responses, ImageGeneration)
            | (Dialect::Gemini, WebSearch | WebFetch) => &[],
            _ => return Err(format!("`{id}` has no server-side `{name}`")),
        };
        let (allows, blocks) = (!tool.allowed_domains.is_empty(), !tool.blocked_domains.is_empty());
        let given = [
            ("max_uses", tool.max_uses.is_some()),
            ("allowed_domains", allows),
            ("blocked_domains", blocks),
        ];
        match given.into_iter().find(|(option, is_given)| *is_given && !options.contains(option)) {
            Some((option, _)) => {
                Err(format!("the server-side `{name}` of `{id}` has no `{option}`"))
            }
            None if allows && blocks => {
                Err(format!("`{name}` takes `allowed_domains` or `blocked_domains`, not both"))
            }
            None => Ok(()),
        }
    }

    async fn reply(
        &self,
        request: &ModelRequest<'_>,
        deltas: &Deltas,
    ) -> Result<Reply, ModelError> {
        // A library's agent has not been through a project's checks.
        request
            .settings
            .server_side_tools
            .iter()
            .try_for_each(|tool| self.check_server_tool(tool))
            .map_err(ModelError::fatal)?;
        let (settings, mut request) = (self.accepted(request.settings, deltas).await, *request);
        request.settings = &settings;
        let request = &request;
        match self.provider.dialect {
            Dialect::Chat => chat::reply(self, request, deltas).await,
            Dialect::Responses => responses::reply(self, request, deltas).await,
            Dialect::Anthropic => anthropic::reply(self, request, deltas).await,
            Dialect::Gemini => gemini::reply(self, request, deltas).await,
        }
    }
}

/// A piece of a user's message, or a tool's file, in the three forms that every dialect takes.
pub(crate) enum Content<'a> {
    Text(Cow<'a, str>),
    Image(Encoded<'a>),
    Pdf(Encoded<'a>),
}

pub(crate) struct Encoded<'a> {
    pub(crate) name: &'a str,
    pub(crate) media_type: &'a str,
    pub(crate) base64: &'a str,
}

impl Encoded<'_> {
    pub(crate) fn url(&self) -> String {
        format!("data:{};base64,{}", self.media_type, self.base64)
    }
}

impl<'a> Content<'a> {
    pub(crate) fn of(part: &'a Part) -> Result<Self, ModelError> {
        part.to_text().map_or_else(Self::of_file, |text| Ok(Self::Text(text)))
    }

    pub(crate) fn of_file(file: &'a Attachment) -> Result<Self, ModelError> {
        let Attachment { name, media_type, data, .. } = file;
        match data {
            AttachmentData::Text(text) => Ok(Self::Text((&**text).into())),
            AttachmentData::Base64(base64) if media_type == "application/pdf" => {
                Ok(Self::Pdf(Encoded { name, media_type, base64 }))
            }
            AttachmentData::Base64(base64) if media_type.starts_with("image/") => {
                Ok(Self::Image(Encoded { name, media_type, base64 }))
            }
            AttachmentData::Base64(_) => Err(ModelError::fatal(format!(
                "`{name}` is {media_type}; this model takes text, images and PDFs"
            ))),
        }
    }
}

/// A tool's parameters, without the `$schema` that Gemini refuses, and with the `properties` that OpenAI wants.
pub(crate) fn parameters(spec: &ToolSpec) -> Cow<'_, Value> {
    let mut schema = without_dialect(spec.parameters());
    if schema.is_object() && schema.get("properties").is_none() {
        schema.to_mut()["properties"] = json!({});
    }
    schema
}

pub(crate) fn without_dialect(schema: &Value) -> Cow<'_, Value> {
    let mut schema = Cow::Borrowed(schema);
    if schema.get("$schema").is_some() {
        schema.to_mut().as_object_mut().and_then(|fields| fields.shift_remove("$schema"));
    }
    schema
}

/// A model can invent a name that its own API then refuses in the history.
pub(crate) fn legal_name(name: &str) -> String {
    let legal =
        |letter: char| if letter.is_ascii_alphanumeric() || letter == '-' { letter } else { '_' };
    name.chars().map(legal).take(64).collect()
}

/// The object without its nulls and empty lists, which some APIs refuse.
pub(crate) fn pruned(mut object: Value) -> Value {
    if let Some(fields) = object.as_object_mut() {
        fields.retain(|_, value| !value.is_null() && !value.as_array().is_some_and(Vec::is_empty));
    }
    object
}

pub(crate) fn text_of(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

pub(crate) fn count_of(value: &Value) -> u64 {
    value.as_u64().unwrap_or(0)
}

pub(crate) fn items_of(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

/// Adds to the text under `key`.
pub(crate) fn append(object: &mut Value, key: &str, more: &str) {
    match object.as_object_mut().map(|fields| fields.entry(key).or_insert_with(|| "".into())) {
        Some(Value::String(text)) => text.push_str(more),
        Some(other) => *other = more.into(),
        None => {}
    }
}

pub(crate) fn kind_of(server_tool: &str) -> ToolKind {
    if server_tool == ServerToolType::WebSearch.name() {
        ToolKind::WebSearch
    } else {
        ToolKind::Function
    }
}
