//! Keeps what a page is looking at, for as long as it keeps asking.

use std::{
    collections::HashMap,
    hash::Hash,
    sync::{Arc, Mutex},
    time::{Duration, Instant},
};

use tokio::sync::OwnedMutexGuard;

use crate::site::lock;

const KEPT_FOR: Duration = Duration::from_secs(60);
/// The entry of a live run holds an open file.
const MAX_ENTRIES: usize = 200;

type Entry<V> = (Instant, Arc<tokio::sync::Mutex<V>>);

pub(crate) struct Cache<K, V>(Mutex<HashMap<K, Entry<V>>>);

impl<K, V> Default for Cache<K, V> {
    fn default() -> Self {
        Self(Mutex::default())
    }
}

impl<K: Clone + Eq + Hash, V: Default> Cache<K, V> {
    /// Locks and returns the entry for `key`, which is the default if none was cached.
    pub(crate) async fn get(&self, key: &K) -> OwnedMutexGuard<V> {
        self.touch(key).lock_owned().await
    }

    fn touch(&self, key: &K) -> Arc<tokio::sync::Mutex<V>> {
        let (mut entries, now) = (lock(&self.0), Instant::now());
        let value = entries.remove(key).map(|(_, value)| value).unwrap_or_default();
        entries.retain(|_, (used, _)| now - *used < KEPT_FOR);
        if entries.len() >= MAX_ENTRIES {
            let oldest = entries.values().map(|(used, _)| *used).min();
            entries.retain(|_, (used, _)| Some(*used) != oldest);
        }
        entries.insert(key.clone(), (now, Arc::clone(&value)));
        value
    }
}
