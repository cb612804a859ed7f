//! `file_search`: BM25 over passages of a folder's text files.

mod index;
mod passages;
mod scan;
mod terms;

use std::{
    collections::HashSet,
    path::{Path, PathBuf},
    sync::{Arc, Mutex, PoisonError},
};

use llm_do_runtime::{
    Tool, ToolContext, ToolError, ToolOutput, ToolSpec, async_trait, events::ToolKind,
};
use llm_do_sandbox::{
    boundary::{Access, Boundary, Refusal, SecretFile},
    shortage,
};
use serde::Deserialize;
use serde_json::{Value, json};

use self::index::{Hit, Index};
use crate::{blocking::blocking, root::Root};

const DEFAULT_RESULTS: u32 = 5;
const MAX_RESULTS: u32 = 100;

/// A search of the files under `root`. Its index is kept in `index_folder`, or in memory without
/// one, and is brought up to date before each search.
pub fn file_search(
    boundary: &Boundary,
    root: &Path,
    index_folder: Option<PathBuf>,
) -> Arc<dyn Tool> {
    tool(Searcher {
        root: root.to_owned(),
        boundary: boundary.clone(),
        index_folder,
        index: None,
        secrets: Vec::new(),
    })
}

fn tool(searcher: Searcher) -> Arc<dyn Tool> {
    let parameters = json!({
        "type": "object",
        "properties": {
            "query": { "type": "string", "description": "A question, or some words to look for." },
            "max_results": { "type": "integer", "minimum": 1, "default": DEFAULT_RESULTS, "description": "The most passages to return." },
        },
        "required": ["query"],
        "additionalProperties": false,
    });
    let description =
        "Searches the project's files, and returns the best passages with their path and lines.";
    let fields = [
        ("path", "string"),
        ("start_line", "integer"),
        ("end_line", "integer"),
        ("text", "string"),
    ];
    let spec = ToolSpec::new("file_search", description, parameters)
        .returning(crate::results::list_of(crate::results::object(&fields)))
        .with_kind(ToolKind::FileSearch)
        .read_only();
    Arc::new(FileSearch { spec: Arc::new(spec), searcher: Arc::new(Mutex::new(searcher)) })
}

struct FileSearch {
    spec: Arc<ToolSpec>,
    searcher: Arc<Mutex<Searcher>>,
}

#[derive(Deserialize)]
struct Args {
    query: String,
    max_results: Option<u64>,
}

#[async_trait]
impl Tool for FileSearch {
    fn spec(&self) -> &Arc<ToolSpec> {
        &self.spec
    }

    async fn call(&self, args: Value, context: ToolContext) -> Result<ToolOutput, ToolError> {
        let Args { query, max_results } = serde_json::from_value(args)?;
        let limit =
            max_results.map_or(DEFAULT_RESULTS, |wanted| wanted.min(MAX_RESULTS.into()) as u32);
        let (searcher, context_of_search) = (self.searcher.clone(), context.clone());
        let (hits, warnings) = blocking(move || {
            let mut warnings = Vec::new();
            let mut searcher = searcher.lock().unwrap_or_else(PoisonError::into_inner);
            let hits = searcher.search(&query, limit, &context_of_search, &mut warnings)?;
            Ok((hits, warnings))
        })
        .await?;
        for warning in warnings {
            context.warn(warning).await;
        }
        // Give the model plain text, since small models describe JSON instead of using it.
        let passages = hits.iter().map(|hit| {
            format!("From {}, lines {}-{}:\n{}", hit.path, hit.start_line, hit.end_line, hit.text)
        });
        let prose = if hits.is_empty() {
            "No passage matches.".into()
        } else {
            passages.collect::<Vec<_>>().join("\n\n")
        };
        Ok(ToolOutput::new(serde_json::to_value(hits)?).with_prose(prose))
    }
}

struct Searcher {
    root: PathBuf,
    boundary: Boundary,
    index_folder: Option<PathBuf>,
    index: Option<Index>,
    /// The keys that the index is known not to hold.
    secrets: Vec<String>,
}

impl Searcher {
    fn search(
        &mut self,
        query: &str,
        limit: u32,
        context: &ToolContext,
        warnings: &mut Vec<String>,
    ) -> Result<Vec<Hit>, ToolError> {
        let Some(expression) = terms::match_expression(query) else { return Ok(Vec::new()) };
        shortage::ensure_room()?;
        let root = Root::open(&self.root)?;
        let (secrets, cancelled) = (context.secrets(), &|| context.is_cancelled());
        let mut files = scan::scan(&root, self.index_folder.as_deref(), cancelled)?;
        let policy = self.boundary.policy(root.path(), context.settings()).within_root();
        // Other runs share the index, so a denied file stays in it, and only its passages are held
        // back. A secret is not even copied there.
        let mut denied = HashSet::new();
        files.retain(|name, file| match policy.access_as(&file.real, &file.path) {
            Access::Open => true,
            Access::Refused(Refusal::Denied(_)) if SecretFile::named(&file.real).is_none() => {
                denied.insert(name.clone())
            }
            Access::Masked(_) | Access::Secret | Access::Refused(_) => false,
        });
        let may_show = |name: &str| files.contains_key(name) && !denied.contains(name);
        let stored =
            self.index_folder.as_deref().map(|folder| index::path_for(folder, root.path()));
        let is_checked = self.secrets == secrets;
        let mut attempt = |open: &dyn Fn() -> Result<Index, ToolError>,
                           warnings: &mut Vec<String>| {
            let mut index = self.index.take().map_or_else(open, Ok)?;
            if !is_checked {
                index.purge(&secrets)?;
            }
            self.secrets.clone_from(&secrets);
            index.update(&root, &files, &secrets, cancelled, warnings)?;
            let hits = index.search(&expression, limit, &may_show)?;
            self.index = Some(index);
            Ok::<_, ToolError>(hits)
        };
        let Some(stored) = stored else { return attempt(&Index::in_memory, warnings) };
        // The index is only a cache. A damaged one is rebuilt, and one that cannot be stored is
        // kept in memory.
        let unless_short = |error: ToolError| {
            if error.is_out_of_resources() {
                Err(error)
            } else {
                shortage::ensure_room().map(|()| error)
            }
        };
        attempt(&|| Index::open(&stored), warnings)
            .or_else(|error| {
                unless_short(error)?;
                attempt(&|| Index::rebuild(&stored), warnings)
            })
            .or_else(|error| {
                let error = unless_short(error)?;
                warnings
                    .push(format!("cannot keep the search index at {}: {error}", stored.display()));
                attempt(&Index::in_memory, warnings)
            })
    }
}
