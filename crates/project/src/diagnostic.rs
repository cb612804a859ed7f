//! What is wrong with a project, where, and what to do about it.

use std::{
    fmt,
    path::{Path, PathBuf},
};

use annotate_snippets::{AnnotationKind, Group, Level, Origin, Renderer, Snippet};

/// Whether a fault keeps a project from loading.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Severity {
    /// The project still loads.
    Warning,
    /// The project does not load.
    Error,
}

/// One fault. It displays with its line of source and its hint.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Diagnostic {
    severity: Severity,
    message: String,
    hint: Option<String>,
    file: Option<PathBuf>,
    place: Option<Box<Place>>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Place {
    pub(crate) line: usize,
    /// The column in characters, counted from 1.
    pub(crate) column: usize,
    pub(crate) source_line: String,
}

impl Diagnostic {
    #[doc(hidden)]
    pub fn error(message: impl Into<String>) -> Self {
        Self {
            severity: Severity::Error,
            message: message.into(),
            hint: None,
            file: None,
            place: None,
        }
    }

    #[doc(hidden)]
    pub fn into_warning(self) -> Self {
        Self { severity: Severity::Warning, ..self }
    }

    /// Puts the fault's consequence in front of its message.
    pub(crate) fn after(self, outcome: &str) -> Self {
        Self { message: format!("{outcome}: {}", self.message), ..self }
    }

    pub(crate) fn with_hint(self, hint: impl Into<String>) -> Self {
        Self { hint: Some(hint.into()), ..self }
    }

    /// Adds a hint with the choice that is closest to `given`, or else with all the choices.
    #[doc(hidden)]
    pub fn with_choices<'a>(self, given: &str, choices: impl IntoIterator<Item = &'a str>) -> Self {
        let choices: Vec<_> = choices.into_iter().collect();
        let given: String = given.chars().take(100).flat_map(char::to_lowercase).collect();
        let scored = choices
            .iter()
            .map(|choice| (strsim::jaro_winkler(&given, &choice.to_lowercase()), choice));
        match scored.filter(|&(score, _)| score > 0.84).max_by(|a, b| a.0.total_cmp(&b.0)) {
            Some((_, best)) => self.with_hint(format!("did you mean `{best}`?")),
            None if choices.is_empty() => self,
            None => self.with_hint(format!("the choices are: {}", choices.join(", "))),
        }
    }

    pub(crate) fn in_file(self, file: &Path, place: Option<Place>) -> Self {
        Self { file: Some(file.to_owned()), place: place.map(Box::new), ..self }
    }

    /// Whether it keeps the project from loading.
    pub fn severity(&self) -> Severity {
        self.severity
    }

    /// What is wrong.
    pub fn message(&self) -> &str {
        &self.message
    }

    /// What to do about it.
    pub fn hint(&self) -> Option<&str> {
        self.hint.as_deref()
    }

    /// The file that it is in.
    pub fn file(&self) -> Option<&Path> {
        self.file.as_deref()
    }

    /// Its line and column there, from 1.
    pub fn position(&self) -> Option<(usize, usize)> {
        self.place.as_ref().map(|place| (place.line, place.column))
    }

    /// Such as ``main.agent:3:1: unknown key `modle`; did you mean `model`?``.
    pub fn one_line(&self) -> String {
        let position =
            self.position().map(|(line, column)| format!(":{line}:{column}")).unwrap_or_default();
        let origin =
            self.file().map(|file| format!("{}{position}: ", file.display())).unwrap_or_default();
        let hint = self.hint().map(|hint| format!("; {hint}")).unwrap_or_default();
        format!("{origin}{}{hint}", self.message)
    }
}

impl fmt::Display for Diagnostic {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let level = if self.severity == Severity::Error { Level::ERROR } else { Level::WARNING };
        let mut group = Group::with_title(level.primary_title(&self.message));
        match (self.file().map(Path::to_string_lossy), &self.place) {
            (Some(file), Some(place)) => {
                let source = &place.source_line;
                let start = source
                    .char_indices()
                    .nth(place.column.saturating_sub(1))
                    .map_or(source.len(), |(at, _)| at);
                let word = source[start..]
                    .split([' ', ',', ']', '}'])
                    .next()
                    .unwrap_or_default()
                    .trim_end_matches(':');
                let mark = AnnotationKind::Primary.span(start..start + word.len());
                group = group.element(
                    Snippet::source(source).path(file).line_start(place.line).annotation(mark),
                );
            }
            (Some(file), None) => group = group.element(Origin::path(file)),
            (None, _) => {}
        }
        let hint = self.hint().map(|hint| Level::HELP.with_name("hint").message(hint));
        f.write_str(&Renderer::plain().render(&[group.elements(hint)]))
    }
}

/// Everything that was found wrong with a project, file by file and line by line.
#[derive(Clone, Debug, Default)]
pub struct Report(Vec<Diagnostic>);

impl Report {
    #[doc(hidden)]
    pub fn add(&mut self, diagnostic: Diagnostic) {
        if !self.0.contains(&diagnostic) {
            let order = |other: &Diagnostic| (other.file.clone(), other.position());
            let at = self.0.partition_point(|other| order(other) <= order(&diagnostic));
            self.0.insert(at, diagnostic);
        }
    }

    /// Returns the value, or adds the fault to the report and returns `None`.
    #[doc(hidden)]
    pub fn note<T>(&mut self, result: Result<T, Diagnostic>) -> Option<T> {
        result.map_err(|diagnostic| self.add(diagnostic)).ok()
    }

    /// The faults.
    pub fn diagnostics(&self) -> &[Diagnostic] {
        &self.0
    }

    /// How many of them are this severe.
    pub fn count(&self, severity: Severity) -> usize {
        self.0.iter().filter(|diagnostic| diagnostic.severity == severity).count()
    }
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0.iter().map(Diagnostic::to_string).collect::<Vec<_>>().join("\n\n"))
    }
}

/// A project does not load.
#[derive(Clone, thiserror::Error)]
#[error("the project does not load\n\n{0}")]
pub struct LoadError(pub(crate) Report);

impl LoadError {
    /// All of its faults.
    pub fn report(&self) -> &Report {
        &self.0
    }
}

/// Prints the readable report, because a `main` that returns this error prints its `Debug` form.
impl fmt::Debug for LoadError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}
