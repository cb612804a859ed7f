//! Keeps the KV caches of recent conversations, so that a request reads only what is new.

use crate::{
    compute::PANEL,
    network::{Config, KvCache},
};

/// How many replies are written at once, and how many idle caches are kept.
pub(crate) const MAX_CONVERSATIONS: usize = 8;
/// For all caches together. One conversation is served and kept whatever its size.
const MAX_BYTES: usize = 2 << 30;

/// The caches that no reply is using.
pub(crate) struct Conversations<'a> {
    config: &'a Config,
    /// The least recently used comes first.
    idle: Vec<KvCache>,
}

impl<'a> Conversations<'a> {
    pub(crate) fn new(config: &'a Config) -> Self {
        Self { config, idle: Vec::new() }
    }

    /// Whether the caches of this many tokens are within the limit on memory.
    pub(crate) fn fit(&self, tokens: usize) -> bool {
        tokens.saturating_mul(self.config.cache_bytes_per_token()) <= MAX_BYTES
    }

    /// A cache with as much of `prompt` as an idle cache or one of `busy` has. It stops short of
    /// the last token, since reading that gives the first logits.
    pub(crate) fn take<'b>(
        &mut self,
        prompt: &[u32],
        busy: impl Iterator<Item = &'b KvCache>,
    ) -> KvCache {
        let reusable = &prompt[..prompt.len().saturating_sub(1)];
        let idle = self.idle.iter().map(|cache| cache.shared_with(reusable)).enumerate();
        let idle = idle.max_by_key(|&(_, shared)| shared);
        let busy = busy.map(|cache| (cache, cache.shared_with(reusable)));
        // Copying a cache costs more than reading a few tokens again.
        let enough = idle.map_or(0, |(_, shared)| shared + PANEL);
        if let Some((cache, shared)) = busy.max_by_key(|&(_, shared)| shared)
            && shared > enough
        {
            return cache.fork(shared);
        }
        match idle {
            None => KvCache::new(self.config),
            // The prompt is mostly different, so this is another conversation. Copy the shared
            // prefix and keep the original.
            Some((index, shared)) if shared < self.idle[index].tokens().len() / 2 => {
                self.idle[index].fork(shared)
            }
            Some((index, shared)) => {
                let mut cache = self.idle.remove(index);
                cache.truncate(shared);
                cache
            }
        }
    }

    pub(crate) fn keep(&mut self, cache: KvCache) {
        self.idle.push(cache);
    }

    /// Forgets the oldest caches, until they fit beside the `busy_tokens` of replies in progress.
    pub(crate) fn trim(&mut self, busy_tokens: usize) {
        let tokens =
            |idle: &[KvCache]| idle.iter().map(|cache| cache.tokens().len()).sum::<usize>();
        while self.idle.len() > MAX_CONVERSATIONS
            || self.idle.len() > 1 && !self.fit(busy_tokens + tokens(&self.idle))
        {
            self.idle.remove(0);
        }
    }
}
