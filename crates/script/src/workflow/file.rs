//! A workflow's text: its `meta`, which is read without running anything, and its body.

use std::sync::Arc;

use llm_do_runtime::identifier;
use serde_json::{Map, Value};

use super::literal::Reader;

const MAX_BYTES: usize = 512 << 10;
const QUOTES: [char; 3] = ['\'', '"', '`'];

/// A fault at a place in a workflow's text.
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
#[error("{message}")]
pub struct SourceError {
    /// What is wrong.
    pub message: String,
    /// Counted from 1.
    pub line: usize,
    /// Counted from 1, if it is known.
    pub column: Option<usize>,
}

/// A workflow as it is written.
pub struct WorkflowFile {
    /// Its `meta`.
    pub meta: Map<String, Value>,
    /// Its text as the body of a function, with every line where it was.
    pub body: Arc<str>,
}

impl WorkflowFile {
    /// Reads a workflow's text.
    ///
    /// # Errors
    ///
    /// It is too long, or does not begin with a `meta` of literals.
    pub fn parse(text: &str) -> Result<Self, SourceError> {
        let mut reader = Reader::new(text);
        if text.len() > MAX_BYTES {
            return Err(reader.error(format!("a workflow has at most {} KiB", MAX_BYTES >> 10)));
        }
        reader.skip_blanks();
        let export = reader.position();
        if !["export", "const", "meta", "="].into_iter().all(|word| reader.take(word)) {
            return Err(reader.error(
                "a workflow must begin with `export const meta = { name: '…', description: '…' }`",
            ));
        }
        let Value::Object(meta) = reader.value(0)? else {
            return Err(reader.error("`meta` must be an object"));
        };
        let mut body = text.to_owned();
        body.replace_range(export..export + "export".len(), "      ");
        Ok(Self { meta, body: body.into() })
    }

    /// Whether `word` is in its text, and is no part of a longer one.
    pub fn has_word(&self, word: &str) -> bool {
        self.after_each(word).next().is_some()
    }

    fn after_each<'a>(&'a self, word: &'a str) -> impl Iterator<Item = &'a str> {
        let is_in_word = |letter: char| letter.is_alphanumeric() || letter == '_';
        self.body.match_indices(word).filter_map(move |(at, _)| {
            let after = &self.body[at + word.len()..];
            (!self.body[..at].ends_with(is_in_word) && !after.starts_with(is_in_word))
                .then_some(after)
        })
    }

    /// Whether it seems to call `function`.
    pub fn calls(&self, function: &str) -> bool {
        self.after_each(function).any(|after| after.starts_with('('))
    }

    /// Whether it has `name` in quotes, or as a method of `tools`.
    pub fn names(&self, name: &str) -> bool {
        let is_quoted = |(at, _): (usize, &str)| {
            let before = &self.body[..at];
            (before.ends_with(QUOTES) || before.ends_with(':'))
                && self.body[at + name.len()..].starts_with(QUOTES)
        };
        self.body.match_indices(name).any(is_quoted)
            || self.has_word(&format!("tools.{}", identifier(name)))
    }

    /// Whether it names a tool of this MCP server.
    pub fn names_server(&self, server: &str) -> bool {
        [server, &identifier(server)].iter().any(|name| self.body.contains(&format!("{name}__")))
    }

    /// Whether some `agentType` is known only when it runs.
    pub fn computes_agent_types(&self) -> bool {
        self.after_each("agentType").any(|after| {
            !after
                .strip_prefix(':')
                .is_some_and(|value| value.trim_start().starts_with(['\'', '"']))
        })
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn with_body(body: &str) -> WorkflowFile {
        WorkflowFile::parse(&format!("export const meta = {{}}\n{body}")).unwrap()
    }

    #[test]
    fn meta_is_read_as_people_write_it() {
        let text = r#"// About it.
/* More. */ export const meta = {
  name: 'a\'b', "description": "one " + `two
three`, // A comment.
  phases: [{ title: '\u00e9\u{1F600}\ud83d\ude00\x41', weight: -1.5e1, on: true, }, ],
};
return 1"#;
        let file = WorkflowFile::parse(text).unwrap();
        let phases = json!([{ "title": "é😀😀A", "weight": -15.0, "on": true }]);
        assert_eq!(
            Value::from(file.meta),
            json!({ "name": "a'b", "description": "one two\nthree", "phases": phases })
        );
        assert_eq!(*file.body, text.replace("export", "      "));
    }

    #[test]
    fn a_meta_that_would_have_to_be_run_is_refused_at_its_place() {
        for value in ["NAME", "`${name}`", "f()", "[...all]", "'a' + b", "'open"] {
            let text = format!("export const meta = {{\n  name: {value},\n}}");
            assert_eq!(WorkflowFile::parse(&text).err().unwrap().line, 2, "{value}");
        }
    }

    #[test]
    fn no_start_of_a_file_makes_the_reader_panic() {
        let text =
            r#"/* é */ export const meta = { "é": ['\u{e9}\é', `\x41`, -1e3, { a: null }] }"#;
        for (end, _) in text.char_indices() {
            assert!(WorkflowFile::parse(&text[..end]).is_err(), "{end}");
        }
        assert!(
            WorkflowFile::parse(&format!("export const meta = {}", "[".repeat(100_000))).is_err()
        );
    }

    #[test]
    fn a_name_counts_in_quotes_or_as_a_method_but_not_in_prose() {
        let file =
            with_body("agent('Do a review.', { agentType: 'kit:checker' }); tools.big_sum()");
        assert!(file.names("checker") && file.names("big-sum") && !file.names("review"));
        assert!(!file.computes_agent_types());
        assert!(with_body("agent('', { agentType: args.role })").computes_agent_types());
    }
}
