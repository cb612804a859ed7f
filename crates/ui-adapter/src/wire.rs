//! The JSON form of a [`UiEvent`]: one JSON-RPC 2.0 notification on a line.
//!
//! ```json
//! {"jsonrpc":"2.0","method":"run.context","params":{"run_id":"r1","seq":9,"timestamp":1798000000955,"context_left_percent":87}}
//! ```

use std::io::{self, Write};

use schemars::{JsonSchema, generate::SchemaSettings};
use serde::Serialize;
use serde_json::{Value, ser::Formatter};

use crate::{AgentUpdate, ContextUpdate, RunId, StatusUpdate, UiEvent, UiPayload};

/// Rises only with a change that would break a reader. New fields and event types do not.
pub const PROTOCOL_VERSION: u32 = 1;

/// One line of `llm-do run --display json`.
#[derive(Serialize, JsonSchema)]
#[schemars(title = "llm-do event")]
struct Notification<'a> {
    #[schemars(extend("const" = "2.0"))]
    jsonrpc: &'static str,
    #[serde(flatten)]
    call: Call<'a>,
}

#[derive(Serialize, JsonSchema)]
#[serde(tag = "method", content = "params")]
enum Call<'a> {
    #[serde(rename = "run.status")]
    Status(Params<'a, StatusUpdate>),
    #[serde(rename = "run.context")]
    Context(Params<'a, ContextUpdate>),
    #[serde(rename = "agent.event")]
    Agent(Params<'a, AgentUpdate>),
}

#[derive(Serialize, JsonSchema)]
#[schemars(inline)]
struct Params<'a, T> {
    run_id: &'a RunId,
    /// 0, 1, 2, … with no gap.
    seq: u64,
    /// Unix milliseconds.
    timestamp: u64,
    #[serde(flatten)]
    update: &'a T,
}

impl UiEvent {
    /// Writes the event as the line numbered `seq`, line feed included.
    ///
    /// # Errors
    ///
    /// Any error from `out`.
    pub fn write_json(&self, seq: u64, mut out: impl Write) -> io::Result<()> {
        let call = match &self.payload {
            UiPayload::Status(update) => Call::Status(self.params(seq, update)),
            UiPayload::Context(update) => Call::Context(self.params(seq, update)),
            UiPayload::Agent(update) => Call::Agent(self.params(seq, update)),
        };
        let mut serializer = serde_json::Serializer::with_formatter(&mut out, OneInertLine);
        Notification { jsonrpc: "2.0", call }.serialize(&mut serializer)?;
        out.write_all(b"\n")
    }

    fn params<'a, T>(&'a self, seq: u64, update: &'a T) -> Params<'a, T> {
        Params { run_id: &self.run_id, seq, timestamp: self.timestamp, update }
    }
}

/// `value` as one line of JSON that a terminal can show as it is.
#[doc(hidden)]
pub fn inert_json(value: &Value) -> String {
    let mut line = Vec::new();
    // Neither a `Value` nor a `Vec` can fail.
    let _ = value.serialize(&mut serde_json::Serializer::with_formatter(&mut line, OneInertLine));
    String::from_utf8_lossy(&line).into_owned()
}

/// The JSON Schema of one line.
pub fn json_schema() -> Value {
    let generator = SchemaSettings::default().for_serialize().into_generator();
    generator.into_root_schema_for::<Notification<'_>>().to_value()
}

/// Also escapes the characters that JSON allows unescaped, but that a terminal interprets or a line
/// reader splits on.
struct OneInertLine;

impl Formatter for OneInertLine {
    fn write_string_fragment<W: ?Sized + Write>(
        &mut self,
        out: &mut W,
        text: &str,
    ) -> io::Result<()> {
        if text.bytes().all(|byte| byte < 0x7f) {
            return out.write_all(text.as_bytes());
        }
        let mut written = 0;
        let unsafe_bare =
            |letter: char| matches!(letter, '\u{7f}'..='\u{9f}' | '\u{2028}' | '\u{2029}');
        for (at, letter) in text.char_indices().filter(|&(_, letter)| unsafe_bare(letter)) {
            write!(out, "{}\\u{:04x}", &text[written..at], u32::from(letter))?;
            written = at + letter.len_utf8();
        }
        out.write_all(&text.as_bytes()[written..])
    }
}
