//! A folder at one moment, with a copy of each file that is within reach.
//!
//! A snapshot that follows another shares with it the listings of the folders that have not changed,
//! and copies only the files that have. So it costs one `stat` for each file, spread over the cores.

use std::{
    cell::LazyCell,
    collections::{HashMap, HashSet},
    io::{self, Read},
    path::{Path, PathBuf},
    sync::Arc,
    thread,
    time::SystemTime,
};

use crate::{
    Ignores, Version,
    listing::{Entry, Kind, Listing, is_before},
    pack::Pack,
    platform,
};

/// A larger file is not copied, and so cannot be restored.
pub const MAX_FILE_BYTES: u64 = 10 << 20;
/// The most that is copied of one folder. Past it, the largest files cannot be restored.
pub(crate) const MAX_TOTAL_BYTES: u64 = 512 << 20;
const MAX_ENTRIES: usize = 200_000;
/// Fewer folders than this are not worth a thread.
const FOLDERS_A_THREAD: usize = 32;

pub(crate) struct Snapshot {
    /// By the folder's path from the root.
    listings: HashMap<PathBuf, Arc<Listing>>,
    taken_at: SystemTime,
    pack: Arc<Pack>,
}

/// How one path differs between two snapshots.
pub(crate) enum Difference {
    Changed(Version, Version),
    OutOfReach(&'static str),
}

pub(crate) const TOO_LARGE: &str = "it is too large, or cannot be read";
pub(crate) const IGNORED: &str = "it is ignored";
const MOVED_IN: &str = "it was moved from a place that is not on record, and may be the only copy";

impl Snapshot {
    /// Takes a snapshot of `root`, without the folder `own` that records are kept in. Copies go
    /// into `pack`, which must be that of `earlier`.
    pub(crate) fn take(
        root: &Path,
        own: &Path,
        earlier: Option<&Self>,
        pack: Arc<Pack>,
    ) -> io::Result<Self> {
        let mut snapshot = Self { listings: HashMap::new(), taken_at: SystemTime::now(), pack };
        let mut changed = snapshot.walk(root, own.strip_prefix(root).ok(), earlier)?;
        snapshot.copy_files(root, &mut changed, earlier)?;
        snapshot.listings.extend(changed.into_iter().map(|(path, listing)| (path, listing.into())));
        Ok(snapshot)
    }

    pub(crate) fn pack(&self) -> &Arc<Pack> {
        &self.pack
    }

    fn unchanged_folders<'a>(&'a self, root: &Path) -> HashSet<&'a Path> {
        let all: Vec<_> = self.listings.iter().collect();
        let cores = thread::available_parallelism().map_or(1, usize::from);
        let mut shares = all.chunks(all.len().div_ceil(cores).max(FOLDERS_A_THREAD));
        let look = |share: &[(&'a PathBuf, &Arc<Listing>)]| {
            let current =
                share.iter().filter(|(path, listing)| listing.is_current(&root.join(path)));
            current.map(|&(path, _)| path.as_path()).collect::<Vec<_>>()
        };
        thread::scope(|scope| {
            let own = shares.next().unwrap_or_default();
            // If a thread cannot be started, its folders count as changed, and are listed again.
            let start = |share| thread::Builder::new().spawn_scoped(scope, move || look(share));
            let others: Vec<_> = shares.flat_map(start).collect();
            look(own)
                .into_iter()
                .chain(others.into_iter().flat_map(|other| other.join()).flatten())
                .collect()
        })
    }

    /// Takes over the listings of `earlier` that still hold, and returns those of the other folders.
    fn walk(
        &mut self,
        root: &Path,
        own: Option<&Path>,
        earlier: Option<&Self>,
    ) -> io::Result<Vec<(PathBuf, Listing)>> {
        let unchanged = earlier.map(|earlier| earlier.unchanged_folders(root)).unwrap_or_default();
        let (mut ignores, mut changed, mut entries) = (Ignores::of(root), Vec::new(), 0);
        // Each pending folder has a flag for whether the ignore files above it are unchanged.
        let mut pending = vec![(PathBuf::new(), true)];
        while let Some((folder, has_same_rules)) = pending.pop() {
            let known = earlier.and_then(|earlier| earlier.listings.get(&folder));
            let known = known.filter(|_| has_same_rules);
            let mut enter = |listing: &Listing, has_same_rules| {
                entries += listing.entries.len();
                pending
                    .extend(listing.folders.iter().map(|name| (folder.join(name), has_same_rules)));
            };
            if let Some(known) = known.filter(|_| unchanged.contains(&*folder)) {
                enter(known, true);
                self.listings.insert(folder, known.clone());
            } else {
                let listing = Listing::read(root, &folder, own, &mut ignores);
                enter(&listing, known.is_some_and(|known| known.ignores_as(&listing)));
                changed.push((folder, listing));
            }
            if entries > MAX_ENTRIES {
                let why = format!("it has over {MAX_ENTRIES} files that are not ignored");
                return Err(io::Error::other(why));
            }
        }
        Ok(changed)
    }

    fn entries(&self) -> impl Iterator<Item = &Entry> {
        self.listings.values().flat_map(|listing| listing.entries.values())
    }

    fn copy_files(
        &self,
        root: &Path,
        changed: &mut [(PathBuf, Listing)],
        earlier: Option<&Self>,
    ) -> io::Result<()> {
        let mut total: u64 = self.entries().filter_map(Entry::copy).map(|span| span.length).sum();
        let mut stale = Vec::new();
        for (folder, listing) in changed {
            let known = earlier.and_then(|earlier| earlier.listings.get(folder));
            for (name, entry) in &mut listing.entries {
                let known = known.and_then(|known| known.entries.get(name));
                let is_same = known.is_some_and(|known| known.is_still(entry));
                let Kind::File { copy, .. } = &mut entry.kind else { continue };
                let known_copy = known.and_then(Entry::copy);
                if is_same {
                    *copy = known_copy;
                    total += known_copy.map_or(0, |span| span.length);
                } else if entry.stamp.size <= MAX_FILE_BYTES {
                    stale.push((entry.stamp.size, folder.join(name), known_copy, copy));
                }
            }
        }
        // Keep the files that already have a copy, and then copy the smallest first.
        stale.sort_unstable_by_key(|&(size, _, known_copy, _)| (known_copy.is_none(), size));
        for (size, path, known_copy, copy) in stale {
            total += size;
            if total > MAX_TOTAL_BYTES && known_copy.is_none() {
                break;
            }
            let Some(content) = read(&root.join(path), size) else { continue };
            *copy = Some(match known_copy.filter(|span| span.length == content.len() as u64) {
                Some(span) if self.pack.get(span)? == content => span,
                _ => self.pack.add(&content)?,
            });
        }
        Ok(())
    }

    fn has_skipped(&self, path: &Path) -> bool {
        let mut steps = path.ancestors().filter_map(|above| above.parent().zip(above.file_name()));
        steps.any(|(folder, name)| {
            let listing = self.listings.get(folder);
            listing.is_some_and(|listing| listing.is_closed || listing.skipped.contains(name))
        })
    }

    fn version(&self, entry: Option<&Entry>) -> io::Result<Option<Version>> {
        Ok(match entry.map(|entry| &entry.kind) {
            None => Some(Version::Absent),
            Some(&Kind::Folder { mode }) => Some(Version::Folder { mode }),
            Some(Kind::Link(target)) => Some(Version::Link(target.clone())),
            Some(&Kind::File { mode, has_hard_links, copy: Some(span) }) => {
                Some(Version::File { content: self.pack.get(span)?, mode, has_hard_links })
            }
            Some(Kind::File { copy: None, .. }) => None,
        })
    }

    /// Gives `take` each path that is not in `later` as it is here.
    pub(crate) fn compare(
        &self,
        later: &Self,
        root: &Path,
        mut take: impl FnMut(&Path, Difference) -> io::Result<()>,
    ) -> io::Result<()> {
        let (shares_pack, none) = (Arc::ptr_eq(&self.pack, &later.pack), Arc::default());
        let inodes =
            LazyCell::new(|| self.entries().map(|entry| entry.stamp.inode).collect::<HashSet<_>>());
        // Detects a file that is older than this snapshot but not in it, and so was moved in rather
        // than created.
        let was_moved_in = |path: &Path, new: &Entry| {
            let born = root.join(path).symlink_metadata().and_then(|found| found.created());
            matches!(new.kind, Kind::File { has_hard_links: false, .. })
                && born.is_ok_and(|born| is_before(born, self.taken_at))
                && !inodes.contains(&new.stamp.inode)
        };
        for folder in all_keys(&self.listings, &later.listings) {
            let [before, after] =
                [self, later].map(|side| side.listings.get(folder).unwrap_or(&none));
            if Arc::ptr_eq(before, after) {
                continue;
            }
            for name in all_keys(&before.entries, &after.entries) {
                let (path, old, new) =
                    (&folder.join(name), before.entries.get(name), after.entries.get(name));
                let versions = match (old, new) {
                    (Some(old), Some(new))
                        if old.is_still(new)
                            || (shares_pack && old.copy().is_some() && old.kind == new.kind) =>
                    {
                        continue;
                    }
                    // A change to an ignore file neither creates nor removes the files that it names.
                    (None, _) if self.has_skipped(path) => continue,
                    (None, Some(new)) if was_moved_in(path, new) => {
                        take(path, Difference::OutOfReach(MOVED_IN))?;
                        continue;
                    }
                    (_, None) if later.has_skipped(path) => {
                        self.version(old)?.zip(Version::on_disk(root, path))
                    }
                    _ => self.version(old)?.zip(later.version(new)?),
                };
                match versions {
                    Some((old, new)) => take(path, Difference::Changed(old, new))?,
                    None if old.map(|old| old.stamp) == new.map(|new| new.stamp) => {}
                    None => take(path, Difference::OutOfReach(TOO_LARGE))?,
                }
            }
            let gone = before.skipped.difference(&after.skipped).map(|name| folder.join(name));
            for path in gone.filter(|path| root.join(path).symlink_metadata().is_err()) {
                take(&path, Difference::OutOfReach(IGNORED))?;
            }
        }
        Ok(())
    }
}

fn all_keys<'a, K: Eq + std::hash::Hash, V>(
    one: &'a HashMap<K, V>,
    other: &'a HashMap<K, V>,
) -> impl Iterator<Item = &'a K> {
    one.keys().chain(other.keys().filter(|key| !one.contains_key(key)))
}

/// `None` if the file cannot be read, or is too large.
pub(crate) fn read(path: &Path, expected_size: u64) -> Option<Vec<u8>> {
    let mut content = Vec::with_capacity(expected_size.min(MAX_FILE_BYTES) as usize + 1);
    platform::open_file(path).ok()?.take(MAX_FILE_BYTES + 1).read_to_end(&mut content).ok()?;
    (content.len() as u64 <= MAX_FILE_BYTES).then_some(content)
}
