//! An SQLite index of the journals, so that finding a few runs does not take reading them all.
//!
//! The index is only a cache. It says which runs to look at, and their details come from their
//! journals. An index that is missing or damaged is rebuilt.

mod changes;
mod query;

use std::{
    collections::HashSet,
    fs,
    path::Path,
    time::{Duration, UNIX_EPOCH},
};

use llm_do_runtime_events::RunId;
use rusqlite::{Connection, OptionalExtension, Params, params};

use crate::{
    JournalError, Status, Store,
    error::{Result, cannot},
    private, reader,
    store::ids_in,
};

/// Raise this with any change to the table, or to what goes into it.
const VERSION: u32 = 1;
const TABLE: &str = "
    DROP TABLE IF EXISTS runs;
    CREATE TABLE runs (
        id TEXT NOT NULL UNIQUE, state TEXT NOT NULL, started_at INTEGER NOT NULL, follows TEXT,
        agent TEXT, folder TEXT, may_wait INTEGER NOT NULL DEFAULT 0, text TEXT
    );
    CREATE INDEX by_time ON runs (started_at);
    CREATE INDEX by_state ON runs (state, started_at);
    CREATE INDEX by_agent ON runs (agent, started_at);
    CREATE INDEX by_folder ON runs (folder, started_at);
    CREATE INDEX by_follows ON runs (follows) WHERE follows IS NOT NULL;
    CREATE INDEX by_waiting ON runs (started_at) WHERE may_wait;";
/// The states of journals that have no [`Status`].
const HIDDEN: &str = "hidden";
const EMPTY: &str = "empty";
const UNREADABLE: &str = "unreadable";
/// Enough for another process to build the index of a million runs.
const LOCK_TIMEOUT: Duration = Duration::from_secs(120);

pub(crate) enum IndexError {
    /// The database failed, so a rebuilt index may work.
    Database(rusqlite::Error),
    Journal(JournalError),
}

impl From<rusqlite::Error> for IndexError {
    fn from(error: rusqlite::Error) -> Self {
        Self::Database(error)
    }
}

impl From<JournalError> for IndexError {
    fn from(error: JournalError) -> Self {
        Self::Journal(error)
    }
}

pub(crate) struct Index<'a> {
    store: &'a Store,
    database: Connection,
    /// How many bytes of the store's recorded changes have been applied.
    taken: usize,
    has_read_folder: bool,
}

impl Store {
    /// Runs `work` with an up-to-date index. If the index is damaged, it is rebuilt and `work` runs
    /// again. If the disk is full or read-only, an index in memory is used.
    pub(crate) fn with_index<T>(
        &self,
        mut work: impl FnMut(&mut Index<'_>) -> Result<T, IndexError>,
    ) -> Result<T> {
        let path = self.folder().join("index/runs.sqlite");
        let may_write = self.folder().is_dir() && self.check_owner().is_ok();
        let lock = may_write.then(|| private::open(&path.with_file_name("lock")).ok()).flatten();
        if let Some(_lock) = lock.filter(|lock| private::lock_within(lock, LOCK_TIMEOUT)) {
            for _ in 0..2 {
                match self.attempt(Some(&path), &mut work) {
                    Ok(done) => return Ok(done),
                    Err(IndexError::Journal(error)) => return Err(error),
                    Err(IndexError::Database(_)) => {
                        let _ = fs::remove_file(path.with_extension("sqlite-journal"));
                        let _ = fs::remove_file(&path);
                    }
                }
            }
        }
        self.attempt(None, &mut work).map_err(|error| match error {
            IndexError::Journal(error) => error,
            IndexError::Database(error) => {
                cannot("index", self.folder())(std::io::Error::other(error))
            }
        })
    }

    fn attempt<T>(
        &self,
        path: Option<&Path>,
        work: impl FnOnce(&mut Index<'_>) -> Result<T, IndexError>,
    ) -> Result<T, IndexError> {
        let database = match path {
            Some(path) => {
                // Create the file first, since SQLite would make it readable by other users.
                let _ = private::open(path);
                Connection::open(path)?
            }
            None => Connection::open_in_memory()?,
        };
        // The index holds the start of each prompt, which must be erased when its run is removed.
        database.execute_batch("PRAGMA secure_delete = ON; BEGIN")?;
        let is_new = database
            .pragma_query_value(None, "user_version", |row| row.get::<_, u32>(0))?
            != VERSION;
        let mut index = Index { store: self, database, taken: 0, has_read_folder: false };
        if is_new {
            index.database.execute_batch(&format!("{TABLE} PRAGMA user_version = {VERSION};"))?;
        }
        index.catch_up()?;
        if is_new {
            index.read_folder_once()?;
        }
        let done = work(&mut index)?;
        index.database.execute_batch("COMMIT")?;
        if path.is_some() && index.taken > 0 {
            // A failure is harmless: the same changes are applied again next time.
            let _ = self.clear_changes(index.taken);
        }
        Ok(done)
    }
}

impl Index<'_> {
    /// Applies the changes since the index was last used.
    pub(crate) fn catch_up(&mut self) -> Result<(), IndexError> {
        let Some(notes) = self.store.read_changes() else { return self.read_folder_once() };
        let new = String::from_utf8_lossy(notes.get(self.taken..).unwrap_or_default());
        self.taken = notes.len();
        if new.lines().any(|line| line == changes::EVERYTHING) {
            self.read_folder()?;
        }
        let mut ids = new.lines().filter(|id| self.store.path_of(id).is_ok());
        ids.try_for_each(|id| self.update(&id.into()))
    }

    fn read_folder_once(&mut self) -> Result<(), IndexError> {
        if self.has_read_folder { Ok(()) } else { self.read_folder() }
    }

    /// Updates the runs whose journals have come, gone or moved.
    fn read_folder(&mut self) -> Result<(), IndexError> {
        self.has_read_folder = true;
        for (folder, known) in [
            (self.store.folder(), "SELECT id FROM runs WHERE state != ?"),
            (self.store.removed().folder(), "SELECT id FROM runs WHERE state = ?"),
        ] {
            let found: HashSet<_> = ids_in(folder)?.into_iter().collect();
            let known: HashSet<_> = self.ids(known, [HIDDEN])?.into_iter().collect();
            found.symmetric_difference(&known).try_for_each(|run| self.update(run))?;
        }
        Ok(())
    }

    /// Updates the runs that were running and may have ended since, and those whose journal did not
    /// open.
    fn update_unsettled(&self) -> Result<(), IndexError> {
        let running =
            self.ids("SELECT id FROM runs WHERE state = ?", [Status::Running.to_string()])?;
        let is_alive = |run: &RunId| {
            let journal =
                self.store.path_of(run.as_str()).ok().and_then(|path| fs::File::open(path).ok());
            journal.is_some_and(|journal| private::has_writer(&journal))
        };
        let unopened =
            self.ids("SELECT id FROM runs WHERE state IN (?, ?)", [EMPTY, UNREADABLE])?;
        running
            .iter()
            .filter(|run| !is_alive(run))
            .chain(&unopened)
            .try_for_each(|run| self.update(run))
    }

    /// Makes the row of `run` agree with its journal.
    pub(crate) fn update(&self, run: &RunId) -> Result<(), IndexError> {
        if self.write_row(run)? {
            return Ok(());
        }
        // The run that it resumed may be waiting again.
        let mut follows = self.database.prepare_cached("SELECT follows FROM runs WHERE id = ?")?;
        let earlier: Option<String> =
            follows.query_row([run.as_str()], |row| row.get(0)).optional()?.flatten();
        if let Some(earlier) = earlier {
            self.write_row(&earlier.as_str().into())?;
        }
        if self.store.locate(run.as_str()).is_err() {
            self.database
                .prepare_cached("DELETE FROM runs WHERE id = ?")?
                .execute([run.as_str()])?;
        }
        Ok(())
    }

    /// False if the run is not listed: it is hidden, or has no journal.
    fn write_row(&self, run: &RunId) -> Result<bool, IndexError> {
        let mut write = self.database.prepare_cached(
            "INSERT INTO runs VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?7, ?8) ON CONFLICT (id) DO UPDATE
             SET state = ?2, started_at = ?3, follows = ?4, agent = ?5, folder = ?6, may_wait = ?7, text = ?8",
        )?;
        let error = match self.store.info(run) {
            Ok(info) => {
                let header = &info.header;
                let may_wait = info.status == Status::Running || info.waits_for_approval();
                let text = self.store.search_text(header);
                let follows = header.resumed_from.as_ref().map(RunId::as_str);
                let (state, started_at) = (info.status.to_string(), header.started_at_ms as i64);
                write.execute(params![
                    run.as_str(),
                    state,
                    started_at,
                    follows,
                    header.agent,
                    header.origin.folder,
                    may_wait,
                    text
                ])?;
                return Ok(true);
            }
            Err(error) => error,
        };
        let Ok(path) = self.store.locate(run.as_str()) else { return Ok(false) };
        let state = match error {
            JournalError::NotFound(_) => HIDDEN,
            _ if reader::has_begun(&path) => UNREADABLE,
            _ => EMPTY,
        };
        let modified = path.metadata().and_then(|file| file.modified()).unwrap_or(UNIX_EPOCH);
        let modified = modified.duration_since(UNIX_EPOCH).unwrap_or_default().as_millis() as i64;
        let follows = reader::preamble(&path).ok().and_then(|first| first.resumed_from);
        let none = None::<&str>;
        write.execute(params![
            run.as_str(),
            state,
            modified,
            follows.as_ref().map(RunId::as_str),
            none,
            none,
            false,
            none
        ])?;
        Ok(state != HIDDEN)
    }

    fn ids(&self, query: &str, parameters: impl Params) -> Result<Vec<RunId>, IndexError> {
        let mut query = self.database.prepare_cached(query)?;
        let ids =
            query.query_map(parameters, |row| Ok(row.get::<_, String>(0)?.as_str().into()))?;
        Ok(ids.collect::<Result<_, _>>()?)
    }

    /// The hidden runs that no other run follows.
    pub(crate) fn hidden_leaves(&self) -> Result<Vec<RunId>, IndexError> {
        self.ids("SELECT id FROM runs AS own WHERE state = ? AND NOT EXISTS (SELECT 1 FROM runs WHERE follows = own.id)", [HIDDEN])
    }

    pub(crate) fn has_follower(&self, run: &RunId) -> Result<bool, IndexError> {
        // A journal that was empty when it was indexed may now name this run as the one that it
        // follows.
        for empty in self.ids("SELECT id FROM runs WHERE state = ?", [EMPTY])? {
            self.update(&empty)?;
        }
        Ok(!self.ids("SELECT id FROM runs WHERE follows = ? LIMIT 1", [run.as_str()])?.is_empty())
    }
}
