//! What a path stands for, and which agent files are in a folder.

use std::path::{Path, PathBuf};

use crate::{
    agent_file,
    diagnostic::Diagnostic,
    document::{self, Document, unreadable},
    manifest, subagent, workflow_file,
};

/// How deep a folder in `agent_files` is searched. It also ends a loop of links.
const MAX_DEPTH: usize = 6;

fn has_ending(path: &Path, ending: &str) -> bool {
    path.extension().is_some_and(|found| found.eq_ignore_ascii_case(ending))
}

/// The root, the manifest and the agent file that `path` stands for.
pub(super) fn classify(
    path: &Path,
) -> Result<(PathBuf, Option<PathBuf>, Option<&Path>), Diagnostic> {
    let usage = "give a project's folder, its project.json, an .agent file, a subagent's .md file, or a workflow's .js file";
    let is_folder =
        path.metadata().map_err(|error| unreadable(path, &error).with_hint(usage))?.is_dir();
    let is_markdown = !is_folder && has_ending(path, subagent::EXTENSION);
    if let Some(root) = subagent::repository_of(path).filter(|_| is_markdown) {
        // The repository's own project.json may be another program's.
        let manifest =
            Some(root.join(manifest::FILE_NAME)).filter(|manifest| lists(manifest, path));
        return Ok((root, manifest, Some(path)));
    }
    let is_workflow = !is_folder && workflow_file::has_its_ending(path);
    if let Some((root, manifest)) = is_workflow.then(|| project_above(path)).flatten() {
        return Ok((root, manifest, Some(path)));
    }
    let root = if is_folder { path } else { path.parent().unwrap_or(Path::new("")) };
    let root = root.strip_prefix(".").unwrap_or(root).to_owned();
    let manifest =
        Some(root.join(manifest::FILE_NAME)).filter(|manifest| document::exists(manifest));
    if is_folder && manifest.is_none() {
        let hint = match agent_files_in(&root).first() {
            Some(agent) => format!("name an agent file, such as {}", agent.display()),
            None if root.join(subagent::FOLDER).is_dir() => {
                r#"to use its subagents, write one that has {"agent_files": [".claude/agents"]}"#
                    .into()
            }
            None => "`llm-do init` writes one".into(),
        };
        return Err(Diagnostic::error(format!("there is no project.json in {}", path.display()))
            .with_hint(hint));
    }
    match is_folder {
        true => Ok((root, manifest, None)),
        false if has_ending(path, "json") => Ok((root, Some(path.to_owned()), None)),
        false
            if has_ending(path, agent_file::EXTENSION)
                || is_markdown_agent(path)
                || is_workflow =>
        {
            Ok((root, manifest, Some(path)))
        }
        false if is_markdown && let Err(error) = document::read_text(path) => {
            Err(unreadable(path, &error))
        }
        false => {
            Err(Diagnostic::error(format!("{} is not a project", path.display())).with_hint(usage))
        }
    }
}

/// The root and the manifest of a workflow whose project is not in its own folder.
fn project_above(workflow: &Path) -> Option<(PathBuf, Option<PathBuf>)> {
    let listing = |root: &Path| {
        Some(root.join(manifest::FILE_NAME)).filter(|manifest| lists(manifest, workflow))
    };
    if let Some(root) = subagent::repository_with(workflow_file::FOLDER, workflow) {
        // The repository's own project.json may be another program's.
        return Some((root.clone(), listing(&root)));
    }
    let folder = workflow.parent()?;
    if document::exists(&folder.join(manifest::FILE_NAME)) {
        return None;
    }
    let root =
        folder.file_name().and(folder.parent()).map_or_else(|| folder.join(".."), Path::to_owned);
    Some((root.clone(), Some(listing(&root)?)))
}

/// Whether the manifest at `path` has `file` among its agents or its workflows.
fn lists(path: &Path, file: &Path) -> bool {
    let (Ok(document), Ok(file)) = (Document::open_foreign_json(path), file.canonicalize()) else {
        return false;
    };
    let keys = document.value();
    let listed = ["agent_files", "workflow_files"].map(|key| keys[key].as_array());
    listed
        .into_iter()
        .flatten()
        .flatten()
        .chain([&keys["entry"]["workflow"]])
        .filter_map(|name| name.as_str())
        .filter_map(|name| document.folder().join(name).canonicalize().ok())
        .any(|listed| file.starts_with(listed))
}

fn entries(folder: &Path) -> Vec<PathBuf> {
    let names = folder.join(".").read_dir().into_iter().flatten().flatten();
    let mut paths: Vec<_> = names.map(|entry| folder.join(entry.file_name())).collect();
    paths.sort();
    paths
}

pub(super) fn agent_files_in(root: &Path) -> Vec<PathBuf> {
    entries(root).into_iter().filter(|path| has_ending(path, agent_file::EXTENSION)).collect()
}

/// A folder of workflows may hold other JavaScript too, such as their tests.
pub(super) fn workflows_in(folder: &Path) -> Vec<PathBuf> {
    let is_workflow = |path: &PathBuf| {
        workflow_file::has_its_ending(path)
            && document::read_text(path)
                .is_ok_and(|text| text.lines().any(|line| line.starts_with("export const meta")))
    };
    entries(folder).into_iter().filter(is_workflow).collect()
}

/// A README, or any other page with no frontmatter, is not one.
fn is_markdown_agent(path: &Path) -> bool {
    has_ending(path, subagent::EXTENSION)
        && document::read_text(path).is_ok_and(|text| text.trim_start().starts_with("---"))
}

pub(super) fn markdown_agents_in(root: &Path) -> Vec<PathBuf> {
    entries(root).into_iter().filter(|path| is_markdown_agent(path)).collect()
}

/// The agents of either kind in `folder` and below it.
pub(super) fn agents_under(folder: &Path) -> Vec<PathBuf> {
    let (mut found, mut pending) = (Vec::new(), vec![(folder.to_owned(), 1)]);
    while let Some((folder, depth)) = pending.pop() {
        for path in entries(&folder) {
            if path.is_dir() {
                pending.extend((depth < MAX_DEPTH).then_some((path, depth + 1)));
            } else {
                found.extend(
                    (has_ending(&path, agent_file::EXTENSION) || is_markdown_agent(&path))
                        .then_some(path),
                );
            }
        }
    }
    found.sort();
    found
}
