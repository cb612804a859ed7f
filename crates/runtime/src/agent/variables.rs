//! Puts the values of an agent's variables into its instructions and its `before` steps.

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

/// `template` with the `values` in it. `write` gets the text so far and a value, and spells the value.
pub(super) fn expand(
    template: &str,
    values: &BTreeMap<String, String>,
    write: impl Fn(&str, &str) -> String,
) -> String {
    let (mut filled, mut from) = (String::new(), 0);
    for (name, place) in placeholders(template) {
        let Some(value) = values.get(name) else { continue };
        filled.push_str(&template[from..place.start]);
        filled.push_str(&write(&filled, value));
        from = place.end;
    }
    filled + &template[from..]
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
    let declared = std::mem::take(&mut agent.variables);
    let mut filled = BTreeMap::new();
    for (name, default) in declared {
        match values.get(&name).cloned().or(default) {
            Some(value) => filled.insert(name, value),
            None => return Err(missing(agent.name(), &name)),
        };
    }
    agent.instructions = expand(&agent.instructions, &filled, |_, value| value.into()).into();
    for step in &mut agent.before {
        step.variables.clone_from(&filled);
        if let Some(name) = step.unquotable_variable() {
            return Err(format!(
                "a `before` command has {{{{{name}}}}} in a comment, or after `<<` or a backtick, where the \
                 shell could run this value; begin the command with `V={{{{{name}}}}};` and use `$V` there"
            ));
        }
    }
    Ok(Arc::new(agent))
}
