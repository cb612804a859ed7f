//! Chooses the paths that a sandbox makes read-only, so that they cover all that has no copy.

use std::{
    cmp::Reverse,
    collections::{BTreeSet, BinaryHeap, HashMap},
    ffi::OsStr,
    path::{Path, PathBuf},
};

/// At most `most` paths that cover all of `paths`. Where that takes whole folders, they are as deep
/// as can be, and the ones that `is_ignored` are the first to be taken whole. `None` if only the
/// root would do.
pub(crate) fn cover(
    paths: &[&Path],
    most: usize,
    is_ignored: impl Fn(&Path) -> bool,
) -> Option<Vec<PathBuf>> {
    // For each folder, the names in it that lead to one of the paths.
    let mut inside = HashMap::<&Path, Vec<&OsStr>>::new();
    for path in paths {
        for (folder, name) in path.ancestors().filter_map(|up| up.parent().zip(up.file_name())) {
            let names = inside.entry(folder).or_default();
            names.push(name);
            if names.len() > 1 {
                break;
            }
        }
    }
    let mut chosen = BTreeSet::from([PathBuf::new()]);
    let mut whole_folders = BinaryHeap::from([Reverse((false, 0, PathBuf::new()))]);
    while let Some(Reverse((_, _, folder))) = whole_folders.pop() {
        let names = inside.get(&*folder).map_or(&[][..], Vec::as_slice);
        if chosen.len() - 1 + names.len() > most {
            continue;
        }
        chosen.remove(&folder);
        for path in names.iter().map(|name| folder.join(name)) {
            if let Some(names) = inside.get(&*path) {
                whole_folders.push(Reverse((is_ignored(&path), names.len(), path.clone())));
            }
            chosen.insert(path);
        }
    }
    (!chosen.contains(Path::new(""))).then(|| chosen.into_iter().collect())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn covered(paths: &str, most: usize) -> Option<String> {
        let paths: Vec<_> = paths.split_whitespace().map(Path::new).collect();
        let chosen = cover(&paths, most, |path| path.starts_with("data"))?;
        Some(chosen.iter().map(|path| path.to_string_lossy()).collect::<Vec<_>>().join(" "))
    }

    #[test]
    fn folders_are_taken_whole_only_where_the_files_are_too_many() {
        let paths = "data/raw/a data/raw/b src/x src/y top";
        assert_eq!(covered(paths, 5).unwrap(), paths);
        assert_eq!(covered(paths, 4).unwrap(), "data/raw src/x src/y top");
        assert_eq!(covered(paths, 3).unwrap(), "data/raw src top");
        assert_eq!(covered(paths, 2), None);
        assert_eq!(covered("", 2).unwrap(), "");
    }
}
