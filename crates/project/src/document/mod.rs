//! Reads a YAML or JSON file, and reports every fault in it with its position.

mod comments;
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

use llm_do_worktree::text;
use serde::de::DeserializeOwned;
use serde_json::Value;

pub(crate) use self::locate::place_in;
pub(crate) use self::one_or_more::OneOrMore;
use self::{locate::Places, typed::Fault};
use crate::diagnostic::{Diagnostic, Report};

const MAX_FILE_BYTES: u64 = 4 << 20;
const MAX_FAULTS: usize = 50;

/// The path to a value: keys, and positions in lists.
pub(crate) type KeyPath<'a> = &'a [&'a str];

/// Reads a file as normalised text: no byte-order mark, line feeds only, and no trailing spaces.
pub(crate) fn read_text(path: &Path) -> io::Result<String> {
    if !path.metadata()?.is_file() {
        return Err(io::Error::other("it is not a file"));
    }
    if path.is_dir() && !exists(path) {
        return Err(io::ErrorKind::NotFound.into());
    }
    let bytes = text::read_at_most(File::open(path)?, MAX_FILE_BYTES)?;
    let (text, _) =
        text::decode(&bytes).ok_or_else(|| io::Error::other("it is not text; save it as UTF-8"))?;
    Ok(tidied(text))
}

fn tidied(text: String) -> String {
    let text = text::unix_lines(text);
    text.trim_start_matches('\u{feff}').lines().flat_map(|line| [line.trim_end(), "\n"]).collect()
}

pub(crate) fn unreadable(path: &Path, error: &io::Error) -> Diagnostic {
    let cause = if error.kind() == io::ErrorKind::NotFound {
        "there is no such file".into()
    } else {
        error.to_string()
    };
    Diagnostic::error(format!("cannot read {}: {cause}", path.display()))
}

/// A parsed file, which knows where in its text each value is.
pub struct Document {
    path: PathBuf,
    text: String,
    value: Value,
    /// The positions of all values. They are computed at the first fault, so a clean file is parsed
    /// only once.
    places: OnceCell<Option<Places>>,
    /// The paths of the faulty values that were dropped, in order. Dropping an item from a list
    /// shifts the later ones.
    dropped: Vec<Vec<String>>,
    /// The unknown keys that were only warned of, with their values.
    ignored: Vec<(String, Value)>,
}

/// How an unknown key is treated.
#[derive(Clone, Copy, PartialEq)]
pub enum UnknownKeys {
    /// An error.
    Refuse,
    /// A warning at the top level, and an error below it.
    WarnAtTopLevel,
}

impl Document {
    /// A larger file is refused.
    pub const MAX_BYTES: u64 = MAX_FILE_BYTES;

    /// Reads and parses the file at `path`, or says why it cannot.
    pub fn open(path: &Path) -> Result<Self, Diagnostic> {
        Self::parse(path, read_text(path).map_err(|error| unreadable(path, &error))?)
    }

    /// The text that [`open`](Self::open) would parse.
    pub fn text_of(path: &Path) -> io::Result<String> {
        read_text(path)
    }

    /// What [`open`](Self::open) would make of a file that has `text`.
    pub fn of_text(path: &Path, text: &str) -> Result<Self, Diagnostic> {
        Self::parse(path, tidied(text.into()))
    }

    /// The whole document, without the values that were dropped as faulty.
    pub fn value(&self) -> &Value {
        &self.value
    }

    pub(crate) fn yaml(path: &Path, text: String) -> Result<Self, Diagnostic> {
        Ok(Self::new(path, syntax::yaml(path, &text)?, text))
    }

    pub(crate) fn json(path: &Path, text: String) -> Result<Self, Diagnostic> {
        Ok(Self::new(path, syntax::json(path, &text)?, text))
    }

    /// JSON that may have comments.
    pub(crate) fn commented_json(path: &Path, text: String) -> Result<Self, Diagnostic> {
        Self::json(path, comments::blank_out(text, false))
    }

    /// Another program's JSON, which may also have a comma after a last item.
    pub(crate) fn open_foreign_json(path: &Path) -> Result<Self, Diagnostic> {
        Self::json(
            path,
            comments::blank_out(read_text(path).map_err(|error| unreadable(path, &error))?, true),
        )
    }

    /// For a JSON file, the keys that some object has twice.
    pub(crate) fn repeated_keys(&self) -> Vec<String> {
        comments::repeated_keys(&self.text)
    }

    /// Lets a caller normalise the value before it is read. Positions still refer to the text.
    pub(crate) fn value_mut(&mut self) -> &mut Value {
        &mut self.value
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

    pub(crate) fn new(path: &Path, value: Value, text: String) -> Self {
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
    pub fn folder(&self) -> PathBuf {
        let path = std::path::absolute(&self.path).unwrap_or_else(|_| self.path.clone());
        path.parent().unwrap_or(&path).to_owned()
    }

    pub(crate) fn ignored(&self) -> &[(String, Value)] {
        &self.ignored
    }

    /// An error that points at the value at `keys`, or at its nearest ancestor that exists.
    pub fn error(&self, keys: KeyPath<'_>, message: impl Into<String>) -> Diagnostic {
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
    pub fn read<T: DeserializeOwned>(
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
                // The key is missing only because it was dropped, and its fault has been reported
                // already.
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
                    report.add(self.error(&keys, format!("{subject} {message}")).with_hint(hint));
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

/// Whether `path` exists. A placeholder that another run's sandbox has put there does not count.
pub(crate) fn exists(path: &Path) -> bool {
    path.metadata().is_ok_and(|found| !llm_do_worktree::is_placeholder(&found))
}
