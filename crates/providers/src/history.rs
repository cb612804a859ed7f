//! Encodes the history of a request, for every dialect.
//!
//! Each request carries the whole history, so encoding it anew makes a run's work grow with the
//! square of its turns. A model therefore caches the JSON of a long history's earlier messages, and
//! the next request of that conversation encodes only what has been added.

use std::{
    any::Any,
    collections::VecDeque,
    ptr,
    sync::{Arc, Mutex, MutexGuard, PoisonError, Weak},
};

use llm_do_runtime::{
    ModelError,
    events::{AssistantTurn, Message},
};
use serde::Serialize;

use crate::{Dialect, encoder::Encoder};

/// A shorter prefix takes only microseconds to encode, and is not worth its memory.
const MIN_CACHED_BYTES: usize = 16 << 10;
/// The most that one model caches, for all of its conversations.
const MAX_CACHED_BYTES: usize = 32 << 20;
const MAX_CACHED_PREFIXES: usize = 64;

/// Everything that decides how a model's messages are encoded, other than the messages themselves.
#[derive(Clone, Copy, PartialEq)]
pub(crate) struct Encoding {
    /// `None` for Ollama's native API.
    pub(crate) dialect: Option<Dialect>,
    pub(crate) replays_reasoning: bool,
    /// The set of rejected signatures only grows, so its size identifies it.
    pub(crate) rejected_signatures: usize,
}

/// The first messages of a conversation, as JSON.
struct Prefix {
    encoding: Encoding,
    message_count: usize,
    /// The allocations that hold those messages. While a weak pointer to one exists, its value
    /// cannot change and its address cannot be reused, so an equal address means equal content.
    allocations: Vec<Weak<dyn Any + Send + Sync>>,
    /// The items, each followed by a comma.
    json: Vec<u8>,
}

impl Prefix {
    fn starts(&self, messages: &[Message]) -> bool {
        messages.get(..self.message_count).is_some_and(|start| {
            let mut given = start.iter().flat_map(allocations);
            let mut cached = self.allocations.iter();
            cached.all(|cached| {
                given.next().is_some_and(|given| ptr::addr_eq(cached.as_ptr(), given.as_ptr()))
            }) && given.next().is_none()
        })
    }

    /// Whether a request could still start with this prefix. The end of a run frees its last
    /// message, and a compaction frees its first.
    fn is_alive(&self) -> bool {
        let mut ends = self.allocations.first().into_iter().chain(self.allocations.last());
        ends.all(|allocation| allocation.strong_count() > 0)
    }
}

fn allocations(message: &Message) -> impl Iterator<Item = Weak<dyn Any + Send + Sync>> {
    fn weak<T: Any + Send + Sync>(value: &Arc<T>) -> Weak<dyn Any + Send + Sync> {
        Arc::<T>::downgrade(value)
    }
    let (single, results) = match message {
        Message::User(user) => (Some(weak(user)), &[][..]),
        Message::Assistant(turn) => (Some(weak(turn)), &[][..]),
        Message::ToolResults(results) => (None, &results[..]),
    };
    single.into_iter().chain(results.iter().map(weak))
}

/// One model's cached prefixes, with the least recently used first.
#[derive(Default)]
pub(crate) struct HistoryCache(Mutex<VecDeque<Prefix>>);

impl HistoryCache {
    fn lock(&self) -> MutexGuard<'_, VecDeque<Prefix>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Removes and returns a prefix of `messages`, which is empty if none is cached.
    fn take(&self, encoding: Encoding, messages: &[Message]) -> Prefix {
        let mut prefixes = self.lock();
        prefixes.retain(Prefix::is_alive);
        prefixes
            .iter()
            .rposition(|prefix| prefix.encoding == encoding && prefix.starts(messages))
            .and_then(|at| prefixes.remove(at))
            .unwrap_or(Prefix { encoding, message_count: 0, allocations: vec![], json: vec![] })
    }

    fn put(&self, prefix: Prefix) {
        if !(MIN_CACHED_BYTES..=MAX_CACHED_BYTES).contains(&prefix.json.len()) {
            return;
        }
        let mut prefixes = self.lock();
        prefixes.push_back(prefix);
        while prefixes.len() > MAX_CACHED_PREFIXES
            || prefixes.iter().map(|prefix| prefix.json.len()).sum::<usize>() > MAX_CACHED_BYTES
        {
            prefixes.pop_front();
        }
    }
}

/// The history of one request, as items of type `T` in a dialect's list of messages.
pub(crate) struct History<'a, T> {
    cache: &'a HistoryCache,
    /// An item to send ahead of the messages, such as a system message.
    pub(crate) first: Option<T>,
    prefix: Prefix,
    /// The items from the last message of the previous request on. These are never cached, so a
    /// dialect may add the vendor's prompt cache markers to them.
    pub(crate) recent: Vec<T>,
}

impl<'a, T: Serialize> History<'a, T> {
    /// `add_items` appends the items for one message. It is also given the latest assistant turn:
    /// the message itself, or the turn that it answers. What it appends may depend only on those
    /// two, the model, and the [`Encoding`].
    pub(crate) fn encode(
        encoder: &Encoder<'a>,
        add_items: impl Fn(
            &mut Vec<T>,
            &'a Message,
            Option<&'a AssistantTurn>,
        ) -> Result<(), ModelError>,
    ) -> Result<Self, ModelError> {
        let (cache, messages) = (&encoder.model.history_cache, encoder.request.messages);
        let last_turn = messages.iter().rposition(|message| as_turn(message).is_some());
        let recent_from = messages[..last_turn.unwrap_or(0)]
            .iter()
            .rposition(|message| as_turn(message).is_none())
            .unwrap_or(0);

        let mut prefix = cache.take(encoder.encoding(), &messages[..recent_from]);
        let mut turn = messages[..prefix.message_count].iter().rev().find_map(as_turn);
        let mut items = Vec::new();
        for (at, message) in messages.iter().enumerate().skip(prefix.message_count) {
            turn = as_turn(message).or(turn);
            add_items(&mut items, message, turn)?;
            if at < recent_from {
                write_items(&mut prefix.json, items.drain(..))?;
                prefix.allocations.extend(allocations(message));
                prefix.message_count += 1;
            }
        }
        Ok(Self { cache, first: None, prefix, recent: items })
    }

    /// Returns the request's body: the object `fields`, with the history added under `key`.
    pub(crate) fn into_body(
        self,
        key: &str,
        fields: &impl Serialize,
    ) -> Result<Vec<u8>, ModelError> {
        let mut body = serde_json::to_vec(fields).map_err(cannot_encode)?;
        body.pop(); // The closing brace.
        if body != b"{" {
            body.push(b',');
        }
        body.extend(format!("\"{key}\":[").bytes());
        write_items(&mut body, self.first)?;
        // With a rounded size, the allocator can reuse the previous body's memory. A slightly
        // larger block on every turn would come fresh from the kernel each time.
        body.reserve_exact((body.len() + self.prefix.json.len()).next_power_of_two() - body.len());
        body.extend_from_slice(&self.prefix.json);
        write_items(&mut body, self.recent)?;
        body.pop_if(|last| *last == b',');
        body.extend(b"]}");
        self.cache.put(self.prefix);
        Ok(body)
    }
}

fn as_turn(message: &Message) -> Option<&AssistantTurn> {
    if let Message::Assistant(turn) = message { Some(turn) } else { None }
}

/// Writes each item, followed by a comma.
fn write_items(
    json: &mut Vec<u8>,
    items: impl IntoIterator<Item = impl Serialize>,
) -> Result<(), ModelError> {
    for item in items {
        serde_json::to_writer(&mut *json, &item).map_err(cannot_encode)?;
        json.push(b',');
    }
    Ok(())
}

fn cannot_encode(error: serde_json::Error) -> ModelError {
    ModelError::fatal(format!("cannot encode the request: {error}"))
}
