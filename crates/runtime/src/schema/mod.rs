use std::sync::{Arc, OnceLock};

use jsonschema::Validator;
use serde_json::Value;

/// Enough for a model to mend its call, and little enough to leave room in its window.
const MAX_FAULTS: usize = 5;

/// A JSON Schema that is compiled when it is first needed, which for most tools is never.
#[derive(Clone, Debug)]
pub(crate) struct LazySchema {
    schema: Value,
    validator: OnceLock<Option<Arc<Validator>>>,
}

impl LazySchema {
    pub(crate) fn new(schema: Value) -> Self {
        Self { schema, validator: OnceLock::new() }
    }

    pub(crate) fn as_value(&self) -> &Value {
        &self.schema
    }

    /// Says where and how `value` breaks the schema. A schema that does not compile checks
    /// nothing: it is some other program's, and that program still checks its own input.
    pub(crate) fn check(&self, value: &Value) -> Result<(), String> {
        let validator = self.validator.get_or_init(|| {
            let compiled = jsonschema::validator_for(&self.schema);
            compiled
                .inspect_err(|error| tracing::warn!(%error, "unusable schema"))
                .ok()
                .map(Arc::new)
        });
        let Some(validator) = validator else { return Ok(()) };
        let faults: Vec<_> = validator
            .iter_errors(value)
            .take(MAX_FAULTS)
            // Masked, because the value may be huge and its author has it already.
            .map(|fault| match fault.instance_path().to_string().strip_prefix('/') {
                Some(path) => format!("`{path}`: {}", fault.masked()),
                None => fault.masked().to_string(),
            })
            .collect();
        if faults.is_empty() { Ok(()) } else { Err(faults.join("; ")) }
    }
}
