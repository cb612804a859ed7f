//! Reads a response body as a stream of events, with timeouts and size limits. The body may be
//! server-sent events, JSON lines or a single JSON document.

use std::{
    io,
    pin::Pin,
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering::Relaxed},
    },
    time::Duration,
};

use bytes::Bytes;
use futures_util::{
    StreamExt, TryStreamExt,
    stream::{self, BoxStream},
};
use llm_do_runtime::{ModelError, exact_json};
use reqwest::{Response, header::CONTENT_TYPE};
use serde_json::Value;
use sse_stream::SseByteStream;
use tokio::{
    io::{AsyncBufReadExt, Lines},
    time::{Instant, Sleep, sleep_until, timeout},
};
use tokio_util::io::StreamReader;

use super::{Failure, Fault, Timeouts, root_cause};

/// Keeps a server that streams forever from exhausting memory.
pub(crate) const MAX_REPLY_BYTES: usize = 64 << 20;
pub(crate) const END_OF_STREAM: &str = "[DONE]";
const MAX_EVENT_BYTES: usize = 16 << 20;
/// How long to wait for the usage and the last bytes after a reply is complete.
const TRAILER_WAIT: Duration = Duration::from_secs(2);

type Chunks = BoxStream<'static, io::Result<Bytes>>;

enum Body {
    /// Not read yet. The first bytes will show the body's format.
    Unread(Chunks),
    Events(Box<SseByteStream<Chunks>>),
    Lines(Box<Lines<StreamReader<Chunks, Bytes>>>),
    Consumed,
}

pub(crate) struct EventStream<'a> {
    body: Body,
    /// Bytes read since the last event.
    pending_bytes: Arc<AtomicUsize>,
    url: String,
    content_type: String,
    timeouts: &'a Timeouts,
    read_bytes: usize,
    has_begun: bool,
    events_read: usize,
    /// One timer for the whole stream: resetting it is far cheaper than creating one per event.
    timer: Option<Pin<Box<Sleep>>>,
}

pub(super) fn no_first_event(url: &str, timeouts: &Timeouts) -> ModelError {
    ModelError::transient(format!("timed out: no reply from {url} in {}", timeouts.first_event))
}

impl<'a> EventStream<'a> {
    pub(super) fn new(
        response: Response,
        url: String,
        timeouts: &'a Timeouts,
        first_deadline: Instant,
    ) -> Self {
        let content_type =
            response.headers().get(CONTENT_TYPE).and_then(|value| value.to_str().ok());
        let content_type = content_type.unwrap_or_default().to_owned();
        let pending_bytes = Arc::new(AtomicUsize::new(0));
        let counter = pending_bytes.clone();
        let chunks = response.bytes_stream().map(move |chunk| {
            let chunk = chunk.map_err(|error| io::Error::other(root_cause(&error)))?;
            if counter.fetch_add(chunk.len(), Relaxed) > MAX_EVENT_BYTES {
                return Err(io::ErrorKind::FileTooLarge.into());
            }
            Ok(chunk)
        });
        let (body, timer) =
            (Body::Unread(chunks.boxed()), Some(Box::pin(sleep_until(first_deadline))));
        Self {
            body,
            pending_bytes,
            url,
            content_type,
            timeouts,
            read_bytes: 0,
            has_begun: false,
            events_read: 0,
            timer,
        }
    }

    /// Treats each line as an event, which is how Ollama streams.
    pub(crate) fn by_lines(mut self) -> Self {
        if let Body::Unread(chunks) = std::mem::replace(&mut self.body, Body::Consumed) {
            self.body = Body::Lines(Box::new(StreamReader::new(chunks).lines()));
        }
        self
    }

    pub(crate) fn url(&self) -> &str {
        &self.url
    }

    /// The next event's data, or `None` when the server has closed the stream. A server that
    /// ignores `stream` and sends one JSON body gives one event.
    pub(crate) async fn next(&mut self) -> Result<Option<String>, Fault> {
        let idle = || Instant::now() + self.timeouts.idle.limit;
        let mut timer = self.timer.take().unwrap_or_else(|| Box::pin(sleep_until(idle())));
        if self.has_begun {
            timer.as_mut().reset(idle());
        }
        let read = tokio::select! {
            biased;
            read = self.read() => Some(read),
            () = &mut timer => None,
        };
        self.timer = Some(timer);
        match (read, std::mem::replace(&mut self.has_begun, true)) {
            (Some(Ok(None)), false) if self.content_type.starts_with("text/html") => {
                Err(ModelError::fatal(format!(
                    "{} answered with a web page, not a model's reply; check the base URL",
                    self.url
                ))
                .into())
            }
            (Some(event), _) => event,
            (None, false) => Err(no_first_event(&self.url, self.timeouts).into()),
            (None, true) => Err(ModelError::transient(format!(
                "timed out: the reply from {} stalled for {}",
                self.url, self.timeouts.idle
            ))
            .into()),
        }
    }

    /// The next event after the reply is complete. Errors and timeouts give `None`, since they must
    /// not fail a complete reply.
    pub(crate) async fn next_trailer(&mut self) -> Option<String> {
        timeout(TRAILER_WAIT, self.next()).await.ok()?.ok()?
    }

    /// The next event as a JSON object. The stream may end only once the reply `is_finished`.
    ///
    /// `read_usage` gets the event first, since one that reports an error may report usage too.
    pub(crate) async fn next_json(
        &mut self,
        is_finished: bool,
        read_usage: impl FnOnce(&Value),
    ) -> Result<Option<Value>, Fault> {
        let data = if is_finished { self.next_trailer().await } else { self.next().await? };
        let Some(data) = data.filter(|data| data.trim() != END_OF_STREAM) else {
            return if is_finished { Ok(None) } else { Err(self.cut_short().into()) };
        };
        // Allow four times the reply limit, because each event wraps a few characters in a hundred
        // bytes or more.
        self.read_bytes += data.len();
        if self.read_bytes > 4 * MAX_REPLY_BYTES {
            return Err(ModelError::fatal(format!(
                "the stream from {} is over {} MiB",
                self.url,
                (4 * MAX_REPLY_BYTES) >> 20
            ))
            .into());
        }
        let event =
            Value::Object(exact_json::from_str(&data).map_err(|fault| self.unreadable(fault))?);
        read_usage(&event);
        if event["type"] == "error"
            || !event["error"].is_null()
            || !event["response"]["error"].is_null()
        {
            return Err(self.reported(&data));
        }
        Ok(Some(event))
    }

    pub(crate) fn reported(&self, error: &str) -> Fault {
        let mut failure = Failure::of_body(None, error);
        failure.is_mid_reply = self.events_read > 1;
        failure.into_fault(&self.url, None)
    }

    pub(crate) fn unreadable(&self, fault: impl std::fmt::Display) -> ModelError {
        ModelError::transient(format!("{} sent an event that cannot be read: {fault}", self.url))
    }

    pub(crate) fn cut_short(&self) -> ModelError {
        ModelError::transient(format!("the reply from {} ended before it was complete", self.url))
    }

    /// Drains the body in the background, so that the connection can be reused.
    pub(crate) fn release(self) {
        match self.body {
            Body::Events(events) => {
                drop(tokio::spawn(timeout(TRAILER_WAIT, events.for_each(|_| async {}))));
            }
            Body::Lines(mut lines) => {
                drop(tokio::spawn(timeout(TRAILER_WAIT, async move { lines.next_line().await })));
            }
            Body::Unread(_) | Body::Consumed => {}
        }
    }

    async fn read(&mut self) -> Result<Option<String>, Fault> {
        if let Some(whole) = self.sniff().await.map_err(|error| self.broken(&error))? {
            return Ok(Some(whole));
        }
        while let Body::Lines(lines) = &mut self.body {
            let line = lines.next_line().await.map_err(|error| self.broken(&error))?;
            if line.as_ref().is_none_or(|line| !line.trim().is_empty()) {
                self.pending_bytes.store(0, Relaxed);
                self.events_read += 1;
                return Ok(line);
            }
        }
        loop {
            let Body::Events(events) = &mut self.body else { return Ok(None) };
            let Some(block) = events.next().await else { return Ok(None) };
            let block = block.map_err(|error| self.broken(&error))?;
            // Comments and blocks without data are not events, so they do not reset the timeout.
            let Some(data) = block.data.filter(|data| !data.trim().is_empty()) else { continue };
            self.pending_bytes.store(0, Relaxed);
            self.events_read += 1;
            if block.event.as_deref() == Some("error") {
                return Err(self.reported(&data));
            }
            return Ok(Some(data));
        }
    }

    /// On the first call, detects the body's format. Returns the body if it is one JSON document.
    async fn sniff(&mut self) -> io::Result<Option<String>> {
        let Body::Unread(chunks) = &mut self.body else { return Ok(None) };
        let mut start = Vec::new();
        let mut first_byte = None;
        while first_byte.is_none_or(|byte| byte == b'{') {
            let Some(chunk) = chunks.try_next().await? else { break };
            first_byte = first_byte.or(chunk.trim_ascii_start().first().copied());
            start.extend_from_slice(&chunk);
        }
        match std::mem::replace(&mut self.body, Body::Consumed) {
            Body::Unread(rest) if first_byte != Some(b'{') => {
                let chunks = stream::iter([Ok(start.into())]).chain(rest).boxed();
                self.body = Body::Events(Box::new(SseByteStream::new(chunks)));
                Ok(None)
            }
            _ => Ok(Some(String::from_utf8_lossy(&start).into_owned())),
        }
    }

    fn broken(&self, error: &(dyn std::error::Error + 'static)) -> ModelError {
        if self.pending_bytes.load(Relaxed) > MAX_EVENT_BYTES {
            let limit = MAX_EVENT_BYTES >> 20;
            return ModelError::fatal(format!("{} sent an event of over {limit} MiB", self.url));
        }
        ModelError::transient(format!(
            "the reply from {} broke off: {}",
            self.url,
            root_cause(error)
        ))
    }
}
