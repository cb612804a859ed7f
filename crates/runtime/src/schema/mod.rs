//! JSON Schemas. They come from projects, MCP servers and the server's clients, so compiling one
//! and checking a value against it are both bounded.

mod faults;
mod formats;
mod meter;
mod stack;

use std::{
    collections::HashMap,
    sync::{Arc, OnceLock},
};

use jsonschema::{PatternOptions, Validator};
use serde_json::Value;

use self::{faults::describe, meter::Metered};

/// How many validation errors are reported. This is enough for a model to correct its call, without
/// filling its window.
const MAX_FAULTS: usize = 5;
const MAX_VALUES: usize = 100_000;
const MAX_REFERENCES: usize = 10_000;
const MAX_CHAIN: usize = 30_000;
const MAX_PATTERNS: usize = 2000;
/// The memory for a schema's compiled patterns, and for any one of them.
const ALL_PATTERNS_BYTES: usize = 128 << 20;
const ONE_PATTERN_BYTES: usize = 10 << 20;
/// The limits on reads of a value: first to decide whether it is valid, then to explain why not.
/// Explaining builds an error for nearly every read, so its limit is far lower.
const READS_TO_DECIDE: u64 = 50_000_000;
const READS_TO_EXPLAIN: u64 = 100_000;
/// A schema up to this size, with no reference or pattern, is checked in microseconds.
const SIMPLE_VALUES: usize = 500;

/// Why a schema cannot be used.
#[derive(Debug)]
#[non_exhaustive]
pub struct SchemaError {
    /// Where in the schema, as a JSON pointer.
    pub path: String,
    /// What is wrong there.
    pub message: String,
    /// The message without the quoted schema, which may be huge.
    pub short_message: String,
}

impl SchemaError {
    fn too_large(what: String) -> Self {
        Self { path: String::new(), message: what.clone(), short_message: what }
    }
}

/// The properties of a schema that make it costly to compile.
#[derive(Default)]
struct Size {
    values: usize,
    references: usize,
    patterns: usize,
    /// How many levels deep a chain of references could lead, if it passed through each of them once.
    chain: usize,
}

impl Size {
    fn of(schema: &Value) -> Self {
        let (mut size, mut pending) = (Self::default(), vec![(schema, 1)]);
        let (mut deepest_of_target, mut has_scopes) = (HashMap::new(), false);
        let mut depth_of_all = 0;
        while let Some((value, depth)) = pending.pop() {
            size.values += 1;
            pending.extend(value.as_array().into_iter().flatten().map(|item| (item, depth + 1)));
            for (key, field) in value.as_object().into_iter().flatten() {
                match (key.as_str(), field) {
                    ("$ref" | "$dynamicRef" | "$recursiveRef", Value::String(target)) => {
                        size.references += 1;
                        depth_of_all += depth;
                        let deepest = deepest_of_target.entry(target).or_insert(depth);
                        *deepest = depth.max(*deepest);
                    }
                    ("$id" | "id", Value::String(_)) if depth > 1 => has_scopes = true,
                    ("pattern", Value::String(_)) => size.patterns += 1,
                    ("patternProperties", Value::Object(patterns)) => {
                        size.patterns += patterns.len();
                    }
                    _ => {}
                }
                pending.push((field, depth + 1));
            }
        }
        // If the schema has several `$id` scopes, equal references can have different targets, so
        // count them all.
        size.chain = if has_scopes { depth_of_all } else { deepest_of_target.values().sum() };
        size
    }
}

/// A compiled schema. Building, using and dropping its validator all recurse along its references.
struct Compiled {
    /// `None` only while it is dropped.
    validator: Option<Validator<Metered>>,
    chain: usize,
}

impl Drop for Compiled {
    fn drop(&mut self) {
        let validator = &mut self.validator;
        if stack::with_room(self.chain, || *validator = None).is_none() {
            std::mem::forget(self.validator.take());
        }
    }
}

fn compile(schema: &Value) -> Result<Compiled, SchemaError> {
    let Size { values, references, patterns, chain } = Size::of(schema);
    for (count, most, what) in [
        (values, MAX_VALUES, "values"),
        (references, MAX_REFERENCES, "references"),
        (chain, MAX_CHAIN, "levels of nesting around its references, in all"),
        (patterns, MAX_PATTERNS, "patterns"),
    ] {
        if count > most {
            return Err(SchemaError::too_large(format!("it has over {most} {what}")));
        }
    }
    let pattern_bytes = (ALL_PATTERNS_BYTES / patterns.max(1)).min(ONE_PATTERN_BYTES);
    let build = || {
        let mut options = jsonschema::options_for::<Metered>()
            .should_validate_formats(true)
            .with_pattern_options(PatternOptions::fancy_regex().size_limit(pattern_bytes));
        for (name, check) in formats::of_later_drafts() {
            options = options.with_format(name, check);
        }
        options.build(schema).map_err(|error| SchemaError {
            path: error.instance_path().to_string(),
            message: error.to_string(),
            short_message: error.masked().to_string(),
        })
    };
    let built = stack::with_room(chain, || meter::within(READS_TO_DECIDE, build)).flatten();
    let validator = built.ok_or_else(|| {
        SchemaError::too_large("it takes too much time or memory to compile".into())
    })??;
    Ok(Compiled { validator: Some(validator), chain })
}

/// Checks that `schema` is a valid JSON Schema with no outside references, and is within the
/// limits. This blocks the thread.
///
/// # Errors
///
/// What is wrong with it.
pub fn check_schema(schema: &Value) -> Result<(), SchemaError> {
    compile(schema).map(drop)
}

/// A JSON Schema that is compiled when it is first needed, which for most tools is never.
#[derive(Clone)]
pub(crate) struct LazySchema(Arc<Shared>);

struct Shared {
    schema: Value,
    is_simple: OnceLock<bool>,
    validator: OnceLock<Option<Compiled>>,
}

impl std::fmt::Debug for LazySchema {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.0.schema.fmt(f)
    }
}

impl LazySchema {
    pub(crate) fn new(schema: Value) -> Self {
        Self(Arc::new(Shared { schema, is_simple: OnceLock::new(), validator: OnceLock::new() }))
    }

    pub(crate) fn as_value(&self) -> &Value {
        &self.0.schema
    }

    /// Validates `value`. If the schema does not compile, every value passes: such a schema comes
    /// from another program, which still checks its own input.
    pub(crate) async fn check(&self, value: &Value) -> Result<(), String> {
        let is_simple = self.0.is_simple.get_or_init(|| {
            matches!(
                Size::of(&self.0.schema),
                Size { values: ..=SIMPLE_VALUES, references: 0, patterns: 0, .. }
            )
        });
        if *is_simple {
            return self.0.check(value);
        }
        // Validate on a blocking thread, so that other runs and this run's timeout are not held up.
        let (shared, value) = (self.0.clone(), value.clone());
        let checked = tokio::task::spawn_blocking(move || shared.check(&value)).await;
        checked.unwrap_or_else(|error| Err(format!("it could not be checked: {error}")))
    }
}

/// A JSON Schema, for code that checks values outside a run.
#[derive(Clone, Debug)]
pub struct Schema(pub(crate) LazySchema);

impl Schema {
    /// Wraps a schema that has passed [`check_schema`].
    pub fn new(schema: Value) -> Self {
        Self(LazySchema::new(schema))
    }

    /// The schema itself.
    pub fn as_value(&self) -> &Value {
        self.0.as_value()
    }

    /// Validates `value`. This blocks the thread.
    ///
    /// # Errors
    ///
    /// Where and how `value` breaks the schema.
    pub fn check(&self, value: &Value) -> Result<(), String> {
        self.0.0.check(value)
    }
}

impl Shared {
    fn check(&self, value: &Value) -> Result<(), String> {
        let compiled = self.validator.get_or_init(|| {
            compile(&self.schema)
                .inspect_err(|error| tracing::warn!(error.short_message, "unusable schema"))
                .ok()
        });
        let Some(Compiled { validator: Some(validator), chain }) = compiled else { return Ok(()) };
        stack::with_room(*chain, || validate(validator, value)).unwrap_or_else(|| {
            Err("there is too little memory to check it against the schema".into())
        })
    }
}

fn validate(validator: &Validator<Metered>, value: &Value) -> Result<(), String> {
    match meter::within(READS_TO_DECIDE, || validator.is_valid(value)) {
        Some(true) => return Ok(()),
        Some(false) => {}
        None => {
            return Err(
                "checking it against the schema takes too long; make it smaller or less deep"
                    .into(),
            );
        }
    }
    let several = || {
        validator.iter_errors(value).take(MAX_FAULTS).map(describe).collect::<Vec<_>>().join("; ")
    };
    let first = || validator.validate(value).err().map(describe);
    Err(meter::within(READS_TO_EXPLAIN, several)
        .or_else(|| meter::within(READS_TO_EXPLAIN, first).flatten())
        .unwrap_or_else(|| {
            "some part of it is not valid; check each of its values against the schema".into()
        }))
}
