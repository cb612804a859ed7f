//! Puts the values of an agent's variables into its instructions.

use std::{collections::BTreeMap, ops::Range, sync::Arc};

use crate::agent::definition::Agent;

/// Each `{{name}}` in `text`, and its place.
pub fn placeholders(text: &str) -> impl Iterator<Item = (&str, Range<usize>)> {
    let mut from = 0;
    text.match_indices("}}").filter_map(move |(end, _)| {
        let searched = std::mem::replace(&mut from, end + 2);
        let start = searched + text[searched..end].rfind("{{")?;
        Some((text[start + 2..end].trim(), start..end + 2))
    })
}

pub(crate) fn missing(agent: &str, name: &str) -> String {
    format!(
        "the agent `{agent}` needs a value for its variable `{name}`; pass `--var {name}=VALUE`"
    )
}

/// The agent with its variables filled in. It then declares none, so that nothing is expanded twice.
pub(crate) fn fill(
    agent: Arc<Agent>,
    values: &BTreeMap<String, String>,
) -> Result<Arc<Agent>, String> {
    if agent.variables.is_empty() {
        return Ok(agent);
    }
    let mut agent = Arc::unwrap_or_clone(agent);
    let (declared, text) = (std::mem::take(&mut agent.variables), &agent.instructions);
    let (mut filled, mut from) = (String::new(), 0);
    for (name, place) in placeholders(text) {
        let Some(default) = declared.get(name) else { continue };
        let value =
            values.get(name).or(default.as_ref()).ok_or_else(|| missing(agent.name(), name))?;
        filled.extend([&text[from..place.start], value]);
        from = place.end;
    }
    agent.instructions = (filled + &text[from..]).into();
    Ok(Arc::new(agent))
}
