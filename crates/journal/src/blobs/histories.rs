//! Many clients send the whole conversation with every turn. Storing each copy would take space
//! that grows with the square of the turns, so the runs of a conversation share their common
//! messages.
//!
//! A stored history is a chain of segments. A segment's first line is the name of the segment
//! before it, or is empty, and each further line is one item as JSON. Its name is a hash of all the
//! items up to its end, so a later turn finds it by hashing its own items.

use std::sync::Arc;

use llm_do_runtime_events::{EventKind, RunId};
use serde::{Serialize, de::DeserializeOwned};
use serde_json::Value;

use super::folder::{Blobs, digest};
use crate::{
    JournalError, Store,
    error::Result,
    format::{self, SharedHistory},
};

/// Less new content than this stays in the journal, since a segment takes at least two disk blocks.
const MIN_SEGMENT_BYTES: usize = 4 << 10;
const READ: &str = "read the history";

fn name_after(previous: &str, item: &str) -> String {
    digest(format!("{previous}\n{item}").as_bytes())
}

impl Store {
    pub(super) fn histories(&self) -> Blobs {
        Blobs(self.folder().join("histories"))
    }

    /// Moves the long lists of a run's first event into shared histories.
    pub(crate) fn share_histories(
        &self,
        run: &RunId,
        first: &mut EventKind,
    ) -> Result<Vec<SharedHistory>> {
        let EventKind::RunStarted { options: Some(options), .. } = first else {
            return Ok(Vec::new());
        };
        let (options, mut shared) = (Arc::make_mut(options), Vec::new());
        if let Some(name) = self.share(run, &mut options.earlier)? {
            shared.push(SharedHistory { context_key: None, name });
        }
        for (key, value) in options.context.as_object_mut().into_iter().flatten() {
            if let Value::Array(items) = value
                && let Some(name) = self.share(run, items)?
            {
                shared.push(SharedHistory { context_key: Some(key.clone()), name });
            }
        }
        Ok(shared)
    }

    /// The first and the last item always stay in the list. Clients rewrite those from turn to turn,
    /// with the time in a system message or search results in the newest question.
    fn share<T: Serialize>(&self, run: &RunId, list: &mut Vec<T>) -> Result<Option<String>> {
        let [_, middle @ .., _] = &list[..] else { return Ok(None) };
        let lines: Vec<_> =
            middle.iter().map_while(|item| serde_json::to_string(item).ok()).collect();
        let bytes_of = |lines: &[String]| lines.iter().map(String::len).sum::<usize>();
        if bytes_of(&lines) < MIN_SEGMENT_BYTES {
            return Ok(None);
        }
        // `names[n]` is the name of the history of the first `n` items.
        let mut names = vec![String::new()];
        for (count, line) in lines.iter().enumerate() {
            names.push(name_after(&names[count], line));
        }

        let (_no_removal, histories) = (self.hold_off_removal()?, self.histories());
        let is_stored = |count: &usize| histories.content(&names[*count]).exists();
        let mut stored = (1..names.len()).rfind(is_stored).unwrap_or(0);
        if bytes_of(&lines[stored..]) >= MIN_SEGMENT_BYTES {
            let (previous, name) = (&names[stored], &names[lines.len()]);
            if stored > 0 {
                histories.hold(previous, name)?;
            }
            let segment = format!("{previous}\n{}\n", lines[stored..].join("\n"));
            histories.write(name, run, segment.as_bytes())?;
            stored = lines.len();
        }
        histories.hold(&names[stored], run.as_str())?;
        list.drain(1..=stored);
        Ok(Some(names.swap_remove(stored)))
    }

    /// Undoes [`share_histories`](Self::share_histories).
    pub(crate) fn restore_histories(
        &self,
        first: &mut EventKind,
        shared: &[SharedHistory],
    ) -> Result<()> {
        let EventKind::RunStarted { options: Some(options), .. } = first else { return Ok(()) };
        let options = Arc::make_mut(options);
        for SharedHistory { context_key, name } in shared {
            match context_key.as_ref().map(|key| options.context.get_mut(key)) {
                None => self.restore(name, &mut options.earlier)?,
                Some(Some(Value::Array(items))) => self.restore(name, items)?,
                Some(_) => {}
            }
        }
        Ok(())
    }

    fn restore<T: DeserializeOwned>(&self, name: &str, list: &mut Vec<T>) -> Result<()> {
        let (histories, mut name, mut segments) = (self.histories(), name.to_owned(), Vec::new());
        while !name.is_empty() {
            let segment = histories.read(&name, READ)?;
            let (previous, lines) = segment.split_once('\n').unwrap_or_default();
            let found =
                lines.lines().fold(previous.to_owned(), |name, line| name_after(&name, line));
            let items = lines.lines().map(|line| format::parse::<T>(line.as_bytes()));
            match items.collect::<Result<Vec<_>, _>>() {
                Ok(items) if found == name && !items.is_empty() => segments.push(items),
                _ => return Err(JournalError::ChangedHistory(histories.content(&name))),
            }
            name = previous.to_owned();
        }
        let after_first = list.len().min(1);
        list.splice(after_first..after_first, segments.into_iter().rev().flatten());
        Ok(())
    }

    /// Deletes the segments of a history, starting from its end, until one is still in use.
    pub(super) fn release_history(&self, name: &str, run: &RunId) -> Result<()> {
        let histories = self.histories();
        let exists =
            |holder: &str| self.locate(holder).is_ok() || histories.content(holder).exists();
        let (mut name, mut holder) = (name.to_owned(), run.to_string());
        while !name.is_empty() && histories.release(&name, &holder, exists) {
            let segment = histories.read(&name, READ).unwrap_or_default();
            histories.delete(&name)?;
            let previous = segment.lines().next().unwrap_or_default().to_owned();
            holder = std::mem::replace(&mut name, previous);
        }
        Ok(())
    }
}
