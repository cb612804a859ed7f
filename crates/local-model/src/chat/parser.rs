//! Splits a reply, as it is written, into thinking, text and tool calls.

use std::mem;

use llm_do_runtime::events::{Block, BlockContent, ToolCall};

use super::{CALL_CLOSE, CALL_OPEN, THINK_CLOSE, THINK_OPEN, calls};

/// More of a reply, fit to be shown.
#[derive(Debug, PartialEq, Eq)]
pub(crate) enum Delta {
    Text(String),
    Reasoning(String),
}

/// Where a reply may have tool calls.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Calls {
    Nowhere,
    Anywhere,
    /// The reply is either calls or an answer in JSON, in whose strings a tag means nothing.
    /// `bare` says that a call may lack its tags.
    InPlaceOfJson {
        bare: bool,
    },
}

/// What kind of thing is being written.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Place {
    Thinking,
    Call,
    BareCall,
    Elsewhere,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum State {
    /// Nothing has been said yet, so thinking or a call without tags may begin.
    Opening,
    Thinking,
    Text,
    Call(JsonPlace),
    /// The rest of the reply looks like a call without tags.
    BareCall,
}

/// A closing tag inside a JSON string is part of that string.
#[derive(Clone, Copy, PartialEq, Eq)]
enum JsonPlace {
    Outside,
    InString,
    AfterBackslash,
}

/// Goes character by character, so it cannot matter how a reply was cut into tokens.
pub(crate) struct ReplyParser {
    state: State,
    calls: Calls,
    /// What may yet turn out to be markup.
    held: String,
    /// Whitespace, which is dropped if a tag or the end follows it.
    gap: String,
    /// The text of the block being written, and how much of it has gone out in deltas.
    block: String,
    sent: usize,
    blocks: Vec<Block>,
}

impl ReplyParser {
    /// A parser for the reply to `prompt`, which may itself have opened the thinking.
    pub(crate) fn new(prompt: &str, calls: Calls) -> Self {
        let thinking = prompt.trim_end().ends_with(THINK_OPEN);
        Self {
            state: if thinking { State::Thinking } else { State::Opening },
            calls,
            held: String::new(),
            gap: String::new(),
            block: String::new(),
            sent: 0,
            blocks: Vec::new(),
        }
    }

    pub(crate) fn place(&self) -> Place {
        match self.state {
            State::Thinking => Place::Thinking,
            State::Call(_) => Place::Call,
            State::BareCall => Place::BareCall,
            State::Opening | State::Text => Place::Elsewhere,
        }
    }

    /// What has been written of the call, after its tag.
    pub(crate) fn call_so_far(&self) -> &str {
        &self.held
    }

    pub(crate) fn push(&mut self, text: &str, send: &mut impl FnMut(Delta)) {
        text.chars().for_each(|character| self.step(character, send));
        self.flush(send);
    }

    pub(crate) fn finish(mut self, send: &mut impl FnMut(Delta)) -> Vec<Block> {
        let held = mem::take(&mut self.held);
        match self.state {
            State::Call(_) => {
                self.add_calls(calls::parse(held.trim_end().trim_end_matches(CALL_CLOSE)));
            }
            State::BareCall => {
                match calls::parse_bare(held.trim_end().trim_end_matches(CALL_CLOSE)) {
                    Some(calls) => self.add_calls(calls),
                    None => self.write(&held),
                }
            }
            State::Opening | State::Thinking | State::Text => self.write(&held),
        }
        self.enter(State::Text, send);
        self.blocks
    }

    fn step(&mut self, character: char, send: &mut impl FnMut(Delta)) {
        self.held.push(character);
        match self.state {
            State::Opening => self.open(send),
            State::Thinking => self.watch_for(&[(THINK_CLOSE, State::Opening)], send),
            State::Text if self.calls != Calls::Nowhere => {
                let tags =
                    [(CALL_OPEN, State::Call(JsonPlace::Outside)), (CALL_CLOSE, State::Text)];
                self.watch_for(&tags, send);
            }
            State::Text => self.watch_for(&[], send),
            State::Call(place) => match self.held.strip_suffix(CALL_CLOSE) {
                Some(json) if place == JsonPlace::Outside => {
                    self.add_calls(calls::parse(json));
                    self.enter(State::Text, send);
                }
                _ => self.state = State::Call(place.after(character)),
            },
            State::BareCall => {}
        }
    }

    fn open(&mut self, send: &mut impl FnMut(Delta)) {
        if self.held.trim().is_empty() {
            self.held.clear();
        } else if self.held == THINK_OPEN {
            self.enter(State::Thinking, send);
        } else if !THINK_OPEN.starts_with(&self.held) {
            let is_bare_call = match self.calls {
                Calls::Anywhere | Calls::InPlaceOfJson { bare: true } => {
                    calls::starts_bare_call(&self.held)
                }
                Calls::Nowhere | Calls::InPlaceOfJson { bare: false } => Some(false),
            };
            match is_bare_call {
                None => {}
                Some(true) => self.state = State::BareCall,
                Some(false) => {
                    if self.calls != Calls::Anywhere && starts_json(&self.held) {
                        self.calls = Calls::Nowhere;
                    }
                    self.state = State::Text;
                    mem::take(&mut self.held).chars().for_each(|held| self.step(held, send));
                }
            }
        }
    }

    /// Writes out what is held, up to where one of `tags` may be starting.
    fn watch_for(&mut self, tags: &[(&str, State)], send: &mut impl FnMut(Delta)) {
        if let Some(&(_, next)) = tags.iter().find(|(tag, _)| *tag == self.held) {
            return self.enter(next, send);
        }
        while !self.held.is_empty() && !tags.iter().any(|(tag, _)| tag.starts_with(&self.held)) {
            let character = self.held.remove(0);
            self.write(character.encode_utf8(&mut [0; 4]));
        }
    }

    fn write(&mut self, text: &str) {
        for character in text.chars() {
            if !character.is_whitespace() {
                self.block.extend(self.gap.drain(..).chain([character]));
            } else if !self.block.is_empty() || self.has_text() {
                self.gap.push(character);
            }
        }
    }

    /// Text that follows a call keeps its leading space, or it would run into the text before.
    fn has_text(&self) -> bool {
        self.blocks.iter().any(|block| matches!(block.content, BlockContent::Text(_)))
    }

    fn flush(&mut self, send: &mut impl FnMut(Delta)) {
        let new = self.block[self.sent..].to_owned();
        self.sent = self.block.len();
        match self.state {
            _ if new.is_empty() => {}
            State::Thinking => send(Delta::Reasoning(new)),
            _ => send(Delta::Text(new)),
        }
    }

    /// Ends the block being written, and drops the markup that ended it.
    fn enter(&mut self, next: State, send: &mut impl FnMut(Delta)) {
        self.flush(send);
        let text = mem::take(&mut self.block);
        match self.state {
            _ if text.is_empty() => {}
            State::Thinking => self.blocks.push(BlockContent::Reasoning(text).into()),
            _ => self.blocks.push(BlockContent::Text(text).into()),
        }
        self.held.clear();
        self.gap.clear();
        (self.state, self.sent) = (next, 0);
    }

    fn add_calls(&mut self, calls: Vec<ToolCall>) {
        self.blocks.extend(calls.into_iter().map(|call| Block::from(BlockContent::ToolCall(call))));
    }
}

/// Whether `text` starts the kind of JSON that can hold a string.
fn starts_json(text: &str) -> bool {
    text.starts_with(['{', '[', '"'])
}

impl JsonPlace {
    fn after(self, character: char) -> Self {
        match (self, character) {
            (Self::Outside, '"') | (Self::AfterBackslash, _) => Self::InString,
            (Self::InString, '\\') => Self::AfterBackslash,
            // No string holds a line break, so one that was never closed ends there.
            (Self::InString, '"' | '\n') => Self::Outside,
            _ => self,
        }
    }
}
