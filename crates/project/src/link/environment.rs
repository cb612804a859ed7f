//! What a project takes from the environment, and which of that is secret.

use std::collections::BTreeSet;

use super::Purpose;
use crate::diagnostic::{Diagnostic, Report};

pub(super) struct Environment {
    purpose: Purpose,
    /// The variables that hold keys.
    secret_names: BTreeSet<String>,
}

/// A blank variable counts as unset. Any other is whole: `${VAR}` may stand for text that ends in a space.
pub(super) fn variable(name: &str) -> Option<String> {
    std::env::var(name).ok().filter(|value| !value.trim().is_empty())
}

pub(super) fn is_variable_name(name: &str) -> bool {
    !name.is_empty() && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_')
}

impl Environment {
    pub(super) fn new(purpose: Purpose) -> Self {
        Self { purpose, secret_names: ["HF_TOKEN".into(), "LLM_DO_SERVE_KEY".into()].into() }
    }

    pub(super) fn secret_names(&self) -> impl Iterator<Item = &str> {
        self.secret_names.iter().map(String::as_str)
    }

    pub(super) fn secrets(&self) -> impl Iterator<Item = String> {
        self.secret_names().filter_map(variable)
    }

    pub(super) fn keep_secret(&mut self, name: &str) {
        self.secret_names.insert(name.to_owned());
    }

    /// Reports something that this machine lacks. That is an error only for a run that needs it.
    pub(super) fn report_missing(&self, fault: Diagnostic, needed: bool, report: &mut Report) {
        match self.purpose {
            Purpose::Check => report.add(fault.into_warning()),
            Purpose::Run if needed => report.add(fault),
            Purpose::Run => {}
        }
    }

    /// Replaces each `${VAR}` and `${VAR:-default}` in `text`, or names the first that is not set.
    /// A variable is taken for a key if it goes into a header, or is named like one.
    pub(super) fn expand(&mut self, text: &str, is_header: bool) -> Result<String, String> {
        let (mut expanded, mut rest) = (String::new(), text);
        while let Some((before, after)) = rest.split_once("${")
            && let Some((inside, after)) = after.split_once('}')
        {
            let (name, default) = inside
                .split_once(":-")
                .map_or((inside, None), |(name, default)| (name, Some(default)));
            // VS Code's spelling, in blocks pasted from there.
            let name = name.strip_prefix("env:").unwrap_or(name);
            let value = Some(name).filter(|name| is_variable_name(name)).and_then(variable);
            let is_named_so = ["KEY", "TOKEN", "SECRET", "PASSWORD"]
                .iter()
                .any(|sign| name.to_uppercase().contains(sign));
            if value.is_some() && (is_header || is_named_so) {
                self.keep_secret(name);
            }
            expanded.extend([before, value.as_deref().map(str::trim).or(default).ok_or(name)?]);
            rest = after;
        }
        Ok(expanded + rest)
    }
}
