//! A model's own chat template.

use llm_do_runtime::ModelError;
use minijinja::{Environment, value::Serde};
use serde_json::{Value, json};

use super::{
    CALL_OPEN, Conversation, THINK_OPEN, Vocabulary, jinja,
    messages::{Abilities, Messages},
};
use crate::error::LoadError;

const NAME: &str = "chat_template";

/// A template as a model's files give it.
pub(crate) struct TemplateSource {
    pub(crate) jinja: String,
    pub(crate) bos_token: String,
    pub(crate) eos_token: String,
}

pub(crate) struct ChatTemplate {
    environment: Environment<'static>,
    abilities: Abilities,
    can_think: bool,
    has_call_tags: bool,
}

impl ChatTemplate {
    pub(crate) fn new(source: TemplateSource) -> Result<Self, LoadError> {
        let unusable =
            |error| LoadError::Unsupported(format!("its chat template cannot be used: {error}"));
        let can_think = source.jinja.contains(THINK_OPEN);
        let has_call_tags = source.jinja.contains(CALL_OPEN);
        let mut environment = jinja::environment().map_err(unusable)?;
        environment.add_global("bos_token", source.bos_token);
        environment.add_global("eos_token", source.eos_token);
        environment.add_template_owned(NAME, source.jinja).map_err(unusable)?;
        let mut template =
            Self { environment, abilities: Abilities::default(), can_think, has_call_tags };
        template.abilities = probe(&template);
        Ok(template)
    }

    pub(crate) fn can_think(&self) -> bool {
        self.can_think
    }

    /// Whether the model writes its calls without tags, as Llama 3 does.
    pub(crate) fn has_bare_calls(&self) -> bool {
        self.abilities.tools && !self.has_call_tags
    }

    /// The prompt for the next reply, ready for [`Vocabulary::encode`].
    pub(crate) fn render(
        &self,
        conversation: &Conversation,
        think: bool,
        vocabulary: &Vocabulary,
    ) -> Result<String, ModelError> {
        let (messages, tools) = Messages::of(conversation, self.abilities, vocabulary)?;
        self.fill(&messages.into(), &tools.into(), think).map_err(|error| {
            ModelError::fatal(format!("the local model's chat template failed: {error}"))
        })
    }

    /// Renders messages that are already in the form that templates take.
    pub(crate) fn fill(
        &self,
        messages: &Value,
        tools: &Value,
        think: bool,
    ) -> Result<String, minijinja::Error> {
        self.environment.get_template(NAME)?.render(minijinja::context! {
            messages => Serde(messages),
            tools => Serde(tools),
            add_generation_prompt => true,
            enable_thinking => think,
        })
    }
}

/// Finds what a template supports by trying it, since most silently drop what they do not know.
fn probe(template: &ChatTemplate) -> Abilities {
    const MARK: &str = "probe_4711";
    let shows_mark = |messages: Value, tools: Value| {
        template.fill(&messages, &tools, true).is_ok_and(|prompt| prompt.contains(MARK))
    };
    let tools = |name| {
        let parameters = json!({"type": "object", "properties": {}});
        let function = json!({"name": name, "description": "", "parameters": parameters});
        json!([{"type": "function", "function": function}])
    };
    let call = |name| json!({"id": "c00000001", "type": "function", "function": {"name": name, "arguments": {}}});
    let user = json!({"role": "user", "content": "Hello"});
    let two_calls =
        json!({"role": "assistant", "content": "", "tool_calls": [call("a"), call(MARK)]});
    Abilities {
        system_role: shows_mark(json!([{"role": "system", "content": MARK}, user]), Value::Null),
        tools: shows_mark(json!([user]), tools(MARK)),
        parallel_calls: shows_mark(json!([user, two_calls]), tools("a")),
    }
}
