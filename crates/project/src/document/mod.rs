//! A YAML or JSON file, read so that every fault in it is found and has a place.

mod locate;
mod one_or_more;
mod syntax;
mod typed;

use std::{
    cell::OnceCell,
    fs::File,
    io,
    path::{Path, PathBuf},
};

use llm_do_tools::text;
use serde::de::DeserializeOwned;
use serde_json::Value;

pub(crate) use self::one_or_more::OneOrMore;
use self::{locate::Places, typed::Fault};
use crate::diagnostic::{Diagnostic, Place, Report};

const MAX_FILE_BYTES: u64 = 4 << 20;
const MAX_FAULTS: usize = 50;

/// The way to a value: keys, and positions in lists.
pub(crate) type KeyPath<'a> = &'a [&'a str];

/// A file's text as a clean copy would have it: no mark, line feeds only, no trailing spaces.
pub(crate) fn read_text(path: &Path) -> io::Result<String> {
    if !path.metadata()?.is_file() {
        return Err(io::Error::other("it is not a file"));
    }
    let bytes = text::read_at_most(File::open(path)?, MAX_FILE_BYTES)?;
    let (text, _) = text::decode(&bytes).ok_or_else(|| io::Error::other("it is not text"))?;
    let text = text::unix_lines(text);
    Ok(text
        .trim_start_matches('\u{feff}')
        .lines()
        .flat_map(|line| [line.trim_end(), "\n"])
        .collect())
}

pub(crate) fn unreadable(path: &Path, error: &io::Error) -> Diagnostic {
    let cause = if error.kind() == io::ErrorKind::NotFound {
        "there is no such file".into()
    } else {
        error.to_string()
    };
    Diagnostic::error(format!("cannot read {}: {cause}", path.display()))
}

pub(crate) struct Document {
    path: PathBuf,
    text: String,
    value: Value,
    /// Worked out at the first fault: a clean file is parsed once.
    places: OnceCell<Option<Places>>,
    /// What was dropped as faulty, in order. Dropping from a list moves what follows.
    dropped: Vec<Vec<String>>,
    /// The unknown keys that were only warned of, with their values.
    ignored: Vec<(String, Value)>,
}

/// What an unknown key is.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum UnknownKeys {
    Refuse,
    WarnAtTopLevel,
}

impl Document {
    pub(crate) fn yaml(path: &Path, text: String) -> Result<Self, Diagnostic> {
        Ok(Self::new(path, syntax::yaml(path, &text)?, text))
    }

    pub(crate) fn json(path: &Path, text: String) -> Result<Self, Diagnostic> {
        Ok(Self::new(path, syntax::json(path, &text)?, text))
    }

    /// JSON or YAML, by the file's ending.
    pub(crate) fn parse(path: &Path, text: String) -> Result<Self, Diagnostic> {
        if path.extension().is_some_and(|ending| ending == "json") {
            Self::json(path, text)
        } else {
            Self::yaml(path, text)
        }
    }

    pub(crate) fn empty(path: &Path) -> Self {
        Self::new(path, Value::Null, String::new())
    }

    fn new(path: &Path, value: Value, text: String) -> Self {
        let value = if value.is_null() { Value::Object(Default::default()) } else { value };
        Self {
            path: path.to_owned(),
            text,
            value,
            places: OnceCell::new(),
            dropped: Vec::new(),
            ignored: Vec::new(),
        }
    }

    pub(crate) fn into_value(self) -> Value {
        self.value
    }

    pub(crate) fn path(&self) -> &Path {
        &self.path
    }

    /// The folder that it is in, as an absolute path.
    pub(crate) fn folder(&self) -> PathBuf {
        let path = std::path::absolute(&self.path).unwrap_or_else(|_| self.path.clone());
        path.parent().unwrap_or(&path).to_owned()
    }

    pub(crate) fn ignored(&self) -> &[(String, Value)] {
        &self.ignored
    }

    /// An error that points at the value at `keys`, or at as much of the way there as exists.
    pub(crate) fn error(&self, keys: KeyPath<'_>, message: impl Into<String>) -> Diagnostic {
        self.place(keys, false, Diagnostic::error(message))
    }

    /// An error that points at the last of `keys` itself.
    pub(crate) fn key_error(&self, keys: KeyPath<'_>, message: impl Into<String>) -> Diagnostic {
        self.place(keys, true, Diagnostic::error(message))
    }

    pub(crate) fn place(
        &self,
        keys: KeyPath<'_>,
        on_key: bool,
        diagnostic: Diagnostic,
    ) -> Diagnostic {
        let places = self.places.get_or_init(|| Places::of(&self.text));
        let position = places.as_ref().map(|places| places.find(&self.as_written(keys), on_key));
        diagnostic.in_file(
            &self.path,
            position.and_then(|(line, column)| place_in(&self.text, line, column)),
        )
    }

    /// `keys` with positions in lists as they were before anything was dropped.
    fn as_written(&self, keys: KeyPath<'_>) -> Vec<String> {
        let mut keys: Vec<_> = keys.iter().map(|&key| key.to_owned()).collect();
        for dropped in self.dropped.iter().rev() {
            if let Some((gone, list)) = dropped.split_last()
                && keys.starts_with(list)
                && let Some(key) = keys.get_mut(list.len())
                && let (Ok(gone), Ok(position)) = (gone.parse::<usize>(), key.parse::<usize>())
                && gone <= position
            {
                *key = (position + 1).to_string();
            }
        }
        keys
    }

    /// Reads the document as a `T`. Each faulty value is reported and dropped, and reading starts
    /// over, so that one fault hides no other.
    pub(crate) fn read<T: DeserializeOwned>(
        &mut self,
        unknown_keys: UnknownKeys,
        report: &mut Report,
    ) -> Option<T> {
        for _ in 0..MAX_FAULTS {
            let (path, fault) = match typed::read(&self.value) {
                Ok(value) => return Some(value),
                Err(failure) => failure,
            };
            let keys: Vec<_> = path.iter().map(String::as_str).collect();
            let name = keys.iter().rfind(|key| key.parse::<usize>().is_err());
            let subject = name.map_or("the file".into(), |name| format!("`{name}`"));
            match fault {
                Fault::UnknownKey { key, known } => {
                    let error = self
                        .key_error(&keys, format!("unknown key `{key}`"))
                        .with_choices(&key, known.iter().copied());
                    let tolerated = unknown_keys == UnknownKeys::WarnAtTopLevel && keys.len() == 1;
                    report.add(if tolerated { error.into_warning() } else { error });
                    if tolerated {
                        self.ignored.push((key.clone(), self.value[&key].clone()));
                    }
                }
                // Its absence is our own doing, and its fault has been reported.
                Fault::MissingKey(key)
                    if self
                        .dropped
                        .last()
                        .is_some_and(|last| last[..] == [&keys[..], &[key]].concat()) => {}
                Fault::MissingKey(key) => {
                    report.add(
                        self.error(&keys, format!("{subject} lacks the key `{key}`"))
                            .with_hint(format!("add `{key}`")),
                    );
                }
                Fault::UnknownChoice { given, known } => {
                    report.add(
                        self.error(&keys, format!("{subject} cannot be `{given}`"))
                            .with_choices(&given, known.iter().copied()),
                    );
                }
                Fault::Wrong { message, hint } => {
                    report.add(self.error(&keys, format!("{subject} {message}")).with_hint(hint))
                }
            }
            self.drop_value(&keys)?;
        }
        report.add(self.error(&[], format!("there are over {MAX_FAULTS} faults in this file")));
        None
    }

    fn drop_value(&mut self, keys: KeyPath<'_>) -> Option<Value> {
        let (last, way) = keys.split_last()?;
        let parent = way.iter().try_fold(&mut self.value, |value, &key| match value {
            Value::Array(items) => items.get_mut(key.parse::<usize>().ok()?),
            other => other.get_mut(key),
        })?;
        let dropped = match parent {
            Value::Array(items) => {
                last.parse().ok().filter(|&at| at < items.len()).map(|at| items.remove(at))
            }
            other => other.as_object_mut()?.shift_remove(*last),
        }?;
        self.dropped.push(keys.iter().map(|&key| key.to_owned()).collect());
        Some(dropped)
    }
}

pub(crate) fn place_in(text: &str, line: usize, column: usize) -> Option<Place> {
    // A parser reports a file that ends too soon on the line after its last.
    let (line, source_line) = (1..=line).zip(text.lines()).last()?;
    Some(Place { line, column: column.max(1), source_line: source_line.to_owned() })
}
