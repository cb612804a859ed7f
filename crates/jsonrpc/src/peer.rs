//! The program at the other end of a pair of streams.

use std::{
    collections::HashMap,
    io,
    sync::{Arc, Mutex, MutexGuard, PoisonError},
    time::Duration,
};

use llm_do_runtime::json::without_lone_surrogates;
use serde::{Serialize, de::DeserializeOwned};
use serde_json::{Value, json};
use tokio::{
    io::{
        AsyncBufReadExt, AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt, BufReader, BufWriter,
    },
    sync::{OwnedSemaphorePermit, Semaphore, mpsc, oneshot},
    task::JoinHandle,
};

use crate::message::{Answer, Call, Error, Incoming, MAX_LINE_BYTES, Message, to_line};

/// With this many messages unsent, a peer that is slow to read slows whoever sends more.
const UNSENT_MESSAGES: usize = 1024;
const BUFFER_BYTES: usize = 64 << 10;
const FLUSH_TIMEOUT: Duration = Duration::from_secs(1);

/// Why a request has no result.
#[derive(Debug, thiserror::Error)]
pub enum NoAnswer {
    /// The peer has answered with an error.
    #[error(transparent)]
    Refused(Error),
    /// The request could not be written, or its answer read.
    #[error("a message does not suit the protocol: {0}")]
    Malformed(#[from] serde_json::Error),
    /// The peer can no longer answer.
    #[error("it has gone")]
    Gone,
}

/// The notification that withdraws a request, which JSON-RPC leaves to each protocol.
#[derive(Clone, Copy)]
pub struct Withdrawal {
    /// Its method.
    pub method: &'static str,
    /// The parameter that has the request's id.
    pub parameter: &'static str,
}

/// The other program. Clones share its streams.
#[derive(Clone)]
pub struct Peer(Arc<Shared>);

/// The task that writes to a [`Peer`].
pub struct Writing(JoinHandle<io::Result<()>>);

type Unsent = (Vec<u8>, Option<OwnedSemaphorePermit>);

struct Shared {
    /// `None` ends the writing.
    outgoing: mpsc::UnboundedSender<Option<Unsent>>,
    room: Arc<Semaphore>,
    asked: Mutex<Asked>,
    withdrawal: Withdrawal,
}

#[derive(Default)]
struct Asked {
    count: u64,
    open: HashMap<u64, oneshot::Sender<Result<Value, NoAnswer>>>,
}

/// Withdraws a request that is dropped before its answer.
struct Open<'a> {
    peer: &'a Peer,
    id: u64,
}

impl Drop for Open<'_> {
    fn drop(&mut self) {
        let Withdrawal { method, parameter } = self.peer.0.withdrawal;
        if self.peer.asked().open.remove(&self.id).is_some() {
            self.peer.notify_now(method, json!({ parameter: self.id }));
        }
    }
}

impl Peer {
    /// Begins to write to `output`.
    pub fn start(
        output: impl AsyncWrite + Send + Unpin + 'static,
        withdrawal: Withdrawal,
    ) -> (Self, Writing) {
        let (outgoing, mut messages) = mpsc::unbounded_channel::<Option<Unsent>>();
        let writing = tokio::spawn(async move {
            let mut output = BufWriter::with_capacity(BUFFER_BYTES, output);
            while let Some((lines, _room)) = messages.recv().await.flatten() {
                output.write_all(&lines).await?;
                if messages.is_empty() {
                    output.flush().await?;
                }
            }
            output.flush().await
        });
        let room = Arc::new(Semaphore::new(UNSENT_MESSAGES));
        let shared = Shared { outgoing, room, asked: Mutex::default(), withdrawal };
        (Self(Arc::new(shared)), Writing(writing))
    }

    /// Writes what is unsent. A peer that has stopped reading is not waited for.
    pub async fn close(&self, writing: Writing) {
        let _ = self.0.outgoing.send(None);
        let _ = tokio::time::timeout(FLUSH_TIMEOUT, writing.0).await;
    }

    fn asked(&self) -> MutexGuard<'_, Asked> {
        self.0.asked.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// If the peer has gone, reading ends too, so nobody else needs to be told.
    fn push(&self, unsent: Unsent) {
        let _ = self.0.outgoing.send(Some(unsent));
    }

    /// Sends whole lines, once there is room for them.
    pub async fn send(&self, lines: Vec<u8>) {
        self.push((lines, self.0.room.clone().acquire_owned().await.ok()));
    }

    /// Sends a notification, once there is room for it. One that cannot be made JSON is left out.
    pub async fn notify(&self, method: &str, params: impl Serialize) {
        if let Ok(line) = to_line(None, Call { method, params }) {
            self.send(line).await;
        }
    }

    /// [`notify`](Self::notify), for a caller that cannot wait and sends few.
    pub fn notify_now(&self, method: &str, params: impl Serialize) {
        if let Ok(line) = to_line(None, Call { method, params }) {
            self.push((line, None));
        }
    }

    /// Answers the request `id`, once there is room for that.
    pub async fn reply(&self, id: &Value, result: Result<impl Serialize, Error>) {
        self.send(response(id, result)).await;
    }

    /// [`reply`](Self::reply), for a caller that cannot wait.
    pub fn reply_now(&self, id: &Value, result: Result<impl Serialize, Error>) {
        self.push((response(id, result), None));
    }

    /// Makes a request. Dropping the future withdraws it.
    ///
    /// # Errors
    ///
    /// The answer is an error, or is no `T`.
    pub async fn request<T: DeserializeOwned>(
        &self,
        method: &str,
        params: impl Serialize,
    ) -> Result<T, NoAnswer> {
        let room = self.0.room.clone().acquire_owned().await.ok();
        let (answered, answer) = oneshot::channel();
        let open = {
            let mut asked = self.asked();
            asked.count += 1;
            let id = asked.count;
            asked.open.insert(id, answered);
            Open { peer: self, id }
        };
        self.push((to_line(Some(&open.id.into()), Call { method, params })?, room));
        let result = answer.await.map_err(|_| NoAnswer::Gone)??;
        Ok(serde_json::from_value(result)?)
    }

    /// Gives `take` each request and notification, until the input ends or the output is closed.
    ///
    /// # Errors
    ///
    /// The input cannot be read.
    pub async fn read(
        &self,
        input: impl AsyncRead + Unpin,
        take: impl Fn(Incoming),
    ) -> io::Result<()> {
        let mut input = BufReader::with_capacity(BUFFER_BYTES, input);
        let mut is_overlong = false;
        loop {
            let mut line = Vec::new();
            let mut limited = (&mut input).take(MAX_LINE_BYTES);
            let count = tokio::select! {
                biased;
                count = limited.read_until(b'\n', &mut line) => count?,
                () = self.0.outgoing.closed() => 0,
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
                Message::too_long()
            } else {
                Message::read(&without_lone_surrogates(text))
            };
            match message {
                Message::Incoming(incoming) => take(incoming),
                Message::Response(id, answer) => self.settle(&id, answer),
                Message::Faulty(id, error) => self.reply(&id, Err::<(), _>(error)).await,
            }
        }
    }

    fn settle(&self, id: &Value, answer: serde_json::Result<Result<Value, Error>>) {
        // The request may have been withdrawn meanwhile.
        if let Some(waiting) = id.as_u64().and_then(|id| self.asked().open.remove(&id)) {
            let answer = answer.map_err(NoAnswer::Malformed);
            let _ = waiting.send(answer.and_then(|answer| answer.map_err(NoAnswer::Refused)));
        }
    }
}

fn response(id: &Value, result: Result<impl Serialize, Error>) -> Vec<u8> {
    let unencodable = |error| {
        let message = format!("cannot write the reply as JSON: {error}");
        to_line(Some(id), Answer::<()>::Error(Error::new(Error::INTERNAL, message)))
    };
    let answer = result.map_or_else(Answer::Error, Answer::Result);
    // An error can always be written.
    to_line(Some(id), answer).or_else(unencodable).unwrap_or_default()
}
