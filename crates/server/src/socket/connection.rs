//! One connection: its requests, its turn and what it sends.

use std::{collections::VecDeque, sync::Arc, time::Duration};

use axum::{
    body::Bytes,
    extract::ws::{CloseFrame, Message, WebSocket, close_code},
};
use serde_json::{Map, Value};
use tokio::{
    sync::mpsc,
    time::{Instant, interval_at, timeout},
};

use crate::{
    api::{Response, ResponseStatus, run_of},
    error::ApiError,
    launch::{Begun, Client, Delivery, check_request, launch},
    request::{self, InputItem, ResponseRequest},
    state::State,
    stored::Replay,
    wire::Wire,
};

/// Requests that wait for the response before them.
const MAX_WAITING: usize = 16;

const PING_EVERY: Duration = Duration::from_secs(30);

pub(super) type Fields = Map<String, Value>;

/// The client has gone, or has stopped reading.
pub(super) struct ClientGone;

/// The newest response of a connection.
pub(super) struct Turn {
    pub(super) id: String,
    /// Its request, without the input. A steered response goes on with the same.
    pub(super) settings: Fields,
    /// Its events, until it has ended.
    events: Option<(mpsc::Receiver<Bytes>, Client)>,
    /// What it ended as.
    pub(super) response: Option<Box<Response>>,
    ended: Option<tokio::sync::oneshot::Receiver<(Box<Response>, llm_do_project::Outcome)>>,
    pub(super) steers: Vec<Steer>,
}

pub(super) struct Connection {
    socket: WebSocket,
    state: Arc<State>,
    memory: Option<Arc<State>>,
    traceparent: Option<String>,
    pub(super) turn: Option<Turn>,
    waiting: VecDeque<Fields>,
    /// The sequence number for steering events, which belong to no response.
    pub(super) sent: u64,
}

pub(crate) async fn converse(socket: WebSocket, state: Arc<State>, traceparent: Option<String>) {
    let mut connection = Connection {
        socket,
        state,
        memory: None,
        traceparent,
        turn: None,
        waiting: VecDeque::new(),
        sent: 0,
    };
    if connection.serve().await.is_ok() {
        let farewell =
            CloseFrame { code: close_code::AWAY, reason: "the server is shutting down".into() };
        let _ = connection.send(Message::Close(Some(farewell))).await;
    }
}

impl Connection {
    pub(super) fn is_busy(&self) -> bool {
        self.turn.as_ref().is_some_and(|turn| turn.events.is_some())
    }

    /// Returns `Ok` when the server is done with the client.
    async fn serve(&mut self) -> Result<(), ClientGone> {
        let mut pings = interval_at(Instant::now() + PING_EVERY, PING_EVERY);
        loop {
            while !self.is_busy()
                && let Some(fields) = self.waiting.pop_front()
            {
                if let Err(error) = self.create(fields).await {
                    self.refuse(error).await?;
                }
            }
            let end = if self.is_busy() { &self.state.stopping } else { &self.state.draining };
            let events = self.turn.as_mut().and_then(|turn| turn.events.as_mut());
            tokio::select! {
                Some(chunk) = async { Some(events?.0.recv().await) } => match chunk {
                    Some(lines) => {
                        for line in String::from_utf8_lossy(&lines).lines() {
                            self.send(line.into()).await?;
                        }
                    }
                    None => self.end_turn().await?,
                },
                message = self.socket.recv() => match message {
                    Some(Ok(message @ (Message::Text(_) | Message::Binary(_)))) => self.take(&message.into_data()).await?,
                    Some(Ok(_)) => {}
                    None | Some(Err(_)) => return Err(ClientGone),
                },
                _ = pings.tick() => self.send(Message::Ping(Bytes::new())).await?,
                () = end.cancelled() => return Ok(()),
            }
        }
    }

    pub(super) async fn send(&mut self, message: Message) -> Result<(), ClientGone> {
        timeout(self.state.stall_time, self.socket.send(message))
            .await
            .ok()
            .and_then(Result::ok)
            .ok_or(ClientGone)
    }

    async fn refuse(&mut self, error: ApiError) -> Result<(), ClientGone> {
        self.send(error.into_event().to_string().into()).await
    }

    async fn take(&mut self, message: &[u8]) -> Result<(), ClientGone> {
        let mut fields: Fields = match request::from_json(message) {
            Ok(fields) => fields,
            Err(error) => return self.refuse(error).await,
        };
        match fields.shift_remove("type").unwrap_or_default().as_str() {
            Some("response.create") if self.waiting.len() < MAX_WAITING => {
                self.waiting.push_back(fields);
            }
            Some("response.create") => {
                self.refuse(ApiError::new(
                    429,
                    "rate_limit_exceeded",
                    format!("{MAX_WAITING} requests wait on this connection already"),
                ))
                .await?;
            }
            Some("response.steer") => self.steer(fields).await?,
            _ => {
                self.refuse(ApiError::invalid(
                    "type",
                    "it must be `response.create` or `response.steer`",
                ))
                .await?;
            }
        }
        Ok(())
    }

    /// The state whose log the response goes to.
    async fn keeper(&mut self, previous: Option<&str>, is_stored: bool) -> Arc<State> {
        match (previous.and_then(run_of), &self.memory) {
            (Some(run), Some(memory)) if memory.stored(&run).await.is_ok() => memory.clone(),
            (None, _) if previous.is_none() && !is_stored => {
                self.memory.insert(Arc::new(self.state.in_memory())).clone()
            }
            _ => self.state.clone(),
        }
    }

    pub(super) async fn create(&mut self, fields: Fields) -> Result<(), ApiError> {
        if fields.get("background").is_some_and(|value| value == true) {
            return Err(ApiError::unsupported("background", "ask for that over HTTP"));
        }
        let slot = self.state.slot()?;
        let mut settings = fields.clone();
        settings.shift_remove("input");
        let mut request =
            check_request(&self.state, request::parse::<ResponseRequest>("", fields.into())?)
                .await?;
        let previous = request.echo.previous_response_id.clone();
        let state = self.keeper(previous.as_deref(), request.echo.store).await;
        request.echo.store &= !state.is_in_memory;
        request.options.traceparent.clone_from(&self.traceparent);
        if let Some(turn) = self.turn.as_ref().filter(|turn| Some(&turn.id) == previous.as_ref()) {
            request.steering =
                turn.steers.iter().flat_map(|steer| steer.messages.clone()).collect();
        }
        let begun = launch(&state, slot, request, Delivery::Stream(Wire::Lines), true, None).await;
        let (run, events, ended) = match begun
            .inspect_err(|_| drop(self.memory.take_if(|_| state.is_in_memory)))?
        {
            Begun::New(launched) => {
                (launched.run, (launched.chunks, launched.client), Some(launched.ended))
            }
            Begun::Seen(run, _) => {
                let replay = Replay::new(state.host.watch(&run, 0).await?).await?;
                (run, (replay.follow(Wire::Lines, None, state.stall_time, ()), Client(None)), None)
            }
        };
        let turn = Turn {
            id: crate::api::response_id(&run),
            settings,
            events: Some(events),
            response: None,
            ended,
            steers: Vec::new(),
        };
        if let Some(before) =
            self.turn.replace(turn).filter(|before| Some(&before.id) != previous.as_ref())
        {
            // If the client has gone, the next message to it finds that out.
            let _ = self
                .fail_steers(
                    &before.id,
                    before.steers,
                    "response_not_active",
                    "another response has begun",
                )
                .await;
        }
        Ok(())
    }

    async fn end_turn(&mut self) -> Result<(), ClientGone> {
        let Some(turn) = &mut self.turn else { return Ok(()) };
        turn.events = None;
        turn.response = turn
            .ended
            .take()
            .and_then(|mut ended| ended.try_recv().ok())
            .map(|(response, _)| response);
        if turn.response.as_ref().is_some_and(|response| {
            response.status == ResponseStatus::Failed && !response.echo.store
        }) {
            self.memory = None;
        }
        self.apply_steers(0).await
    }
}

pub(super) struct Steer {
    /// `None` until it has been accepted.
    pub(super) id: Option<String>,
    /// As it was sent.
    pub(super) input: Value,
    pub(super) messages: Vec<InputItem>,
}
