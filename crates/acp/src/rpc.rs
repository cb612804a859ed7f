//! JSON-RPC in both directions, a message a line.

use std::{
    collections::HashMap,
    io,
    sync::{Arc, Mutex, MutexGuard, PoisonError},
    time::Duration,
};

use agent_client_protocol_schema::v1::{
    AgentRequest, AgentResponse, CLIENT_METHOD_NAMES, CancelRequestNotification, Error,
    JsonRpcMessage, Notification, PROTOCOL_LEVEL_METHOD_NAMES, Request, RequestId, Response,
    SessionNotification,
};
use llm_do_host::project::runtime::{exact_json, json::without_lone_surrogates};
use serde::{Deserialize, Serialize, de::DeserializeOwned};
use serde_json::Value;
use tokio::{
    io::{
        AsyncBufReadExt, AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt, BufReader, BufWriter,
    },
    sync::{mpsc, oneshot},
    task::JoinHandle,
};

use crate::fault::Fault;

const MAX_LINE_BYTES: u64 = 64 << 20;
/// With this many messages unsent, a slow editor slows the runs.
const UNSENT_MESSAGES: usize = 1024;
const FLUSH_TIMEOUT: Duration = Duration::from_secs(1);

/// Why a request to the editor has no result.
#[derive(Debug, thiserror::Error)]
pub(crate) enum NoAnswer {
    #[error("{}", .0.message)]
    Refused(Error),
    #[error("a message does not suit the protocol: {0}")]
    Malformed(#[from] serde_json::Error),
    #[error("it has gone")]
    Gone,
}

/// A request, or with no id a notification.
pub(crate) struct Incoming {
    pub(crate) id: Option<RequestId>,
    pub(crate) method: String,
    pub(crate) params: Value,
}

#[derive(Clone)]
pub(crate) struct Peer {
    /// Lines to write. `None` ends the writing.
    outgoing: mpsc::Sender<Option<String>>,
    asked: Arc<Mutex<Asked>>,
}

#[derive(Default)]
struct Asked {
    count: i64,
    open: HashMap<RequestId, oneshot::Sender<Result<Value, NoAnswer>>>,
}

pub(crate) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

fn to_line(message: impl Serialize) -> serde_json::Result<String> {
    Ok(serde_json::to_string(&JsonRpcMessage::wrap(message))? + "\n")
}

fn notification(method: &str, params: impl Serialize) -> serde_json::Result<String> {
    to_line(Notification { method: method.into(), params: Some(params) })
}

/// Withdraws a request that is dropped before its answer.
struct Open<'a> {
    peer: &'a Peer,
    id: RequestId,
}

impl Drop for Open<'_> {
    fn drop(&mut self) {
        let cancel = CancelRequestNotification::new(self.id.clone());
        if lock(&self.peer.asked).open.remove(&self.id).is_some()
            && let Ok(line) = notification(PROTOCOL_LEVEL_METHOD_NAMES.cancel_request, cancel)
        {
            let _ = self.peer.outgoing.try_send(Some(line));
        }
    }
}

impl Peer {
    pub(crate) fn start(
        output: impl AsyncWrite + Send + Unpin + 'static,
    ) -> (Self, JoinHandle<io::Result<()>>) {
        let (outgoing, mut messages) = mpsc::channel::<Option<String>>(UNSENT_MESSAGES);
        let writing = tokio::spawn(async move {
            let mut output = BufWriter::new(output);
            while let Some(line) = messages.recv().await.flatten() {
                output.write_all(line.as_bytes()).await?;
                if messages.is_empty() {
                    output.flush().await?;
                }
            }
            output.flush().await
        });
        (Self { outgoing, asked: Arc::default() }, writing)
    }

    pub(crate) async fn close(&self, writing: JoinHandle<io::Result<()>>) {
        // An editor that has gone reads nothing more.
        let _ = tokio::time::timeout(FLUSH_TIMEOUT, async {
            tokio::join!(self.outgoing.send(None), writing)
        })
        .await;
    }

    /// If the editor has gone, reading ends too, and that stops the runs.
    async fn send(&self, line: String) {
        let _ = self.outgoing.send(Some(line)).await;
    }

    pub(crate) async fn notify(&self, update: SessionNotification) {
        // Only a path that is not text would fail, and an update's paths are made from text.
        if let Ok(line) = notification(CLIENT_METHOD_NAMES.session_update, update) {
            self.send(line).await;
        }
    }

    pub(crate) async fn reply(&self, id: RequestId, result: Result<AgentResponse, Fault>) {
        let response = |result: Result<AgentResponse, Fault>| {
            to_line(Response::new(id.clone(), result.map_err(Error::from)))
        };
        if let Ok(line) = response(result).or_else(|error| response(Err(Fault::Unencodable(error))))
        {
            self.send(line).await;
        }
    }

    pub(crate) async fn request<T: DeserializeOwned>(
        &self,
        request: AgentRequest,
    ) -> Result<T, NoAnswer> {
        let (answered, answer) = oneshot::channel();
        let open = {
            let mut asked = lock(&self.asked);
            asked.count += 1;
            let id = RequestId::Number(asked.count);
            asked.open.insert(id.clone(), answered);
            Open { peer: self, id }
        };
        let method = request.method().into();
        self.send(to_line(Request { id: open.id.clone(), method, params: Some(request) })?).await;
        let result = answer.await.map_err(|_| NoAnswer::Gone)??;
        Ok(serde_json::from_value(result)?)
    }

    /// Gives `take` each request and notification, until the input ends or the output is closed.
    pub(crate) async fn read(
        &self,
        input: impl AsyncRead + Unpin,
        take: impl Fn(Incoming),
    ) -> io::Result<()> {
        let mut input = BufReader::new(input);
        let mut is_overlong = false;
        loop {
            let mut line = Vec::new();
            let mut limited = (&mut input).take(MAX_LINE_BYTES);
            let count = tokio::select! {
                count = limited.read_until(b'\n', &mut line) => count?,
                () = self.outgoing.closed() => 0,
            };
            if count == 0 {
                return Ok(());
            }
            let was_overlong = is_overlong;
            is_overlong = count as u64 == MAX_LINE_BYTES && !line.ends_with(b"\n");
            let text = line.strip_prefix(b"\xef\xbb\xbf").unwrap_or(&line).trim_ascii();
            if text.is_empty() || was_overlong {
                continue;
            }
            let message = if is_overlong {
                Err(Fault::TooLong { most_mib: MAX_LINE_BYTES >> 20 })
            } else {
                exact_json::from_slice(&without_lone_surrogates(text)).map_err(Fault::NotJson)
            };
            match message.and_then(|message| self.sort(message)) {
                Ok(Some(incoming)) => take(incoming),
                Ok(None) => {}
                Err(fault) => self.reply(RequestId::Null, Err(fault)).await,
            }
        }
    }

    /// Passes a response to the request that waits for it, and returns any other message.
    fn sort(&self, message: Value) -> Result<Option<Incoming>, Fault> {
        let Value::Object(mut message) = message else { return Err(Fault::NotAMessage) };
        let id = message.get("id").map(RequestId::deserialize).transpose();
        let id = id.map_err(|_| Fault::NotAMessage)?;
        if let Some(Value::String(method)) = message.remove("method") {
            let params = message.remove("params").unwrap_or_default();
            return Ok(Some(Incoming { id, method, params }));
        }
        let error = message.remove("error").filter(|error| !error.is_null());
        let answer = match (error, message.remove("result")) {
            (Some(error), _) => {
                Err(Error::deserialize(error).map_or_else(NoAnswer::Malformed, NoAnswer::Refused))
            }
            (None, Some(result)) => Ok(result),
            (None, None) => return Err(Fault::NotAMessage),
        };
        if let Some(waiting) = id.and_then(|id| lock(&self.asked).open.remove(&id)) {
            // The request may have been withdrawn meanwhile.
            let _ = waiting.send(answer);
        }
        Ok(None)
    }
}
