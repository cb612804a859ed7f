//! Labels the items of a ledger of version 1, in which a row is known only by its position.

use std::collections::HashMap;

use llm_do_host::{
    Host,
    project::events::{EventKind, RunId},
};
use serde_json::{Value, json};

use super::{
    basis::Basis,
    label::{Content, Digest, Label},
    matching::Candidate,
};
use crate::{
    Error, Ledger,
    header::Header,
    output::{PROMPT_CHARS, RowResult},
};

/// Stands for the digest of something that is only known to have changed.
const OTHER: &str = "other";

/// The basis that the ledger's rows had, as far as its header can tell.
fn basis_of(then: &Header, now: &Header, current: &Basis, host: &Host) -> Basis {
    let mut basis = current.clone();
    for file in host.project().changes_since(&then.origin) {
        basis.files.insert(file, OTHER.into());
    }
    if then.model != now.model {
        basis.models = OTHER.into();
    }
    if then.attachments != now.attachments {
        basis.attachments = Digest::of(OTHER.as_bytes());
    }
    basis
}

/// Gives each item that has begun a label, and returns the basis that those name.
pub(crate) async fn add_labels(
    ledger: &Ledger<RowResult>,
    (then, now): (&Header, &Header),
    current: &Basis,
    rows: &[Candidate],
    host: &Host,
) -> Result<Basis, Error> {
    let basis = basis_of(then, now, current, host);
    let id = basis.id();
    let is_same_data = then.data_digest == now.data_digest;
    let by_input: HashMap<_, _> = rows.iter().map(|row| (row.content.input, row)).collect();
    for item in 0..ledger.item_count() {
        let Some((run, _)) = ledger.begun(item)? else { continue };
        let same_row = rows.get(item).filter(|row| is_same_data && row.position as usize == item);
        let mut started = None;
        if same_row.is_none_or(|row| !row.content.variables.is_nothing()) {
            started = first_event(host, &run, then.attachments.len()).await;
        }
        let input = match (same_row, &started) {
            (Some(row), _) => row.content.input,
            (None, Some((input, _))) => Digest::of_input(input),
            // The run is gone, but the ledger has all of a short prompt.
            (None, None) => ledger
                .result(item)?
                .filter(|result| result.prompt.chars().count() < PROMPT_CHARS)
                .map_or_else(Digest::default, |it| {
                    Digest::of_input(&json!({ "input": it.prompt }))
                }),
        };
        // What is not on record is taken to be as it is now.
        let like = same_row.or_else(|| by_input.get(&input).copied());
        let mut content = Content { input, ..like.map(|row| row.content).unwrap_or_default() };
        if let Some((_, variables)) = started {
            content.variables = variables;
        }
        let cells = same_row.map(|row| row.cells.clone()).unwrap_or_default();
        ledger.add_label(item, &Label { content, basis: id.clone(), cells, redoes: None })?;
    }
    Ok(basis)
}

/// The row's input in `run`, without the last `shared` attachments, and its variables' digest.
async fn first_event(host: &Host, run: &RunId, shared: usize) -> Option<(Value, Digest)> {
    let first = host.runs()?.read(run).await.ok()?.next().await.ok()??;
    let EventKind::RunStarted { mut input, settings, .. } = first.kind else { return None };
    if let Some(files) = input.get_mut("attachments").and_then(Value::as_array_mut) {
        files.truncate(files.len().saturating_sub(shared));
        if files.is_empty() && shared > 0 {
            input.as_object_mut()?.remove("attachments");
        }
    }
    let mut variables = settings.variables;
    let declared = host.project().runtime().variables();
    variables.retain(|name, _| declared.contains_key(name.as_str()));
    Some((input, Digest::of_variables(&variables)))
}
