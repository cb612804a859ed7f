//! `item_reference`, with which a client names an item of a stored response in place of sending it.

use std::collections::{HashMap, hash_map::Entry};

use llm_do_project::events::RunId;
use serde_json::json;

use crate::{
    error::ApiError,
    request::{InputItem, parse},
    state::State,
    stored::{self, Replay},
    translate::Context,
};

/// The id prefixes of reasoning, and of calls that the server ran. A history ignores those items,
/// so they need not be read.
const IGNORED_ITEM_PREFIXES: [&str; 5] = ["rs", "mcp", "mcpr", "fs", "ws"];

/// Puts each item in place of the reference to it. An id has its run and its place in that run.
pub(crate) async fn resolve(state: &State, items: &mut [InputItem]) -> Result<(), ApiError> {
    let mut responses = HashMap::new();
    for (position, item) in items.iter_mut().enumerate() {
        let InputItem::ItemReference { id } = &*item else { continue };
        let param = format!("input[{position}]");
        let absent = || {
            let message = format!(
                "there is no stored item `{id:.100}`; with `store: false`, send the item itself"
            );
            ApiError::new(404, "not_found", message).about(&param)
        };
        let (kind, rest) = id.split_once('_').ok_or_else(absent)?;
        if IGNORED_ITEM_PREFIXES.contains(&kind) {
            *item = InputItem::Reasoning {};
            continue;
        }
        let (run, index) = rest
            .rsplit_once('_')
            .and_then(|(run, index)| Some((RunId::from(run), index.parse::<usize>().ok()?)))
            .ok_or_else(absent)?;
        let runs = state
            .stored(&run)
            .await
            .map_err(|error| if error.is_not_found() { absent() } else { error })?
            .0;
        let found = match (kind, responses.entry(run.clone())) {
            ("item", _) => {
                Context::items_in(&stored::first_event(runs, &run).await?).get(index).cloned()
            }
            (_, entry) => {
                let output = match entry {
                    Entry::Occupied(known) => known.into_mut(),
                    Entry::Vacant(place) => {
                        place.insert(Replay::response(runs, &run).await?.output)
                    }
                };
                output.get(index).filter(|own| own.id == *id).map(|own| json!(own))
            }
        };
        *item = parse(&param, found.ok_or_else(absent)?)?;
    }
    Ok(())
}
