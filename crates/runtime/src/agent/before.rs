//! Tool calls that run ahead of an agent's first model turn.

use std::{collections::BTreeMap, sync::Arc};

use serde_json::Value;

use crate::{
    agent::{
        tool::Tool,
        toolset::{ToolSource, Toolset},
        variables,
    },
    events::ToolCall,
    history::record,
};

/// A tool call that runs before the first model turn. The model reads its result ahead of the
/// input.
#[derive(Clone)]
pub struct BeforeStep {
    pub(crate) source: ToolSource,
    tool: String,
    args: Value,
    /// The values of its agent's variables, once a run has filled them in.
    pub(super) variables: BTreeMap<String, String>,
}

impl BeforeStep {
    /// A call of `tool`, which the model need not be offered.
    ///
    /// An argument whose whole value is `$name` takes that field of the input, and is left out if
    /// the input has none. No field is spliced into a string. `$$name` stands for the text `$name`.
    /// `{{name}}` takes the value of the agent's variable.
    pub fn new(tool: Arc<dyn Tool>, args: Value) -> Self {
        let name = tool.spec().name().to_owned();
        Self { source: ToolSource::Tool(tool), tool: name, args, variables: BTreeMap::new() }
    }

    /// A call of the named tool in `toolset`. The name is looked up once the toolset has been
    /// opened.
    pub fn of_toolset(toolset: Arc<dyn Toolset>, tool: impl Into<String>, args: Value) -> Self {
        let source = ToolSource::Toolset(toolset);
        Self { source, tool: tool.into(), args, variables: BTreeMap::new() }
    }

    /// The input field that `text` refers to, if it has the form `$name`.
    pub fn field_named_by(text: &str) -> Option<&str> {
        text.strip_prefix('$').filter(|name| {
            name.starts_with(|first: char| first.is_alphabetic() || first == '_')
                && name.chars().all(|letter| letter.is_alphanumeric() || letter == '_')
        })
    }

    pub(crate) fn to_call(&self, position: usize, input: &Value) -> ToolCall {
        let args = self.fill(&self.args, input, false).unwrap_or_default();
        ToolCall::new(record::before_call_id(position), &self.tool, args)
    }

    fn fill(&self, template: &Value, input: &Value, is_command: bool) -> Option<Value> {
        Some(match template {
            Value::String(text) => match Self::field_named_by(text) {
                Some(field) => input.get(field)?.clone(),
                None => self.fill_text(text, is_command).into(),
            },
            Value::Array(items) => {
                items.iter().filter_map(|item| self.fill(item, input, false)).collect()
            }
            Value::Object(fields) => {
                let filled = fields.iter().filter_map(|(key, field)| {
                    let is_command = self.tool == "shell" && key == "command";
                    Some((key.clone(), self.fill(field, input, is_command)?))
                });
                filled.collect()
            }
            Value::Null | Value::Bool(_) | Value::Number(_) => template.clone(),
        })
    }

    /// A variable that stands where no quoting would keep its value from the shell.
    pub(super) fn unquotable_variable(&self) -> Option<&str> {
        let command = self.args["command"].as_str().filter(|_| self.tool == "shell")?;
        let unquotable = variables::placeholders(command).find(|(name, place)| {
            self.variables.get(*name).is_some_and(|value| !is_plain(value))
                && quoting(&command[..place.start]) == Quoting::Unknown
        });
        unquotable.map(|(name, _)| name)
    }

    fn fill_text(&self, text: &str, is_command: bool) -> String {
        let escaped = text.strip_prefix('$').filter(|rest| Self::field_named_by(rest).is_some());
        variables::expand(escaped.unwrap_or(text), &self.variables, |so_far, value| {
            if is_command { for_shell(so_far, value) } else { value.into() }
        })
    }
}

/// Whether a shell takes `value` as text wherever it stands.
fn is_plain(value: &str) -> bool {
    let is_plain = |letter: char| letter.is_alphanumeric() || "_-./:@%+,".contains(letter);
    !value.is_empty() && value.chars().all(is_plain)
}

/// Spells `value` so that a shell takes it as text, after the start of a command line.
fn for_shell(so_far: &str, value: &str) -> String {
    if is_plain(value) {
        return value.into();
    }
    let quoted = format!("'{}'", value.replace('\'', r"'\''"));
    match quoting(so_far) {
        Quoting::Within(quote) => format!("{quote}{quoted}{quote}"),
        Quoting::None | Quoting::Unknown => quoted,
    }
}

#[derive(PartialEq)]
enum Quoting {
    None,
    Within(char),
    /// In a comment, or after a here-document's start, a backtick or `$'`.
    Unknown,
}

/// The quoting at the end of `line`. Inside `$(…)`, it begins anew.
fn quoting(line: &str) -> Quoting {
    let mut open = Vec::new();
    let mut letters = line.chars().peekable();
    let mut previous = ' ';
    while let Some(letter) = letters.next() {
        let starts_word = previous.is_whitespace() || ";&|(".contains(previous);
        match (open.last(), letter) {
            (Some('\''), '\'') | (Some('"'), '"') | (Some('('), ')') => _ = open.pop(),
            (Some('\''), _) => {}
            (_, '\\') => _ = letters.next(),
            (_, '`') => return Quoting::Unknown,
            (_, '$') => open.extend(letters.next_if_eq(&'(')),
            (Some('"'), _) => {}
            (_, '<') if previous == '<' => return Quoting::Unknown,
            (_, '\'') if previous == '$' => return Quoting::Unknown,
            (_, '#') if starts_word => match letters.find(|&letter| letter == '\n') {
                Some(_) => continue,
                None => return Quoting::Unknown,
            },
            (_, '\'' | '"' | '(') => open.push(letter),
            _ => {}
        }
        previous = letter;
    }
    open.pop().filter(|&last| last != '(').map_or(Quoting::None, Quoting::Within)
}

#[cfg(all(test, unix))]
mod tests {
    use super::*;

    #[test]
    fn quoting_is_known_only_where_a_shell_follows_its_usual_rules() {
        for line in ["cat <<EOF\nfor ", "echo `cat ", "ls # for ", "echo $'a"] {
            assert!(quoting(line) == Quoting::Unknown, "{line}");
        }
        for line in ["# it's\nls ", "echo '<<`' a#b ", "sort < "] {
            assert!(quoting(line) == Quoting::None, "{line}");
        }
    }

    #[test]
    fn a_variable_in_a_command_stays_text_in_any_quotes() {
        let value = r#"a b'"; echo $(echo no) `echo no` \"#;
        let values = BTreeMap::from([("v".to_owned(), value.to_owned())]);
        for word in ["{{v}}", "'{{v}}'", r#""{{v}}""#, r#""$(printf %s {{v}})""#, r#"''"{{v}}"''"#]
        {
            let line = variables::expand(&format!("printf %s {word}"), &values, for_shell);
            let output = std::process::Command::new("sh").args(["-c", &line]).output().unwrap();
            assert_eq!(String::from_utf8_lossy(&output.stdout), value, "{line}");
        }
    }
}
