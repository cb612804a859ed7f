//! SQLite databases. A database and the logs beside it make sense only together.

use std::path::{Path, PathBuf};

use crate::{platform, version::read_start};

const HEADER: &[u8] = b"SQLite format 3\0";
const LOG_ENDINGS: [&str; 2] = ["-wal", "-journal"];
/// This file is only an index of the log, which SQLite makes again.
pub(crate) const INDEX_ENDING: &str = "-shm";

/// The database that the file at `path` is, or is a log of.
pub fn database_of(path: &Path) -> Option<PathBuf> {
    let main = path.to_str().and_then(|text| {
        LOG_ENDINGS.iter().chain([&INDEX_ENDING]).find_map(|ending| text.strip_suffix(ending))
    });
    let main = main.map_or(path, Path::new);
    (read_start(main, HEADER.len() as u64)? == HEADER).then(|| main.to_owned())
}

/// Where the logs of `database` are, if it has any.
pub(crate) fn logs_of(database: &Path) -> [PathBuf; 2] {
    LOG_ENDINGS.map(|ending| {
        let mut name = database.as_os_str().to_owned();
        name.push(ending);
        name.into()
    })
}

/// Whether another process is working with `database`.
pub(crate) fn is_in_use(database: &Path) -> bool {
    platform::open_file(database).is_ok_and(|file| platform::has_record_lock(&file))
}
