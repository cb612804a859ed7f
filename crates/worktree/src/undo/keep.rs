//! What an undo leaves, so that the user never has less than before it.

use std::{
    collections::BTreeMap,
    path::{Path, PathBuf},
};

use super::{restored::Restored, step::Step};
use crate::{
    database,
    format::{Seal, Stored},
};

/// The folders of the repositories that an undo would part from their `.git`: one that the run
/// made, or one that it moved and that has been changed since.
pub(super) fn split_repositories(steps: &[Step<'_>]) -> Vec<PathBuf> {
    let is_history = |side: &Stored| matches!(side, Stored::Sealed { seal: Seal::History, .. });
    let mut folders = Vec::new();
    for history in steps.iter().filter(|step| is_history(&step.from.stored) && step.is_pending()) {
        let Some(top) = history.path.parent().filter(|top| *top != Path::new("")) else { continue };
        let moved_to = steps.iter().find(|step| step.source == Some(history.path));
        let tops: Vec<_> =
            [top].into_iter().chain(moved_to.and_then(|it| it.path.parent())).collect();
        let is_inside = |step: &&Step<'_>| tops.iter().any(|top| step.path.starts_with(top));
        if moved_to.is_none() || steps.iter().filter(is_inside).any(Step::has_changed_since) {
            folders.extend(tops.iter().map(|top| top.to_path_buf()));
        }
    }
    folders
}

/// The databases that an undo would damage: one that is in use, or one of whose files is not as the
/// run left it. Their paths are absolute.
pub(super) fn unsafe_databases(steps: &[Step<'_>]) -> Vec<PathBuf> {
    let mut by_database = BTreeMap::<PathBuf, Vec<&Step<'_>>>::new();
    for step in
        steps.iter().filter(|step| !step.path.to_string_lossy().ends_with(database::INDEX_ENDING))
    {
        if let Some(database) = database::database_of(&step.root.join(step.path)) {
            by_database.entry(database).or_default().push(step);
        }
    }
    by_database.retain(|database, steps| {
        let is_foreign = |log: &PathBuf| {
            log.metadata().is_ok_and(|log| log.len() > 0)
                && !steps.iter().any(|step| step.root.join(step.path) == *log)
        };
        steps.iter().any(|step| step.is_pending())
            && (steps.iter().any(|step| step.has_changed_since())
                || database::logs_of(database).iter().any(is_foreign)
                || database::is_in_use(database))
    });
    by_database.into_keys().collect()
}

/// Tells which of the files that an undo would remove may be the only copy of something.
pub(super) struct OnlyCopies<'a> {
    /// A file could not be written, so the undo will have to be repeated.
    pub(super) has_failed: bool,
    /// The run removed something that cannot be put back. Any new file may have been made of it.
    has_lost_a_file: bool,
    /// The run changed a file that cannot be put back. A new large file may be its backup.
    has_lost_a_version: bool,
    /// The paths that were not put back, because something else is there now.
    blocked: Vec<&'a Step<'a>>,
}

impl<'a> OnlyCopies<'a> {
    /// `steps` have put files back, with the result `report`.
    pub(super) fn new(steps: &[&'a Step<'a>], report: &Restored) -> Self {
        let lost = || steps.iter().filter(|step| step.is_out_of_reach());
        let is_blocked =
            |step: &&Step<'_>| report.changed_since.iter().any(|path| path == step.path);
        Self {
            has_failed: !report.failed.is_empty(),
            has_lost_a_file: lost().any(|step| step.from.stored == Stored::Absent),
            has_lost_a_version: lost().next().is_some(),
            blocked: steps.iter().copied().filter(is_blocked).collect(),
        }
    }

    pub(super) fn may_be(&self, removal: &Step<'_>) -> bool {
        let is_moved_from = |blocked: &&Step<'_>| match (&blocked.to.stored, &removal.from.stored) {
            (Stored::File { content: old, .. }, Stored::File { content: new, .. }) => {
                old.length == new.length && blocked.to.content().ok() == removal.from.content().ok()
            }
            _ => false,
        };
        let is_at_risk = match removal.from.stored {
            Stored::Uncopied(_) => self.has_failed || self.has_lost_a_version,
            Stored::File { .. } => {
                self.has_failed || self.has_lost_a_file || self.blocked.iter().any(is_moved_from)
            }
            _ => false,
        };
        is_at_risk && removal.is_pending()
    }
}
