//! A folder, each of whose files is a row with the columns `path` and `input`.

use std::{
    ffi::OsStr,
    fs, io,
    path::{Path, PathBuf},
};

use llm_do_host::{
    project::{events::AttachmentData, tools::FileAttachments},
    worktree::text,
};

use super::{
    row::{Kind, Place, Row},
    sink::{Halt, Sink},
};

/// How the files of a folder are read.
pub struct FolderFiles {
    /// It keeps their secrets from the model.
    pub source: FileAttachments,
    /// A file that is no row, such as the output.
    pub left_out: Option<PathBuf>,
}

pub(super) fn read(root: &Path, files: &FolderFiles, sink: &mut Sink<'_>) -> Result<(), Halt> {
    let mut row = Row::new(Kind::Text, vec!["path".into(), "input".into()]);
    let mut pending = vec![root.to_owned()];
    while let Some(path) = pending.pop() {
        let name = path.strip_prefix(root)?.to_string_lossy().into_owned();
        let is_broken_link = path.is_symlink() && !path.exists();
        if (path.is_file() || is_broken_link) && files.left_out.as_ref() != Some(&path) {
            let (input, kind) = content_of(&path, &name, &files.source);
            row.values = vec![name.as_str().into(), input.into()];
            (row.kind, row.place) = (kind, Place::File(name));
            sink.row(&mut row)?;
        } else if path.is_dir() && !path.is_symlink() {
            let listed = fs::read_dir(&path).and_then(Iterator::collect::<io::Result<Vec<_>>>);
            let listed = listed.map_err(|error| Halt::Fault(format!("{name}: {error}")))?;
            let mut names: Vec<_> = listed.iter().map(fs::DirEntry::file_name).collect();
            names.retain(|name| !is_clutter(name));
            names.sort_unstable();
            pending.extend(names.iter().rev().map(|name| path.join(name)));
        }
    }
    Ok(())
}

/// A hidden file, the lock of a document that Word has open, or what Windows leaves in a folder.
fn is_clutter(name: &OsStr) -> bool {
    let bytes = name.as_encoded_bytes();
    bytes.starts_with(b".")
        || bytes.starts_with(b"~$")
        || name == "Thumbs.db"
        || name == "desktop.ini"
}

fn content_of(path: &Path, name: &str, source: &FileAttachments) -> (String, Kind) {
    match source.read(path, name).map(|file| file.data) {
        Ok(AttachmentData::Text(content)) => {
            (text::unix_lines(content.trim_end().into()), Kind::Text)
        }
        Ok(AttachmentData::Base64(_)) => (String::new(), Kind::Attachment(path.into())),
        Err(error) => (
            String::new(),
            Kind::Unreadable(error.to_string().replacen("cannot attach", "cannot read", 1)),
        ),
    }
}
