//! A loaded model, which writes one reply at a time.

use llm_do_runtime::{
    ModelError, ModelErrorKind,
    events::{Block, ModelSettings, ReasoningEffort, StopReason, Usage},
};

use crate::{
    background::ProgressSender,
    chat::{ChatTemplate, Conversation, Delta, ReplyParser, TextStream, Vocabulary},
    checkpoint::ModelFiles,
    conversations::Conversations,
    error::LoadError,
    network::{Architecture, Cancelled, KvCache, Network},
    sampling::Sampling,
};

/// Where a reply is cut unless the agent says otherwise: small models can repeat themselves forever.
const MAX_OUTPUT_TOKENS: u64 = 2048;
const MAX_OUTPUT_TOKENS_WITH_THINKING: u64 = 8192;

pub(crate) struct Engine {
    pub(crate) network: Network,
    pub(crate) vocabulary: Vocabulary,
    pub(crate) template: ChatTemplate,
    advised_sampling: Option<Sampling>,
}

/// A finished reply.
pub(crate) struct Written {
    pub(crate) blocks: Vec<Block>,
    pub(crate) stop: StopReason,
    pub(crate) usage: Usage,
}

impl From<Cancelled> for ModelError {
    fn from(_: Cancelled) -> Self {
        Self::fatal("the reply was cancelled")
    }
}

impl Engine {
    pub(crate) fn load(files: &ModelFiles) -> Result<Self, LoadError> {
        let checkpoint = files.read()?;
        let network = Network::new(checkpoint.config, &checkpoint.tensors)?;
        let mut end_tokens = checkpoint.end_tokens;
        end_tokens.extend(checkpoint.tokenizer.token_to_id(&checkpoint.template.eos_token));
        Ok(Self {
            vocabulary: Vocabulary::new(checkpoint.tokenizer, end_tokens)?,
            template: ChatTemplate::new(checkpoint.template)?,
            advised_sampling: checkpoint.sampling,
            network,
        })
    }

    pub(crate) fn reply(
        &self,
        mut conversation: Conversation,
        settings: &ModelSettings,
        caches: &mut Conversations,
        deltas: &ProgressSender<Delta>,
    ) -> Result<Written, ModelError> {
        let first = self.attempt(&conversation, settings, caches, deltas)?;
        if !first.blocks.is_empty()
            || first.stop == StopReason::Length
            || conversation.tools.is_empty()
        {
            return Ok(first);
        }
        // An empty list of calls is how a model says that it needs no tool. It still owes an answer.
        conversation.tools.clear();
        let second = self.attempt(&conversation, settings, caches, deltas)?;
        let mut usage = second.usage;
        usage.output_tokens += first.usage.output_tokens;
        Ok(Written { usage, ..second })
    }

    fn attempt(
        &self,
        conversation: &Conversation,
        settings: &ModelSettings,
        caches: &mut Conversations,
        deltas: &ProgressSender<Delta>,
    ) -> Result<Written, ModelError> {
        let text =
            self.template.render(conversation, wants_thinking(settings), &self.vocabulary)?;
        let prompt = self.tokenize(&text)?;
        let parser = ReplyParser::new(&text, !conversation.tools.is_empty());
        let mut cache = caches.take(&prompt, self.network.config());
        let written = self.write(&prompt, settings, parser, &mut cache, deltas);
        caches.keep(cache);
        written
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

    fn write(
        &self,
        prompt: &[u32],
        settings: &ModelSettings,
        mut parser: ReplyParser,
        cache: &mut KvCache,
        deltas: &ProgressSender<Delta>,
    ) -> Result<Written, ModelError> {
        let cancelled = || deltas.is_closed();
        // A closed channel is noticed at the next layer.
        let mut send = |delta| drop(deltas.send(delta));
        let (sampling, limit) = (self.sampling(settings), self.output_limit(settings, prompt));
        let mut stream = TextStream::default();
        let mut random = settings
            .sampling()
            .seed
            .map_or_else(fastrand::Rng::new, |seed| fastrand::Rng::with_seed(seed as u64));

        let cached = cache.tokens().len();
        let mut logits = self.network.read(&prompt[cached..], cache, &cancelled)?;
        let mut written = 0;
        let stop = loop {
            let token = sampling.pick(&logits, &mut random).ok_or_else(|| {
                ModelError::fatal("the local model's weights are damaged; fetch them again")
            })?;
            written += 1;
            if self.vocabulary.ends_reply(token) {
                break StopReason::Finished;
            }
            parser.push(&stream.push(&self.vocabulary.bytes(token)), &mut send);
            if written >= limit {
                break StopReason::Length;
            }
            logits = self.network.read(&[token], cache, &cancelled)?;
        };
        tracing::debug!(prompt = prompt.len(), cached, written, ?stop, "wrote a reply");
        let usage = Usage::new(prompt.len() as u64, written).with_cached_tokens(cached as u64);
        Ok(Written { blocks: parser.finish(&mut send), stop, usage: usage.with_cost_usd(0.0) })
    }

    fn sampling(&self, settings: &ModelSettings) -> Sampling {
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

    fn output_limit(&self, settings: &ModelSettings, prompt: &[u32]) -> u64 {
        let usual = if self.template.can_think() && wants_thinking(settings) {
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
