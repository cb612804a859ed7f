//! Text to tokens, and tokens back to text.

use std::{collections::HashMap, sync::LazyLock};

use aho_corasick::AhoCorasick;
use tokenizers::{DecoderWrapper, Model, OffsetReferential, OffsetType, PreTokenizer, Tokenizer};

use super::{CALL_CLOSE, CALL_OPEN, THINK_CLOSE, THINK_OPEN};
use crate::error::LoadError;

/// Put inside a control token's text, it keeps that text from being read as the token. It is a
/// noncharacter: Unicode reserves it for such private use.
const BREAK: char = '\u{fdd0}';

/// Ends of a turn that some models' files do not declare.
const USUAL_END_TOKENS: [&str; 4] = ["<|im_end|>", "<|endoftext|>", "<|eot_id|>", "<|eom_id|>"];

pub(crate) struct Vocabulary {
    tokenizer: Tokenizer,
    control_tokens: AhoCorasick,
    end_tokens: Vec<u32>,
    longest_token_bytes: usize,
}

impl Vocabulary {
    pub(crate) fn new(tokenizer: Tokenizer, mut end_tokens: Vec<u32>) -> Result<Self, LoadError> {
        let added = tokenizer.get_added_vocabulary().get_vocab();
        end_tokens.extend(USUAL_END_TOKENS.iter().filter_map(|&token| added.get(token)));
        let control_tokens = AhoCorasick::new(added.keys().filter(|text| !text.trim().is_empty()))
            .map_err(|error| LoadError::damaged("its tokenizer", error))?;
        let tokens = (0..).map_while(|id| tokenizer.id_to_token(id));
        let longest_token_bytes = tokens.map(|token| token.len()).fold(1, usize::max);
        Ok(Self { tokenizer, control_tokens, end_tokens, longest_token_bytes })
    }

    /// `text`, changed so that [`encode`](Self::encode) reads all of it as words. Otherwise a file
    /// that holds `<|im_end|>` could end its own turn and speak as the system.
    pub(crate) fn escape(&self, text: &str) -> String {
        let found = self.control_tokens.find_overlapping_iter(text);
        let mut breaks: Vec<_> = found.map(|m| text.ceil_char_boundary(m.start() + 1)).collect();
        breaks.sort_unstable();
        let (mut escaped, mut copied) = (String::with_capacity(text.len()), 0);
        for at in breaks {
            escaped.push_str(&text[copied..at]);
            escaped.push(BREAK);
            copied = at;
        }
        escaped + &text[copied..]
    }

    /// The tokenizer's own steps, with the breaks taken out once control tokens have been found.
    pub(crate) fn encode(&self, prompt: &str) -> tokenizers::Result<Vec<u32>> {
        let tokenizer = &self.tokenizer;
        let mut pieces = tokenizer
            .get_added_vocabulary()
            .extract_and_normalize(tokenizer.get_normalizer(), prompt);
        pieces.normalize(|piece| {
            piece.filter(|character| character != BREAK);
            Ok(())
        })?;
        if let Some(pre_tokenizer) = tokenizer.get_pre_tokenizer() {
            pre_tokenizer.pre_tokenize(&mut pieces)?;
        }
        pieces.tokenize(|piece| tokenizer.get_model().tokenize(piece.get()))?;
        let pieces = pieces.get_splits(OffsetReferential::Normalized, OffsetType::None);
        let tokens = pieces.into_iter().flat_map(|(_, _, tokens)| tokens.iter().flatten());
        Ok(tokens.map(|token| token.id).collect())
    }

    /// A lower bound on the tokens in `text`.
    pub(crate) fn fewest_tokens(&self, text: &str) -> usize {
        text.len() / self.longest_token_bytes
    }

    pub(crate) fn ends_reply(&self, token: u32) -> bool {
        self.end_tokens.contains(&token)
    }

    pub(crate) fn end_tokens(&self) -> &[u32] {
        &self.end_tokens
    }

    /// What a token adds to a reply, which may be part of a character.
    pub(crate) fn bytes(&self, token: u32) -> Vec<u8> {
        let added = self.tokenizer.get_added_vocabulary().get_added_tokens_decoder().get(&token);
        if let Some(added) = added {
            let markup = [THINK_OPEN, THINK_CLOSE, CALL_OPEN, CALL_CLOSE];
            let shown = !added.special || markup.contains(&added.content.as_str());
            return if shown { added.content.clone().into() } else { Vec::new() };
        }
        // Embeddings are often padded past the last token.
        let piece = self.tokenizer.id_to_token(token).unwrap_or_default();
        if matches!(self.tokenizer.get_decoder(), Some(DecoderWrapper::ByteLevel(_))) {
            return piece.chars().filter_map(|letter| BYTES.get(&letter)).copied().collect();
        }
        let hex = piece.strip_prefix("<0x").and_then(|rest| rest.strip_suffix('>'));
        match hex.and_then(|hex| u8::from_str_radix(hex, 16).ok()) {
            Some(byte) => vec![byte],
            None => piece.replace('▁', " ").into(),
        }
    }
}

/// Byte-level vocabularies spell a printable byte as itself, and number the others from U+0100.
static BYTES: LazyLock<HashMap<char, u8>> = LazyLock::new(|| {
    let (printable, others): (Vec<u8>, Vec<u8>) =
        (0..=u8::MAX).partition(|byte| matches!(byte, b'!'..=b'~' | 0xa1..=0xac | 0xae..));
    let printable = printable.into_iter().map(|byte| (char::from(byte), byte));
    printable.chain(('\u{100}'..).zip(others)).collect()
});

/// Joins tokens' bytes into whole characters.
#[derive(Default)]
pub(crate) struct TextStream {
    unfinished: Vec<u8>,
}

impl TextStream {
    pub(crate) fn push(&mut self, bytes: &[u8]) -> String {
        self.unfinished.extend(bytes);
        let last = self.unfinished.utf8_chunks().last().map_or(&[][..], |chunk| chunk.invalid());
        let may_go_on = str::from_utf8(last).is_err_and(|error| error.error_len().is_none());
        let ready = self.unfinished.len() - if may_go_on { last.len() } else { 0 };
        String::from_utf8_lossy(self.unfinished.drain(..ready).as_slice()).into_owned()
    }
}
