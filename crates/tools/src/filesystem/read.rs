use std::{path::Path, sync::Arc};

use llm_do_runtime::{Review, Tool, ToolContext, ToolError, ToolOutput, ToolSpec, async_trait};
use serde::Deserialize;
use serde_json::Value;

use super::read_text;
use crate::{blocking::blocking, paging::Page, root::Root};

pub(super) struct ReadFile {
    root: Arc<Path>,
    spec: Arc<ToolSpec>,
}

#[derive(Deserialize)]
struct Args {
    path: String,
    #[serde(flatten)]
    page: Page,
}

impl ReadFile {
    pub(super) fn new(root: Arc<Path>) -> Self {
        let parameters = Page::parameters("path", "The file's path.");
        let description =
            "Reads a text file. If the result is truncated, call again with a larger offset.";
        Self {
            root,
            spec: Arc::new(ToolSpec::new("read_file", description, parameters).read_only()),
        }
    }
}

#[async_trait]
impl Tool for ReadFile {
    fn spec(&self) -> &Arc<ToolSpec> {
        &self.spec
    }

    async fn review(&self, args: &Value) -> Result<Review, ToolError> {
        super::review_reading(&self.root, args).await
    }

    async fn call(&self, args: Value, _: ToolContext) -> Result<ToolOutput, ToolError> {
        let (Args { path, page }, root) = (serde_json::from_value(args)?, self.root.clone());
        blocking(move || {
            let root = Root::open(&root)?;
            let text = read_text(&root, &root.resolve(&path)?, &path)?.text;
            Ok(ToolOutput::new(page.of(&text)))
        })
        .await
    }
}
