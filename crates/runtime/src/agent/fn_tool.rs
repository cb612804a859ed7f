use std::sync::Arc;

use async_trait::async_trait;
use futures_util::future::BoxFuture;
use schemars::{JsonSchema, generate::SchemaSettings};
use serde::{Serialize, de::DeserializeOwned};
use serde_json::Value;

use crate::{
    agent::tool::{Tool, ToolContext},
    call::{
        output::{ToolError, ToolOutput},
        spec::ToolSpec,
    },
};

type Function = dyn Fn(Value, ToolContext) -> Result<BoxFuture<'static, Result<Value, ToolError>>, ToolError>
    + Send
    + Sync;

/// A closure as a [`Tool`]. The schema comes from the type of its argument, and the descriptions
/// of the fields from their doc comments.
///
/// ```
/// use llm_do_runtime::{FnTool, ToolContext};
///
/// #[derive(serde::Deserialize, schemars::JsonSchema)]
/// struct Text {
///     /// The text to work on.
///     input: String,
/// }
///
/// let count = FnTool::new("count", "Counts words.", async |text: Text| {
///     Ok(text.input.split_whitespace().count())
/// });
/// let polish = FnTool::with_context("polish", "Edits twice.", async |text: Text, run: ToolContext| {
///     let draft = run.call_agent("editor", text.input).await?;
///     run.call_agent("proofreader", draft).await
/// });
/// ```
pub struct FnTool {
    spec: Arc<ToolSpec>,
    function: Box<Function>,
}

impl FnTool {
    /// A tool that needs no approval.
    pub fn new<Args, Fut, Output>(
        name: impl Into<String>,
        description: impl Into<String>,
        function: impl Fn(Args) -> Fut + Send + Sync + 'static,
    ) -> Self
    where
        Args: JsonSchema + DeserializeOwned,
        Fut: Future<Output = Result<Output, ToolError>> + Send + 'static,
        Output: Serialize,
    {
        Self::with_context(name, description, move |args, _| function(args))
    }

    /// Like [`new`](Self::new), for a closure that reports progress or [calls
    /// agents](ToolContext::call_agent).
    pub fn with_context<Args, Fut, Output>(
        name: impl Into<String>,
        description: impl Into<String>,
        function: impl Fn(Args, ToolContext) -> Fut + Send + Sync + 'static,
    ) -> Self
    where
        Args: JsonSchema + DeserializeOwned,
        Fut: Future<Output = Result<Output, ToolError>> + Send + 'static,
        Output: Serialize,
    {
        // Many models follow `$ref` badly, and the type's name means nothing to them.
        let settings = SchemaSettings::default().with(|settings| {
            settings.inline_subschemas = true;
            settings.meta_schema = None;
        });
        let mut schema = settings.into_generator().into_root_schema_for::<Args>();
        schema.remove("title");
        let function: Box<Function> = Box::new(move |args, context| {
            let output = function(serde_json::from_value(args)?, context);
            Ok(Box::pin(async move { Ok(serde_json::to_value(output.await?)?) }))
        });
        Self { spec: Arc::new(ToolSpec::new(name, description, schema.to_value())), function }
    }

    /// Changes the spec, as in `.with_spec(ToolSpec::needs_approval)`.
    #[must_use]
    pub fn with_spec(self, change: impl FnOnce(ToolSpec) -> ToolSpec) -> Self {
        Self { spec: Arc::new(change(Arc::unwrap_or_clone(self.spec))), ..self }
    }
}

#[async_trait]
impl Tool for FnTool {
    fn spec(&self) -> &Arc<ToolSpec> {
        &self.spec
    }

    async fn call(&self, args: Value, context: ToolContext) -> Result<ToolOutput, ToolError> {
        (self.function)(args, context)?.await.map(ToolOutput::new)
    }
}
