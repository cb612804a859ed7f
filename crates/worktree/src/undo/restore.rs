//! Plans the steps of an undo or a redo, and takes them in order.

use std::{collections::HashMap, path::Path};

use super::{keep, restored::Restored, step::Step};
use crate::{FileChange, Record, database_of, record::Stretch};

/// Which side of a run's changes the files are to have.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Direction {
    /// Restore the files to how they were before the run.
    Undo,
    /// Restore the files to how the run left them.
    Redo,
}

/// Which changes are restored.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Extent {
    /// Those that are the run's for certain, and whose undoing loses nothing.
    Safe,
    /// All that happened during the run's calls.
    All,
}

impl Record {
    /// Undoes or redoes the changes. `root` is the working folder's real path.
    pub fn restore(&self, root: &Path, direction: Direction, extent: Extent) -> Restored {
        let others = self.of_others.iter().filter(|_| extent == Extent::All);
        let all = self.changes.iter().chain(others);
        let mut steps: Vec<_> =
            all.filter_map(|change| self.step(change, root, direction, extent)).collect();
        steps.sort_by_key(|step| step.path);
        find_moves(&mut steps);

        let mut report = Restored::default();
        for database in keep::unsafe_databases(&steps) {
            steps.retain(|step| database_of(&root.join(step.path)).as_ref() != Some(&database));
            report.databases.extend(database.strip_prefix(root).map(Path::to_owned));
        }
        if extent == Extent::Safe {
            report.repositories = keep::split_repositories(&steps);
            steps.retain(|step| !report.repositories.iter().any(|top| step.path.starts_with(top)));
        }
        let (moves, steps): (Vec<_>, Vec<_>) = steps.iter().partition(|step| step.source.is_some());
        let (removals, steps): (Vec<_>, Vec<_>) =
            steps.into_iter().partition(|step| step.removes());
        // A folder that is to become a file has to be emptied first.
        let (swaps, others): (Vec<_>, Vec<_>) =
            steps.into_iter().partition(|step| step.replaces_folder());
        let (folders, others): (Vec<_>, Vec<_>) =
            others.into_iter().partition(|step| step.makes_folder());
        for step in folders.iter().chain(&moves).chain(&others) {
            report.add(step, step.apply());
        }
        let only_copies = keep::OnlyCopies::new(&others, &report);
        for step in removals.into_iter().rev() {
            let is_careful = extent == Extent::Safe && direction == Direction::Undo;
            if (is_careful || only_copies.has_failed) && only_copies.may_be(step) {
                report.kept.push(step.path.to_owned());
            } else {
                report.add(step, step.apply());
            }
        }
        for step in swaps {
            report.add(step, step.apply());
        }
        for step in folders.into_iter().rev() {
            if let Err(error) = step.set_folder_mode() {
                report.failed.push((step.path.to_owned(), error));
            }
        }
        report.restored.sort();
        report.changed_since.sort();
        report.kept.sort();
        report.failed.sort_by(|a, b| a.0.cmp(&b.0));
        report
    }

    fn step<'a>(
        &'a self,
        change: &'a FileChange,
        root: &'a Path,
        direction: Direction,
        extent: Extent,
    ) -> Option<Step<'a>> {
        let (first, last): (&Stretch, &Stretch) = match extent {
            Extent::Safe => change.of_the_run().next_back().map(|last| (last, last))?,
            Extent::All => {
                let first = change.stretches.iter().rfind(|stretch| !stretch.follows);
                (first.or(change.stretches.first())?, change.stretches.last()?)
            }
        };
        let (from, to) = match direction {
            Direction::Undo => (&last.after, &first.before),
            Direction::Redo => (&first.before, &last.after),
        };
        let earliest = change.of_the_run().next();
        let is_partial =
            extent == Extent::Safe && earliest.is_some_and(|it| !std::ptr::eq(it, first));
        Some(Step {
            record: &self.folder,
            root,
            path: &change.path,
            from,
            to,
            source: None,
            is_moved_away: false,
            is_partial,
        })
    }
}

/// Pairs each file or folder without a copy with the place that the run moved it to.
fn find_moves(steps: &mut [Step<'_>]) {
    let places = steps.iter().enumerate();
    let places: HashMap<_, _> =
        places.filter_map(|(at, step)| Some((step.from.opaque(step.path)?, at))).collect();
    for at in 0..steps.len() {
        let wanted = steps[at].to.opaque(steps[at].path);
        if let Some(&source) = wanted.and_then(|wanted| places.get(&wanted)) {
            steps[at].source = Some(steps[source].path);
            steps[source].is_moved_away = true;
        }
    }
}
