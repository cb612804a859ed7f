//! Rebuilds a tokenizer from a GGUF file's metadata.
//!
//! Candle's own conversion does not know how Llama 3 and SmolLM split words, and guesses.

use tokenizers::{
    AddedToken, SplitDelimiterBehavior, Tokenizer,
    models::bpe::{BPE, BpeBuilder, Merges, Vocab},
    normalizers::NFC,
    pre_tokenizers::{
        byte_level::ByteLevel,
        digits::Digits,
        metaspace::{Metaspace, PrependScheme},
        sequence::Sequence,
        split::{Split, SplitPattern},
    },
};

use super::{gguf::Metadata, gguf_header::Value};
use crate::error::LoadError;

/// The values of `tokenizer.ggml.token_type` that mark a token as matched whole.
const CONTROL: i64 = 3;
const USER_DEFINED: i64 = 4;

pub(super) fn build(metadata: &Metadata) -> Result<Tokenizer, LoadError> {
    let tokens = metadata.list("tokenizer.ggml.tokens", Value::as_text)?;
    let vocabulary: Vocab = tokens.iter().map(|&token| token.clone()).zip(0..).collect();
    let mut tokenizer = match metadata.text("tokenizer.ggml.model").unwrap_or("unknown") {
        "gpt2" => byte_level(metadata, vocabulary)?,
        "llama" => sentence_piece(metadata, &tokens, vocabulary)?,
        other => return Err(unknown(other)),
    };
    let types = metadata.list("tokenizer.ggml.token_type", Value::as_integer)?;
    let added = tokens.iter().zip(types).filter(|(_, kind)| [CONTROL, USER_DEFINED].contains(kind));
    let added =
        added.map(|(&token, kind)| AddedToken::from(token, kind == CONTROL).normalized(false));
    tokenizer.add_tokens(added).map_err(damaged)?;
    Ok(tokenizer)
}

fn byte_level(metadata: &Metadata, vocabulary: Vocab) -> Result<Tokenizer, LoadError> {
    let bytes = |split_like_gpt2| ByteLevel::new(false, false, split_like_gpt2);
    let name = metadata.text("tokenizer.ggml.pre").unwrap_or("gpt-2");
    let is_llama3 = matches!(name, "llama-bpe" | "llama3" | "llama-v3");
    let steps = match name {
        _ if is_llama3 || name == "dbrx" => vec![words(3)?.into(), bytes(false).into()],
        "qwen2" => vec![words(1)?.into(), bytes(false).into()],
        "smollm" => vec![Digits::new(true).into(), bytes(true).into()],
        "gpt-2" => vec![bytes(true).into()],
        other => return Err(unknown(other)),
    };
    let merges = metadata.list("tokenizer.ggml.merges", Value::as_text)?;
    let merges = merges.iter().filter_map(|merge| merge.split_once(' '));
    let merges = merges.map(|(left, right)| (left.into(), right.into())).collect();
    let mut tokenizer =
        finish(BPE::builder().vocab_and_merges(vocabulary, merges).ignore_merges(is_llama3))?;
    tokenizer.with_normalizer((name == "qwen2").then_some(NFC)).map_err(damaged)?;
    tokenizer.with_pre_tokenizer(Some(Sequence::new(steps))).with_decoder(Some(bytes(false)));
    Ok(tokenizer)
}

/// How Llama 3, Granite 4 and Qwen split text. They differ only in how many digits stay together.
fn words(digits: usize) -> Result<Split, LoadError> {
    let alternatives = [
        r"(?i:'s|'t|'re|'ve|'m|'ll|'d)",
        r"[^\r\n\p{L}\p{N}]?\p{L}+",
        &format!(r"\p{{N}}{{1,{digits}}}"),
        r" ?[^\s\p{L}\p{N}]+[\r\n]*",
        r"\s*[\r\n]+",
        r"\s+(?!\S)",
        r"\s+",
    ];
    let pattern = SplitPattern::Regex(alternatives.join("|"));
    Split::new(pattern, SplitDelimiterBehavior::Isolated, false).map_err(damaged)
}

/// SentencePiece lists no merges: any two pieces that make a third merge, the best-scored first.
fn sentence_piece(
    metadata: &Metadata,
    tokens: &[&String],
    vocabulary: Vocab,
) -> Result<Tokenizer, LoadError> {
    let scores = metadata.list("tokenizer.ggml.scores", Value::as_float)?;
    let mut scored: Vec<_> = tokens.iter().zip(scores).collect();
    scored.sort_by(|(_, a), (_, b)| b.total_cmp(a));
    let merges: Merges = scored
        .iter()
        .flat_map(|(token, _)| token.char_indices().skip(1).map(|(at, _)| token.split_at(at)))
        .filter(|(left, right)| vocabulary.contains_key(*left) && vocabulary.contains_key(*right))
        .map(|(left, right)| (left.into(), right.into()))
        .collect();
    let mut tokenizer =
        finish(BPE::builder().vocab_and_merges(vocabulary, merges).byte_fallback(true))?;
    let prefix = match metadata.size("tokenizer.ggml.add_space_prefix") {
        Some(0) => PrependScheme::Never,
        _ => PrependScheme::Always,
    };
    tokenizer.with_pre_tokenizer(Some(Metaspace::new('▁', prefix, false)));
    Ok(tokenizer)
}

fn finish(model: BpeBuilder) -> Result<Tokenizer, LoadError> {
    model.build().map(Tokenizer::new).map_err(damaged)
}

fn damaged(error: tokenizers::Error) -> LoadError {
    LoadError::damaged("its tokenizer", error)
}

fn unknown(name: &str) -> LoadError {
    LoadError::Unsupported(format!(
        "its tokenizer `{name}` is not supported; put the model's tokenizer.json beside it"
    ))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn split(model: &str, pre: &str, tokens: &[&str], merges: &[&str], text: &str) -> Vec<String> {
        let string = |text: &str| Value::Text(text.into());
        let strings = |texts: &[&str]| Value::List(texts.iter().copied().map(string).collect());
        let scores = (0..tokens.len()).map(|rank| Value::Float(-(rank as f32)));
        let metadata = [
            ("model", string(model)),
            ("pre", string(pre)),
            ("tokens", strings(tokens)),
            ("merges", strings(merges)),
            ("scores", Value::List(scores.collect())),
            ("token_type", Value::List(vec![Value::Integer(1); tokens.len()])),
        ];
        let metadata = metadata.map(|(key, value)| (format!("tokenizer.ggml.{key}"), value));
        let tokenizer = build(&Metadata(metadata.into())).unwrap();
        tokenizer.encode(text, false).unwrap().get_tokens().to_vec()
    }

    #[test]
    fn each_family_groups_digits_in_its_own_way() {
        let digits = |pre| split("gpt2", pre, &["1", "11"], &["1 1"], "1111");
        assert_eq!(digits("gpt-2"), ["11", "11"]);
        assert_eq!(digits("llama-bpe"), ["11", "1", "1"]);
        assert_eq!(digits("dbrx"), ["11", "1", "1"]);
        assert_eq!(digits("qwen2"), ["1"; 4]);
        assert_eq!(digits("smollm"), ["1"; 4]);
    }

    #[test]
    fn sentence_piece_merges_by_score_and_falls_back_to_bytes() {
        let tokens = ["bc", "ab", "▁a", "▁", "a", "b", "c", "<0x21>"];
        assert_eq!(split("llama", "default", &tokens, &[], "abc!"), ["▁a", "bc", "<0x21>"]);
    }
}
