//! What a network remembers of the tokens that it has read.

use super::Config;

/// The keys and values of one conversation. It grows with the conversation, not with the window.
pub(crate) struct KvCache {
    pub(super) tokens: Vec<u32>,
    /// By layer, then by head.
    pub(super) heads: Vec<HeadCache>,
    head_size: usize,
}

/// One head's keys and values, position by position.
#[derive(Clone, Default)]
pub(super) struct HeadCache {
    pub(super) keys: Vec<f32>,
    pub(super) values: Vec<f32>,
}

impl KvCache {
    pub(crate) fn new(config: &Config) -> Self {
        let heads = vec![HeadCache::default(); config.layers * config.kv_heads];
        Self { tokens: Vec::new(), heads, head_size: config.head_size }
    }

    pub(crate) fn tokens(&self) -> &[u32] {
        &self.tokens
    }

    /// How many of its first tokens are also the first of `tokens`.
    pub(crate) fn shared_with(&self, tokens: &[u32]) -> usize {
        common_prefix(&self.tokens, tokens)
    }

    /// Forgets all but the first `tokens`.
    pub(crate) fn truncate(&mut self, tokens: usize) {
        self.tokens.truncate(tokens);
        for head in &mut self.heads {
            head.keys.truncate(tokens * self.head_size);
            head.values.truncate(tokens * self.head_size);
        }
    }

    /// A copy of the first `tokens`.
    pub(crate) fn fork(&self, tokens: usize) -> Self {
        let heads = self.heads.iter().map(|head| HeadCache {
            keys: head.keys[..tokens * self.head_size].to_vec(),
            values: head.values[..tokens * self.head_size].to_vec(),
        });
        Self { tokens: self.tokens[..tokens].to_vec(), heads: heads.collect(), ..*self }
    }
}

/// How many tokens both begin with.
pub(crate) fn common_prefix(first: &[u32], second: &[u32]) -> usize {
    first.iter().zip(second).take_while(|(a, b)| a == b).count()
}
