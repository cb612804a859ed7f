use std::{marker::PhantomData, sync::Arc};

use async_trait::async_trait;
use schemars::{JsonSchema, generate::SchemaSettings};
use serde::{Serialize, de::DeserializeOwned};
use serde_json::Value;

use crate::{Tool, ToolContext, ToolError, ToolOutput, ToolSpec};

/// A closure as a [`Tool`]. The schema comes from the type of its argument, and the descriptions
/// of the fields from their doc comments.
///
/// ```
/// #[derive(serde::Deserialize, schemars::JsonSchema)]
/// struct Sum {
///     /// The numbers to add.
///     numbers: Vec<f64>,
/// }
///
/// let tool = llm_do_runtime::FnTool::new("sum", "Adds numbers.", async |args: Sum| {
///     Ok(args.numbers.iter().sum::<f64>())
/// });
/// ```
pub struct FnTool<Args, F> {
    spec: Arc<ToolSpec>,
    function: F,
    args: PhantomData<fn(Args)>,
}

impl<Args, F, Fut, Output> FnTool<Args, F>
where
    Args: JsonSchema,
    F: Fn(Args) -> Fut,
    Fut: Future<Output = Result<Output, ToolError>>,
{
    /// A tool that needs no approval.
    pub fn new(name: impl Into<String>, description: impl Into<String>, function: F) -> Self {
        // Many models follow `$ref` badly, and the type's name means nothing to them.
        let settings = SchemaSettings::default().with(|settings| {
            settings.inline_subschemas = true;
            settings.meta_schema = None;
        });
        let mut schema = settings.into_generator().into_root_schema_for::<Args>();
        schema.remove("title");
        let spec = Arc::new(ToolSpec::new(name, description, schema.to_value()));
        Self { spec, function, args: PhantomData }
    }

    /// Changes the spec, as in `.with_spec(ToolSpec::needs_approval)`.
    #[must_use]
    pub fn with_spec(self, change: impl FnOnce(ToolSpec) -> ToolSpec) -> Self {
        Self { spec: Arc::new(change(Arc::unwrap_or_clone(self.spec))), ..self }
    }
}

#[async_trait]
impl<Args, F, Fut, Output> Tool for FnTool<Args, F>
where
    Args: DeserializeOwned + Send,
    F: Fn(Args) -> Fut + Send + Sync,
    Fut: Future<Output = Result<Output, ToolError>> + Send,
    Output: Serialize,
{
    fn spec(&self) -> &Arc<ToolSpec> {
        &self.spec
    }

    async fn call(&self, args: Value, _: ToolContext) -> Result<ToolOutput, ToolError> {
        let args = serde_json::from_value(args)?;
        let output = (self.function)(args).await?;
        Ok(ToolOutput::new(serde_json::to_value(output)?))
    }
}
