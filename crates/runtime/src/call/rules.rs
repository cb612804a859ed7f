//! Matches approval rules against calls.

use serde_json::Value;

use crate::{
    call::{
        arguments::{
            self,
            parameters::{self, ArgumentRuleError},
        },
        path_rules,
        wildcards::{hides_a_host, is_for, wildcard_matches},
    },
    events::{Pattern, Rule},
};

/// What a call is about, which is what a rule's pattern is matched against.
#[derive(Clone, Debug)]
pub struct Subject {
    text: String,
    form: Form,
    /// Other things that the call might do, such as commands hidden in a shell line. Only deny
    /// rules are matched against these.
    suspects: Vec<Form>,
    wider: Option<String>,
}

#[derive(Clone, Debug)]
enum Form {
    Text(String),
    Path(String),
    /// Every one of these commands must be allowed.
    Commands(Vec<Vec<String>>),
    /// The arguments of a tool that names no subject of its own.
    Arguments(Value),
    /// A command line that could not be parsed, so no pattern of words can allow it.
    Unknown,
}

impl Subject {
    fn new(text: String, form: Form) -> Self {
        Self { text, form, suspects: Vec::new(), wider: None }
    }

    /// Any text, such as a URL. In a pattern, `*` matches anything.
    pub fn text(text: impl Into<String>) -> Self {
        let text = text.into();
        Self::new(text.clone(), Form::Text(text))
    }

    /// A relative path with no `..` in it. In a pattern, `*` stays within a folder and `**` does not.
    pub fn path(path: impl Into<String>) -> Self {
        let path = path.into();
        Self::new(path.clone(), Form::Path(path))
    }

    /// A command line, with the words of each command in it if it could be fully parsed. A pattern
    /// is matched word by word, and a final `*` matches any further words.
    pub fn command(line: impl Into<String>, commands: Option<Vec<Vec<String>>>) -> Self {
        let commands = commands.filter(|commands| !commands.is_empty());
        Self::new(line.into(), commands.map_or(Form::Unknown, Form::Commands))
    }

    pub(crate) fn arguments(args: &Value) -> Self {
        Self::new(args.to_string(), Form::Arguments(args.clone()))
    }

    /// Makes deny rules match `other` too.
    #[must_use]
    pub fn or_maybe(mut self, other: Self) -> Self {
        self.suspects.push(other.form);
        self
    }

    /// Proposes this pattern as the rule for such calls, rather than one for just this call.
    #[must_use]
    pub fn proposing(self, pattern: impl Into<String>) -> Self {
        Self { wider: Some(pattern.into()), ..self }
    }

    /// The rule for `tool` that names this and nothing else.
    pub(crate) fn exact_rule(&self, tool: &str) -> Rule {
        Rule::new(tool, Some(Pattern::Exact(self.text.clone())))
    }

    /// The rule for `tool` that is proposed for calls like this. `parameters` is the tool's schema.
    pub(crate) fn rule(&self, tool: &str, parameters: &Value) -> Rule {
        let is_plain = |letter: char| letter.is_alphanumeric() || " _-./:,@+".contains(letter);
        if let Form::Arguments(args) = &self.form {
            return Rule::new(tool, arguments::propose(args, parameters));
        }
        let pattern = match &self.wider {
            Some(pattern) => Pattern::Glob(pattern.clone()),
            None if !self.text.is_empty()
                && self.text.chars().all(is_plain)
                && self.text.trim() == self.text
                && self.form.matches_all(&[&self.text]) =>
            {
                Pattern::Glob(self.text.clone())
            }
            None => Pattern::Exact(self.text.clone()),
        };
        Rule::new(tool, Some(pattern))
    }
}

impl Form {
    /// Whether the patterns, between them, cover all of this.
    fn matches_all(&self, patterns: &[&str]) -> bool {
        match self {
            Self::Commands(commands) => commands
                .iter()
                .all(|words| patterns.iter().any(|pattern| words_match(pattern, words, true))),
            Self::Path(path) => {
                patterns.iter().any(|pattern| path_rules::matches(pattern, path, true))
            }
            Self::Arguments(args) => {
                patterns.iter().any(|pattern| arguments::allows(pattern, args))
            }
            Self::Text(text) => patterns
                .iter()
                .any(|pattern| wildcard_matches(pattern, text) && !hides_a_host(pattern, text)),
            Self::Unknown => false,
        }
    }

    /// Whether the pattern matches any part of this.
    fn matches_any(&self, pattern: &str) -> bool {
        match self {
            Self::Text(text) => wildcard_matches(pattern, text),
            Self::Path(path) => path_rules::matches(pattern, path, false),
            Self::Commands(commands) => {
                commands.iter().any(|words| words_match(pattern, words, false))
            }
            Self::Arguments(args) => arguments::denies(pattern, args),
            Self::Unknown => false,
        }
    }
}

fn for_tool<'a>(rules: &'a [Rule], tool: &'a str) -> impl Iterator<Item = &'a Rule> {
    rules.iter().filter(move |rule| is_for(rule, tool))
}

/// Whether the rules deny every call of `tool`, so that there is no point in offering it.
pub(crate) fn deny_all(rules: &[Rule], tool: &str) -> bool {
    for_tool(rules, tool).any(|rule| rule.pattern().is_none_or(is_any))
}

fn is_any(pattern: &Pattern) -> bool {
    matches!(pattern, Pattern::Glob(glob) if glob == "*" || glob == "**")
}

/// Whether an allow rule names this very subject, with no wildcard.
pub(crate) fn allow_by_name(rules: &[Rule], tool: &str, subject: &Subject) -> bool {
    for_tool(rules, tool).any(|rule| match rule.pattern() {
        Some(Pattern::Exact(text) | Pattern::Glob(text)) => {
            path_rules::trimmed(text) == subject.text
        }
        None => false,
    })
}

/// The first rule that denies the call.
pub(crate) fn denying<'a>(rules: &'a [Rule], tool: &'a str, subject: &Subject) -> Option<&'a Rule> {
    for_tool(rules, tool).find(|rule| match rule.pattern() {
        None => true,
        Some(Pattern::Exact(text)) => *text == subject.text,
        Some(pattern @ Pattern::Glob(glob)) => {
            is_any(pattern)
                || subject.suspects.iter().chain([&subject.form]).any(|form| form.matches_any(glob))
        }
    })
}

/// The fault of a deny rule that names this very tool, and that no call of it could match.
pub(crate) fn broken_denial(
    rules: &[Rule],
    tool: &str,
    subject: &Subject,
) -> Option<ArgumentRuleError> {
    let is_by_arguments = matches!(subject.form, Form::Arguments(_));
    let mut own = rules.iter().filter(|rule| is_by_arguments && rule.tool() == tool);
    own.find_map(|rule| parameters::check_form(rule).err())
}

/// Whether the rules allow the call. With `by_pattern_only`, a rule for the whole tool does not count.
pub(crate) fn allow(rules: &[Rule], tool: &str, subject: &Subject, by_pattern_only: bool) -> bool {
    let mut globs = Vec::new();
    for rule in for_tool(rules, tool) {
        match rule.pattern() {
            None if !by_pattern_only => return true,
            Some(Pattern::Exact(text)) if *text == subject.text => return true,
            Some(Pattern::Glob(glob)) if glob == "*" && matches!(subject.form, Form::Unknown) => {
                return true;
            }
            Some(Pattern::Glob(glob)) => globs.push(glob.as_str()),
            _ => {}
        }
    }
    subject.form.matches_all(&globs)
}

/// Redirections that write no file. A rule sees a command without them.
pub const HARMLESS_REDIRECTIONS: [&str; 7] =
    ["2>&1", "1>&2", ">&2", ">/dev/null", "1>/dev/null", "2>/dev/null", "</dev/null"];

/// The variable that `word` would set, if it stood in front of a command.
pub fn assigned_name(word: &str) -> Option<&str> {
    let name = word.split_once('=')?.0;
    let is_name = name.starts_with(|first: char| !first.is_ascii_digit())
        && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_');
    is_name.then_some(name)
}

fn words_match(pattern: &str, words: &[String], to_allow: bool) -> bool {
    let mut expected = shlex::split(pattern).unwrap_or_default();
    expected.retain(|word| !HARMLESS_REDIRECTIONS.contains(&word.as_str()));
    // `py*` does not mean the assignment in `pyx=1 rm`, whose program is another.
    let assignments = words.iter().map_while(|word| assigned_name(word));
    let is_named = |(name, pattern): (&str, &String)| assigned_name(pattern) == Some(name);
    if to_allow && expected != ["*"] && !assignments.zip(&expected).all(is_named) {
        return false;
    }
    let open_ended = expected.pop_if(|last| last == "*").is_some();
    let word_matches = |(pattern, word): (&String, &String)| {
        // `cat docs/*` does not mean `cat docs/../secret`.
        let climbs = to_allow
            && pattern != word
            && pattern != "*"
            && word.split('/').any(|part| part == "..");
        let strays = to_allow && hides_a_host(pattern, word);
        wildcard_matches(pattern, word) && !climbs && !strays
    };
    (words.len() == expected.len() || (open_ended && words.len() > expected.len()))
        && expected.iter().zip(words).all(word_matches)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn command(line: &str) -> Subject {
        Subject::command(line, line.split("&&").map(shlex::split).collect())
    }

    fn allows(rules: &[&str], subject: &Subject) -> bool {
        allow(
            &rules.iter().map(|rule| rule.parse().unwrap()).collect::<Vec<_>>(),
            "tool",
            subject,
            false,
        )
    }

    #[test]
    fn patterns_match_by_their_subjects_form() {
        for (rules, subject, expected) in [
            (&["to*"][..], Subject::text(""), true),
            (&["tools", "t*x"], Subject::text(""), false),
            (&["tool(a*b*a)"], Subject::text("aba"), true),
            (&["tool(https://*.a.test/*)"], Subject::text("https://w.a.test/x"), true),
            (&["tool(https://*.a.test/*)"], Subject::text("https://b.test/.a.test/x"), false),
            (&["tool(curl https://*.a.test/*)"], command("curl https://b.test/.a.test/"), false),
            (&["tool(ab*ba)"], Subject::text("aba"), false),
            (&["tool(reports/**)"], Subject::path("reports/a/b.md"), true),
            (&["tool(./reports/*)"], Subject::path("reports/b.md"), true),
            (&["tool(reports/*)", "tool(*)"], Subject::path("reports/a/b.md"), false),
            (&["tool(git diff *)"], command("git diff"), true),
            (&["tool(git diff *)"], command("git  'diff' a b"), true),
            (&["tool(git diff *)"], command("git difftool"), false),
            (&["tool(git status)"], command("git status -s"), false),
            (&["tool(git status)"], command("git status && ls"), false),
            (&["tool(git status)", "tool(ls *)"], command("git status && ls"), true),
            (&["tool(cat docs/*)"], command("cat docs/../secret"), false),
            (&["tool(echo *)"], Subject::command("echo $(id)", None), false),
            (&["tool(=echo *)"], command("echo hi"), false),
            (&["tool(reports)", "tool(x/)"], Subject::path("reports/a/b.md"), true),
            (&["tool(A=* pytest *)"], command("A=src pytest -q"), true),
            (&["tool(A=* pytest *)", "tool(pytest *)"], command("A=src B=x pytest"), false),
            (&["tool(py* *)", "tool(* rm *)"], command("pyx=1 rm a"), false),
        ] {
            assert_eq!(allows(rules, &subject), expected, "{rules:?} on {subject:?}");
        }
    }

    #[test]
    fn a_proposed_rule_allows_its_call_and_nothing_wider() {
        for (subject, other) in [
            (Subject::path("a[1]*.md"), Subject::path("a1.md")),
            (Subject::path("=a (b)"), Subject::path("a (b)")),
            (command("git status"), command("git status -s")),
            (command("ls && python3"), command("python3")),
            (Subject::command("rm *", None), command("rm a")),
            (Subject::command("if x", None), command("if y")),
            (Subject::text(""), Subject::text("x")),
        ] {
            let rule = subject.rule("tool", &Value::Null).to_string();
            assert!(allows(&[&rule], &subject) && !allows(&[&rule], &other), "{rule}");
        }
    }
}
