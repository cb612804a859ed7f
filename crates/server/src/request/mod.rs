//! Parses and checks a request. A parameter that is only a hint is accepted. Any other that cannot
//! be honoured is an error.

mod chat;
mod input;
mod parsing;
mod responses;
mod sampling;

pub(crate) use self::{
    chat::ChatRequest,
    input::{History, InputItem, items, seal},
    parsing::{from_json, parse},
    responses::{CheckedRequest, ResponseRequest},
};
