//! A recorded change as the parts of a patch that `git apply` takes.

use std::{io, path::Path};

use crate::{FileChange, Record, Version};

/// What a patch can say about one changed path.
pub enum Patch {
    /// Git would see no change.
    Empty,
    /// A version is too large, or is not UTF-8 text. Git would refuse a whole patch that had it.
    NotText,
    /// The parts, in the order in which they apply.
    Parts(Vec<PatchPart>),
}

/// A header, and the two texts whose differences follow it.
pub struct PatchPart {
    /// The lines from `diff --git` up to the first hunk.
    pub header: String,
    /// The text before the change.
    pub old: String,
    /// The text after the change.
    pub new: String,
}

impl Record {
    /// The patch for one of its changes.
    ///
    /// # Errors
    ///
    /// A stored version cannot be read.
    pub fn patch(&self, change: &FileChange) -> io::Result<Patch> {
        let mut parts = Vec::new();
        for [old, new] in self.versions(change)?.iter().filter(|[old, new]| old != new) {
            match parts_between(&change.path, old, new) {
                Some(more) => parts.extend(more),
                None => return Ok(Patch::NotText),
            }
        }
        Ok(if parts.is_empty() { Patch::Empty } else { Patch::Parts(parts) })
    }
}

/// A version's mode in git, or `None` if git has nothing there. Folders are not in a patch.
fn git_mode(version: &Version) -> Option<&'static str> {
    match version {
        Version::File { mode, .. } if mode & 0o100 != 0 => Some("100755"),
        Version::File { .. } | Version::Unknown => Some("100644"),
        Version::Link(_) => Some("120000"),
        Version::Absent | Version::Folder { .. } => None,
    }
}

/// `None` if either version is not text.
fn parts_between(path: &Path, old: &Version, new: &Version) -> Option<Vec<PatchPart>> {
    let is_link = |version: &Version| matches!(version, Version::Link(_));
    let modes = match (git_mode(old), git_mode(new)) {
        (None, None) => return Some(Vec::new()),
        // Git turns a file into a link, or back, by deleting one and adding the other.
        (Some(_), Some(_)) if is_link(old) != is_link(new) => {
            let mut parts = parts_between(path, old, &Version::Absent)?;
            parts.extend(parts_between(path, &Version::Absent, new)?);
            return Some(parts);
        }
        (None, Some(mode)) => format!("new file mode {mode}\n"),
        (Some(mode), None) => format!("deleted file mode {mode}\n"),
        (Some(old), Some(new)) if old != new => format!("old mode {old}\nnew mode {new}\n"),
        (Some(_), Some(_)) => String::new(),
    };
    let a = quoted_path(&Path::new("a").join(path));
    let b = quoted_path(&Path::new("b").join(path));
    let (from, old) = side(old, &a)?;
    let (to, new) = side(new, &b)?;
    let header = format!("diff --git {a} {b}\n{modes}");
    Some(if old != new {
        let header = format!("{header}--- {from}\n+++ {to}");
        vec![PatchPart { header, old: old.into(), new: new.into() }]
    } else if modes.is_empty() {
        Vec::new()
    } else {
        vec![PatchPart { header, old: String::new(), new: String::new() }]
    })
}

/// The name and the text of one side of a part. `None` if it is not text.
fn side<'a>(version: &'a Version, name: &'a str) -> Option<(&'a str, &'a str)> {
    match git_mode(version) {
        Some(_) => Some((name, version.text()?)),
        None => Some(("/dev/null", "")),
    }
}

/// A path as git writes it: in quotes and with escapes, if it has anything that could break a line.
pub fn quoted_path(path: &Path) -> String {
    match path.to_str().filter(|text| {
        !text.contains(|letter: char| letter.is_control() || "\"\\".contains(letter))
    }) {
        Some(plain) => plain.to_owned(),
        None => {
            let escape = |&byte: &u8| match byte {
                b'"' | b'\\' | ..b' ' | 0x7f.. => format!("\\{byte:03o}"),
                _ => char::from(byte).to_string(),
            };
            format!(
                "\"{}\"",
                path.as_os_str().as_encoded_bytes().iter().map(escape).collect::<String>()
            )
        }
    }
}
