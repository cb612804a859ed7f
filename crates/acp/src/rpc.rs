//! JSON-RPC in both directions, a message a line.

use std::{
    collections::HashMap,
    io,
    sync::{Arc, Mutex, MutexGuard, PoisonError},
    time::Duration,
};

use llm_do_host::project::runtime::{exact_json, json::without_lone_surrogates};
use serde_json::{Value, json};
use tokio::{
    io::{
        AsyncBufReadExt, AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt, BufReader, BufWriter,
    },
    sync::{mpsc, oneshot},
    task::JoinHandle,
};

const MAX_LINE_BYTES: u64 = 64 << 20;
/// With this many messages unsent, a slow editor slows the runs.
const UNSENT_MESSAGES: usize = 1024;
const FLUSH_TIMEOUT: Duration = Duration::from_secs(1);

#[derive(Debug)]
pub(crate) struct Fault {
    code: i32,
    pub(crate) message: String,
}

impl Fault {
    fn new(code: i32, message: impl ToString) -> Self {
        Self { code, message: message.to_string() }
    }

    pub(crate) fn invalid_request(message: impl ToString) -> Self {
        Self::new(-32600, message)
    }

    pub(crate) fn no_method(method: &str) -> Self {
        Self::new(-32601, format!("llm-do has no method `{method:.100}`"))
    }

    pub(crate) fn invalid_params(message: impl ToString) -> Self {
        Self::new(-32602, message)
    }

    pub(crate) fn internal(message: impl ToString) -> Self {
        Self::new(-32603, message)
    }

    pub(crate) fn no_session(id: &str) -> Self {
        Self::new(-32002, format!("there is no session `{id:.100}`"))
    }
}

/// A request, or with no id a notification.
pub(crate) struct Incoming {
    pub(crate) id: Option<Value>,
    pub(crate) method: String,
    pub(crate) params: Value,
}

#[derive(Clone)]
pub(crate) struct Peer {
    /// `None` ends the writing.
    outgoing: mpsc::Sender<Option<Value>>,
    asked: Arc<Mutex<Asked>>,
}

#[derive(Default)]
struct Asked {
    count: u64,
    open: HashMap<u64, oneshot::Sender<Result<Value, Fault>>>,
}

pub(crate) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Withdraws a request that is dropped before its answer.
struct Open<'a>(&'a Peer, u64);

impl Drop for Open<'_> {
    fn drop(&mut self) {
        if lock(&self.0.asked).open.remove(&self.1).is_some() {
            let _ = self.0.outgoing.try_send(Some(json!({ "jsonrpc": "2.0", "method": "$/cancel_request", "params": { "requestId": self.1 } })));
        }
    }
}

impl Peer {
    pub(crate) fn start(
        output: impl AsyncWrite + Send + Unpin + 'static,
    ) -> (Self, JoinHandle<io::Result<()>>) {
        let (outgoing, mut messages) = mpsc::channel::<Option<Value>>(UNSENT_MESSAGES);
        let writing = tokio::spawn(async move {
            let mut output = BufWriter::new(output);
            while let Some(message) = messages.recv().await.flatten() {
                output.write_all(format!("{message}\n").as_bytes()).await?;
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
    async fn send(&self, mut message: Value) {
        message["jsonrpc"] = "2.0".into();
        let _ = self.outgoing.send(Some(message)).await;
    }

    pub(crate) async fn notify(&self, method: &str, params: Value) {
        self.send(json!({ "method": method, "params": params })).await;
    }

    pub(crate) async fn reply(&self, id: Value, result: Result<Value, Fault>) {
        let message = match result {
            Ok(result) => json!({ "id": id, "result": result }),
            Err(Fault { code, message }) => {
                json!({ "id": id, "error": { "code": code, "message": message } })
            }
        };
        self.send(message).await;
    }

    pub(crate) async fn request(&self, method: &str, params: Value) -> Result<Value, Fault> {
        let (answered, answer) = oneshot::channel();
        let open = {
            let mut asked = lock(&self.asked);
            asked.count += 1;
            let id = asked.count;
            asked.open.insert(id, answered);
            Open(self, id)
        };
        self.send(json!({ "id": open.1, "method": method, "params": params })).await;
        answer.await.map_err(Fault::internal)?
    }

    /// Gives `take` each request and notification, until the input ends or the output is closed.
    pub(crate) async fn read(
        &self,
        input: impl AsyncRead + Unpin,
        take: impl Fn(Incoming),
    ) -> io::Result<()> {
        let (mut input, mut is_overlong) = (BufReader::new(input), false);
        loop {
            let (mut line, mut limited) = (Vec::new(), (&mut input).take(MAX_LINE_BYTES));
            let count = tokio::select! {
                count = limited.read_until(b'\n', &mut line) => count?,
                () = self.outgoing.closed() => 0,
            };
            let was_overlong = std::mem::replace(
                &mut is_overlong,
                count as u64 == MAX_LINE_BYTES && !line.ends_with(b"\n"),
            );
            let message = match line.strip_prefix(b"\xef\xbb\xbf").unwrap_or(&line).trim_ascii() {
                _ if count == 0 => return Ok(()),
                text if text.is_empty() || was_overlong => continue,
                _ if is_overlong => Err(Fault::invalid_request(format!(
                    "a message may have {} MiB at most",
                    MAX_LINE_BYTES >> 20
                ))),
                text => exact_json::from_slice(&without_lone_surrogates(text))
                    .map_err(|error| Fault::new(-32700, format!("that is not JSON: {error}"))),
            };
            match message.and_then(|message| self.sort(message)) {
                Ok(incoming) => incoming.into_iter().for_each(&take),
                Err(fault) => self.reply(Value::Null, Err(fault)).await,
            }
        }
    }

    /// Passes a response to the request that waits for it, and returns any other message.
    fn sort(&self, mut message: Value) -> Result<Option<Incoming>, Fault> {
        let id = message.get("id").cloned();
        match message["method"].as_str().map(String::from) {
            Some(method)
                if id.as_ref().is_none_or(|id| id.is_string() || id.is_i64() || id.is_null()) =>
            {
                Ok(Some(Incoming { id, method, params: message["params"].take() }))
            }
            None if message.get("result").is_some() || message.get("error").is_some() => {
                let answer = match message["error"].take() {
                    Value::Null => Ok(message["result"].take()),
                    error => Err(Fault::internal(
                        error["message"].as_str().unwrap_or("it gave no reason"),
                    )),
                };
                let waiting = id.and_then(|id| lock(&self.asked).open.remove(&id.as_u64()?));
                waiting.map(|waiting| waiting.send(answer));
                Ok(None)
            }
            _ => Err(Fault::invalid_request(
                "a message is an object with a `method`, a `result` or an `error`",
            )),
        }
    }
}
