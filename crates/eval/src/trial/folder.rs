//! The fresh folder of a case with `files`.

use std::{
    fs, io,
    path::{Path, PathBuf},
};

use crate::format::Files;

/// Makes a fresh folder with `files` in it.
pub(super) async fn lay_out(files: Files) -> io::Result<PathBuf> {
    let work = move || {
        let mut builder = tempfile::Builder::new();
        #[cfg(unix)]
        builder.permissions(std::os::unix::fs::PermissionsExt::from_mode(0o700));
        let folder = builder.prefix("llm-do-case-").tempdir()?;
        match files {
            Files::Folder(source) => copy_into(source.as_ref(), folder.path())?,
            Files::Texts(texts) => {
                for (path, text) in texts {
                    let path = folder.path().join(path);
                    fs::create_dir_all(path.parent().unwrap_or(&path))
                        .and_then(|()| fs::write(&path, text))?;
                }
            }
        }
        Ok(folder.keep())
    };
    tokio::task::spawn_blocking(work).await?
}

fn copy_into(source: &Path, folder: &Path) -> io::Result<()> {
    for entry in fs::read_dir(source)? {
        let entry = entry?;
        let from = entry.path();
        let to = folder.join(entry.file_name());
        match entry.file_type()? {
            // The source may be the temporary folder itself.
            kind if kind.is_dir() && !to.starts_with(&from) => {
                fs::create_dir(&to).and_then(|()| copy_into(&from, &to))?;
            }
            kind if kind.is_file() => fs::copy(&from, &to).map(drop)?,
            #[cfg(unix)]
            kind if kind.is_symlink() => std::os::unix::fs::symlink(from.read_link()?, &to)?,
            _ => {}
        }
    }
    Ok(())
}
