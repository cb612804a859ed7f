//! The passages, in SQLite's full-text index.

use std::{
    collections::HashMap,
    fs::DirBuilder,
    io,
    path::{Path, PathBuf},
    time::Duration,
};

use llm_do_runtime::{MASK, ToolError};
use llm_do_sandbox::shortage;
use llm_do_worktree::text;
use rusqlite::{Connection, Transaction, TransactionBehavior, params};
use serde::Serialize;

use super::{passages, scan::Found, terms};
use crate::root::Root;

/// Part of the file's name. Raise it when the tables, the passages or the terms change.
const FORMAT: u32 = 1;
const MAX_FILE_BYTES: u64 = 16 << 20;
/// Another process may be indexing the same project.
const LOCK_WAIT: Duration = Duration::from_secs(60);

const TABLES: &str = "
    CREATE TABLE IF NOT EXISTS files (path TEXT PRIMARY KEY, stamp TEXT);
    CREATE TABLE IF NOT EXISTS passages (
        id INTEGER PRIMARY KEY, path TEXT, start_line INTEGER, end_line INTEGER, text TEXT);
    CREATE INDEX IF NOT EXISTS passages_by_path ON passages (path);
    CREATE VIRTUAL TABLE IF NOT EXISTS terms USING fts5 (
        title, body, tokenize = 'porter unicode61 remove_diacritics 2');";

pub(super) struct Index(Connection);

#[derive(Serialize)]
pub(super) struct Hit {
    pub(super) path: String,
    pub(super) start_line: u32,
    pub(super) end_line: u32,
    pub(super) text: String,
}

pub(super) fn path_for(folder: &Path, root: &Path) -> PathBuf {
    let digest = sha1_smol::Sha1::from(root.as_os_str().as_encoded_bytes()).digest();
    folder.join(format!("{digest}.v{FORMAT}.sqlite"))
}

impl Index {
    pub(super) fn open(path: &Path) -> Result<Self, ToolError> {
        let mut folder = DirBuilder::new();
        // Make the folder private, since the index holds copies of the project's text.
        #[cfg(unix)]
        std::os::unix::fs::DirBuilderExt::mode(&mut folder, 0o700);
        folder.recursive(true).create(path.parent().unwrap_or(path))?;
        Self::set_up(Connection::open(path)?)
    }

    pub(super) fn rebuild(path: &Path) -> Result<Self, ToolError> {
        std::fs::remove_file(path)?;
        Self::open(path)
    }

    pub(super) fn in_memory() -> Result<Self, ToolError> {
        Self::set_up(Connection::open_in_memory()?)
    }

    fn set_up(connection: Connection) -> Result<Self, ToolError> {
        connection.busy_timeout(LOCK_WAIT)?;
        connection.pragma_update(None, "synchronous", "OFF")?;
        connection.execute_batch(TABLES)?;
        Ok(Self(connection))
    }

    /// Empties the index if it holds one of `secrets`, as it does when the file was indexed by a run
    /// that did not know the key. Only a vacuum takes deleted text off the disk.
    pub(super) fn purge(&self, secrets: &[String]) -> rusqlite::Result<()> {
        for secret in secrets {
            if self.0.prepare("SELECT 1 FROM passages WHERE instr(text, ?)")?.exists([secret])? {
                let drop = "DROP TABLE terms; DROP TABLE passages; DROP TABLE files;";
                return self
                    .0
                    .execute_batch(&format!("BEGIN IMMEDIATE; {drop} {TABLES} COMMIT; VACUUM;"));
            }
        }
        Ok(())
    }

    /// Makes the index agree with `files`. What was done before a cancel is kept.
    pub(super) fn update(
        &mut self,
        root: &Root,
        files: &HashMap<String, Found>,
        secrets: &[String],
        cancelled: &dyn Fn() -> bool,
        warnings: &mut Vec<String>,
    ) -> Result<(), ToolError> {
        let transaction = self.0.transaction_with_behavior(TransactionBehavior::Immediate)?;
        let known: HashMap<String, Option<String>> = transaction
            .prepare_cached("SELECT path, stamp FROM files")?
            .query_map([], |row| Ok((row.get(0)?, row.get(1)?)))?
            .collect::<Result<_, _>>()?;
        for gone in known.keys().filter(|name| !files.contains_key(*name)) {
            forget(&transaction, gone)?;
        }
        let stale = files
            .iter()
            .filter(|(name, file)| file.stamp.is_none() || known.get(*name) != Some(&file.stamp));
        for (name, file) in stale.take_while(|_| !cancelled()) {
            forget(&transaction, name)?;
            let Ok(inside) = root.resolve(&file.path) else { continue };
            match root.read(&inside, MAX_FILE_BYTES) {
                Ok(bytes) => learn(&transaction, name, &bytes, secrets)?,
                Err(error) if error.kind() == io::ErrorKind::NotFound => continue,
                Err(error) => {
                    shortage::check(&error)?;
                    warnings.push(format!("file_search leaves out `{name}`: {error}"));
                }
            }
            transaction
                .prepare_cached("INSERT INTO files VALUES (?, ?)")?
                .execute(params![name, file.stamp])?;
        }
        Ok(transaction.commit()?)
    }

    /// The best passages of the files that `may_show` accepts.
    pub(super) fn search(
        &self,
        expression: &str,
        limit: u32,
        may_show: &dyn Fn(&str) -> bool,
    ) -> rusqlite::Result<Vec<Hit>> {
        // Asking for all passages would sort them all, and the first few are nearly always enough.
        let mut asked = i64::from(limit);
        loop {
            let best = self.best(expression, asked)?;
            let is_all = (best.len() as i64) < asked;
            let shown: Vec<_> =
                best.into_iter().filter(|hit| may_show(&hit.path)).take(limit as usize).collect();
            if is_all || shown.len() == limit as usize {
                return Ok(shown);
            }
            asked *= 16;
        }
    }

    fn best(&self, expression: &str, limit: i64) -> rusqlite::Result<Vec<Hit>> {
        let mut best = self.0.prepare_cached(
            "SELECT path, start_line, end_line, text FROM terms JOIN passages ON passages.id = terms.rowid
             WHERE terms MATCH ? ORDER BY bm25(terms), path, start_line, passages.id LIMIT ?",
        )?;
        let hits = best.query_map(params![expression, limit], |row| {
            let (path, start_line, end_line, text) = row.try_into()?;
            Ok(Hit { path, start_line, end_line, text })
        })?;
        hits.collect()
    }
}

fn forget(transaction: &Transaction<'_>, name: &str) -> rusqlite::Result<()> {
    for statement in [
        "DELETE FROM terms WHERE rowid IN (SELECT id FROM passages WHERE path = ?)",
        "DELETE FROM passages WHERE path = ?",
        "DELETE FROM files WHERE path = ?",
    ] {
        transaction.prepare_cached(statement)?.execute([name])?;
    }
    Ok(())
}

fn learn(
    transaction: &Transaction<'_>,
    name: &str,
    bytes: &[u8],
    secrets: &[String],
) -> rusqlite::Result<()> {
    let Some((text, _)) = text::decode(bytes).filter(|_| !bytes.starts_with(b"%PDF-")) else {
        return Ok(());
    };
    let text = secrets.iter().fold(text, |text, secret| text.replace(secret, MASK));
    let mut add_passage =
        transaction.prepare_cached("INSERT INTO passages VALUES (NULL, ?, ?, ?, ?)")?;
    let mut add_terms =
        transaction.prepare_cached("INSERT INTO terms (rowid, title, body) VALUES (?, ?, ?)")?;
    for passage in passages::split(&text::unix_lines(text)) {
        let id = add_passage.insert(params![
            name,
            passage.start_line,
            passage.end_line,
            passage.text
        ])?;
        let title = format!("{name} {}", passage.heading);
        add_terms.execute(params![id, terms::spaced(&title), terms::spaced(&passage.text)])?;
    }
    Ok(())
}
