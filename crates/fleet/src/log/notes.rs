//! The notes about a run or a group: one object each, under `notes/ID/`.

use futures_util::{StreamExt, TryStreamExt, stream};
use llm_do_host::project::{
    journal::{JournalError, NoteMode, Notes, is_plain},
    runtime::new_run_id,
};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::bucket::{Bucket, Result};

const AT_ONCE: usize = 16;

#[derive(Serialize, Deserialize)]
struct Note {
    /// Random, so that a writer whose request was repeated can tell its own note from an equal one.
    writer: String,
    value: Value,
}

fn folder(id: &str) -> Result<String> {
    is_plain(id).then(|| format!("notes/{id}")).ok_or_else(|| JournalError::NotFound(id.into()))
}

pub(super) async fn read(bucket: &Bucket, id: &str) -> Result<Notes> {
    let folder = &folder(id)?;
    let notes = stream::iter(bucket.list(folder).await?).map(|(name, _)| async move {
        let note = bucket.get::<Note>(&format!("{folder}/{name}")).await?;
        Ok::<_, JournalError>(note.map(|note| (name, note.value)))
    });
    let notes: Vec<_> = notes.buffer_unordered(AT_ONCE).try_collect().await?;
    Ok(notes.into_iter().flatten().collect())
}

pub(super) async fn write(
    bucket: &Bucket,
    id: &str,
    name: &str,
    value: &Value,
    mode: NoteMode,
) -> Result<bool> {
    let key = format!("{}/{name}", folder(id)?);
    let note = Note { writer: new_run_id().to_string(), value: value.clone() };
    match mode {
        NoteMode::Once => bucket.create(&key, &note).await,
        NoteMode::Replace => bucket.put(&key, &note).await.map(|()| true),
    }
}

pub(super) async fn remove(bucket: &Bucket, id: &str) -> Result<()> {
    let folder = &folder(id)?;
    let deleted = stream::iter(bucket.list(folder).await?)
        .map(|(name, _)| async move { bucket.delete(&format!("{folder}/{name}")).await });
    deleted.buffer_unordered(AT_ONCE).try_collect().await
}
