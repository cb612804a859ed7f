//! Replaces a file's content, and keeps its permissions, owner and links.

use std::{
    io::{self, Write},
    path::Path,
};

use cap_std::fs::Metadata;
use cap_tempfile::TempFile;

use crate::root::{Inside, Root};

/// Writes a temporary file and renames it, so that a crash leaves either the old content or the
/// new. A file is written `in_place` if asked, or if a rename would break its hard links or change its owner.
pub(super) fn replace(root: &Root, file: &Inside, bytes: &[u8], in_place: bool) -> io::Result<()> {
    let name = file.as_path().file_name().ok_or(io::ErrorKind::IsADirectory)?;
    let folder = root.make_folder(file.relative().parent().unwrap_or(Path::new("")))?;
    let old = folder.symlink_metadata(name).ok().filter(Metadata::is_file);
    if old.as_ref().is_some_and(|old| old.permissions().readonly()) {
        return Err(io::Error::other("it is read-only"));
    }
    let mut temporary = TempFile::new(&folder)?;
    if let Some(old) = old {
        if in_place || !can_stand_in(&temporary, &old) {
            return llm_do_worktree::overwrite(
                &mut root.open_resolved(file.as_path(), true)?,
                bytes,
            );
        }
        temporary.as_file().set_permissions(old.permissions())?;
    }
    temporary.write_all(bytes)?;
    temporary.replace(name)
}

#[cfg(unix)]
fn can_stand_in(new: &TempFile<'_>, old: &Metadata) -> bool {
    use cap_std::fs::MetadataExt;
    let is_alike =
        new.as_file().metadata().is_ok_and(|new| (new.uid(), new.gid()) == (old.uid(), old.gid()));
    let give =
        || std::os::unix::fs::fchown(new.as_file(), Some(old.uid()), Some(old.gid())).is_ok();
    old.nlink() == 1 && (is_alike || give())
}

#[cfg(not(unix))]
fn can_stand_in(_: &TempFile<'_>, _: &Metadata) -> bool {
    true
}
