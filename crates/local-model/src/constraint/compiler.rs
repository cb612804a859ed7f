//! Compiles grammars, and keeps the latest, since the rows of a batch all have the same.

use std::{
    cell::{OnceCell, RefCell},
    sync::Arc,
};

use llguidance::{
    Matcher, ParserFactory,
    api::TopLevelGrammar,
    toktrie::{SimpleVob, TokEnv},
};

use super::tokens::Tokens;
use crate::chat::Vocabulary;

const MAX_KEPT: usize = 16;

/// Why a reply cannot be held to a grammar.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{cause}")]
pub(super) struct GrammarError {
    cause: String,
    /// An earlier reply has met it too.
    pub(super) is_repeat: bool,
}

impl GrammarError {
    /// llguidance goes on to quote the grammar, which the user never wrote.
    pub(super) fn new(error: impl std::fmt::Display) -> Self {
        let text = error.to_string();
        let line = text.lines().next().unwrap_or_default();
        let after_place = line.strip_prefix("at ").and_then(|rest| rest.split_once(": "));
        let cause = after_place.map_or(line, |(_place, cause)| cause);
        // An error in a pattern has its reason on a later line.
        let reason = text.lines().find_map(|line| line.strip_prefix("error:")).unwrap_or_default();
        Self { cause: format!("{cause:.200}{reason:.200}"), is_repeat: false }
    }
}

type Compiled = Result<Matcher, GrammarError>;

pub(crate) struct Compiler {
    vocabulary: Arc<Vocabulary>,
    /// How many logits the network has.
    size: u32,
    /// It holds a trie of all tokens, which a run without schemas does not pay for.
    factory: OnceCell<Result<ParserFactory, GrammarError>>,
    /// The least recently used comes first.
    kept: RefCell<Vec<(String, Compiled)>>,
}

impl Compiler {
    pub(crate) fn new(vocabulary: Arc<Vocabulary>, size: usize) -> Self {
        Self { vocabulary, size: size as u32, factory: OnceCell::new(), kept: RefCell::default() }
    }

    /// A matcher at the start of `grammar`.
    pub(super) fn matcher(&self, grammar: String) -> Compiled {
        let mut kept = self.kept.borrow_mut();
        let compiled = match kept.iter().position(|(known, _)| *known == grammar) {
            Some(index) => kept.remove(index).1,
            None => self.compile(&grammar),
        };
        if kept.len() == MAX_KEPT {
            drop(kept.remove(0));
        }
        // Each reply gets a lexer of its own, so that one that outgrows its limits spoils no other.
        let matcher = compiled.as_ref().map(Matcher::deep_clone).map_err(Clone::clone);
        kept.push((grammar, compiled.map_err(|error| GrammarError { is_repeat: true, ..error })));
        matcher
    }

    pub(super) fn compile(&self, grammar: &str) -> Compiled {
        let factory = self.factory.get_or_init(|| {
            let tokens: TokEnv = Arc::new(Tokens::new(self.vocabulary.clone(), self.size));
            let mut factory = ParserFactory::new_simple(&tokens).map_err(GrammarError::new)?;
            factory.quiet().limits_mut().verbose_errors = false;
            Ok(factory)
        });
        let grammar = TopLevelGrammar::from_lark(grammar.into());
        let parser = factory.as_ref().map_err(Clone::clone)?.create_parser(grammar);
        Ok(Matcher::new(Ok(parser.map_err(GrammarError::new)?)))
    }

    /// The network's tokens that `mask` allows.
    pub(super) fn allowed(&self, mask: &SimpleVob) -> Vec<u32> {
        let mut tokens = mask.to_list();
        if tokens.pop_if(|last| *last == self.size).is_some() {
            tokens.extend(self.vocabulary.end_tokens().iter().filter(|&&end| end < self.size));
            tokens.sort_unstable();
            tokens.dedup();
        }
        tokens
    }
}
