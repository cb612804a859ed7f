//! What a project takes from the variables, and which of that is secret.

use std::collections::BTreeSet;

use llm_do_runtime::environment::Environment;

use crate::{env_file, options::LoadOptions, sources::Sources};

pub(crate) struct Variables {
    pub(super) environment: Environment,
    /// The variables that hold keys.
    secret_names: BTreeSet<String>,
    /// Keys that are in no variable, such as those in a server's own dotenv file.
    pub(super) secret_values: Vec<String>,
    dotenv_advice: Option<String>,
}

pub(super) fn is_variable_name(name: &str) -> bool {
    !name.is_empty() && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_')
}

impl Variables {
    pub(crate) fn new(options: &LoadOptions, sources: &Sources) -> Self {
        Self {
            environment: options.environment.clone(),
            secret_names: ["HF_TOKEN".into(), "LLM_DO_SERVE_KEY".into()]
                .into_iter()
                .chain(options.environment.fleet_credentials())
                .collect(),
            secret_values: Vec::new(),
            dotenv_advice: env_file::advice(options, sources),
        }
    }

    /// Extends the `hint` for an unset variable with how to load a `.env` file that may set it.
    pub(super) fn hint_for_unset(&self, hint: &str) -> String {
        self.dotenv_advice
            .as_ref()
            .map_or_else(|| hint.to_owned(), |advice| format!("{hint}; {advice}"))
    }

    pub(super) fn secret_names(&self) -> impl Iterator<Item = &str> {
        self.secret_names.iter().map(String::as_str)
    }

    pub(crate) fn secrets(&self) -> impl Iterator<Item = String> {
        self.secret_names()
            .filter_map(|name| self.environment.variable(name))
            .chain(self.secret_values.iter().cloned())
    }

    pub(super) fn keep_secret(&mut self, name: &str) {
        self.secret_names.insert(name.to_owned());
    }

    /// Replaces each `${VAR}` and `${VAR:-default}` in `text`, or names the first that is not set.
    /// A variable is taken for a key if it goes into a header, or is named like one.
    pub(super) fn expand(&mut self, text: &str, is_header: bool) -> Result<String, String> {
        let (mut expanded, mut rest) = (String::new(), text);
        while let Some((before, Reference { name, default }, after)) = next_reference(rest) {
            let value = Some(name)
                .filter(|name| is_variable_name(name))
                .and_then(|name| self.environment.variable(name));
            if value.is_some() && (is_header || is_named_like_a_key(name)) {
                self.keep_secret(name);
            }
            expanded.extend([before, value.as_deref().or(default).ok_or(name)?]);
            rest = after;
        }
        Ok(expanded + rest)
    }
}

fn is_named_like_a_key(name: &str) -> bool {
    ["KEY", "TOKEN", "SECRET", "PASSWORD"].iter().any(|sign| name.to_uppercase().contains(sign))
}

/// A `${VAR}` or a `${VAR:-default}`.
struct Reference<'a> {
    name: &'a str,
    default: Option<&'a str>,
}

/// The first reference in `text`, with the text before and after it.
fn next_reference(text: &str) -> Option<(&str, Reference<'_>, &str)> {
    let (before, rest) = text.split_once("${")?;
    let (inside, after) = rest.split_once('}')?;
    let (name, default) =
        inside.split_once(":-").map_or((inside, None), |(name, default)| (name, Some(default)));
    // VS Code's spelling, in blocks pasted from there.
    Some((before, Reference { name: name.strip_prefix("env:").unwrap_or(name), default }, after))
}

/// The variables that `text` refers to.
pub(super) fn named_in(text: &str) -> impl Iterator<Item = &str> {
    let references =
        std::iter::successors(next_reference(text), |(.., after)| next_reference(after));
    references.map(|(_, reference, _)| reference.name)
}
