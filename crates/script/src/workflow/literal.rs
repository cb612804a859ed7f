//! Reads a JavaScript literal. JSON5 readers lack the template strings and the `+` between strings
//! that long descriptions are written with.

use serde_json::{Map, Value};

use super::file::SourceError;

const MAX_DEPTH: usize = 64;
const ONLY_LITERALS: &str = "`meta` is read without running the file, so it can hold only texts, numbers, lists and objects";

pub(super) struct Reader<'a> {
    text: &'a str,
    rest: &'a str,
}

impl<'a> Reader<'a> {
    pub(super) fn new(text: &'a str) -> Self {
        Self { text, rest: text }
    }

    pub(super) fn position(&self) -> usize {
        self.text.len() - self.rest.len()
    }

    pub(super) fn error(&self, message: impl Into<String>) -> SourceError {
        let before = &self.text[..self.position()];
        let column = before.rsplit('\n').next().map(|start| start.chars().count() + 1);
        SourceError { message: message.into(), line: before.split('\n').count(), column }
    }

    /// Skips white space and comments.
    pub(super) fn skip_blanks(&mut self) {
        loop {
            self.rest = self.rest.trim_start();
            let end = match self.rest.get(..2) {
                Some("//") => "\n",
                Some("/*") => "*/",
                _ => return,
            };
            self.rest = self.rest[2..].split_once(end).map_or("", |(_, after)| after);
        }
    }

    /// Takes `token` if it comes next.
    pub(super) fn take(&mut self, token: &str) -> bool {
        self.skip_blanks();
        self.rest.strip_prefix(token).inspect(|rest| self.rest = rest).is_some()
    }

    pub(super) fn value(&mut self, depth: usize) -> Result<Value, SourceError> {
        if depth > MAX_DEPTH {
            return Err(self.error("`meta` is nested too deep"));
        }
        if self.take("{") {
            let mut fields = Map::new();
            self.items("}", |reader| {
                let key = reader.key()?;
                fields.insert(key, reader.value(depth + 1)?);
                Ok(())
            })?;
            return Ok(fields.into());
        }
        if self.take("[") {
            let mut items = Vec::new();
            self.items("]", |reader| reader.value(depth + 1).map(|item| items.push(item)))?;
            return Ok(items.into());
        }
        if let Some(mut text) = self.string()? {
            while self.take("+") {
                text += &self.string()?.ok_or_else(|| self.error(ONLY_LITERALS))?;
            }
            return Ok(text.into());
        }
        let word = self.peek_word(|letter| "+-._".contains(letter));
        let value = serde_json::from_str(&word.replace('_', ""));
        let value = value.map_err(|_| self.error(ONLY_LITERALS))?;
        self.rest = &self.rest[word.len()..];
        Ok(value)
    }

    fn items(
        &mut self,
        close: &str,
        mut item: impl FnMut(&mut Self) -> Result<(), SourceError>,
    ) -> Result<(), SourceError> {
        while !self.take(close) {
            item(self)?;
            if !self.take(",") && !self.rest.starts_with(close) {
                return Err(self.error(format!("`meta` needs a `,` or a `{close}` here")));
            }
        }
        Ok(())
    }

    fn peek_word(&self, is_also_in_it: impl Fn(char) -> bool) -> &'a str {
        let is_after = |letter: char| !letter.is_alphanumeric() && !is_also_in_it(letter);
        self.rest.split(is_after).next().unwrap_or_default()
    }

    fn key(&mut self) -> Result<String, SourceError> {
        let key = self.string()?.unwrap_or_else(|| {
            let word = self.peek_word(|letter| "_$".contains(letter));
            self.rest = &self.rest[word.len()..];
            word.into()
        });
        if self.take(":") { Ok(key) } else { Err(self.error(ONLY_LITERALS)) }
    }

    fn next(&mut self) -> Option<char> {
        let letter = self.rest.chars().next()?;
        self.rest = &self.rest[letter.len_utf8()..];
        Some(letter)
    }

    /// `None` if no string comes next.
    fn string(&mut self) -> Result<Option<String>, SourceError> {
        let Some(quote) = ["'", "\"", "`"].into_iter().find(|quote| self.take(quote)) else {
            return Ok(None);
        };
        let is_template = quote == "`";
        // In UTF-16, since an escape may be half of a character.
        let mut units = Vec::new();
        while !self.rest.starts_with(quote) {
            if is_template && self.rest.starts_with("${") {
                return Err(self.error(ONLY_LITERALS));
            }
            if self.rest.is_empty() || (!is_template && self.rest.starts_with('\n')) {
                return Err(self.error("this text has no closing quote"));
            }
            let code = match self.next() {
                Some('\\') => self.escape()?,
                letter => letter.map(u32::from),
            };
            match code.map(|code| (code, char::from_u32(code))) {
                Some((_, Some(letter))) => {
                    units.extend_from_slice(letter.encode_utf16(&mut [0; 2]));
                }
                Some((half, None)) => units.push(half as u16),
                None => {}
            }
        }
        self.next();
        Ok(Some(String::from_utf16_lossy(&units)))
    }

    /// The code of what follows a backslash, or `None` for a line that is continued.
    fn escape(&mut self) -> Result<Option<u32>, SourceError> {
        let letter = match self.next() {
            None | Some('\n') => return Ok(None),
            Some('x') => return self.hex(2).map(Some),
            Some('u') if self.rest.starts_with('{') => {
                self.next();
                let code = self.hex(self.rest.find('}').unwrap_or_default())?;
                self.next();
                return Ok(Some(code));
            }
            Some('u') => return self.hex(4).map(Some),
            Some('n') => '\n',
            Some('r') => '\r',
            Some('t') => '\t',
            Some('b') => '\u{8}',
            Some('f') => '\u{c}',
            Some('v') => '\u{b}',
            Some('0') => '\0',
            Some(other) => other,
        };
        Ok(Some(letter.into()))
    }

    fn hex(&mut self, digits: usize) -> Result<u32, SourceError> {
        let code = self.rest.get(..digits).and_then(|text| u32::from_str_radix(text, 16).ok());
        let code = code.filter(|&code| code <= char::MAX.into());
        let code = code.ok_or_else(|| self.error("this escape is invalid"))?;
        self.rest = &self.rest[digits..];
        Ok(code)
    }
}
