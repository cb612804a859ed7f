//! Conditions on single arguments, such as `to=*@corp.test, cc?=*@corp.test`.

use std::mem::discriminant;

use serde_json::Value;

use super::values::{items, leaves};
use crate::{
    call::wildcards::{hides_a_host, hides_an_address, is_separator, parts},
    exact_json::is_long_integer,
};

/// All of them must hold.
#[derive(Debug)]
pub(super) struct Conditions(pub(super) Vec<Condition>);

#[derive(Debug)]
pub(super) struct Condition {
    /// An argument's name, and then the fields within it.
    pub(super) path: Vec<String>,
    /// It also holds if the argument has no value.
    pub(super) may_be_missing: bool,
    /// A value must match one of these.
    choices: Vec<Choice>,
}

#[derive(Debug)]
struct Choice {
    tokens: Vec<Token>,
    /// In quotes, `true` and `10` are texts.
    is_quoted: bool,
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Token {
    Letter(char),
    /// `*`
    AnyWord,
    /// `**`
    AnyText,
}

/// Why a pattern that begins like a condition is none.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum SyntaxError {
    /// A quote is left open.
    #[error("a quote is not closed")]
    OpenQuote,
    /// Something other than a condition follows a value.
    #[error("`{0}` is not a condition like `name=value`; put a value that has a comma in quotes")]
    NotACondition(String),
    /// A value seems to run on into the next condition.
    #[error("`{0}` has a `=` in it; join conditions with a comma, or put the value in quotes")]
    NotJoined(String),
}

/// Reads `name=` or `name?=`, and returns that condition with no choices yet, and the rest.
fn head(text: &str) -> Option<(Condition, &str)> {
    let (name, rest) = text.split_once('=')?;
    let name = name.trim();
    let may_be_missing = name.ends_with('?');
    let path: Vec<_> =
        name.strip_suffix('?').unwrap_or(name).split('.').map(String::from).collect();
    let is_name = |name: &String| {
        !name.is_empty()
            && name.chars().all(|letter| letter.is_alphanumeric() || "_-$".contains(letter))
    };
    let has_names = path.iter().all(is_name);
    has_names.then_some((Condition { path, may_be_missing, choices: Vec::new() }, rest))
}

/// `text` as a value that matches only itself.
pub(super) fn quoted(text: &str) -> String {
    if text.chars().all(|letter| letter.is_alphanumeric() || "@._-+".contains(letter)) {
        return text.to_owned();
    }
    format!("\"{}\"", text.replace('\\', r"\\").replace('"', "\\\"").replace('*', r"\*"))
}

impl Conditions {
    /// `None` if the pattern does not begin with a condition. The arguments' JSON begins with `{`,
    /// so no pattern for that does.
    pub(super) fn parse(pattern: &str) -> Option<Result<Self, SyntaxError>> {
        head(pattern).map(|_| Self::parse_all(pattern))
    }

    fn parse_all(mut text: &str) -> Result<Self, SyntaxError> {
        let not_a_condition = |text: &str| SyntaxError::NotACondition(text.trim().to_owned());
        let mut conditions = Vec::new();
        loop {
            let (mut condition, mut rest) = head(text).ok_or_else(|| not_a_condition(text))?;
            loop {
                let (choice, after) = Choice::parse(rest.trim_start())?;
                condition.may_be_missing |= choice.tokens.is_empty();
                condition.choices.push(choice);
                rest = after.trim_start();
                let Some(next) = rest.strip_prefix('|') else { break };
                rest = next;
            }
            conditions.push(condition);
            if rest.is_empty() {
                return Ok(Self(conditions));
            }
            text = rest.strip_prefix(',').ok_or_else(|| not_a_condition(rest))?;
        }
    }

    pub(super) fn allow(&self, args: &Value) -> bool {
        self.0.iter().all(|condition| {
            condition.values(args).into_iter().all(|value| match value {
                Some(value) => condition.choices.iter().any(|choice| choice.allows(value)),
                None => condition.may_be_missing,
            })
        })
    }

    pub(super) fn deny(&self, args: &Value) -> bool {
        self.0.iter().all(|condition| {
            condition.values(args).into_iter().any(|value| match value {
                Some(value) => condition.denies(value),
                None => condition.may_be_missing,
            })
        })
    }
}

impl Condition {
    fn denies(&self, value: &Value) -> bool {
        self.choices.iter().any(|choice| choice.denies(value)) || self.has_another_type(value)
    }

    /// Whether the choices are booleans or numbers, and `value` is of another type. A tool may well
    /// take `"yes"` for `true`, or `"1_000"` for `1000`.
    fn has_another_type(&self, value: &Value) -> bool {
        let mut choices = self.choices.iter().filter(|choice| !choice.tokens.is_empty()).peekable();
        choices.peek().is_some()
            && choices.all(|choice| {
                choice.scalar().is_some_and(|own| discriminant(&own) != discriminant(value))
            })
    }

    /// Whether it names this default. A lone `*` does not: it means any value that a call gives.
    pub(super) fn denies_default(&self, default: &Value) -> bool {
        self.choices.iter().any(|choice| !choice.is_anything() && choice.denies(default))
    }

    /// What the path leads to, through every item of each list on the way. `None` stands for no
    /// value: a field that is missing, null, an empty text or an empty list. It is never empty.
    fn values<'a>(&self, args: &'a Value) -> Vec<Option<&'a Value>> {
        let has_value = |value: &&Value| !value.is_null() && value.as_str() != Some("");
        let mut found = vec![Some(args)];
        for name in &self.path {
            let mut next = Vec::new();
            for owner in found {
                let values = owner.and_then(|owner| owner.get(name)).map(items).unwrap_or_default();
                if values.is_empty() {
                    next.push(None);
                }
                next.extend(values.into_iter().map(|value| Some(value).filter(has_value)));
            }
            found = next;
        }
        found
    }
}

impl Choice {
    /// Reads one value, and returns the rest.
    fn parse(text: &str) -> Result<(Self, &str), SyntaxError> {
        let Some(quote) = text.chars().next().filter(|first| ['"', '\''].contains(first)) else {
            let (value, rest) = text.split_at(text.find([',', '|']).unwrap_or(text.len()));
            if value.contains('=') {
                return Err(SyntaxError::NotJoined(value.trim_end().to_owned()));
            }
            let mut choice = Self { tokens: Vec::new(), is_quoted: false };
            value.trim_end().chars().for_each(|letter| choice.push(letter));
            return Ok((choice, rest));
        };
        let mut choice = Self { tokens: Vec::new(), is_quoted: true };
        let mut letters = text[1..].chars();
        loop {
            match letters.next().ok_or(SyntaxError::OpenQuote)? {
                letter if letter == quote => return Ok((choice, letters.as_str())),
                '\\' => {
                    choice
                        .tokens
                        .push(Token::Letter(letters.next().ok_or(SyntaxError::OpenQuote)?));
                }
                letter => choice.push(letter),
            }
        }
    }

    fn push(&mut self, letter: char) {
        match (letter, self.tokens.last_mut()) {
            ('*', Some(last @ (Token::AnyWord | Token::AnyText))) => *last = Token::AnyText,
            ('*', _) => self.tokens.push(Token::AnyWord),
            _ => self.tokens.push(Token::Letter(letter)),
        }
    }

    fn is_anything(&self) -> bool {
        matches!(self.tokens[..], [Token::AnyWord | Token::AnyText])
    }

    /// `None` if it has a wildcard.
    fn literal(&self) -> Option<String> {
        let letter = |token: &Token| match token {
            Token::Letter(letter) => Some(*letter),
            Token::AnyWord | Token::AnyText => None,
        };
        self.tokens.iter().map(letter).collect()
    }

    /// The boolean or number that it is. A long integer is none, since a call has it as a text.
    fn scalar(&self) -> Option<Value> {
        let text = self.literal().filter(|text| !self.is_quoted && !is_long_integer(text))?;
        let value: Value = serde_json::from_str(&text.to_lowercase()).ok()?;
        (value.is_boolean() || value.is_number()).then_some(value)
    }

    /// Whether it matches `text` only since a wildcard has run on out of a host or an address.
    fn strays_in(&self, text: &str) -> bool {
        let letter = |token: &Token| match token {
            Token::Letter(letter) => *letter,
            Token::AnyWord | Token::AnyText => '*',
        };
        let pattern: String = self.tokens.iter().map(letter).collect();
        hides_a_host(&pattern, text)
            || !self.tokens.contains(&Token::AnyText) && hides_an_address(&pattern, text)
    }

    fn is_number(&self, text: &str) -> bool {
        self.literal().is_some_and(|own| is_same_number(&own, text))
    }

    fn allows(&self, value: &Value) -> bool {
        match value {
            _ if self.is_anything() => true,
            // `docs/*` does not mean `docs/../secret`.
            Value::String(text) if text.split(['/', '\\']).any(|part| part == "..") => {
                self.literal().as_ref() == Some(text)
            }
            Value::String(text) => self.matches(text, true) && !self.strays_in(text),
            Value::Number(_) | Value::Bool(_) => {
                let text = value.to_string();
                self.matches(&text, true) || self.is_number(&text)
            }
            _ => false,
        }
    }

    fn denies(&self, value: &Value) -> bool {
        let is_denied = |text: &str| self.matches(text, false) || self.is_number(text);
        let bare = |part: &str| part.trim_matches(['"', '\'', '(', ')', '[', ']', '.']).to_owned();
        self.is_anything()
            || leaves(value).into_iter().any(|leaf| {
                let text = leaf.as_str().map_or_else(|| leaf.to_string(), String::from);
                is_denied(text.trim())
                    || text.split([',', ';', '\n']).any(|part| is_denied(part.trim()))
                    || parts(&text).any(|part| is_denied(part) || is_denied(&bare(part)))
            })
    }

    /// To deny, letter case does not count and `*` matches separators too. It follows all ways to
    /// match at once, so a long text takes linear time.
    fn matches(&self, text: &str, to_allow: bool) -> bool {
        let tokens = &self.tokens;
        let skip_wildcards = |reached: &mut [bool]| {
            for (at, token) in tokens.iter().enumerate() {
                reached[at + 1] |= reached[at] && !matches!(token, Token::Letter(_));
            }
        };
        // Whether the text so far can match the tokens before each position.
        let mut reached = vec![false; tokens.len() + 1];
        let mut next = reached.clone();
        reached[0] = true;
        skip_wildcards(&mut reached);
        for letter in text.chars() {
            next.fill(false);
            for (at, token) in tokens.iter().enumerate().filter(|(at, _)| reached[*at]) {
                match *token {
                    Token::Letter(own) if to_allow => next[at + 1] |= own == letter,
                    Token::Letter(own) => {
                        next[at + 1] |= own.to_lowercase().eq(letter.to_lowercase());
                    }
                    Token::AnyWord if to_allow && is_separator(letter) => {}
                    Token::AnyWord | Token::AnyText => next[at] = true,
                }
            }
            skip_wildcards(&mut next);
            std::mem::swap(&mut reached, &mut next);
        }
        reached[tokens.len()]
    }
}

/// Integers are compared by their digits, since a float cannot tell two long ids apart.
fn is_same_number(one: &str, other: &str) -> bool {
    if let (Ok(one), Ok(other)) = (one.parse::<i128>(), other.parse::<i128>()) {
        return one == other;
    }
    matches!((one.parse::<f64>(), other.parse::<f64>()), (Ok(one), Ok(other)) if one == other)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn parsed(pattern: &str) -> Conditions {
        Conditions::parse(pattern).unwrap().unwrap()
    }

    #[test]
    fn an_allow_rule_must_match_all_of_a_value_and_a_deny_rule_any_part() {
        let to = "to=*@corp.test";
        for (pattern, args, is_allowed, is_denied) in [
            (to, json!({ "to": "a@corp.test" }), true, true),
            (to, json!({ "to": "x@else.test", "subject": "a@corp.test" }), false, false),
            (to, json!({ "to": "x@else.test", "more": { "to": "a@corp.test" } }), false, false),
            (to, json!({ "to": "x@else.test,a@corp.test" }), false, true),
            (to, json!({ "to": "a@corp.test;x@else.test" }), false, true),
            (to, json!({ "to": "x@else.test a@corp.test" }), false, true),
            (to, json!({ "to": "a@corp.test\r\nx@else.test" }), false, true),
            (to, json!({ "to": "x@else.test\u{a0}a@corp.test" }), false, true),
            (to, json!({ "to": "A <a@corp.test>" }), false, true),
            (to, json!({ "to": "a@CORP.test" }), false, true),
            (to, json!({ "to": "a@corp.test.else.test" }), false, false),
            (to, json!({ "to": ["a@corp.test", ["b@corp.test"]] }), true, true),
            (to, json!({ "to": ["a@corp.test", "x@else.test"] }), false, true),
            (to, json!({ "to": [{ "address": "a@corp.test" }] }), false, true),
            ("to=*@a.test|*@b.test", json!({ "to": ["x@a.test", "x@b.test"] }), true, true),
            ("to.at=a", json!({ "to": [{ "at": "a" }, { "at": "a" }] }), true, true),
            ("to.at=a", json!({ "to": [{ "at": "a" }, { "name": "b" }] }), false, true),
            ("title=Report*", json!({ "title": "Report for May" }), false, true),
            ("title=Report**", json!({ "title": "Report for May" }), true, true),
            ("title=*", json!({ "title": "Report for May" }), true, true),
            ("path=docs/**", json!({ "path": "docs/../secret" }), false, true),
            (r#"q="a, b=\*""#, json!({ "q": "a, b=*" }), true, true),
            (r#"q="a, b=\*""#, json!({ "q": "a, b=c" }), false, false),
            ("q='a*'", json!({ "q": "abc" }), true, true),
            ("n=100", json!({ "n": 100.0 }), true, true),
            ("n=100", json!({ "n": 1000 }), false, false),
            ("n=100", json!({ "n": "1e2" }), false, true),
            ("n=9007199254740993", json!({ "n": 9_007_199_254_740_992_u64 }), false, false),
            ("force=false", json!({ "force": false }), true, true),
            ("force=true", json!({ "force": false }), false, false),
            ("force=true", json!({ "force": 1 }), false, true),
            ("force=True", json!({ "force": "yes" }), false, true),
            ("n=1000", json!({ "n": "1_000" }), false, true),
            ("n=1", json!({ "n": true }), false, true),
            (r#"id="12""#, json!({ "id": "13" }), false, false),
            ("env=prod|1", json!({ "env": "test" }), false, false),
            (to, json!({ "to": "x@else.test(@corp.test" }), false, true),
            ("at=https://*.a.test/*", json!({ "at": "https://w.a.test/x" }), true, true),
            ("at=https://*.a.test/*", json!({ "at": "https://b.test/.a.test/x" }), false, true),
            ("a=1, b=2", json!({ "a": 1, "b": 2 }), true, true),
            ("a=1, b=2", json!({ "a": 1, "b": 3 }), false, false),
        ] {
            let conditions = parsed(pattern);
            let found = (conditions.allow(&args), conditions.deny(&args));
            assert_eq!(found, (is_allowed, is_denied), "{pattern} on {args}");
        }
    }

    #[test]
    fn an_argument_with_no_value_matches_only_where_the_condition_says_so() {
        for args in [json!({}), json!({ "cc": null }), json!({ "cc": [] }), json!({ "cc": "" })] {
            for (pattern, holds) in [("cc=*", false), ("cc?=a", true), ("cc=", true)] {
                let conditions = parsed(pattern);
                let found = (conditions.allow(&args), conditions.deny(&args));
                assert_eq!(found, (holds, holds), "{pattern} on {args}");
            }
        }
        assert!(!parsed("cc=").allow(&json!({ "cc": "a" })));
        assert!(!parsed("cc?=a").allow(&json!({ "cc": "b" })));
    }

    #[test]
    fn a_slip_is_an_error_and_not_a_value_that_never_matches() {
        for pattern in ["a=1 and b=2", "a=1; b=2", "a==1", "to=a,b", "a=1,", "a=\"1", "a=\"1\" b"] {
            assert!(Conditions::parse(pattern).unwrap().is_err(), "{pattern}");
        }
        assert!(Conditions::parse(r#"*"q":"a=b"*"#).is_none());
    }
}
