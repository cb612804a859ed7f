//! Tells cheaply which rows may be paired with an item, so that all others need not be remembered.

use std::{
    collections::HashSet,
    hash::{BuildHasher, Hash, RandomState},
};

use serde_json::Value;

use super::label::{Cells, Digest, Label};

/// Hashes of all by which [`assign`](super::matching::assign) pairs. A false alarm only keeps one row
/// more.
#[derive(Default)]
pub(crate) struct Likeness {
    hasher: RandomState,
    hashes: HashSet<u64>,
    has_labels: bool,
}

impl Likeness {
    fn insert(&mut self, trait_of_row: impl Hash) {
        self.hashes.insert(self.hasher.hash_one(trait_of_row));
    }

    fn contains(&self, trait_of_row: impl Hash) -> bool {
        self.hashes.contains(&self.hasher.hash_one(trait_of_row))
    }

    pub(crate) fn add_input(&mut self, input: Digest) {
        self.insert(input);
    }

    /// `key` is the folded name of the column that identifies rows.
    pub(crate) fn add_label(&mut self, label: &Label, key: Option<&str>) {
        self.has_labels = true;
        self.insert(label.content.input);
        self.insert(&label.cells);
        if let Some(key) = key.and_then(|key| label.cells.get(key)) {
            self.insert(key);
        }
    }

    pub(crate) fn has<'a>(
        &self,
        input: Digest,
        cells: impl Iterator<Item = (&'a String, &'a Value)>,
        key: Option<&str>,
    ) -> bool {
        self.contains(input)
            || (self.has_labels && {
                let cells = Cells::of(cells);
                self.contains(&cells)
                    || key.and_then(|key| cells.get(key)).is_some_and(|it| self.contains(it))
            })
    }
}
