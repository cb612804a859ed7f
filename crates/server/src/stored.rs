//! Responses that are rebuilt from their journals.

use std::{sync::Arc, time::Duration};

use axum::body::Bytes;
use llm_do_project::{
    events::RunId,
    journal::{Reader, Store},
};
use schemars::JsonSchema;
use serde::Serialize;
use serde_json::{Value, json};
use tokio::{sync::mpsc, task::spawn_blocking, time::sleep};

use crate::{
    api::{Response, StreamEvent, response_id},
    error::ApiError,
    serve::State,
    translate::{Context, Translator},
    wire::write_event,
};

/// The name under which a journal says that it is a response, and of which project.
pub(crate) const MARK: &str = "response";
const FOLLOW_EVERY: Duration = Duration::from_millis(25);
const EVENTS_AT_A_TIME: usize = 512;

impl State {
    pub(crate) fn mark(&self) -> Value {
        let root = self.project.root();
        json!({ "root": root.canonicalize().as_deref().unwrap_or(root).to_string_lossy() })
    }

    /// The store, if `run` is in it and is a response of this project. The owner's other runs are not a client's to see.
    pub(crate) fn store_with(&self, run: &RunId) -> Result<&Store, ApiError> {
        let absent = || ApiError::no_response(&response_id(run));
        let store = self.store.as_ref().ok_or_else(absent)?;
        if store.summary(run)?.header.origin.extra.get(MARK) == Some(&self.mark()) {
            Ok(store)
        } else {
            Err(absent())
        }
    }

    /// Does `work` on another thread, with the store that has `run`.
    pub(crate) async fn with_stored<T: Send + 'static>(
        self: &Arc<Self>,
        run: &RunId,
        work: impl FnOnce(&Store, &RunId) -> Result<T, ApiError> + Send + 'static,
    ) -> Result<T, ApiError> {
        let (state, run) = (self.clone(), run.clone());
        spawn_blocking(move || work(state.store_with(&run)?, &run))
            .await
            .map_err(ApiError::internal)?
    }
}

pub(crate) struct Replay {
    journal: Reader,
    translator: Translator,
    events: Vec<StreamEvent>,
}

impl Replay {
    pub(crate) fn open(store: &Store, run: &RunId) -> Result<Self, ApiError> {
        let mut journal = store.open(run)?;
        let first = journal.next().ok_or_else(|| ApiError::no_response(&response_id(run)))??;
        let (mut translator, mut events) = (Translator::new(&first), Vec::new());
        translator.push(&first, &mut events);
        Ok(Self { journal, translator, events })
    }

    /// Translates some more of the journal, and says whether more may be there already.
    fn advance(&mut self) -> Result<bool, ApiError> {
        let (is_alive, mut count) = (self.journal.is_alive(), 0);
        for event in self.journal.by_ref().take(EVENTS_AT_A_TIME) {
            self.translator.push(&event?, &mut self.events);
            count += 1;
        }
        if count < EVENTS_AT_A_TIME && !is_alive && !self.translator.has_ended() {
            self.translator.interrupt(&mut self.events);
        }
        Ok(count == EVENTS_AT_A_TIME)
    }

    pub(crate) fn into_response(mut self) -> Result<Response, ApiError> {
        while self.advance()? {
            self.events.clear();
        }
        Ok(self.translator.response())
    }

    /// The stream from after this sequence number, to the response's end.
    pub(crate) fn follow(mut self, after: Option<u64>) -> mpsc::Receiver<Bytes> {
        let (send, chunks) = mpsc::channel(1);
        tokio::spawn(async move {
            while !send.is_closed() {
                let Ok((replay, advanced)) = spawn_blocking(move || (self.advance(), self))
                    .await
                    .map(|(advanced, replay)| (replay, advanced))
                else {
                    return;
                };
                self = replay;
                let mut bytes = Vec::new();
                let wanted =
                    self.events.drain(..).filter(|event| after < Some(event.sequence_number));
                wanted.for_each(|event| write_event(&event, &mut bytes));
                if let Err(error) = &advanced {
                    bytes.extend(
                        [b"event: error\ndata: ", &crate::wire::to_bytes(error)[..], b"\n\n"]
                            .concat(),
                    );
                }
                if !bytes.is_empty() && send.send(bytes.into()).await.is_err() {
                    return;
                }
                match advanced {
                    Ok(true) => {}
                    Ok(false) if !self.translator.has_ended() => sleep(FOLLOW_EVERY).await,
                    _ => return,
                }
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
    store: &Store,
    run: &RunId,
    oldest_first: bool,
    after: Option<&str>,
    limit: usize,
) -> Result<ItemList, ApiError> {
    let first = store.open(run)?.next().transpose()?;
    let mut data = first.map(|first| Context::of(&first).items).unwrap_or_default();
    data.iter_mut()
        .enumerate()
        .for_each(|(position, item)| item["id"] = format!("item_{run}_{position}").into());
    if !oldest_first {
        data.reverse();
    }
    if let Some(after) = after {
        let position = data.iter().position(|item| item["id"] == after);
        data.drain(..=position.ok_or_else(|| ApiError::invalid("after", "there is no such item"))?);
    }
    let has_more = data.len() > limit;
    data.truncate(limit);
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
