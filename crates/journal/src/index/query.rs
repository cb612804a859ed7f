//! Finding runs through the index.

use llm_do_runtime_events::RunId;
use rusqlite::params_from_iter;

use super::{EMPTY, HIDDEN, Index, IndexError, UNREADABLE};
use crate::{Filter, JournalError, Listing, Status, Store, error::Result};

impl Store {
    /// The runs that `filter` picks, newest first. It reads the journals of those runs only.
    ///
    /// # Errors
    ///
    /// The folder cannot be read.
    pub fn query(&self, filter: &Filter) -> Result<Listing> {
        self.with_index(|index| {
            // A list of all the runs reads every journal anyway, so it may as well check the index.
            if *filter == Filter::default() {
                index.read_folder_once()?;
            }
            index.update_unsettled()?;
            index.list(filter)
        })
    }

    /// The runs that resume or continue `run`, oldest first, with those that are kept only for a later one.
    ///
    /// # Errors
    ///
    /// The folder cannot be read.
    #[doc(hidden)]
    pub fn followers(&self, run: &RunId) -> Result<Vec<RunId>> {
        self.with_index(|index| {
            index.ids(
                "SELECT id FROM runs WHERE follows = ? ORDER BY started_at, rowid",
                [run.as_str()],
            )
        })
    }

    /// The runs that follow `run`, directly or not, oldest first.
    ///
    /// # Errors
    ///
    /// The folder cannot be read.
    #[doc(hidden)]
    pub fn descendants(&self, run: &RunId) -> Result<Vec<RunId>> {
        let query = "
            WITH RECURSIVE later(id) AS (
                SELECT id FROM runs WHERE follows = ?1
                UNION SELECT runs.id FROM runs JOIN later ON runs.follows = later.id
            )
            SELECT id FROM runs WHERE id IN later AND id != ?1 ORDER BY started_at, rowid";
        self.with_index(|index| index.ids(query, [run.as_str()]))
    }

    /// The entry agents of the stored runs, in order.
    ///
    /// # Errors
    ///
    /// The folder cannot be read.
    #[doc(hidden)]
    pub fn agents(&self) -> Result<Vec<String>> {
        self.with_index(|index| {
            let query = "SELECT DISTINCT agent FROM runs WHERE agent IS NOT NULL ORDER BY agent";
            let mut query = index.database.prepare(query)?;
            let names = query.query_map([], |row| row.get(0))?;
            Ok(names.collect::<Result<_, _>>()?)
        })
    }

    pub(crate) fn ids_with_prefix(&self, prefix: &str) -> Result<Vec<RunId>> {
        // `~` comes after every character that an id may have.
        let query = "SELECT id FROM runs WHERE id >= ?1 AND id < ?1 || '~' AND state != ?2";
        self.with_index(|index| index.ids(query, [prefix, HIDDEN]))
    }
}

impl Index<'_> {
    fn list(&self, filter: &Filter) -> Result<Listing, IndexError> {
        let conditions = [
            ("agent = ?", filter.agent.clone()),
            ("folder = ?", filter.folder.clone()),
            ("state = ?", filter.status.map(|status| status.to_string())),
            ("instr(text, ?)", filter.search.as_deref().map(str::to_lowercase)),
        ];
        let (conditions, values): (Vec<_>, Vec<_>) = conditions
            .into_iter()
            .filter_map(|(condition, value)| Some((format!("AND {condition} "), value?)))
            .unzip();
        let source = if filter.waiting {
            "runs INDEXED BY by_waiting WHERE may_wait AND"
        } else {
            "runs WHERE"
        };
        let mut query = self.database.prepare(&format!(
            "SELECT id, text FROM {source} state NOT IN ('{HIDDEN}', '{EMPTY}', '{UNREADABLE}') {} ORDER BY started_at DESC, rowid DESC",
            conditions.concat()
        ))?;

        let (mut listing, mut outdated) = (Listing::default(), Vec::new());
        let mut rows = query.query(params_from_iter(values))?;
        while listing.runs.len() < filter.limit.unwrap_or(usize::MAX)
            && let Some(row) = rows.next()?
        {
            let run = RunId::from(row.get::<_, String>(0)?.as_str());
            let text = row.get::<_, Option<String>>(1)?;
            if !filter.matches_text(&run, text.as_deref().unwrap_or_default()) {
                continue;
            }
            match self.store.info(&run) {
                Ok(info) if filter.matches(&info) => listing.runs.push(info),
                Ok(info) if info.status == Status::Running => {}
                _ => outdated.push(run),
            }
        }
        drop(rows);
        outdated.iter().try_for_each(|run| self.update(run))?;

        for run in self.ids("SELECT id FROM runs WHERE state = ?", [UNREADABLE])? {
            let error = self.store.info(&run).err();
            listing
                .unreadable
                .extend(error.filter(|error| !matches!(error, JournalError::NotFound(_))));
        }
        Ok(listing)
    }
}
