//! A loaded model: what its files say, and the prompt and settings that it gives a request.

use std::sync::Arc;

use llm_do_runtime::{
    ModelError, ModelErrorKind,
    events::{ModelSettings, ReasoningEffort},
};

use crate::{
    chat::{ChatTemplate, Conversation, Vocabulary},
    checkpoint::ModelFiles,
    constraint::Compiler,
    error::LoadError,
    network::{Architecture, Network},
    sampling::Sampling,
};

/// Where a reply is cut unless the agent says otherwise: small models can repeat themselves forever.
const MAX_OUTPUT_TOKENS: u64 = 2048;
const MAX_OUTPUT_TOKENS_WITH_THINKING: u64 = 8192;

pub(crate) struct Engine {
    pub(crate) network: Network,
    pub(crate) vocabulary: Arc<Vocabulary>,
    pub(crate) grammars: Compiler,
    pub(crate) template: ChatTemplate,
    advised_sampling: Option<Sampling>,
}

pub(crate) struct Prompt {
    pub(crate) text: String,
    pub(crate) tokens: Vec<u32>,
}

impl Engine {
    pub(crate) fn load(files: &ModelFiles) -> Result<Self, LoadError> {
        let checkpoint = files.read()?;
        let network = Network::new(checkpoint.config, &checkpoint.tensors)?;
        let mut end_tokens = checkpoint.end_tokens;
        end_tokens.extend(checkpoint.tokenizer.token_to_id(&checkpoint.template.eos_token));
        let vocabulary = Arc::new(Vocabulary::new(checkpoint.tokenizer, end_tokens)?);
        Ok(Self {
            grammars: Compiler::new(vocabulary.clone(), network.config().vocabulary),
            vocabulary,
            template: ChatTemplate::new(checkpoint.template)?,
            advised_sampling: checkpoint.sampling,
            network,
        })
    }

    pub(crate) fn prompt(
        &self,
        conversation: &Conversation,
        settings: &ModelSettings,
    ) -> Result<Prompt, ModelError> {
        let text =
            self.template.render(conversation, wants_thinking(settings), &self.vocabulary)?;
        Ok(Prompt { tokens: self.tokenize(&text)?, text })
    }

    fn tokenize(&self, text: &str) -> Result<Vec<u32>, ModelError> {
        let config = self.network.config();
        let overflow = |size: String| {
            let message = format!(
                "the conversation ({size}) does not fit the local model's window of {} tokens; \
                 shorten the input, or choose a model with a larger window",
                config.context_window
            );
            ModelError::new(ModelErrorKind::ContextOverflow, message)
        };
        // Refuse a prompt that is clearly too long before tokenizing it, which takes time and
        // memory.
        if self.vocabulary.fewest_tokens(text) >= config.context_window {
            return Err(overflow(format!("{} bytes", text.len())));
        }
        let prompt = self.vocabulary.encode(text).map_err(|error| {
            ModelError::fatal(format!("the local model's tokenizer failed: {error}"))
        })?;
        if prompt.len() >= config.context_window {
            return Err(overflow(format!("{} tokens", prompt.len())));
        }
        if prompt.is_empty() || prompt.iter().any(|&token| token as usize >= config.vocabulary) {
            let message = "the local model's tokenizer or chat template belongs to other weights";
            return Err(ModelError::fatal(message));
        }
        Ok(prompt)
    }

    pub(crate) fn may_think(&self, settings: &ModelSettings) -> bool {
        self.template.can_think() && wants_thinking(settings)
    }

    pub(crate) fn sampling(&self, settings: &ModelSettings) -> Sampling {
        let usual = match (self.network.config().architecture, wants_thinking(settings)) {
            (Architecture::Qwen3, false) => Sampling::QWEN3_DIRECT,
            (Architecture::Qwen3, true) => {
                self.advised_sampling.unwrap_or(Sampling::QWEN3_THINKING)
            }
            (Architecture::Llama | Architecture::Granite, _) => {
                self.advised_sampling.unwrap_or(Sampling::GREEDY)
            }
        };
        let temperature = settings.temperature.map_or(usual.temperature, |chosen| chosen as f32);
        let top_p = settings.sampling().top_p.map_or(usual.top_p, |chosen| chosen as f32);
        Sampling { temperature, top_p, ..usual }
    }

    pub(crate) fn output_limit(&self, settings: &ModelSettings, prompt: &[u32]) -> u64 {
        let usual = if self.may_think(settings) {
            MAX_OUTPUT_TOKENS_WITH_THINKING
        } else {
            MAX_OUTPUT_TOKENS
        };
        let room = self.network.config().context_window - prompt.len();
        settings.max_output_tokens.unwrap_or(usual).min(room as u64)
    }
}

fn wants_thinking(settings: &ModelSettings) -> bool {
    settings.reasoning_effort != Some(ReasoningEffort::None)
}
