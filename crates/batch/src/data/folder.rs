//! A folder, each of whose files is a row with the columns `path` and `input`.

use std::{
    fs, io,
    path::{Path, PathBuf},
};

use llm_do_host::{
    project::{events::AttachmentData, tools::FileAttachments},
    worktree::text,
};
use serde_json::Map;

use super::{
    row::{Kind, Row},
    sink::{Halt, Sink},
};

/// What Windows leaves in a folder.
const CLUTTER: [&str; 2] = ["Thumbs.db", "desktop.ini"];

/// How the files of a folder are read.
pub struct FolderFiles {
    /// It keeps their secrets from the model.
    pub source: FileAttachments,
    /// A file that is no row, such as the output.
    pub left_out: Option<PathBuf>,
}

pub(super) fn read(root: &Path, files: &FolderFiles, sink: &mut Sink<'_>) -> Result<(), Halt> {
    let root = root.canonicalize()?;
    let mut pending = vec![root.clone()];
    while let Some(path) = pending.pop() {
        let name = path.strip_prefix(&root)?.to_string_lossy().into_owned();
        if path.is_file() && files.left_out.as_ref() != Some(&path) {
            match row_of(&path, &name, &files.source) {
                Ok(row) => sink.row(row)?,
                Err(error) => sink.fault(&name, &error.to_string())?,
            }
        } else if path.is_dir() && !path.is_symlink() {
            let listed = fs::read_dir(&path).and_then(Iterator::collect::<io::Result<Vec<_>>>);
            let listed = listed.map_err(|error| Halt::Fault(format!("{name}: {error}")))?;
            let mut names: Vec<_> = listed.iter().map(fs::DirEntry::file_name).collect();
            names.retain(|name| {
                !name.as_encoded_bytes().starts_with(b".")
                    && !CLUTTER.iter().any(|other| name == other)
            });
            names.sort_unstable();
            pending.extend(names.iter().rev().map(|name| path.join(name)));
        }
    }
    Ok(())
}

fn row_of(path: &Path, name: &str, source: &FileAttachments) -> io::Result<Row> {
    let file = source.read(path, name).map_err(|error| io::Error::other(error.to_string()))?;
    let (input, kind) = match file.data {
        AttachmentData::Text(content) => (text::unix_lines(content.trim_end().into()), Kind::Text),
        AttachmentData::Base64(_) => (String::new(), Kind::Attachment(path.into())),
    };
    let cells = Map::from_iter([("path".into(), name.into()), ("input".into(), input.into())]);
    Ok(Row { place: name.into(), cells, kind })
}
