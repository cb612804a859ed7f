//! What `list_files`, `grep` and `glob` share: each is a read-only walk from its argument `path`.

use std::sync::Arc;

use llm_do_runtime::{Review, Tool, ToolContext, ToolError, ToolOutput, ToolSpec, async_trait};
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::scope::{Folder, Scope};

/// Does a call's work, on a blocking thread.
type Walk<Args> = fn(&Folder, &Args, &ToolContext) -> Result<ToolOutput, ToolError>;

struct WalkingTool<Args> {
    scope: Scope,
    spec: Arc<ToolSpec>,
    walk: Walk<Args>,
}

pub(super) fn tool<Args: DeserializeOwned + Send + 'static>(
    scope: Scope,
    spec: ToolSpec,
    walk: Walk<Args>,
) -> Arc<dyn Tool> {
    Arc::new(WalkingTool { scope, spec: Arc::new(spec.read_only()), walk })
}

#[async_trait]
impl<Args: DeserializeOwned + Send + 'static> Tool for WalkingTool<Args> {
    fn spec(&self) -> &Arc<ToolSpec> {
        &self.spec
    }

    async fn review(&self, args: &Value) -> Result<Review, ToolError> {
        self.scope.review_reading(args).await
    }

    async fn call(&self, args: Value, context: ToolContext) -> Result<ToolOutput, ToolError> {
        let (args, step, walk) = (serde_json::from_value(args)?, context.clone(), self.walk);
        let work = move |folder: Folder| walk(&folder, &args, &step);
        self.scope.with_folder(context.settings(), work).await
    }
}
