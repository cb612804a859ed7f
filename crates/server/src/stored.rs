//! Responses that are rebuilt from their journals.

use std::time::Duration;

use axum::body::Bytes;
use llm_do_host::{Events, Runs};
use llm_do_project::{
    Outcome, RuntimeEvent,
    events::{CancelReason, EventKind, RunId},
};
use schemars::JsonSchema;
use serde::Serialize;
use serde_json::Value;
use tokio::{sync::mpsc, time::timeout};

use crate::{
    api::{Response, StreamEvent, response_id},
    body::to_bytes,
    error::ApiError,
    translate::{Context, Translator},
    wire::Wire,
};

async fn first_of(events: &mut Events) -> Result<RuntimeEvent, ApiError> {
    events.next().await?.ok_or_else(|| ApiError::no_response(&response_id(&events.header().run_id)))
}

pub(crate) async fn first_event(runs: &Runs, run: &RunId) -> Result<RuntimeEvent, ApiError> {
    first_of(&mut runs.read(run).await?).await
}

pub(crate) struct Replay {
    journal: Events,
    translator: Translator,
    events: Vec<StreamEvent>,
    outcome: Option<Outcome>,
}

impl Replay {
    pub(crate) async fn new(mut journal: Events) -> Result<Self, ApiError> {
        let first = first_of(&mut journal).await?;
        let (mut translator, mut events) = (Translator::new(&first), Vec::new());
        translator.push(&first, &mut events);
        Ok(Self { journal, translator, events, outcome: None })
    }

    /// Translates some more of the journal. False if it has no more.
    async fn advance(&mut self) -> Result<bool, ApiError> {
        let Some(batch) = self.journal.next_batch().await? else {
            if !self.journal.is_alive() && !self.translator.has_ended() {
                self.translator.interrupt(&mut self.events);
            }
            return Ok(false);
        };
        for event in batch.iter() {
            self.translator.push(event, &mut self.events);
        }
        if let Some(EventKind::RunFinished { outcome, .. }) = batch.last().map(|event| &event.kind)
        {
            self.outcome = Some(outcome.clone());
        }
        Ok(true)
    }

    /// The response once the journal has no more, and how its run ended.
    pub(crate) async fn finish(mut self) -> Result<(Response, Outcome), ApiError> {
        while self.advance().await? {
            self.events.clear();
        }
        Ok((
            self.translator.response(),
            self.outcome.unwrap_or(Outcome::Cancelled(CancelReason::Terminated)),
        ))
    }

    /// The response as it is now.
    pub(crate) async fn response(runs: &Runs, run: &RunId) -> Result<Response, ApiError> {
        Ok(Self::new(runs.read(run).await?).await?.finish().await?.0)
    }

    /// The stream from after this sequence number, to the response's end. `held` is dropped when the
    /// stream ends, when the client leaves, or when the client has read nothing for `stall_time`.
    pub(crate) fn follow(
        mut self,
        mut wire: Wire,
        after: Option<u64>,
        stall_time: Duration,
        held: impl Send + 'static,
    ) -> mpsc::Receiver<Bytes> {
        let (send, chunks) = mpsc::channel(1);
        tokio::spawn(async move {
            let (_held, mut advanced) = (held, Ok(true));
            loop {
                let mut bytes = Vec::new();
                let wanted =
                    self.events.drain(..).filter(|event| after < Some(event.sequence_number));
                for event in wanted {
                    wire.write(&event, &mut bytes);
                }
                if let Err(error) = &advanced {
                    bytes.extend([b"event: error\ndata: ", &to_bytes(error)[..], b"\n\n"].concat());
                }
                let is_sent = bytes.is_empty()
                    || matches!(timeout(stall_time, send.send(bytes.into())).await, Ok(Ok(())));
                if !is_sent || !matches!(advanced, Ok(true)) {
                    return;
                }
                advanced = tokio::select! {
                    advanced = self.advance() => advanced,
                    () = send.closed() => return,
                };
            }
        });
        chunks
    }
}

#[derive(Serialize, JsonSchema)]
pub(crate) struct ItemList {
    #[schemars(extend("const" = "list"))]
    object: &'static str,
    /// Without the data of images and files.
    data: Vec<Value>,
    first_id: String,
    last_id: String,
    has_more: bool,
}

pub(crate) fn input_items(
    first: &RuntimeEvent,
    oldest_first: bool,
    after: Option<&str>,
    limit: usize,
) -> Result<ItemList, ApiError> {
    let id_at = |position| format!("item_{}_{position}", first.run_id);
    let mut items: Vec<_> = Context::items_in(first).iter().enumerate().collect();
    if !oldest_first {
        items.reverse();
    }
    if let Some(after) = after {
        let found = items.iter().position(|&(position, _)| id_at(position) == after);
        items.drain(..=found.ok_or_else(|| ApiError::invalid("after", "there is no such item"))?);
    }
    let with_id = |&(position, item): &(usize, &Value)| {
        let mut item = item.clone();
        item["id"] = id_at(position).into();
        item
    };
    let (data, has_more): (Vec<_>, _) =
        (items.iter().take(limit).map(with_id).collect(), items.len() > limit);
    let id = |item: Option<&Value>| {
        item.and_then(|item| item["id"].as_str()).unwrap_or_default().to_owned()
    };
    Ok(ItemList {
        object: "list",
        first_id: id(data.first()),
        last_id: id(data.last()),
        has_more,
        data,
    })
}
