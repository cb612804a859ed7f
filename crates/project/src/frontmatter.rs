//! The YAML between `---` lines at the top of an agent's or a skill's file.

use std::path::Path;

use serde_json::{Map, Value};

use crate::{
    diagnostic::Diagnostic,
    document::{Document, place_in},
};

/// Keys that end a description which runs over several lines. Any other word with a colon after it, such as
/// the `user:` of an example, is a part of the description.
const KEYS: [&str; 20] = [
    "name",
    "description",
    "tools",
    "toolsets",
    "disallowedTools",
    "model",
    "color",
    "hooks",
    "skills",
    "permissionMode",
    "maxTurns",
    "mcpServers",
    "variables",
    "allowed-tools",
    "argument-hint",
    "disable-model-invocation",
    "disallowed-tools",
    "private",
    "license",
    "metadata",
];

/// The frontmatter, on the lines that it has in the file, and the instructions.
pub(crate) fn split<'a>(path: &Path, text: &'a str) -> Result<(String, &'a str), Diagnostic> {
    let is_fence =
        |line: &str| line.trim_end().len() >= 3 && line.trim_end().bytes().all(|byte| byte == b'-');
    let body = text.trim_start();
    let opening_line = text[..text.len() - body.len()].matches('\n').count() + 1;
    let fault = |message, hint| {
        Diagnostic::error(message).with_hint(hint).in_file(path, place_in(text, opening_line, 1))
    };
    let mut lines = body.split_inclusive('\n');
    let Some(opening) = lines.next().filter(|line| is_fence(line)) else {
        return Err(fault(
            "the file has no frontmatter",
            "begin it with a `---` line, then its keys, then another `---` line",
        ));
    };
    let (mut yaml, mut rest) = ("\n".repeat(opening_line), &body[opening.len()..]);
    for line in lines {
        rest = &rest[line.len()..];
        if is_fence(line) {
            return Ok((yaml, rest));
        }
        yaml.push_str(line);
    }
    Err(fault(
        "the frontmatter is never closed",
        "put a `---` line between its keys and the instructions",
    ))
}

/// Parses frontmatter that was written for other programs, which accept any unquoted text as a
/// value.
pub(crate) fn lenient(path: &Path, yaml: String) -> Result<Document, Diagnostic> {
    Document::yaml(path, yaml.clone()).or_else(|fault| {
        let fields = entry_by_entry(path, &yaml).ok_or(fault)?;
        Ok(Document::new(path, fields.into(), yaml))
    })
}

/// Whether a line seems meant as one of the keys that restrict an agent.
fn is_a_limit(line: &str) -> bool {
    const LIMITS: [&str; 7] = [
        "tools:",
        "disallowedtools:",
        "disablemodelinvocation:",
        "allowimplicitinvocation:",
        "hooks:",
        "permissionmode:",
        "private:",
    ];
    // A list item, such as `- Tools: git`, is prose.
    let line = line.trim_start();
    if !line.starts_with(|first: char| first.is_ascii_lowercase()) {
        return false;
    }
    let line = line.to_lowercase().replace(['_', '-'], "");
    LIMITS.iter().any(|key| line.starts_with(key))
}

fn entry_by_entry(path: &Path, yaml: &str) -> Option<Map<String, Value>> {
    let is_word = |key: &str| {
        !key.is_empty()
            && key.chars().all(|letter| letter.is_alphanumeric() || "_-".contains(letter))
    };
    let mut entries: Vec<(&str, String)> = Vec::new();
    for line in yaml.lines() {
        let is_in_description = entries.last().is_some_and(|(key, _)| *key == "description");
        match line
            .split_once(':')
            .filter(|(key, _)| if is_in_description { KEYS.contains(key) } else { is_word(key) })
        {
            Some((key, rest)) => entries.push((key, rest.to_owned())),
            None if entries.is_empty() && (line.trim().is_empty() || line.starts_with('#')) => {}
            None => entries.last_mut()?.1.extend(["\n", &line.replace('\t', "  ")]),
        }
    }
    let mut fields = Map::new();
    for (key, rest) in entries {
        let parsed =
            Document::yaml(path, format!("{key}: {rest}\n")).ok().map(Document::into_value);
        let value = match parsed
            .filter(|parsed| parsed.as_object().is_some_and(|fields| fields.len() == 1))
        {
            Some(parsed) => parsed[key].clone(),
            // Do not guess at these keys, since a wrong guess could give an agent a tool that its
            // author denied it.
            None if ["hooks", "disallowedTools", "disallowed-tools"].contains(&key)
                || rest.lines().skip(1).any(is_a_limit) =>
            {
                return None;
            }
            None => rest.lines().map(str::trim).collect::<Vec<_>>().join("\n").trim().into(),
        };
        if fields.insert(key.into(), value).is_some() && KEYS.contains(&key) {
            return None;
        }
    }
    Some(fields)
}
