//! Keeps the KV caches of recent conversations, so that agents that take turns each keep theirs.

use crate::network::{Config, KvCache};

const MAX_CONVERSATIONS: usize = 8;
/// The latest conversation is kept whatever its size.
const MAX_BYTES: usize = 2 << 30;

/// The least recently used comes first.
#[derive(Default)]
pub(crate) struct Conversations(Vec<KvCache>);

impl Conversations {
    /// Takes the cache that shares the longest prefix with `prompt`. It stops short of the last
    /// token, since reading that gives the first logits.
    pub(crate) fn take(&mut self, prompt: &[u32], config: &Config) -> KvCache {
        let reusable = &prompt[..prompt.len().saturating_sub(1)];
        let shared = |cache: &KvCache| {
            cache.tokens().iter().zip(reusable).take_while(|(known, new)| known == new).count()
        };
        match self.0.iter().map(shared).enumerate().max_by_key(|&(_, shared)| shared) {
            None => KvCache::new(config),
            // The prompt is mostly different, so this is another conversation. Copy the shared
            // prefix and keep the original.
            Some((index, shared)) if shared < self.0[index].tokens().len() / 2 => {
                self.0[index].fork(shared)
            }
            Some((index, shared)) => {
                let mut cache = self.0.remove(index);
                cache.truncate(shared);
                cache
            }
        }
    }

    pub(crate) fn keep(&mut self, cache: KvCache) {
        self.0.push(cache);
        while self.0.len() > MAX_CONVERSATIONS
            || self.0.len() > 1 && self.0.iter().map(KvCache::bytes).sum::<usize>() > MAX_BYTES
        {
            self.0.remove(0);
        }
    }
}
