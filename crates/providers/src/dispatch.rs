//! Makes a [`Hosted`] model a [`Model`], by passing each request to its provider's dialect.

use llm_do_runtime::{
    Deltas, Model, ModelError, ModelRequest, Reply, async_trait,
    events::{ModelSettings, ReasoningEffort, ServerTool, ServerToolType},
};

use crate::{Dialect, anthropic, chat, gemini, hosted::Hosted, responses};

impl Hosted {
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
        if let Some(key) = temperature.or(effort).filter(|_| self.is_first_warning()) {
            deltas
                .warn(format!(
                    "`{}` takes no `{key}` with these settings, so none is sent",
                    self.id
                ))
                .await;
        }
        settings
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
