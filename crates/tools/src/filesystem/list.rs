use std::{path::Path, sync::Arc};

use globset::GlobBuilder;
use ignore::WalkBuilder;
use llm_do_runtime::{Review, Tool, ToolContext, ToolError, ToolOutput, ToolSpec, async_trait};
use serde::Deserialize;
use serde_json::{Value, json};

use crate::{
    blocking::blocking,
    root::{Root, cannot, with_slashes},
};

/// A cut list would pass for a whole one, so a longer one is an error.
const MAX_FILES: usize = 10_000;

pub(super) struct ListFiles {
    root: Arc<Path>,
    spec: Arc<ToolSpec>,
}

#[derive(Deserialize)]
struct Args {
    path: Option<String>,
    pattern: Option<String>,
}

impl ListFiles {
    pub(super) fn new(root: Arc<Path>) -> Self {
        let parameters = json!({
            "type": "object",
            "properties": {
                "path": { "type": "string", "default": ".", "description": "The folder to look in." },
                "pattern": { "type": "string", "default": "**/*", "description": "A glob: `*.md` is this folder only, `**/*.md` any depth." },
            },
            "additionalProperties": false,
        });
        let description =
            "Lists the files in a folder that match a pattern, relative to that folder.";
        Self {
            root,
            spec: Arc::new(ToolSpec::new("list_files", description, parameters).read_only()),
        }
    }
}

#[async_trait]
impl Tool for ListFiles {
    fn spec(&self) -> &Arc<ToolSpec> {
        &self.spec
    }

    async fn review(&self, args: &Value) -> Result<Review, ToolError> {
        super::review_reading(&self.root, args).await
    }

    async fn call(&self, args: Value, context: ToolContext) -> Result<ToolOutput, ToolError> {
        let (Args { path, pattern }, root) = (serde_json::from_value(args)?, self.root.clone());
        blocking(move || {
            let pattern =
                pattern.as_deref().filter(|pattern| !pattern.is_empty()).unwrap_or("**/*");
            let files =
                list(&Root::open(&root)?, path.as_deref().unwrap_or("."), pattern, &context)?;
            Ok(ToolOutput::new(files))
        })
        .await
    }
}

fn list(
    root: &Root,
    path: &str,
    pattern: &str,
    context: &ToolContext,
) -> Result<Vec<String>, ToolError> {
    let pattern = pattern.trim_start_matches("./");
    if pattern.starts_with('/') || pattern.split('/').any(|part| part == "..") {
        return Err(ToolError::new("`pattern` cannot lead outside `path`"));
    }
    let glob = GlobBuilder::new(pattern).literal_separator(true).build()?.compile_matcher();
    let folder = root.resolve(path)?;
    root.dir().read_dir(folder.as_path()).map_err(|error| cannot("list", path, &error))?;

    let folder = root.path().join(folder.as_path());
    let depth = (!pattern.contains("**")).then(|| pattern.split('/').count());
    let mut walk = WalkBuilder::new(&folder);
    walk.standard_filters(false).max_depth(depth).filter_entry(|entry| entry.file_name() != ".git");
    let mut files = Vec::new();
    for entry in walk.build().flatten().take_while(|_| !context.is_cancelled()) {
        let relative = entry.path().strip_prefix(&folder)?;
        let is_file = match entry.file_type() {
            Some(kind) if kind.is_symlink() => {
                root.resolve(entry.path()).is_ok() && entry.path().is_file()
            }
            kind => kind.is_some_and(|kind| kind.is_file()),
        };
        if is_file && glob.is_match(relative) {
            files.push(with_slashes(relative));
        }
        if files.len() > MAX_FILES {
            return Err(too_many(&folder));
        }
    }
    files.sort_unstable();
    Ok(files)
}

/// Names the folders, which no listing of files would show.
fn too_many(folder: &Path) -> ToolError {
    let entries =
        folder.read_dir().into_iter().flatten().flatten().filter(|entry| entry.path().is_dir());
    let mut folders: Vec<_> =
        entries.take(100).map(|entry| entry.file_name().to_string_lossy().into_owned()).collect();
    folders.retain(|name| name != ".git");
    folders.sort_unstable();
    ToolError::new(format!(
        "over {MAX_FILES} files match; narrow `pattern` or `path` (folders here: {folders:?})"
    ))
}
