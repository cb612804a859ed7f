//! What the calls of other runs are doing to files at the same time, in this process or another.
//!
//! Every call that may change a file says so in one shared file of lines. A process holds a shared
//! lock on it while a call of its own is executing, and whoever finds it unlocked empties it.

use std::{
    collections::{HashMap, HashSet},
    fs::File,
    io::{self, Read, Seek, Write},
    path::{Path, PathBuf},
};

use serde::{Deserialize, Serialize};

use crate::{
    entry::{self, is_before},
    format::{Name, push_line, whole_lines},
    platform,
};

const FILE_NAME: &str = "calls.jsonl";

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Line {
    /// A call may change any file under `root`.
    Began {
        call: u64,
        run: u64,
        at: u64,
        root: Name,
    },
    /// A call changes these files, which have absolute paths, and no others.
    Claimed {
        call: u64,
        paths: Vec<Name>,
    },
    Ended {
        call: u64,
        at: u64,
    },
}

struct Call {
    run: u64,
    root: PathBuf,
    began_at: u64,
    ended_at: Option<u64>,
    /// `None` while it may change any file.
    claimed: Option<HashSet<PathBuf>>,
}

/// Whether another run has made a change.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Blame {
    No,
    Perhaps,
    Yes,
}

pub(crate) struct Neighbours {
    file: File,
    /// What has been read of a line that is still being written.
    unread: Vec<u8>,
    calls: HashMap<u64, Call>,
    /// The calls of this process that are executing, and when each began.
    own: HashMap<u64, u64>,
}

impl Neighbours {
    pub(crate) fn open(folder: &Path) -> io::Result<Self> {
        platform::make_private_folder(folder)?;
        let file =
            File::options().read(true).append(true).create(true).open(folder.join(FILE_NAME))?;
        Ok(Self { file, unread: Vec::new(), calls: HashMap::new(), own: HashMap::new() })
    }

    /// Announces a call, and returns its number. With `claimed`, it changes no other files.
    pub(crate) fn begin(
        &mut self,
        run: u64,
        root: &Path,
        claimed: Option<&[PathBuf]>,
    ) -> io::Result<u64> {
        if self.own.is_empty() {
            if cfg!(unix) && self.file.try_lock().is_ok() {
                self.file.set_len(0)?;
            }
            platform::mark_in_use(&self.file)?;
            self.file.rewind()?;
            self.unread.clear();
            self.calls.clear();
        }
        let (call, at) = (fastrand::u64(..), entry::now());
        self.own.insert(call, at);
        let claim = claimed.map(|paths| claim(call, root, paths));
        let began = Line::Began { call, run, at, root: Name::of(root) };
        self.write([began].into_iter().chain(claim)).inspect_err(|_| self.forget(call))?;
        Ok(call)
    }

    /// Says that `call` has changed `paths` under `root`, and none that it has not claimed.
    pub(crate) fn claim(&mut self, call: u64, root: &Path, paths: &[PathBuf]) -> io::Result<()> {
        self.write([claim(call, root, paths)])
    }

    pub(crate) fn end(&mut self, call: u64) -> io::Result<()> {
        let written = self.write([Line::Ended { call, at: entry::now() }]);
        self.forget(call);
        written
    }

    fn forget(&mut self, call: u64) {
        self.own.remove(&call);
        match self.own.values().min() {
            Some(&first) => self.calls.retain(|_, call| call.ended_at.is_none_or(|at| at >= first)),
            None => drop(self.file.unlock()),
        }
    }

    fn write(&mut self, lines: impl IntoIterator<Item = Line>) -> io::Result<()> {
        let mut bytes = Vec::new();
        lines.into_iter().try_for_each(|line| push_line(&mut bytes, &line))?;
        // Appending moves the position that reading goes on from.
        let position = self.file.stream_position()?;
        let written = self.file.write_all(&bytes);
        self.file.seek(io::SeekFrom::Start(position))?;
        written
    }

    /// Reads the lines that have been added.
    pub(crate) fn catch_up(&mut self) -> io::Result<()> {
        self.file.read_to_end(&mut self.unread)?;
        let mut taken = 0;
        for line in whole_lines(&self.unread) {
            taken += line.len();
            match serde_json::from_slice(line) {
                Ok(Line::Began { call, run, at, root }) => {
                    let root = root.into_path();
                    let began = Call { run, root, began_at: at, ended_at: None, claimed: None };
                    self.calls.insert(call, began);
                }
                Ok(Line::Claimed { call, paths }) if let Some(call) = self.calls.get_mut(&call) => {
                    let claimed = call.claimed.get_or_insert_default();
                    claimed.extend(paths.into_iter().map(Name::into_path));
                }
                Ok(Line::Ended { call, at }) if let Some(call) = self.calls.get_mut(&call) => {
                    call.ended_at = Some(at);
                }
                // A full disk has torn it, or its call ended long ago.
                Ok(_) | Err(_) => {}
            }
        }
        self.unread.drain(..taken);
        Ok(())
    }

    /// Whether a call of another run than `run` has changed the absolute `path` after `since`.
    /// `changed_at` is the file's time of change, if it still exists.
    pub(crate) fn blame(
        &self,
        run: u64,
        path: &Path,
        since: u64,
        changed_at: Option<u64>,
    ) -> Blame {
        let of = |call: &Call| {
            let ended_at = call.ended_at.unwrap_or(u64::MAX);
            match &call.claimed {
                _ if call.run == run || ended_at < since => Blame::No,
                Some(claimed) if claimed.contains(path) => Blame::Yes,
                Some(_) => Blame::No,
                None if !path.starts_with(&call.root) => Blame::No,
                // A later change hides an earlier one, so only a call that began later is cleared.
                None if changed_at.is_some_and(|at| is_before(at, call.began_at)) => Blame::No,
                None => Blame::Perhaps,
            }
        };
        self.calls.values().map(of).max().unwrap_or(Blame::No)
    }
}

fn claim(call: u64, root: &Path, paths: &[PathBuf]) -> Line {
    Line::Claimed { call, paths: paths.iter().map(|path| Name::of(&root.join(path))).collect() }
}

#[cfg(test)]
#[cfg(unix)]
mod tests {
    use super::*;

    #[test]
    fn another_process_is_blamed_for_what_it_claims_or_may_have_changed() {
        let (folder, root) = (tempfile::tempdir().unwrap(), Path::new("/folder"));
        let [mut ours, mut theirs] = [(); 2].map(|()| Neighbours::open(folder.path()).unwrap());
        let earlier = theirs.begin(2, root, None).unwrap();
        theirs.end(earlier).unwrap();
        let since = entry::now();
        ours.begin(1, root, None).unwrap();
        let edit = theirs.begin(2, root, Some(&["a".into()])).unwrap();
        theirs.end(edit).unwrap();
        let mut blame = |path: &str, changed_at| {
            ours.catch_up().unwrap();
            ours.blame(1, Path::new(path), since, changed_at)
        };
        assert_eq!([blame("/folder/a", None), blame("/folder/b", None)], [Blame::Yes, Blame::No]);

        theirs.begin(2, root, None).unwrap();
        assert_eq!(blame("/folder/b", None), Blame::Perhaps);
        assert_eq!(blame("/folder/b", Some(since - 5_000_000_000)), Blame::No);
        assert_eq!(blame("/elsewhere/b", None), Blame::No);
    }
}
