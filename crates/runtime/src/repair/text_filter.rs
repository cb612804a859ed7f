//! Keeps a model's thinking, and a tool call that it writes as text, out of its streamed answer.

use std::{mem, sync::Arc};

use super::text_call;
use crate::call::spec::ToolSpec;

pub(super) const THINK: &str = "<think>";
const END_THINK: &str = "</think>";

/// Separates streamed text into reasoning and answer. It holds text back only while that could be a
/// tag or a call.
pub(crate) struct TextFilter {
    tools: Vec<Arc<ToolSpec>>,
    stage: Stage,
    held: String,
}

#[derive(Clone, Copy, PartialEq)]
enum Stage {
    Start,
    Thinking,
    /// In the blank lines that follow the reasoning.
    AfterThinking,
    MaybeCall,
    Answer,
}

/// What may be shown now.
#[derive(Default)]
pub(crate) struct Pieces {
    pub(crate) reasoning: String,
    pub(crate) text: String,
}

impl TextFilter {
    /// A filter for a reply that may call `tools`.
    pub(crate) fn new(tools: &[Arc<ToolSpec>]) -> Self {
        Self { tools: tools.to_vec(), stage: Stage::Start, held: String::new() }
    }

    /// Splits a whole text in the same way as its stream was split.
    pub(super) fn split(text: String) -> Pieces {
        let mut filter = Self::new(&[]);
        let (first, rest) = (filter.push(text), filter.finish());
        Pieces { reasoning: first.reasoning + &rest.reasoning, text: first.text + &rest.text }
    }

    pub(crate) fn push(&mut self, delta: String) -> Pieces {
        let mut pieces = Pieces::default();
        if self.stage == Stage::Answer {
            return Pieces { text: delta, ..pieces };
        }
        self.held.push_str(&delta);
        // Skip blank deltas outside the reasoning. They decide nothing, and a long run of them
        // would be scanned again for each one.
        if self.stage == Stage::Thinking || !delta.trim().is_empty() {
            while let Some(next) = self.advance(&mut pieces) {
                self.stage = next;
            }
        }
        pieces
    }

    /// Returns the text that was still held back when the reply ended.
    pub(crate) fn finish(&mut self) -> Pieces {
        let held = mem::take(&mut self.held);
        match self.stage {
            Stage::Thinking => Pieces { reasoning: held, ..Pieces::default() },
            Stage::AfterThinking => Pieces::default(),
            _ => Pieces { text: held, ..Pieces::default() },
        }
    }

    /// Moves what is decided into `pieces`. Returns the next stage, or `None` to wait for more text.
    fn advance(&mut self, pieces: &mut Pieces) -> Option<Stage> {
        let start = self.held.trim_start();
        match self.stage {
            Stage::Start => match start.strip_prefix(THINK) {
                Some(rest) => {
                    self.held = rest.to_owned();
                    Some(Stage::Thinking)
                }
                None => (!THINK.starts_with(start)).then_some(Stage::MaybeCall),
            },
            Stage::Thinking => {
                if let Some((thought, rest)) = self.held.split_once(END_THINK) {
                    pieces.reasoning.push_str(thought);
                    self.held = rest.to_owned();
                    return Some(Stage::AfterThinking);
                }
                let open_tag =
                    self.held.rfind('<').filter(|&at| END_THINK.starts_with(&self.held[at..]));
                pieces.reasoning.extend(self.held.drain(..open_tag.unwrap_or(self.held.len())));
                None
            }
            Stage::AfterThinking => {
                self.held = start.to_owned();
                (!self.held.is_empty()).then_some(Stage::MaybeCall)
            }
            Stage::MaybeCall => {
                (!text_call::may_begin(start, &self.tools)).then_some(Stage::Answer)
            }
            Stage::Answer => {
                pieces.text = mem::take(&mut self.held);
                None
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_result_is_the_same_wherever_the_text_is_split() {
        let tools = [Arc::new(ToolSpec::new("look", "", serde_json::json!({})))];
        for (whole, reasoning, text) in [
            ("\n<think>a < é</thin</think>\n\nYes </think>", "a < é</thin", "Yes </think>"),
            ("<think>never closed </th", "never closed </th", ""),
            ("<think></think> \n", "", ""),
            (" Use <think>x</think>", "", " Use <think>x</think>"),
            ("<thinker>", "", "<thinker>"),
            ("<thi", "", "<thi"),
            (r#"{"name": "look"} twice"#, "", r#"{"name": "look"} twice"#),
        ] {
            let letters: Vec<_> = whole.chars().collect();
            for size in 1..=letters.len() {
                let mut filter = TextFilter::new(&tools);
                let mut all: Vec<_> =
                    letters.chunks(size).map(|chunk| filter.push(chunk.iter().collect())).collect();
                all.push(filter.finish());
                let found: (String, String) =
                    all.into_iter().map(|one| (one.reasoning, one.text)).unzip();
                assert_eq!(found, (reasoning.into(), text.into()), "in pieces of {size}");
            }
        }
    }
}
