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
pub(crate) use parser::{Delta, ReplyParser};
pub(crate) use template::{ChatTemplate, TemplateSource};
pub(crate) use vocabulary::{TextStream, Vocabulary};

const THINK_OPEN: &str = "<think>";
const THINK_CLOSE: &str = "</think>";
const CALL_OPEN: &str = "<tool_call>";
const CALL_CLOSE: &str = "</tool_call>";
