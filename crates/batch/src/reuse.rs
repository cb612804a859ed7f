//! The tasks of another batch or of an eval, whose replies new tasks can reuse.

use std::{
    collections::{BTreeMap, HashMap},
    path::Path,
};

use llm_do_host::project::events::RunId;
use serde_json::Value;

use crate::{
    Error, LEDGER, Ledger,
    header::state_folder,
    output::RowResult,
    update::label::{Content, Digest, Label},
};

/// Earlier tasks by their inputs. Each serves one new task.
#[derive(Clone, Default)]
pub struct Reusable {
    /// For each input: the digests of the variables, and the runs.
    tasks: HashMap<Digest, Vec<(Digest, RunId)>>,
}

impl Reusable {
    /// Adds the task of `run`, which had this input and these variables.
    pub fn add(&mut self, input: &Value, variables: &BTreeMap<String, String>, run: RunId) {
        let like = self.tasks.entry(Digest::of_input(input)).or_default();
        like.push((Digest::of_variables(variables), run));
    }

    /// The rows of the batch that has written `out`. `state` keeps the state of all batches. `None` if
    /// no batch has written that file.
    ///
    /// # Errors
    ///
    /// The batch is running, is from an earlier release, or its ledger cannot be read.
    pub fn of_batch(state: &Path, out: &Path) -> Result<Option<Self>, Error> {
        let path = out.canonicalize().map(|real| state_folder(state, &real).join(LEDGER));
        let Some(path) = path.ok().filter(|path| path.exists()) else { return Ok(None) };
        let shown = out.display();
        let ledger = Ledger::<RowResult>::open(&path)?
            .ok_or_else(|| Error::Usage(format!("another batch is writing {shown} just now")))?;
        let mut reusable = Self::default();
        for item in 0..ledger.item_count() {
            let Some((run, _)) = ledger.begun(item)? else { continue };
            let Label { content, .. } = ledger.label(item)?.ok_or_else(|| {
                Error::Usage(format!(
                    "an earlier release wrote {shown} without recording its requests, so no reply can be reused; leave out --reuse"
                ))
            })?;
            reusable.tasks.entry(content.input).or_default().push((content.variables, run));
        }
        Ok(ledger.header::<Value>().map(|_| reusable))
    }

    /// Takes a task that had this input, and if possible these variables too.
    pub fn take(&mut self, input: &Value, variables: &BTreeMap<String, String>) -> Option<RunId> {
        let (input, variables) = (Digest::of_input(input), Digest::of_variables(variables));
        self.take_like(&Content { input, variables, ..Content::default() })
    }

    pub(crate) fn inputs(&self) -> impl Iterator<Item = Digest> {
        self.tasks.keys().copied()
    }

    pub(crate) fn take_like(&mut self, content: &Content) -> Option<RunId> {
        let like = self.tasks.get_mut(&content.input).filter(|like| !like.is_empty())?;
        let same = like.iter().position(|(variables, _)| *variables == content.variables);
        Some(like.remove(same.unwrap_or(0)).1)
    }
}
