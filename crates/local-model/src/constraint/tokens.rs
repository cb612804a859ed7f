//! A model's vocabulary as llguidance needs it.

use std::sync::Arc;

use llguidance::toktrie::{TokRxInfo, TokTrie, TokenizerEnv};

use crate::chat::Vocabulary;

/// Tags such as `<tool_call>` are their letters here, whether or not the model has a token for
/// them. Other control tokens have no letters, so no grammar allows them.
pub(super) struct Tokens {
    vocabulary: Arc<Vocabulary>,
    trie: TokTrie,
}

impl Tokens {
    /// For a network with `size` logits. One more token stands for whichever ends a reply.
    pub(super) fn new(vocabulary: Arc<Vocabulary>, size: u32) -> Self {
        let letters =
            |token| if vocabulary.ends_reply(token) { Vec::new() } else { vocabulary.bytes(token) };
        let mut words: Vec<_> = (0..size).map(letters).collect();
        words.push([&[TokTrie::SPECIAL_TOKEN_MARKER][..], b"<end>"].concat());
        Self { trie: TokTrie::from(&TokRxInfo::new(size + 1, size), &words), vocabulary }
    }

    /// The tokenizer's own tokens, if they spell exactly `text`. It may instead find a control
    /// token there, normalise the text, or put a space before it.
    fn as_trained(&self, text: &[u8]) -> Option<Vec<u32>> {
        let tokens = self.vocabulary.encode(str::from_utf8(text).ok()?).ok()?;
        if tokens.iter().any(|&token| token >= self.trie.eos_token()) {
            return None;
        }
        let spelled = tokens.iter().flat_map(|&token| self.trie.token(token));
        spelled.eq(text).then_some(tokens)
    }
}

impl TokenizerEnv for Tokens {
    fn tok_trie(&self) -> &TokTrie {
        &self.trie
    }

    fn tokenize_bytes(&self, text: &[u8]) -> Vec<u32> {
        self.as_trained(text).unwrap_or_else(|| self.trie.greedy_tokenize(text))
    }
}
