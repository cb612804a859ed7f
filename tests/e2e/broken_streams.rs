//! What a stream has reported counts, even if no reply comes of it.

use llm_do_tests::{
    chat,
    dialects::{ALL, Dialect, Say, stream},
};
use serde_json::{Value, json};

/// An event that reports 700 input tokens, and does not end the reply.
fn report(dialect: Dialect) -> Value {
    let usage = json!({ "input_tokens": 700, "output_tokens": 0 });
    match dialect {
        Dialect::Chat => chat::usage(700, 0),
        Dialect::Responses => {
            json!({ "type": "response.in_progress", "response": { "usage": usage } })
        }
        Dialect::Anthropic => json!({ "type": "message_start", "message": { "usage": usage } }),
        Dialect::Gemini => json!({ "usageMetadata": { "promptTokenCount": 700 } }),
    }
}

/// Runs against a server whose first stream is only `event`, and returns the input tokens that the
/// first of the two requests counts as.
fn counted(dialect: Dialect, event: Value) -> Value {
    let server = dialect.serve_raw(u64::MAX, move |request| match request.number {
        0 => stream([event.clone()]),
        _ => dialect.render(&Say::text("Hello"), request),
    });
    let run = dialect.sandbox("", &server).json(&[]).exits(0);
    let counts = run.each("usage", "input_tokens");
    assert_eq!(counts.as_array().unwrap().len(), 2, "{dialect:?}");
    counts[0].clone()
}

#[test]
fn a_stream_that_breaks_off_counts_what_it_has_reported() {
    for dialect in ALL {
        assert_eq!(counted(dialect, report(dialect)), 700, "{dialect:?}");
    }
}

#[test]
fn usage_that_comes_with_an_error_counts() {
    for dialect in [Dialect::Chat, Dialect::Responses, Dialect::Gemini] {
        let mut event = report(dialect);
        event["error"] = json!({ "type": "server_error", "code": 503, "message": "Busy" });
        assert_eq!(counted(dialect, event), 700, "{dialect:?}");
    }
}
