//! The stdio transport, with one message on each line. rmcp's own silently drops a malformed line,
//! and has no limit on a line's length.

use std::{io, sync::Arc};

use llm_do_host::project::runtime::{exact_json, json::without_lone_surrogates};
use rmcp::{
    RoleServer,
    model::{ClientJsonRpcMessage, ServerJsonRpcMessage},
    transport::Transport,
};
use serde::Deserialize;
use serde_json::{Value, json};
use tokio::{
    io::{AsyncBufReadExt, AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt, BufReader},
    sync::{Mutex, mpsc},
};
use tokio_util::task::AbortOnDropHandle;

use crate::MAX_MESSAGE_BYTES;

type Output = Arc<Mutex<dyn AsyncWrite + Send + Unpin>>;

pub(crate) struct Lines {
    /// A separate task reads the messages, since rmcp may drop a pending read at any moment.
    messages: mpsc::Receiver<ClientJsonRpcMessage>,
    _reading: AbortOnDropHandle<io::Result<()>>,
    output: Output,
}

impl Lines {
    pub(crate) fn new(
        input: impl AsyncRead + Send + Unpin + 'static,
        output: impl AsyncWrite + Send + Unpin + 'static,
    ) -> Self {
        let ((send, messages), output): (_, Output) =
            (mpsc::channel(1), Arc::new(Mutex::new(output)));
        let _reading = AbortOnDropHandle::new(tokio::spawn(read(input, send, output.clone())));
        Self { messages, _reading, output }
    }
}

async fn write(output: Output, message: Value) -> io::Result<()> {
    let mut output = output.lock().await;
    output.write_all(format!("{message}\n").as_bytes()).await?;
    output.flush().await
}

fn refusal(id: &Value, code: i32, message: &str) -> Value {
    json!({ "jsonrpc": "2.0", "id": id, "error": { "code": code, "message": message } })
}

/// The error is the reply to send.
fn parse(line: &[u8]) -> Result<ClientJsonRpcMessage, Value> {
    let message: Value = exact_json::from_slice(&without_lone_surrogates(line))
        .map_err(|error| refusal(&Value::Null, -32700, &format!("that is not JSON: {error}")))?;
    ClientJsonRpcMessage::deserialize(&message).map_err(|_| {
        let id = Some(&message["id"]).filter(|id| id.is_string() || id.is_number());
        refusal(
            id.unwrap_or(&Value::Null),
            -32600,
            "that is not a JSON-RPC request, notification or response",
        )
    })
}

async fn read(
    input: impl AsyncRead + Unpin,
    messages: mpsc::Sender<ClientJsonRpcMessage>,
    output: Output,
) -> io::Result<()> {
    let (mut input, mut is_overlong) = (BufReader::new(input), false);
    loop {
        let mut line = Vec::new();
        let count =
            (&mut input).take(MAX_MESSAGE_BYTES as u64).read_until(b'\n', &mut line).await?;
        let was_overlong = std::mem::replace(
            &mut is_overlong,
            count == MAX_MESSAGE_BYTES && !line.ends_with(b"\n"),
        );
        let message = match line.trim_ascii() {
            _ if count == 0 => return Ok(()),
            text if text.is_empty() || was_overlong => continue,
            _ if is_overlong => Err(refusal(
                &Value::Null,
                -32600,
                &format!("a message may have {} MiB at most", MAX_MESSAGE_BYTES >> 20),
            )),
            text => parse(text),
        };
        match message {
            Ok(message) => messages.send(message).await.map_err(io::Error::other)?,
            Err(reply) => write(output.clone(), reply).await?,
        }
    }
}

impl Transport<RoleServer> for Lines {
    type Error = io::Error;

    fn send(
        &mut self,
        message: ServerJsonRpcMessage,
    ) -> impl Future<Output = io::Result<()>> + Send + 'static {
        write(self.output.clone(), json!(message))
    }

    async fn receive(&mut self) -> Option<ClientJsonRpcMessage> {
        self.messages.recv().await
    }

    async fn close(&mut self) -> io::Result<()> {
        self.output.lock().await.flush().await
    }
}
