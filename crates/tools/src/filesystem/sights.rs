//! What a conversation last saw of each file, so that it never writes over a change that it has not seen.

use std::{
    collections::HashMap,
    path::{Path, PathBuf},
    sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError},
};

use llm_do_runtime::{RunResource, ToolsetContext};
use llm_do_worktree::Stamp;
use serde::{Deserialize, Serialize};
use serde_json::json;

/// Sights are stored as notes, since a resume may be in another process.
const NOTE: &str = "file_seen";

/// One state of a file. A file that does not exist has neither part.
#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub(crate) struct Sight {
    /// The length and the CRC-32 of its text, if it was read as text.
    text: Option<(u64, u32)>,
    stamp: Option<Stamp>,
}

/// A [`Sight`] that is being made from a file's text.
pub(super) struct Looking {
    stamp: Option<Stamp>,
    length: u64,
    sum: crc32fast::Hasher,
}

impl Looking {
    /// To be called before the file is read.
    pub(super) fn at(file: &Path) -> Self {
        Self { stamp: Sight::without_reading(file).stamp, length: 0, sum: crc32fast::Hasher::new() }
    }

    pub(super) fn add(&mut self, text: &str) {
        self.length += text.len() as u64;
        self.sum.update(text.as_bytes());
    }

    /// `is_whole` says that all of the text has been added.
    pub(super) fn finish(self, is_whole: bool) -> Sight {
        Sight { text: is_whole.then(|| (self.length, self.sum.finalize())), stamp: self.stamp }
    }
}

impl Sight {
    fn without_reading(file: &Path) -> Self {
        Self { text: None, stamp: file.metadata().ok().as_ref().map(Stamp::of) }
    }

    /// Whether the file is `now` as it was. A save that changes no text is no change.
    pub(super) fn is_still(self, now: Self) -> bool {
        match self.text.zip(now.text) {
            Some((then, now)) => then == now,
            None => self.stamp == now.stamp,
        }
    }
}

/// By the files' real paths.
#[derive(Default)]
struct Seen(OnceLock<Mutex<HashMap<PathBuf, Sight>>>);

impl RunResource for Seen {}

/// A call's way to the sights of its conversation.
#[derive(Clone)]
pub(crate) struct Sights(Arc<Seen>);

impl Sights {
    pub(crate) fn of(context: &ToolsetContext) -> Self {
        let seen = context.resource::<Seen>("");
        seen.0.get_or_init(|| {
            let stored = context.notes(NOTE).filter_map(|note| Deserialize::deserialize(note).ok());
            Mutex::new(stored.collect::<Vec<(PathBuf, Sight)>>().into_iter().collect())
        });
        Self(seen)
    }

    fn all(&self) -> MutexGuard<'_, HashMap<PathBuf, Sight>> {
        self.0.0.get_or_init(Mutex::default).lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub(super) fn last(&self, file: &Path) -> Option<Sight> {
        self.all().get(file).copied()
    }

    /// Keeps `sight` in memory alone, for a caller that holds the file's lock.
    pub(super) fn hold(&self, file: &Path, sight: Sight) {
        self.all().insert(file.to_owned(), sight);
    }

    pub(super) async fn keep(&self, file: &Path, sight: Sight, context: &ToolsetContext) {
        self.hold(file, sight);
        context.note(NOTE, json!([file.to_string_lossy(), sight])).await;
    }

    /// Counts the files that `command` names as seen, since it may print them. Only a plain `cat`
    /// certainly does, so no other command makes up for a change that was missed.
    pub(crate) async fn note_files_in(
        &self,
        command: &str,
        folder: &Path,
        context: &ToolsetContext,
    ) {
        const MAX_WORDS: usize = 100;
        let prints_all = command.starts_with("cat ") && !command.contains(['|', '>', ';', '&']);
        let words =
            command.split(|letter: char| letter.is_whitespace() || "|;&<>()'\"".contains(letter));
        for word in words.filter(|word| !word.is_empty()).take(MAX_WORDS) {
            if let Some(file) = folder.join(word).canonicalize().ok().filter(|file| file.is_file())
                && (prints_all || self.last(&file).is_none())
            {
                self.keep(&file, Sight::without_reading(&file), context).await;
            }
        }
    }

    /// The files that are still as they were last seen.
    pub(crate) fn current_files(&self) -> Vec<PathBuf> {
        let all = self.all().clone();
        let current =
            all.into_iter().filter(|(file, sight)| sight.is_still(Sight::without_reading(file)));
        current.map(|(file, _)| file).collect()
    }

    /// Says that the conversation's own command has changed `file`, which was current before it.
    pub(crate) async fn changed_by_own_command(&self, file: &Path, context: &ToolsetContext) {
        let now = Sight::without_reading(file);
        if self.last(file).is_some_and(|last| !last.is_still(now)) {
            self.keep(file, now, context).await;
        }
    }
}
