//! Restores one path.

use std::{
    fs::{self, File},
    io::{self, Write},
    path::{Path, PathBuf},
};

use crate::{
    FolderLock, Version,
    entry::Entry,
    format::{ASIDE, Identity, Stored},
    overwrite, platform,
    record::Side,
    version::has_real_parents,
};

/// The owner's right to list a folder and to change what is in it.
const OPEN_TO_OWNER: u32 = 0o700;

pub(super) struct Step<'a> {
    /// The record's folder.
    pub(super) record: &'a Path,
    pub(super) root: &'a Path,
    pub(super) path: &'a Path,
    pub(super) from: &'a Side,
    pub(super) to: &'a Side,
    /// Where `to` is now, if it has no copy and the run only moved it.
    pub(super) source: Option<&'a Path>,
    /// `from` is the source of another step.
    pub(super) is_moved_away: bool,
    /// The run changed the file earlier too, and something else did in between.
    pub(super) is_partial: bool,
}

pub(super) enum Outcome {
    Restored,
    NothingToDo,
    ChangedSince,
}

#[derive(PartialEq)]
enum Found {
    /// The path has `from`.
    Pending,
    /// The path has `to`.
    Done,
    Other,
}

impl Step<'_> {
    pub(super) fn removes(&self) -> bool {
        self.to.stored == Stored::Absent
    }

    pub(super) fn makes_folder(&self) -> bool {
        matches!(self.to.stored, Stored::Folder { .. })
    }

    pub(super) fn replaces_folder(&self) -> bool {
        matches!(self.from.stored, Stored::Folder { .. }) && !self.makes_folder()
    }

    pub(super) fn is_pending(&self) -> bool {
        self.found().is_ok_and(|found| found == Found::Pending)
    }

    pub(super) fn has_changed_since(&self) -> bool {
        self.found().is_ok_and(|found| found == Found::Other)
    }

    /// Whether the user had something here that is neither on record nor anywhere else.
    pub(super) fn is_out_of_reach(&self) -> bool {
        self.to.stored.is_opaque()
            && !self.to.is_rebuilt()
            && self.place_of_wanted().is_none()
            && !is_at(self.to, &self.root.join(self.path))
    }

    fn found(&self) -> io::Result<Found> {
        let whole = self.root.join(self.path);
        let now = Version::on_disk(self.root, self.path);
        let has = |side: &Side| -> io::Result<bool> {
            Ok(if side.stored.is_opaque() {
                is_at(side, &whole)
            } else {
                side.load(&whole)? == now
            })
        };
        // What has no copy is moved away before its place is filled, so the place may be empty.
        let is_vacated = self.from.stored.is_opaque() && now == Version::Absent;
        // An earlier attempt may have made the folder, and not yet have set its mode.
        let is_half_made = self.from.stored == Stored::Absent
            && self.makes_folder()
            && matches!(now, Version::Folder { .. });
        Ok(if has(self.to)? || is_half_made {
            Found::Done
        } else if (is_vacated || has(self.from)?) && has_real_parents(self.root, self.path) {
            Found::Pending
        } else {
            Found::Other
        })
    }

    /// Where `to` can be moved from, if it has no copy.
    fn place_of_wanted(&self) -> Option<PathBuf> {
        let place = match (self.source, &self.to.stored) {
            (Some(source), _) if has_real_parents(self.root, source) => self.root.join(source),
            (None, Stored::Uncopied(identity)) => self.aside(identity),
            _ => return None,
        };
        is_at(self.to, &place).then_some(place)
    }

    fn aside(&self, Identity { inode, size, modified_at }: &Identity) -> PathBuf {
        self.record.join(ASIDE).join(format!("{inode}-{size}-{modified_at}"))
    }

    pub(super) fn apply(&self) -> io::Result<Outcome> {
        let whole = self.root.join(self.path);
        let _lock = FolderLock::for_file(&whole)?;
        match self.found()? {
            Found::Done => return Ok(Outcome::NothingToDo),
            Found::Other => return Ok(Outcome::ChangedSince),
            Found::Pending => {}
        }
        let place = self.place_of_wanted();
        if self.to.stored.is_opaque() && place.is_none() {
            return Ok(Outcome::NothingToDo);
        }
        if is_at(self.from, &whole) {
            match &self.from.stored {
                // The place that it came from is taken.
                _ if self.is_moved_away => return Ok(Outcome::NothingToDo),
                Stored::Uncopied(identity) => move_file(&whole, &self.aside(identity))?,
                _ => return Ok(Outcome::NothingToDo),
            }
        }
        let done = match place {
            Some(place) => move_file(&place, &whole),
            None => {
                replace(&whole, &Version::on_disk(self.root, self.path), &self.to.load(&whole)?)
            }
        };
        match done {
            // It holds rebuilt files, or files that were left alone and are named themselves.
            Err(error) if self.removes() && error.kind() == io::ErrorKind::DirectoryNotEmpty => {
                Ok(Outcome::NothingToDo)
            }
            done => done.map(|()| Outcome::Restored),
        }
    }

    /// A folder stays open to its owner until its files are back. This gives it its own mode.
    pub(super) fn set_folder_mode(&self) -> io::Result<()> {
        match (&self.to.stored, Version::on_disk(self.root, self.path)) {
            (&Stored::Folder { mode }, Version::Folder { mode: now })
                if now != mode && now == mode | OPEN_TO_OWNER =>
            {
                platform::set_mode(&self.root.join(self.path), mode)
            }
            _ => Ok(()),
        }
    }
}

/// Whether `side`, which has no copy, is what is at `path`.
fn is_at(side: &Side, path: &Path) -> bool {
    let Some(now) = Entry::at(path) else { return false };
    match side.stored {
        // A move between two disks changes the inode.
        Stored::Uncopied(Identity { size, modified_at, .. }) => {
            now.identity().is_some_and(|now| (now.size, now.modified_at) == (size, modified_at))
        }
        Stored::Sealed { inode, .. } => now.is_folder() && now.stamp.inode == inode,
        _ => false,
    }
}

fn move_file(from: &Path, to: &Path) -> io::Result<()> {
    let folder = to.parent().ok_or(io::ErrorKind::NotFound)?;
    fs::create_dir_all(folder)?;
    match fs::rename(from, to) {
        Err(error) if error.kind() == io::ErrorKind::CrossesDevices => {
            let (mut source, mut copy) =
                (File::open(from)?, tempfile::NamedTempFile::new_in(folder)?);
            let metadata = source.metadata()?;
            io::copy(&mut source, copy.as_file_mut())?;
            copy.as_file().set_modified(metadata.modified()?)?;
            platform::try_to_own_like(copy.path(), &metadata);
            copy.as_file().set_permissions(metadata.permissions())?;
            copy.persist(to).map_err(|failure| failure.error)?;
            fs::remove_file(from)
        }
        moved => moved,
    }
}

fn replace(path: &Path, now: &Version, wanted: &Version) -> io::Result<()> {
    let folder = path.parent().ok_or(io::ErrorKind::NotFound)?;
    if *wanted != Version::Absent {
        fs::create_dir_all(folder)?;
    }
    let owner = path.symlink_metadata().or_else(|_| folder.metadata())?;
    let clear = || match now {
        Version::Absent => Ok(()),
        Version::Folder { .. } => fs::remove_dir(path),
        _ => fs::remove_file(path),
    };
    match wanted {
        Version::Unknown => Err(io::Error::other("its content is not on record")),
        Version::Absent => clear(),
        Version::Link(target) => clear().and_then(|()| platform::make_link(target, path)),
        Version::Folder { mode } => {
            if !matches!(now, Version::Folder { .. }) {
                clear()?;
                fs::create_dir_all(path)?;
                platform::try_to_own_like(path, &owner);
            }
            platform::set_mode(path, mode | OPEN_TO_OWNER)
        }
        // Write in place, since a rename would break the file's hard links.
        Version::File { content, mode, has_hard_links: true }
            if matches!(now, Version::File { has_hard_links: true, .. }) =>
        {
            overwrite(&mut File::options().read(true).write(true).open(path)?, content)?;
            platform::set_mode(path, *mode)
        }
        Version::File { content, mode, .. } => {
            let mut file = tempfile::NamedTempFile::new_in(folder)?;
            file.as_file_mut().write_all(content)?;
            platform::try_to_own_like(file.path(), &owner);
            platform::set_mode(file.path(), *mode)?;
            if matches!(now, Version::Folder { .. }) {
                clear()?;
            }
            file.persist(path).map(drop).map_err(|failure| failure.error)
        }
    }
}
