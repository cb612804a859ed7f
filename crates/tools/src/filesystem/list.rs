//! `list_files`.

use std::{collections::BTreeSet, path::Path, sync::Arc};

use globset::{GlobBuilder, GlobMatcher};

use llm_do_runtime::{Tool, ToolContext, ToolError, ToolOutput, ToolSpec};
use llm_do_sandbox::{paths::with_slashes, shortage};
use llm_do_worktree::Ignores;
use serde::Deserialize;
use serde_json::json;

use super::{
    scope::{Folder, MAX_RESULT_BYTES, Scope},
    walking,
};
use crate::results;

const MAX_NAMED_FOLDERS: usize = 20;
/// A longer listing is an error, since a truncated one would look complete.
const MAX_FILES: usize = 10_000;

#[derive(Deserialize)]
struct Args {
    path: Option<String>,
    pattern: Option<String>,
}

pub(super) fn tool(scope: Scope) -> Arc<dyn Tool> {
    let parameters = json!({
        "type": "object",
        "properties": {
            "path": { "type": "string", "default": ".", "description": "The folder to look in." },
            "pattern": { "type": "string", "default": "**/*", "description": "A glob: `*.md` is this folder only, `**/*.md` any depth." },
        },
        "additionalProperties": false,
    });
    let description = "Lists the files in a folder that match a pattern, relative to that folder.";
    walking::tool(
        scope,
        ToolSpec::new("list_files", description, parameters)
            .returning(results::list_of(results::text())),
        |folder, args, context| {
            let lines = list(folder, args, context)?;
            Ok(if folder.is_code && context.is_for_a_model() {
                ToolOutput::new(to_text(&lines))
            } else {
                ToolOutput::new(lines)
            })
        },
    )
}

/// One listing, which may be tried with and without the ignored folders.
struct Listing<'a> {
    folder: &'a Folder,
    start: &'a Path,
    glob: GlobMatcher,
    depth: Option<usize>,
    context: &'a ToolContext,
}

/// Lists the files. If there are too many, ignored folders are left out, and a last entry names
/// them.
fn list(folder: &Folder, args: &Args, context: &ToolContext) -> Result<Vec<String>, ToolError> {
    let pattern = args.pattern.as_deref().filter(|pattern| !pattern.is_empty()).unwrap_or("**/*");
    let pattern = pattern.trim_start_matches("./");
    if pattern.starts_with('/') || pattern.split('/').any(|part| part == "..") {
        return Err(ToolError::new("`pattern` cannot lead outside `path`"));
    }
    let glob = GlobBuilder::new(pattern).literal_separator(true).build()?.compile_matcher();
    let (start, follows_ignores) = folder.start("list", args.path.as_deref())?;
    start
        .read_dir()
        .map_err(|error| folder.cannot("list", args.path.as_deref().unwrap_or("."), &error))?;
    let depth = (!pattern.contains("**")).then(|| pattern.split('/').count());
    let listing = Listing { folder, start: &start, glob, depth, context };

    let all = listing.files(|_| true)?;
    // Code can take a long list, and would not expect a note in it.
    let fits =
        |files: &Vec<String>| !context.is_for_a_model() || files.concat().len() <= MAX_RESULT_BYTES;
    if !follows_ignores || all.as_ref().is_some_and(fits) {
        return all.ok_or_else(|| too_many(&start));
    }
    let (mut ignores, mut left_out) = (Ignores::of(folder.root.path()), BTreeSet::new());
    let above = start.strip_prefix(folder.root.path())?;
    let kept = listing.files(|inner| {
        let is_ignored = super::scope::is_ignored_folder(&mut ignores, &above.join(inner));
        left_out.extend(is_ignored.then(|| (inner.iter().count(), with_slashes(inner) + "/")));
        !is_ignored
    })?;
    let mut kept = kept.filter(|_| context.is_for_a_model()).ok_or_else(|| too_many(&start))?;
    if !left_out.is_empty() {
        let names: Vec<_> =
            left_out.iter().take(MAX_NAMED_FOLDERS).map(|(_, name)| name.as_str()).collect();
        let more = if left_out.len() > names.len() { ", and more" } else { "" };
        kept.push(format!("[ignored folders, left out: {}{more}]", names.join(", ")));
    }
    Ok(kept)
}

impl Listing<'_> {
    /// The sorted files in the folders that `enters` accepts, or `None` if there are too many.
    fn files(
        &self,
        mut enters: impl FnMut(&Path) -> bool,
    ) -> Result<Option<Vec<String>>, ToolError> {
        let (mut files, mut pending) = (Vec::new(), vec![self.start.to_owned()]);
        while let Some(current) = pending.pop().filter(|_| !self.context.is_cancelled()) {
            let entries = current.read_dir();
            if let Err(error) = &entries {
                shortage::check(error)?;
            }
            for entry in entries.into_iter().flatten().flatten() {
                let (path, kind) = (entry.path(), entry.file_type().ok());
                let relative = path.strip_prefix(self.start)?;
                if entry.file_name() == ".git" || self.folder.policy.refusal(&path).is_some() {
                    continue;
                }
                let is_file = match kind {
                    Some(kind) if kind.is_symlink() => {
                        self.folder.root.resolve(&path).is_ok() && path.is_file()
                    }
                    kind => kind.is_some_and(|kind| kind.is_file()),
                };
                if is_file && self.glob.is_match(relative) {
                    files.push(with_slashes(relative));
                }
                let is_shallow = self.depth.is_none_or(|depth| relative.iter().count() < depth);
                if kind.is_some_and(|kind| kind.is_dir()) && is_shallow && enters(relative) {
                    pending.push(path);
                }
                if files.len() > MAX_FILES {
                    return Ok(None);
                }
            }
        }
        files.sort_unstable();
        Ok(Some(files))
    }
}

/// One line for each file or, if that is too long, one for each top-level entry.
fn to_text(lines: &[String]) -> String {
    if lines.is_empty() {
        return "No file matches.".into();
    }
    if lines.concat().len() <= MAX_RESULT_BYTES {
        return lines.join("\n");
    }
    let is_note = |line: &str| line.starts_with("[ignored");
    let top = |line: &String| {
        line.find('/').filter(|_| !is_note(line)).map(|end| line[..=end].to_owned())
    };
    let groups = lines.chunk_by(|a, b| top(a).is_some() && top(a) == top(b));
    let mut text = String::new();
    for group in groups {
        if text.len() < MAX_RESULT_BYTES || is_note(&group[0]) {
            text += &top(&group[0])
                .map_or(group[0].clone(), |folder| format!("{folder} ({} files)", group.len()));
            text.push('\n');
        }
    }
    text + "[too many files to list; narrow `pattern` or `path`]"
}

/// The error for a folder with too many files. It names the subfolders, so that the model can list
/// one of them.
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
