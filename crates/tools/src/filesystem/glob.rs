//! `glob`: finds files by their names.

use std::{path::Path, sync::Arc};

use globset::{GlobBuilder, GlobMatcher};
use llm_do_runtime::{Tool, ToolContext, ToolError, ToolOutput, ToolSpec, rules::DeniedPaths};
use llm_do_sandbox::paths::with_slashes;
use serde::Deserialize;
use serde_json::json;

use crate::{results, walk_errors};

use super::{
    scope::{Folder, MAX_RESULT_BYTES, MAX_RESULTS_FOR_CODE, Scope, on_one_line},
    walking,
};

const DEFAULT_RESULTS: usize = 200;

#[derive(Deserialize)]
struct Args {
    pattern: String,
    path: Option<String>,
    max_results: Option<usize>,
}

pub(super) fn tool(scope: Scope) -> Arc<dyn Tool> {
    let parameters = json!({
        "type": "object",
        "properties": {
            "pattern": { "type": "string", "description": "A glob: `*.py` is any depth, `src/*.py` one folder, `src/**/*.py` all under it." },
            "path": { "type": "string", "default": ".", "description": "The folder to look in. An ignored one is searched if you name it." },
            "max_results": { "type": "integer", "minimum": 1, "default": DEFAULT_RESULTS, "description": "The most paths to return." },
        },
        "required": ["pattern"],
        "additionalProperties": false,
    });
    let description =
        "Finds files by name, and returns a path on each line. Ignored files are left out.";
    let spec = ToolSpec::new("glob", description, parameters);
    walking::tool(scope, spec.returning(results::list_of(results::text())), find)
}

/// A glob with ripgrep's meaning: without a `/` it matches at any depth, and a leading `!` inverts
/// it.
pub(super) struct NameFilter {
    glob: GlobMatcher,
    is_inverted: bool,
}

impl NameFilter {
    pub(super) fn new(pattern: &str, root: &Path) -> Result<Self, ToolError> {
        let (is_inverted, pattern) =
            pattern.strip_prefix('!').map_or((false, pattern), |rest| (true, rest));
        let depth = if pattern.contains('/') { "" } else { "**/" };
        let pattern =
            Path::new(pattern).strip_prefix(root).ok().and_then(Path::to_str).unwrap_or(pattern);
        let glob = format!("{depth}{}", pattern.trim_start_matches("./"));
        if glob.starts_with('/') || glob.split('/').any(|part| part == "..") {
            return Err(ToolError::new(format!(
                "`{pattern}` leads outside the folder that this tool may use"
            )));
        }
        Ok(Self {
            glob: GlobBuilder::new(&glob).literal_separator(true).build()?.compile_matcher(),
            is_inverted,
        })
    }

    /// Whether the glob matches `file`, relative either to the working folder or to the search's
    /// start. Models write both.
    pub(super) fn accepts(&self, file: &Path, root: &Path, start: &Path) -> bool {
        let matches_from =
            |base| file.strip_prefix(base).is_ok_and(|path| self.glob.is_match(path));
        (matches_from(root) || (start != root && matches_from(start))) != self.is_inverted
    }
}

fn find(folder: &Folder, args: &Args, context: &ToolContext) -> Result<ToolOutput, ToolError> {
    let (root, (start, follows_ignores)) =
        (folder.root.path(), folder.start("search", args.path.as_deref())?);
    let (filter, denied) =
        (NameFilter::new(&args.pattern, root)?, DeniedPaths::new(&folder.settings.deny, &["glob"]));
    let mut walk = folder.walk(&start, follows_ignores);
    let entries = walk.sort_by_file_name(Ord::cmp).build().take_while(|_| !context.is_cancelled());
    let (mut text, mut shown, mut total) = (String::new(), 0, 0);
    let mut for_code = Vec::new();
    for entry in entries {
        let Some(file) = walk_errors::readable(entry)? else { continue };
        if file.file_type().is_none_or(|kind| kind.is_dir())
            || !filter.accepts(file.path(), root, &start)
        {
            continue;
        }
        let path = file.path().strip_prefix(root)?;
        if denied.covering(path).is_some() {
            continue;
        }
        if !context.is_for_a_model() {
            for_code.push(with_slashes(path));
            if Some(for_code.len()) == args.max_results {
                break;
            }
            if for_code.len() > MAX_RESULTS_FOR_CODE {
                return Err(ToolError::new(format!(
                    "over {MAX_RESULTS_FOR_CODE} files match; narrow `pattern` or `path`"
                )));
            }
            continue;
        }
        total += 1;
        if shown < args.max_results.unwrap_or(DEFAULT_RESULTS) && text.len() < MAX_RESULT_BYTES {
            text.push_str(&(on_one_line(path) + "\n"));
            shown += 1;
        }
    }
    if !context.is_for_a_model() {
        return Ok(ToolOutput::new(for_code));
    }
    Ok(ToolOutput::new(match total {
        0 => {
            "No file matches. Ignored files are left out, unless `path` names their folder.".into()
        }
        _ if shown < total => {
            format!("{text}[{shown} of {total} files; narrow `pattern` or `path`]")
        }
        _ => text.trim_end().to_owned(),
    }))
}
