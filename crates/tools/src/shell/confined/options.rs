//! The harmless options of programs that parse them in the usual way.
//!
//! Left out are those that write (`sort -o`), run a program (`--compress-program`), read a list of
//! names (`--files0-from`), follow links (`grep -R`) or never end (`tail -f`), and all abbreviations.

use llm_do_runtime::ToolError;

use super::words::{lists, refuse};
use crate::root::Root;

#[derive(Default)]
struct Grammar {
    /// Short options.
    flags: &'static str,
    valued: &'static str,
    /// Long options, which may have a value only after `=`.
    long_flags: &'static str,
    long_valued: &'static str,
}

fn grammar(program: &str) -> Grammar {
    let (flags, valued, long_flags, long_valued) = match program {
        "cat" => (
            "AbeEnstTuv",
            "",
            "number number-nonblank show-all show-ends show-tabs squeeze-blank",
            "",
        ),
        "wc" => ("clLmw", "", "bytes chars lines max-line-length words", ""),
        "head" | "tail" => ("qvz", "cn", "quiet silent verbose", "bytes lines"),
        "sort" => (
            "bcCdfghiMmnRrsuVz",
            "kt",
            "check dictionary-order general-numeric-sort human-numeric-sort ignore-case ignore-leading-blanks \
             month-sort numeric-sort reverse stable unique version-sort",
            "field-separator key",
        ),
        "uniq" => (
            "cdDiuz",
            "fsw",
            "count ignore-case repeated unique",
            "check-chars skip-chars skip-fields",
        ),
        "ls" => (
            "1AacdFfGghilmnopQqRrSstUuvXx",
            "",
            "all almost-all classify color directory full-time group-directories-first human-readable recursive \
             reverse size sort time time-style",
            "",
        ),
        "grep" => (
            "abcEFGHhIiLlnoPqrsUvwxZz",
            "ABCefm",
            "basic-regexp binary-files byte-offset color colour count extended-regexp files-with-matches \
             files-without-match fixed-strings ignore-case invert-match line-number line-regexp no-filename \
             no-messages null only-matching perl-regexp quiet recursive text with-filename word-regexp",
            "after-context before-context context exclude exclude-dir file include max-count regexp",
        ),
        "mv" => ("fnv", "", "force no-clobber verbose", ""),
        _ => return Grammar::default(),
    };
    Grammar { flags, valued, long_flags, long_valued }
}

/// A command's arguments, sorted by what they are.
pub(super) struct Checked {
    /// The options, each with its value if it takes one.
    pub(super) options: Vec<(String, Option<String>)>,
    /// The first operand of a `grep`, unless an option gives the pattern.
    pattern: Option<String>,
    pub(super) paths: Vec<String>,
}

impl Checked {
    pub(super) fn values_of<'a>(&'a self, names: &'a str) -> impl Iterator<Item = &'a String> {
        self.options.iter().filter(|(name, _)| lists(names, name)).flat_map(|(_, value)| value)
    }

    /// Options, `--` and operands. In that form, every version of the program reads each word as it
    /// was checked.
    pub(super) fn into_arguments(self) -> Vec<String> {
        let options =
            self.options.into_iter().flat_map(|(name, value)| [name].into_iter().chain(value));
        options.chain(["--".into()]).chain(self.pattern).chain(self.paths).collect()
    }
}

pub(super) fn check(program: &str, words: &[String], root: &Root) -> Result<Checked, ToolError> {
    let grammar = grammar(program);
    let mut options: Vec<(String, Option<String>)> = Vec::new();
    let (mut operands, mut words) = (Vec::new(), words.iter());
    while let Some(word) = words.next() {
        let mut value_after = |attached: Option<&str>| {
            let value = attached.or_else(|| words.next().map(String::as_str));
            value
                .map(|value| Some(value.to_owned()))
                .ok_or_else(|| ToolError::new(format!("`{program} {word}` needs a value")))
        };
        if word == "--" {
            operands.extend(words.by_ref().cloned());
        } else if let Some(long) = word.strip_prefix("--") {
            let (name, attached) =
                long.split_once('=').map_or((long, None), |(name, value)| (name, Some(value)));
            options.push(match name {
                _ if lists(grammar.long_valued, name) => {
                    (format!("--{name}"), value_after(attached)?)
                }
                _ if lists(grammar.long_flags, name) => (word.clone(), None),
                _ => return Err(refuse(program, word)),
            });
        } else if let Some(letters) = word.strip_prefix('-').filter(|letters| !letters.is_empty()) {
            if letters.bytes().all(|byte| byte.is_ascii_digit()) && lists("grep head tail", program)
            {
                options.push((
                    if program == "grep" { "-C" } else { "-n" }.into(),
                    Some(letters.into()),
                ));
                continue;
            }
            for (at, letter) in letters.char_indices() {
                if grammar.valued.contains(letter) {
                    options.push((
                        format!("-{letter}"),
                        value_after(Some(&letters[at + 1..]).filter(|rest| !rest.is_empty()))?,
                    ));
                    break;
                } else if grammar.flags.contains(letter) {
                    options.push((format!("-{letter}"), None));
                } else {
                    return Err(refuse(program, &format!("-{letter}")));
                }
            }
        } else {
            operands.push(word.clone());
        }
    }

    if program == "uniq" && operands.len() > 1 {
        return Err(ToolError::new("`uniq` would write to its second file, which is not allowed"));
    }
    let mut checked = Checked { options, pattern: None, paths: operands };
    let searches = program == "grep";
    if searches
        && checked.values_of("-e --regexp -f --file").next().is_none()
        && !checked.paths.is_empty()
    {
        checked.pattern = Some(checked.paths.remove(0));
    }
    for path in checked.paths.iter().chain(checked.values_of("-f --file").filter(|_| searches)) {
        root.resolve(path)?;
        // `mv` moves a link itself, so where the link lies matters as well as where it leads.
        if let Some(parent) = std::path::Path::new(path).parent().filter(|_| program == "mv") {
            root.resolve(parent)?;
        }
    }
    Ok(checked)
}
