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

pub(crate) const CODER_AGENT: (&str, &str) =
    ("coder.agent", include_str!("../template/coder/coder.agent"));
const CODER: [(&str, &str); 2] =
    [("project.json", include_str!("../template/coder/project.json")), CODER_AGENT];

/// Writes a small project that runs with no key, and returns its files.
///
/// # Errors
///
/// One of the files exists, in which case none is written, or the folder cannot be written.
pub fn init(folder: &Path) -> io::Result<Vec<PathBuf>> {
    write_template(folder, &TEMPLATE)
}

/// Writes the agent of [`Project::coder`](crate::Project::coder) as a project, and returns its files.
///
/// # Errors
///
/// The errors of [`init`].
pub fn init_coder(folder: &Path) -> io::Result<Vec<PathBuf>> {
    write_template(folder, &CODER)
}

fn write_template(folder: &Path, template: &[(&str, &str)]) -> io::Result<Vec<PathBuf>> {
    let paths: Vec<_> = template.iter().map(|(name, _)| folder.join(name)).collect();
    if let Some(taken) = paths.iter().find(|path| path.symlink_metadata().is_ok()) {
        let message = format!("{} exists already; name a new folder", taken.display());
        return Err(io::Error::new(io::ErrorKind::AlreadyExists, message));
    }
    let write = || {
        fs::create_dir_all(folder)?;
        paths
            .iter()
            .zip(template)
            .try_for_each(|(path, (_, text))| File::create_new(path)?.write_all(text.as_bytes()))
    };
    write().map_err(|error| {
        io::Error::new(error.kind(), format!("cannot write to {}: {error}", folder.display()))
    })?;
    Ok(paths)
}
