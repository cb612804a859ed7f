//! Detects quickly that a server process speaks an older protocol revision.
//!
//! The first message asks for the current revision. Most old servers answer that with an error, but some
//! ignore it, and rmcp would wait 10 s for those. Here the wait begins once the server has read the
//! message, so it can be short however slowly the process starts.

use std::{
    io,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
    time::Duration,
};

use rmcp::{
    RoleClient,
    model::{
        ClientJsonRpcMessage, ClientRequest, ErrorCode, ErrorData, JsonRpcMessage, RequestId,
        ServerJsonRpcMessage, ServerResult,
    },
    transport::Transport,
};
use tokio::time::{Instant, timeout_at};

use crate::stdio::Pipes;

const POLL: Duration = Duration::from_millis(20);
const ANSWER_WAIT: Duration = Duration::from_millis(250);
/// How long to wait for the answer to `initialize`. A server that ignores that too has been broken
/// by the first message.
const INITIALIZE_TIMEOUT: Duration = Duration::from_secs(5);

/// What became of the first message.
#[derive(Default)]
pub(crate) struct Probe {
    was_read: AtomicBool,
    was_answered_late: AtomicBool,
}

impl Probe {
    pub(crate) fn was_read(&self) -> bool {
        self.was_read.load(Ordering::Relaxed)
    }

    pub(crate) fn was_answered_late(&self) -> bool {
        self.was_answered_late.load(Ordering::Relaxed)
    }
}

enum Stage {
    Unread,
    /// The server has read the message. The wait for its answer ends at this time.
    Read(Instant),
    GivenUp(Instant),
    Over,
}

pub(crate) struct Probing {
    pipes: Pipes,
    probe: Arc<Probe>,
    stage: Stage,
    /// The id of the first message, until its answer has come.
    id: Option<RequestId>,
    drops_answer: bool,
}

impl Probing {
    /// Without a `probe`, it only passes messages on.
    pub(crate) fn new(pipes: Pipes, probe: Option<Arc<Probe>>) -> Self {
        let stage = if probe.is_some() { Stage::Unread } else { Stage::Over };
        Self { pipes, probe: probe.unwrap_or_default(), stage, id: None, drops_answer: false }
    }

    fn note_reading(&mut self) {
        if matches!(self.stage, Stage::Unread) && self.pipes.has_read_all() {
            self.probe.was_read.store(true, Ordering::Relaxed);
            self.stage = Stage::Read(Instant::now() + ANSWER_WAIT);
        }
    }

    /// Filters a message from the server, and returns what rmcp should see.
    fn screen(&mut self, message: ServerJsonRpcMessage) -> Option<ServerJsonRpcMessage> {
        let (id, is_current) = match &message {
            JsonRpcMessage::Response(response) => {
                (Some(&response.id), matches!(response.result, ServerResult::DiscoverResult(_)))
            }
            JsonRpcMessage::Error(error) => (error.id.as_ref(), false),
            _ => return Some(message),
        };
        self.stage = Stage::Over;
        match self.id.take_if(|own| id.is_none_or(|id| id == own)) {
            Some(_) if self.drops_answer => {
                self.probe.was_answered_late.store(is_current, Ordering::Relaxed);
                None
            }
            // Small servers often answer any method that they lack with an empty result.
            Some(own) if !is_current && matches!(message, JsonRpcMessage::Response(_)) => {
                Some(lacks_the_method(Some(own)))
            }
            _ => Some(message),
        }
    }
}

fn lacks_the_method(id: Option<RequestId>) -> ServerJsonRpcMessage {
    ServerJsonRpcMessage::error(
        ErrorData::new(ErrorCode::METHOD_NOT_FOUND, "it does not know `server/discover`", None),
        id,
    )
}

impl Transport<RoleClient> for Probing {
    type Error = io::Error;

    fn send(
        &mut self,
        message: ClientJsonRpcMessage,
    ) -> impl Future<Output = io::Result<()>> + Send + 'static {
        if let JsonRpcMessage::Request(request) = &message
            && matches!(request.request, ClientRequest::DiscoverRequest(_))
        {
            self.id = Some(request.id.clone());
        }
        self.pipes.send(message)
    }

    async fn receive(&mut self) -> Option<ServerJsonRpcMessage> {
        loop {
            let received = match self.stage {
                Stage::Unread => timeout_at(Instant::now() + POLL, self.pipes.receive()).await,
                Stage::Read(until) | Stage::GivenUp(until) => {
                    timeout_at(until, self.pipes.receive()).await
                }
                Stage::Over => Ok(self.pipes.receive().await),
            };
            let was_unread = matches!(self.stage, Stage::Unread);
            self.note_reading();
            match (received, &self.stage) {
                (Ok(Some(message)), _) => {
                    if let Some(message) = self.screen(message) {
                        return Some(message);
                    }
                }
                (Ok(None), _) | (Err(_), Stage::GivenUp(_)) => return None,
                (Err(_), _) if was_unread => {}
                (Err(_), _) => {
                    (self.stage, self.drops_answer) =
                        (Stage::GivenUp(Instant::now() + INITIALIZE_TIMEOUT), true);
                    return Some(lacks_the_method(self.id.clone()));
                }
            }
        }
    }

    fn close(&mut self) -> impl Future<Output = io::Result<()>> + Send {
        self.pipes.close()
    }
}
