//! Where a path leads.

use std::{
    ffi::OsString,
    path::{Component, Path, PathBuf},
};

const MAX_LINKS: usize = 40;

/// Where `path` really leads, or `path` itself if it has a loop of links.
pub fn real(path: &Path) -> PathBuf {
    follow_links(PathBuf::new(), path, |_| {}).unwrap_or_else(|| path.to_owned())
}

/// `path` with `/` between its parts on every platform.
pub fn with_slashes(path: &Path) -> String {
    path.iter().map(|part| part.to_string_lossy()).collect::<Vec<_>>().join("/")
}

/// Removes `..` from `path` without looking at the disk, so no link is followed.
pub fn without_dots(path: &Path) -> PathBuf {
    let mut plain = PathBuf::new();
    for part in path.components() {
        match part {
            Component::ParentDir => drop(plain.pop()),
            part => plain.push(part),
        }
    }
    plain
}

/// Like `canonicalize`, but it goes on past parts that do not exist, and through dangling links.
/// `on_link` gets each link on the way.
pub fn follow_links(real: PathBuf, path: &Path, mut on_link: impl FnMut(&Path)) -> Option<PathBuf> {
    follow_links_by(real, path, |link| link.read_link().ok().inspect(|_| on_link(link)))
}

/// Like [`follow_links`]. `read_link` gives the target of a path, if it is a link.
pub(crate) fn follow_links_by(
    mut real: PathBuf,
    path: &Path,
    mut read_link: impl FnMut(&Path) -> Option<PathBuf>,
) -> Option<PathBuf> {
    let reversed = |path: &Path| {
        path.components().rev().map(|part| part.as_os_str().to_owned()).collect::<Vec<_>>()
    };
    let mut pending: Vec<OsString> = reversed(path);
    let mut links = 0;
    while let Some(part) = pending.pop() {
        match Path::new(&part).components().next() {
            Some(Component::CurDir) | None => {}
            Some(Component::ParentDir) => drop(real.pop()),
            Some(_) => {
                real.push(&part);
                if let Some(target) = read_link(&real) {
                    links += 1;
                    if links > MAX_LINKS {
                        return None;
                    }
                    real.pop();
                    pending.extend(reversed(&target));
                }
            }
        }
    }
    Some(real)
}
