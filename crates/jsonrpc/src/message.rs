//! The messages, and how a line is read as one.

use std::collections::HashMap;

use llm_do_runtime::exact_json;
use serde::{Deserialize, Serialize};
use serde_json::{Value, error::Category, value::RawValue};

/// The longest line that is read, with its line feed.
pub const MAX_LINE_BYTES: u64 = 64 << 20;

/// The `error` of a response.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, thiserror::Error)]
#[error("{message}")]
pub struct Error {
    /// The kind of error.
    pub code: i32,
    /// The cause, for a person.
    pub message: String,
    /// Whatever else the protocol defines.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub data: Option<Value>,
}

#[expect(missing_docs, reason = "JSON-RPC defines the codes")]
impl Error {
    pub const NOT_JSON: i32 = -32700;
    pub const INVALID_REQUEST: i32 = -32600;
    pub const NO_METHOD: i32 = -32601;
    pub const INVALID_PARAMS: i32 = -32602;
    pub const INTERNAL: i32 = -32603;

    pub fn new(code: i32, message: impl Into<String>) -> Self {
        Self { code, message: message.into(), data: None }
    }
}

/// A request or a notification.
#[derive(Debug, PartialEq)]
pub struct Incoming {
    /// `None` for a notification.
    pub id: Option<Value>,
    /// The method.
    pub method: String,
    /// Null if there are none.
    pub params: Value,
}

#[derive(Debug)]
pub(crate) enum Message {
    Incoming(Incoming),
    /// The answer to one of our requests, unless that cannot be read.
    Response(Value, serde_json::Result<Result<Value, Error>>),
    /// It is to be answered with this error.
    Faulty(Value, Error),
}

impl Message {
    /// The members are read one by one. A fault in one of them, such as too deep a nesting, can then
    /// be reported to whoever waits for this `id`.
    pub(crate) fn read(line: &[u8]) -> Self {
        let members: HashMap<String, &RawValue> = match serde_json::from_slice(line) {
            Ok(members) => members,
            Err(error) if error.classify() == Category::Data && is_json(line) => {
                return Self::not_a_message(Value::Null);
            }
            Err(error) => return Self::not_json(Value::Null, &error),
        };
        let member = |name: &str| members.get(name).map(|raw| exact_json::from_str(raw.get()));
        let id = match member("id") {
            None => None,
            Some(Ok(id @ (Value::Null | Value::Number(_) | Value::String(_)))) => Some(id),
            Some(_) => return Self::not_a_message(Value::Null),
        };
        if let Some(Ok(Value::String(method))) = member("method") {
            return match member("params").transpose() {
                Ok(params) => {
                    Self::Incoming(Incoming { id, method, params: params.unwrap_or_default() })
                }
                Err(error) => Self::not_json(id.unwrap_or_default(), &error),
            };
        }
        let error = member("error").filter(|error| !matches!(error, Ok(Value::Null)));
        let answer = match (error, member("result")) {
            (Some(error), _) => error.and_then(Error::deserialize).map(Err),
            (None, Some(result)) => result.map(Ok),
            (None, None) => return Self::not_a_message(id.unwrap_or_default()),
        };
        Self::Response(id.unwrap_or_default(), answer)
    }

    pub(crate) fn too_long() -> Self {
        let message = format!("a message may have {} MiB at most", MAX_LINE_BYTES >> 20);
        Self::Faulty(Value::Null, Error::new(Error::INVALID_REQUEST, message))
    }

    fn not_json(id: Value, error: &serde_json::Error) -> Self {
        Self::Faulty(id, Error::new(Error::NOT_JSON, format!("that is not JSON: {error}")))
    }

    fn not_a_message(id: Value) -> Self {
        let message = "a message is an object with a `method`, a `result` or an `error`";
        Self::Faulty(id, Error::new(Error::INVALID_REQUEST, message))
    }
}

fn is_json(line: &[u8]) -> bool {
    serde_json::from_slice::<&RawValue>(line).is_ok()
}

#[derive(Serialize)]
pub(crate) struct Outgoing<'a, Body> {
    jsonrpc: &'static str,
    #[serde(skip_serializing_if = "Option::is_none")]
    id: Option<&'a Value>,
    #[serde(flatten)]
    body: Body,
}

#[derive(Serialize)]
pub(crate) struct Call<'a, Params> {
    pub(crate) method: &'a str,
    pub(crate) params: Params,
}

#[derive(Serialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Answer<T> {
    Result(T),
    Error(Error),
}

pub(crate) fn to_line(id: Option<&Value>, body: impl Serialize) -> serde_json::Result<Vec<u8>> {
    let mut line = serde_json::to_vec(&Outgoing { jsonrpc: "2.0", id, body })?;
    line.push(b'\n');
    Ok(line)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn too_deep() -> String {
        "[".repeat(500) + &"]".repeat(500)
    }

    #[test]
    fn a_result_that_cannot_be_read_reaches_whoever_waits_for_it() {
        let line = format!(r#"{{"id":7,"result":{}}}"#, too_deep());
        assert!(matches!(Message::read(line.as_bytes()), Message::Response(id, Err(_)) if id == 7));
    }

    #[test]
    fn a_request_that_cannot_be_read_is_refused_under_its_id() {
        let line = format!(r#"{{"id":7,"method":"m","params":{}}}"#, too_deep());
        assert!(matches!(Message::read(line.as_bytes()), Message::Faulty(id, _) if id == 7));
    }

    #[test]
    fn null_is_a_result() {
        let read = Message::read(br#"{"id":1,"result":null,"error":null}"#);
        assert!(matches!(read, Message::Response(_, Ok(Ok(Value::Null)))));
    }

    #[test]
    fn json_that_is_no_message_is_told_from_text_that_is_no_json() {
        let code = |line: &str| match Message::read(line.as_bytes()) {
            Message::Faulty(_, error) => error.code,
            other => panic!("{other:?}"),
        };
        assert_eq!([code("[1]"), code("{}"), code(r#"{"id":[]}"#)], [Error::INVALID_REQUEST; 3]);
        assert_eq!([code("[1"), code("hello")], [Error::NOT_JSON; 2]);
    }
}
