//! The syntax of dotenv files, which is a small part of the shell's.
//!
//! A fault never quotes the file, since any part of a value may be part of a key.

use std::{collections::BTreeMap, path::Path};

use llm_do_runtime::environment::Environment;

use crate::diagnostic::Diagnostic;

#[derive(Debug, PartialEq)]
enum Fault {
    Syntax,
    /// The value of this variable refers to one that is not set.
    UnsetReference(String),
}

/// Adds the variables that `text` sets to `variables`. A reference is looked up in `environment`,
/// and then in `variables`.
pub(crate) fn read(
    path: &Path,
    text: &str,
    environment: &Environment,
    variables: &mut BTreeMap<String, String>,
) -> Result<(), Diagnostic> {
    let mut rest = text.trim_start();
    while !rest.is_empty() {
        let look_up = |name: &str| match environment.raw_variable(name) {
            Some(value) => value.into_string().ok(),
            None => variables.get(name).cloned(),
        };
        let mut parser = Parser { rest, look_up: &look_up };
        let entry = parser.entry().map_err(|fault| {
            let line = text[..text.len() - rest.len()].matches('\n').count() + 1;
            describe(&fault, line).in_file(path, None)
        })?;
        rest = parser.rest.trim_start();
        variables.extend(entry);
    }
    Ok(())
}

fn describe(fault: &Fault, line: usize) -> Diagnostic {
    match fault {
        Fault::Syntax => Diagnostic::error(format!("line {line} is not NAME=value")).with_hint(
            "put a value that has spaces, quotes, backslashes or $ in single quotes, and begin a comment with #",
        ),
        Fault::UnsetReference(name) => Diagnostic::error(format!(
            "on line {line}, a $ in the value of {name} names a variable that is not set"
        ))
        .with_hint(
            "if the $ is part of the value, put the value in single quotes; for a variable that may be unset, write ${NAME:-default}",
        ),
    }
}

struct Parser<'a, 'b> {
    rest: &'a str,
    look_up: &'b dyn Fn(&str) -> Option<String>,
}

impl<'a> Parser<'a, '_> {
    /// Reads a variable and its value, or a comment, up to the end of its last line.
    fn entry(&mut self) -> Result<Option<(String, String)>, Fault> {
        if self.rest.starts_with('#') {
            return self.end_line().map(|()| None);
        }
        let mut name = self.name()?;
        if name == "export" && !self.rest.starts_with('=') {
            name = self.name()?;
        }
        if !self.take('=') {
            return Err(Fault::Syntax);
        }
        self.skip_spaces();
        let value = if self.rest.starts_with('#') { String::new() } else { self.value(name)? };
        self.end_line()?;
        Ok(Some((name.into(), value)))
    }

    fn name(&mut self) -> Result<&'a str, Fault> {
        if !self.rest.starts_with(begins_a_name) {
            return Err(Fault::Syntax);
        }
        let name = self.take_while(|letter| is_in_a_name(letter) || letter == '.');
        self.skip_spaces();
        Ok(name)
    }

    fn value(&mut self, name: &str) -> Result<String, Fault> {
        let mut value = String::new();
        let mut is_quoted = false;
        while is_quoted || !(self.rest.is_empty() || self.rest.starts_with([' ', '\t', '\r', '\n']))
        {
            match self.next()? {
                '"' => is_quoted = !is_quoted,
                '\'' if !is_quoted => value.push_str(self.up_to('\'')?),
                '\\' => match self.next()? {
                    'n' => value.push('\n'),
                    letter @ ('\\' | '\'' | '"' | '$' | ' ') => value.push(letter),
                    _ => return Err(Fault::Syntax),
                },
                '$' => {
                    let found = self.reference()?;
                    value += &found.ok_or_else(|| Fault::UnsetReference(name.into()))?;
                }
                letter => value.push(letter),
            }
        }
        Ok(value)
    }

    /// What a `$` and the text after it stand for. `None` if that is a variable that is not set.
    fn reference(&mut self) -> Result<Option<String>, Fault> {
        if self.take('{') {
            let inside = self.up_to('}')?;
            return match inside.split_once(":-") {
                Some((_, default)) if default.contains('$') => Err(Fault::Syntax),
                Some((name, default)) => {
                    let value = (self.look_up)(name).filter(|value| !value.is_empty());
                    Ok(Some(value.unwrap_or_else(|| default.into())))
                }
                None => Ok((self.look_up)(inside)),
            };
        }
        if !self.rest.starts_with(begins_a_name) {
            return Ok(Some("$".into()));
        }
        let name = self.take_while(is_in_a_name);
        Ok((self.look_up)(name))
    }

    fn end_line(&mut self) -> Result<(), Fault> {
        let rest = self.take_while(|letter| letter != '\n').trim_start();
        if rest.is_empty() || rest.starts_with('#') { Ok(()) } else { Err(Fault::Syntax) }
    }

    fn next(&mut self) -> Result<char, Fault> {
        let letter = self.rest.chars().next().ok_or(Fault::Syntax)?;
        self.rest = &self.rest[letter.len_utf8()..];
        Ok(letter)
    }

    fn take(&mut self, letter: char) -> bool {
        self.rest.strip_prefix(letter).inspect(|rest| self.rest = rest).is_some()
    }

    /// The text before `end`, which is skipped.
    fn up_to(&mut self, end: char) -> Result<&'a str, Fault> {
        let (before, after) = self.rest.split_once(end).ok_or(Fault::Syntax)?;
        self.rest = after;
        Ok(before)
    }

    fn take_while(&mut self, is_taken: impl Fn(char) -> bool) -> &'a str {
        let end = self.rest.find(|letter| !is_taken(letter)).unwrap_or(self.rest.len());
        let (taken, rest) = self.rest.split_at(end);
        self.rest = rest;
        taken
    }

    fn skip_spaces(&mut self) {
        self.rest = self.rest.trim_start_matches([' ', '\t']);
    }
}

fn begins_a_name(letter: char) -> bool {
    letter.is_ascii_alphabetic() || letter == '_'
}

fn is_in_a_name(letter: char) -> bool {
    letter.is_ascii_alphanumeric() || letter == '_'
}

#[cfg(test)]
mod tests {
    use super::*;

    fn value_of(line: &str) -> Result<String, Fault> {
        let look_up = |name: &str| (name == "DB_HOST").then(|| "db".to_owned());
        let entry = Parser { rest: line, look_up: &look_up }.entry()?;
        Ok(entry.map(|(_, value)| value).unwrap_or_default())
    }

    #[test]
    fn values_are_read_as_a_shell_reads_them() {
        for (line, value) in [
            ("export A = b # note", "b"),
            ("A= # note", ""),
            ("A=b#c\r\nB=d", "b#c"),
            ("A='pa$word \\ \"'", "pa$word \\ \""),
            ("A=\"one\ntwo's\\n\\$x\"", "one\ntwo's\n$x"),
            ("A=$DB_HOST:1", "db:1"),
            ("A=\"$DB_HOST\"", "db"),
            ("A=${DB_HOST}x", "dbx"),
            ("A=${PORT:-80}${OTHER:-}", "80"),
            ("A=$5$", "$5$"),
        ] {
            assert_eq!(value_of(line).as_deref(), Ok(value), "{line}");
        }
    }

    #[test]
    fn a_reference_to_an_unset_variable_is_a_fault() {
        for line in ["A=pa$word", "A=\"pa$word\"", "A=${PORT}"] {
            assert_eq!(value_of(line), Err(Fault::UnsetReference("A".into())), "{line}");
        }
    }

    #[test]
    fn broken_syntax_is_a_fault() {
        for line in ["A", "1=a", "A=two words", "A='open", "A=\"open", "A=C:\\Users", "A=${B"] {
            assert_eq!(value_of(line), Err(Fault::Syntax), "{line}");
        }
    }
}
