//! Keeps a copy of a folder's files, and finds what has changed since it last looked.
//!
//! A look costs one `stat` for each file, spread over the cores. Once looks have cost more than
//! watching does, the kernel is asked to name the changed paths instead.

use std::{
    collections::{BTreeSet, HashMap, HashSet, VecDeque},
    ffi::OsString,
    fs::{self, DirEntry},
    io,
    path::{Path, PathBuf},
    sync::atomic::{AtomicUsize, Ordering},
    thread,
};

use crate::{
    Ignores,
    copies::{Care, Content, Copies},
    entry::{self, Entry, Kind},
    format::{IndexLine, Name, Seal, push_line},
    is_placeholder,
    limits::{Budget, MAX_SOURCE_ENTRIES},
    rebuilt::{Tracked, is_rebuilt},
    watcher::{Suspect, Watcher},
};

/// The kernel takes about as long to end a watch as to answer this many calls of `stat`.
const WATCH_AFTER_STATS: usize = 25_000;
/// Less work than this many folders or files is not worth a thread.
const ITEMS_A_THREAD: usize = 32;

type Listing = HashMap<OsString, Entry>;
/// The paths that may have changed, each with what was there before.
pub(crate) type Earlier = HashMap<PathBuf, Option<Entry>>;

/// The paths of the working folder that are llm-do's own, relative to it.
#[derive(Clone, Default)]
pub(crate) struct OwnPaths {
    /// The folder that runs are stored in.
    pub(crate) store: Option<PathBuf>,
    /// The files that llm-do writes its output to. They are never copied.
    pub(crate) outputs: HashSet<PathBuf>,
}

pub(crate) struct Tracker {
    root: PathBuf,
    pub(crate) own: OwnPaths,
    /// The folders that are looked into, by their paths from the root.
    folders: HashMap<PathBuf, Listing>,
    /// The paths whose entries are [uncopied](Entry::is_uncopied).
    pub(crate) uncopied: HashSet<PathBuf>,
    /// The files with hard links. A change through another name gives no event in their folder.
    linked: HashSet<PathBuf>,
    /// The files whose copies have [grown on trust](Care::Quick).
    pub(crate) trusted: HashSet<PathBuf>,
    budget: Budget,
    watcher: Option<Watcher>,
    may_watch: bool,
    stats: usize,
}

/// The state of one look.
#[derive(Default)]
struct Look {
    earlier: Earlier,
    /// The folders to list: those that are not ignored, and then the ignored ones.
    unlisted: [VecDeque<PathBuf>; 2],
    /// The new and changed files, which are not in their folders until they have been copied.
    files: HashMap<PathBuf, Entry>,
    ignores: Option<Ignores>,
    tracked: Option<Tracked>,
}

impl Tracker {
    pub(crate) fn new(root: &Path, own: OwnPaths) -> Self {
        Self {
            root: root.to_owned(),
            own,
            folders: HashMap::new(),
            uncopied: HashSet::new(),
            linked: HashSet::new(),
            trusted: HashSet::new(),
            budget: Budget::default(),
            watcher: None,
            may_watch: true,
            stats: 0,
        }
    }

    pub(crate) fn has_looked(&self) -> bool {
        self.budget.is_doubled
    }

    pub(crate) fn entry(&self, path: &Path) -> Option<&Entry> {
        self.folders.get(path.parent()?)?.get(path.file_name()?)
    }

    pub(crate) fn paths(&self) -> impl Iterator<Item = PathBuf> {
        self.folders.iter().flat_map(|(folder, names)| names.keys().map(|name| folder.join(name)))
    }

    /// Brings the entries, the copies and their index up to date. After an error, the tracker is of
    /// no use.
    pub(crate) fn look(&mut self, copies: &mut Copies, care: Care) -> io::Result<Earlier> {
        let mut look = Look::default();
        if self.has_looked() {
            let trusted = self.trusted.iter().filter(|_| care == Care::Exact).cloned();
            for path in trusted.collect::<Vec<_>>() {
                self.examine(Suspect { path, is_replaced: true }, &mut look);
            }
            for suspect in self.suspects() {
                self.examine(suspect, &mut look);
            }
        } else {
            self.root.read_dir()?;
            look.unlisted[0].push_back(PathBuf::new());
        }
        while let Some(folder) = look.unlisted.iter_mut().find_map(VecDeque::pop_front) {
            self.list(&folder, &mut look);
            if self.budget.source_entries > MAX_SOURCE_ENTRIES {
                let why = format!("it has over {MAX_SOURCE_ENTRIES} files that are not ignored");
                return Err(io::Error::other(why));
            }
        }
        self.copy_files(&mut look, copies, care)?;
        self.budget.is_doubled = true;

        let mut lines = Vec::new();
        for path in look.earlier.keys() {
            let now = self.entry(path);
            let stamp = now.filter(|now| now.is_settled).map(|now| now.stamp);
            let line: IndexLine = (Name::of(path), entry::stored(now), stamp);
            push_line(&mut lines, &line)?;
        }
        copies.add_to_index(&lines)?;
        Ok(look.earlier)
    }

    /// The paths that may have changed, each folder before what is in it.
    fn suspects(&mut self) -> BTreeSet<Suspect> {
        if let Some(mut suspects) = self.watcher.as_mut().and_then(Watcher::suspects) {
            let linked = self.linked.iter().cloned();
            suspects.extend(linked.map(|path| Suspect { path, is_replaced: false }));
            return suspects;
        }
        self.watcher = None;
        // Watch before the scan, so that no change falls between the two.
        if self.may_watch && self.stats > WATCH_AFTER_STATS {
            let watches_all = |watcher: &mut Watcher| {
                self.folders.keys().all(|folder| watcher.add(&self.root, folder))
            };
            self.watcher = Watcher::start().take_if(watches_all);
            self.may_watch = self.watcher.is_some();
        }
        self.stats += self.budget.source_entries + self.budget.ignored_entries;
        let folders: Vec<_> = self.folders.iter().collect();
        let found =
            on_all_cores(&folders, || (), |(), (folder, known)| scan(&self.root, folder, known));
        found.into_iter().flatten().map(|path| Suspect { path, is_replaced: false }).collect()
    }

    fn examine(&mut self, Suspect { path, is_replaced }: Suspect, look: &mut Look) {
        if !path.parent().is_some_and(|folder| self.folders.contains_key(folder)) {
            return;
        }
        let (whole, now) = (self.root.join(&path), entry::now());
        let metadata = whole.symlink_metadata().ok();
        let known = self.entry(&path);
        let is_replaced = is_replaced
            && known.is_some_and(|known| known.is_folder() || self.trusted.contains(&path));
        if !is_replaced
            && known.zip(metadata.as_ref()).is_some_and(|(known, now)| known.is_still(now))
        {
            return;
        }
        self.remove(&path, look);
        if let Some(entry) = metadata.and_then(|metadata| Entry::new(&whole, &metadata, now)) {
            self.add(path, entry, look);
        }
    }

    /// Takes `path` out, with all that is under it.
    fn remove(&mut self, path: &Path, look: &mut Look) {
        let mut pending = vec![path.to_owned()];
        let mut emptied = Vec::new();
        while let Some(path) = pending.pop() {
            if let Some(inside) = self.folders.get(&path) {
                pending.extend(inside.keys().map(|name| path.join(name)));
                emptied.push(path.clone());
            }
            let folder = path.parent().and_then(|folder| self.folders.get_mut(folder));
            let taken = folder.zip(path.file_name()).and_then(|(folder, name)| folder.remove(name));
            if let Some(entry) = taken.as_ref().or(look.files.remove(&path).as_ref()) {
                *self.budget.entries_of(entry.is_ignored) -= 1;
                if entry.content().is_some() {
                    self.budget.give_back(entry.stamp.size, entry.is_ignored);
                }
            }
            self.uncopied.remove(&path);
            self.linked.remove(&path);
            self.trusted.remove(&path);
            if taken.is_some() {
                look.earlier.entry(path).or_insert(taken);
            }
        }
        for folder in emptied {
            self.folders.remove(&folder);
        }
    }

    fn add(&mut self, path: PathBuf, mut entry: Entry, look: &mut Look) {
        let earlier = look.earlier.entry(path.clone()).or_insert(None).as_ref();
        let is_in_ignored =
            path.parent().and_then(|folder| self.entry(folder)).is_some_and(|up| up.is_ignored);
        entry.is_ignored = match earlier {
            Some(earlier) => earlier.is_ignored,
            None if is_in_ignored => true,
            None => {
                let ignores = look.ignores.get_or_insert_with(|| Ignores::of(&self.root));
                ignores.covers(&path, entry.is_folder())
            }
        };
        *self.budget.entries_of(entry.is_ignored) += 1;
        if entry.is_file() {
            look.files.insert(path, entry);
            return;
        }
        if entry.is_folder() {
            // A folder that has been followed stays so. Otherwise a command could make it look like
            // a cache, and then empty it off the record.
            let was_followed = matches!(earlier, Some(Entry { kind: Kind::Folder { .. }, stamp, .. }) if stamp.inode == entry.stamp.inode);
            if path.ends_with(".git") {
                entry.kind = Kind::Sealed(Seal::History);
            } else if self.own.store.as_ref() == Some(&path)
                || (!was_followed && self.is_exempt(&path, &mut look.tracked))
            {
                entry.kind = Kind::Sealed(Seal::Rebuilt);
            } else {
                look.unlisted[usize::from(entry.is_ignored)].push_back(path.clone());
            }
        }
        self.put(&path, entry);
    }

    fn is_exempt(&self, folder: &Path, tracked: &mut Option<Tracked>) -> bool {
        let whole = self.root.join(folder);
        is_rebuilt(&whole)
            && !tracked.get_or_insert_with(|| Tracked::of(&self.root)).has_file_in(&whole)
    }

    fn put(&mut self, path: &Path, entry: Entry) {
        if entry.is_uncopied() {
            self.uncopied.insert(path.to_owned());
        }
        if entry.content().is_some_and(Content::is_trusted) {
            self.trusted.insert(path.to_owned());
        }
        if entry.has_hard_links() {
            self.linked.insert(path.to_owned());
        }
        let folder = path.parent().and_then(|folder| self.folders.get_mut(folder));
        if let Some((folder, name)) = folder.zip(path.file_name()) {
            folder.insert(name.to_owned(), entry);
        }
    }

    fn list(&mut self, folder: &Path, look: &mut Look) {
        let own = self.entry(folder).cloned();
        let is_gone = folder.parent().is_some()
            && !matches!(own, Some(Entry { kind: Kind::Folder { .. }, .. }));
        if is_gone || self.folders.contains_key(folder) {
            return;
        }
        if self.watcher.take_if(|watcher| !watcher.add(&self.root, folder)).is_some() {
            self.may_watch = false;
        }
        let is_ignored = own.as_ref().is_some_and(|own| own.is_ignored);
        let room = if is_ignored { self.budget.room_for_ignored() } else { MAX_SOURCE_ENTRIES };
        let now = entry::now();
        let found = fs::read_dir(self.root.join(folder))
            .map(|all| all.flatten().take(room + 1).collect::<Vec<_>>());
        match (found, own) {
            (Ok(found), _) if found.len() <= room || !is_ignored => {
                self.folders.insert(folder.to_owned(), Listing::with_capacity(found.len()));
                for item in found {
                    let metadata = item.metadata().ok();
                    if let Some(entry) = metadata.and_then(|it| Entry::new(&item.path(), &it, now))
                    {
                        self.add(folder.join(item.file_name()), entry, look);
                    }
                }
            }
            (_, Some(own)) => self.put(folder, Entry { kind: Kind::Sealed(Seal::Unlisted), ..own }),
            (_, None) => {}
        }
    }

    /// Copies the new and changed files, as far as the limits allow: first those that had a copy,
    /// and then the smallest.
    fn copy_files(&mut self, look: &mut Look, copies: &Copies, care: Care) -> io::Result<()> {
        let earlier = &look.earlier;
        let earlier_content = |path: &Path| earlier.get(path)?.as_ref()?.content();
        // A file that was only moved stays uncopied, so that the move can be recognised.
        let were_uncopied = earlier.values().flatten().filter(|entry| entry.is_uncopied());
        let were_uncopied: HashSet<_> = were_uncopied.filter_map(Entry::identity).collect();
        let mut files: Vec<_> = look.files.drain().collect();
        files.sort_by_cached_key(|(path, file)| (earlier_content(path).is_none(), file.stamp.size));
        let (wanted, left): (Vec<_>, Vec<_>) = files.into_iter().partition(|(path, file)| {
            !self.own.outputs.contains(path)
                && !file.identity().is_some_and(|identity| were_uncopied.contains(&identity))
                && self.budget.try_take(file.stamp.size, file.is_ignored)
        });
        let contents = on_all_cores(
            &wanted,
            || copies.copier(care),
            |copier, (path, file)| match earlier.get(path).and_then(Option::as_ref) {
                Some(known)
                    if known.is_settled
                        && known.stamp == file.stamp
                        && !known.content().is_some_and(Content::is_trusted) =>
                {
                    Ok(known.content().cloned())
                }
                _ => copier.copy(&self.root.join(path), file.stamp.size, earlier_content(path)),
            },
        );
        for ((path, mut file), content) in wanted.into_iter().zip(contents) {
            file.set_content(content?);
            if file.is_uncopied() {
                self.budget.give_back(file.stamp.size, file.is_ignored);
            }
            self.put(&path, file);
        }
        for (path, file) in left {
            self.put(&path, file);
        }
        Ok(())
    }
}

/// The paths in `folder` that are not as they are `known`.
fn scan(root: &Path, folder: &Path, known: &Listing) -> Vec<PathBuf> {
    let (mut suspects, mut seen) = (Vec::new(), 0);
    let list = || fs::read_dir(root.join(folder)).into_iter().flatten().flatten();
    for item in list() {
        let (name, metadata) = (item.file_name(), item.metadata());
        let entry = known.get(&name);
        seen += usize::from(entry.is_some());
        let is_unchanged = metadata.is_ok_and(|now| match entry {
            Some(entry) => entry.is_still(&now),
            None => is_placeholder(&now),
        });
        if !is_unchanged {
            suspects.push(folder.join(name));
        }
    }
    if seen < known.len() {
        let present: HashSet<_> = list().map(|item: DirEntry| item.file_name()).collect();
        let gone = known.keys().filter(|name| !present.contains(*name));
        suspects.extend(gone.map(|name| folder.join(name)));
    }
    suspects
}

/// The result of `work` for each item, in their order. Each thread has a state of its own.
fn on_all_cores<T: Sync, S, R: Send>(
    items: &[T],
    state: impl Fn() -> S + Sync,
    work: impl Fn(&mut S, &T) -> R + Sync,
) -> Vec<R> {
    if items.is_empty() {
        return Vec::new();
    }
    let next = AtomicUsize::new(0);
    let take_turns = || {
        let mut state = state();
        let places = std::iter::repeat_with(|| next.fetch_add(1, Ordering::Relaxed));
        let taken = places.map_while(|place| Some((place, items.get(place)?)));
        taken.map(|(place, item)| (place, work(&mut state, item))).collect::<Vec<_>>()
    };
    let mut threads = items.len().div_ceil(ITEMS_A_THREAD);
    if threads > 1 {
        threads = threads.min(thread::available_parallelism().map_or(1, usize::from));
    }
    let mut results = thread::scope(|scope| {
        // A thread that cannot be started leaves its share to the others.
        let start = |_| thread::Builder::new().spawn_scoped(scope, take_turns);
        let others: Vec<_> = (1..threads).flat_map(start).collect();
        let mut results = take_turns();
        for other in others {
            results.extend(other.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)));
        }
        results
    });
    results.sort_unstable_by_key(|&(place, _)| place);
    results.into_iter().map(|(_, result)| result).collect()
}

#[cfg(test)]
#[cfg(unix)]
mod tests {
    use std::collections::BTreeMap;

    use super::*;
    use crate::Version;

    /// Every path that the tracker has, with its content if it is a file.
    fn contents(tracker: &Tracker, copies: &Copies) -> BTreeMap<PathBuf, Option<Vec<u8>>> {
        let content = |path: &Path| {
            tracker.entry(path).unwrap().content().map(|it| copies.pack.get(it.span()).unwrap())
        };
        tracker.paths().map(|path| (path.clone(), content(&path))).collect()
    }

    fn on_disk(root: &Path) -> BTreeMap<PathBuf, Option<Vec<u8>>> {
        let all = ignore::WalkBuilder::new(root).standard_filters(false).build().skip(1);
        let paths = all.map(|item| item.unwrap().path().strip_prefix(root).unwrap().to_owned());
        let content = |path: &Path| match Version::on_disk(root, path) {
            Version::File { content, .. } => Some(content),
            _ => None,
        };
        paths.map(|path| (path.clone(), content(&path))).collect()
    }

    #[test]
    fn scanning_and_watching_both_follow_random_changes() {
        for seed in 0..20 {
            let (top, mut random) = (tempfile::tempdir().unwrap(), fastrand::Rng::with_seed(seed));
            let root = top.path().join("folder");
            fs::create_dir(&root).unwrap();
            let mut copies = Copies::create(&top.path().join("copies")).unwrap();
            let mut tracker = Tracker::new(&root, OwnPaths::default());
            tracker.stats = if seed % 2 == 0 { 0 } else { usize::MAX / 2 };
            for _ in 0..30 {
                for _ in 0..random.usize(1..8) {
                    let mut path = || {
                        let depth = random.usize(1..4);
                        (0..depth)
                            .fold(root.clone(), |up, _| up.join(random.char('a'..='c').to_string()))
                    };
                    let (one, other) = (path(), path());
                    let grown = [fs::read(&one).unwrap_or_default(), vec![b'+']].concat();
                    // Many of these fail, which is as good a test as any.
                    let _ = match random.u8(..7) {
                        0 => fs::create_dir_all(one),
                        1 => fs::write(one, [random.u8(..)]),
                        2 => fs::write(one, grown),
                        3 => fs::rename(one, other),
                        4 => fs::remove_dir_all(&one).and_then(|()| fs::create_dir(&one)),
                        5 => fs::remove_dir_all(one),
                        _ => fs::remove_file(one),
                    };
                }
                let before = contents(&tracker, &copies);
                let earlier = tracker.look(&mut copies, Care::Exact).unwrap();
                let after = contents(&tracker, &copies);
                assert_eq!(after, on_disk(&root), "seed {seed}");
                for path in before.keys().chain(after.keys()) {
                    let is_reported = earlier.contains_key(path);
                    assert!(before.get(path) == after.get(path) || is_reported, "seed {seed}");
                }
                assert_eq!(tracker.budget.source_entries, after.len(), "seed {seed}");
            }
        }
    }
}
