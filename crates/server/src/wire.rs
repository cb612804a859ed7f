//! Replies as bytes: JSON, and server-sent events.

use std::{convert::Infallible, time::Duration};

use axum::{
    body::{Body, Bytes},
    response::{IntoResponse, Response},
};
use tokio::{sync::mpsc, time::timeout};

use crate::{
    api::{Event, ResponseError, StreamEvent},
    body::to_bytes,
    chat::ChatStream,
};

/// Proxies and clients give up on a stream that is silent.
const KEEP_ALIVE: Duration = Duration::from_secs(10);

pub(crate) enum Wire {
    Responses,
    /// An event a line, for a WebSocket.
    Lines,
    Chat(ChatStream),
}

impl Wire {
    /// False if the stream cannot go on.
    pub(crate) fn write(&mut self, event: &StreamEvent, out: &mut Vec<u8>) -> bool {
        match self {
            Self::Responses => write_event(event, out),
            Self::Lines => write_line(event, out),
            Self::Chat(chat) => return chat.write(&event.event, out),
        }
        true
    }
}

fn write_line(event: &StreamEvent, out: &mut Vec<u8>) {
    out.extend(match &event.event {
        // On a WebSocket, every error has the same form as a refused request.
        Event::Error { code, message, .. } => {
            let mut fields = serde_json::json!(event);
            fields["error"] = serde_json::json!(ResponseError::new(code, message.clone()));
            fields["status"] = if *code == "server_error" { 500 } else { 400 }.into();
            to_bytes(&fields)
        }
        _ => to_bytes(event),
    });
    out.push(b'\n');
}

fn write_event(event: &StreamEvent, out: &mut Vec<u8>) {
    // The JSON begins with `{"type":"`, which saves keeping a second list of the names.
    let json = to_bytes(event);
    let name = json.split(|&byte| byte == b'"').nth(3).unwrap_or_default();
    for piece in [b"event: ", name, b"\ndata: ", &json, b"\n\n"] {
        out.extend_from_slice(piece);
    }
}

/// Sends `chunks` as they come. `held` is dropped when they end, or when the client leaves.
pub(crate) fn events(chunks: mpsc::Receiver<Bytes>, held: impl Send + 'static) -> Response {
    let stream = futures_util::stream::unfold((chunks, held), async |(mut chunks, held)| {
        let chunk = timeout(KEEP_ALIVE, chunks.recv())
            .await
            .unwrap_or(Some(Bytes::from_static(b": keep-alive\n\n")))?;
        Some((Ok::<_, Infallible>(chunk), (chunks, held)))
    });
    let headers = [
        ("content-type", "text/event-stream"),
        ("cache-control", "no-cache"),
        ("x-accel-buffering", "no"),
    ];
    (headers, Body::from_stream(stream)).into_response()
}
