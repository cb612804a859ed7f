use std::{
    fs::{self, File},
    io::{self, Write},
    path::{Path, PathBuf},
};

const TEMPLATE: [(&str, &str); 3] = [
    ("project.json", include_str!("../template/project.json")),
    ("main.agent", include_str!("../template/main.agent")),
    ("notes.md", include_str!("../template/notes.md")),
];

/// Writes a small project that runs with no key, and returns its files.
///
/// # Errors
///
/// One of the files exists, in which case none is written, or the folder cannot be written.
pub fn init(folder: &Path) -> io::Result<Vec<PathBuf>> {
    let paths = TEMPLATE.map(|(name, _)| folder.join(name));
    if let Some(taken) = paths.iter().find(|path| path.symlink_metadata().is_ok()) {
        let message = format!("{} exists already; name a new folder", taken.display());
        return Err(io::Error::new(io::ErrorKind::AlreadyExists, message));
    }
    let write = || {
        fs::create_dir_all(folder)?;
        paths
            .iter()
            .zip(TEMPLATE)
            .try_for_each(|(path, (_, text))| File::create_new(path)?.write_all(text.as_bytes()))
    };
    write().map_err(|error| {
        io::Error::new(error.kind(), format!("cannot write to {}: {error}", folder.display()))
    })?;
    Ok(paths.into())
}
