//! One reply while it is written: which token comes next, and when it ends.

use llm_do_runtime::{
    ModelError,
    events::{Block, ModelSettings, StopReason, Usage},
};

use crate::{
    background::ProgressSender,
    chat::{Conversation, Delta, ReplyParser, TextStream},
    constraint::{Guide, Next},
    engine::{Engine, Prompt},
    sampling::Sampling,
};

/// What the caller hears before the reply is finished.
pub(crate) enum News {
    Delta(Delta),
    Warning(String),
}

/// A finished reply.
pub(crate) struct Written {
    pub(crate) blocks: Vec<Block>,
    pub(crate) stop: StopReason,
    pub(crate) usage: Usage,
}

pub(crate) struct Writer<'a> {
    engine: &'a Engine,
    /// The prompt, and then the reply.
    tokens: Vec<u32>,
    prompt_tokens: usize,
    limit: u64,
    sampling: Sampling,
    random: fastrand::Rng,
    stream: TextStream,
    parser: ReplyParser,
    guide: Guide<'a>,
    /// The tokens that may come next, unless any may.
    choices: Option<Vec<u32>>,
    end: Option<Result<StopReason, ModelError>>,
}

impl<'a> Writer<'a> {
    pub(crate) fn new(
        engine: &'a Engine,
        conversation: &Conversation,
        settings: &ModelSettings,
        prompt: Prompt,
        news: &ProgressSender<News>,
    ) -> Self {
        let (bare_calls, may_think) =
            (engine.template.has_bare_calls(), engine.may_think(settings));
        let guide = Guide::new(&engine.grammars, conversation, bare_calls, may_think);
        let seed = settings.sampling().seed;
        let mut writer = Self {
            engine,
            prompt_tokens: prompt.tokens.len(),
            limit: engine.output_limit(settings, &prompt.tokens),
            sampling: engine.sampling(settings),
            random: seed
                .map_or_else(fastrand::Rng::new, |seed| fastrand::Rng::with_seed(seed as u64)),
            stream: TextStream::default(),
            parser: ReplyParser::new(&prompt.text, guide.calls()),
            guide,
            tokens: prompt.tokens,
            choices: None,
            end: None,
        };
        writer.go_to_next_choice(news);
        writer
    }

    /// All that the network must have read before it can choose the next token.
    pub(crate) fn tokens(&self) -> &[u32] {
        &self.tokens
    }

    pub(crate) fn choices(&self) -> Option<&[u32]> {
        self.choices.as_deref()
    }

    pub(crate) fn has_ended(&self) -> bool {
        self.end.is_some()
    }

    /// Writes the next token, given the logits of the [`choices`](Self::choices).
    pub(crate) fn choose(&mut self, logits: &[f32], news: &ProgressSender<News>) {
        let Some(index) = self.sampling.pick(logits, &mut self.random) else {
            let damaged = "the local model's weights are damaged; fetch them again";
            self.end = Some(Err(ModelError::fatal(damaged)));
            return;
        };
        self.write(self.choices().map_or(index, |choices| choices[index as usize]), news);
        self.go_to_next_choice(news);
    }

    /// The reply, or `None` if it has not ended.
    pub(crate) fn finish(
        self,
        cached_tokens: usize,
        news: &ProgressSender<News>,
    ) -> Option<Result<Written, ModelError>> {
        let usage = Usage::new(self.prompt_tokens as u64, self.written())
            .with_cached_tokens(cached_tokens as u64)
            .with_cost_usd(0.0);
        Some(self.end?.map(|stop| Written {
            blocks: self.parser.finish(&mut |delta| send(news, News::Delta(delta))),
            stop,
            usage,
        }))
    }

    fn written(&self) -> u64 {
        (self.tokens.len() - self.prompt_tokens) as u64
    }

    /// Writes the tokens that the grammar leaves no choice about. They need no logits, and those
    /// that end the reply are never read at all.
    fn go_to_next_choice(&mut self, news: &ProgressSender<News>) {
        while self.end.is_none() {
            let next = self.guide.next(&self.parser);
            for warning in self.guide.take_warnings() {
                send(news, News::Warning(warning));
            }
            match next {
                Next::End => self.end = Some(Ok(StopReason::Finished)),
                _ if self.written() >= self.limit => self.end = Some(Ok(StopReason::Length)),
                Next::Forced(tokens) => {
                    let room = usize::try_from(self.limit - self.written()).unwrap_or(usize::MAX);
                    for token in tokens.into_iter().take(room) {
                        self.write(token, news);
                    }
                }
                Next::Choice(choices) => {
                    self.choices = choices;
                    return;
                }
            }
        }
    }

    fn write(&mut self, token: u32, news: &ProgressSender<News>) {
        self.tokens.push(token);
        if self.engine.vocabulary.ends_reply(token) {
            self.end = Some(Ok(StopReason::Finished));
            return;
        }
        let text = self.stream.push(&self.engine.vocabulary.bytes(token));
        self.parser.push(&text, &mut |delta| send(news, News::Delta(delta)));
        self.guide.follow(token, &text);
    }
}

fn send(channel: &ProgressSender<News>, news: News) {
    // The scheduler notices a closed channel at the next layer.
    let _ = channel.send(news);
}
