//! Between a conversation and the tokens that a model reads and writes.

mod calls;
mod jinja;
mod messages;
mod parser;
mod template;
#[cfg(test)]
mod tests;
mod vocabulary;

pub(crate) use messages::Conversation;
pub(crate) use parser::{Calls, Delta, Place, ReplyParser};
pub(crate) use template::{ChatTemplate, TemplateSource};
pub(crate) use vocabulary::{TextStream, Vocabulary};

pub(crate) const THINK_OPEN: &str = "<think>";
pub(crate) const THINK_CLOSE: &str = "</think>";
pub(crate) const CALL_OPEN: &str = "<tool_call>";
pub(crate) const CALL_CLOSE: &str = "</tool_call>";
