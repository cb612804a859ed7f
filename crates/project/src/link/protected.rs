//! The one list of what llm-do would later run, or take settings from, for a project. A sandboxed
//! command can neither change nor create these, and the file tools of `code` ask before they do.
//!
//! A feature that reads a new kind of file from a project adds it here, and to the test
//! `nothing_that_a_project_runs_can_be_changed_or_created`.

use std::{
    collections::BTreeSet,
    path::{Path, PathBuf},
};

use llm_do_sandbox::boundary::ProjectPaths;
use llm_do_tools::Python;

use super::{command_lines, imports, parts::Parts};
use crate::{
    config, document, env_file,
    manifest::{self, EVALS_FOLDER},
};

fn absolute(path: PathBuf) -> PathBuf {
    std::path::absolute(&path).unwrap_or(path)
}

/// The paths that decide what a model may read.
pub(super) fn paths_for_reading(parts: Parts<'_>) -> ProjectPaths {
    let Parts { options, sources, servers, .. } = parts;
    let (root, environment) = (sources.absolute_root(), &options.environment);
    let mut paths = ProjectPaths::default();
    paths.state = options.state_folder().map(absolute);
    paths.hidden = config::own_paths(environment).into_iter().map(absolute).collect();
    paths.env_files = env_file::paths(options, sources).map(absolute).collect();
    paths.env_files.extend(servers.iter().filter_map(|server| server.env_file(&root, options)));
    let listed = sources.project.manifest.shell.read_paths.iter();
    paths.readable = listed.map(|path| root.join(environment.expand_home(path))).collect();
    paths
}

pub(super) fn add_protected(paths: &mut ProjectPaths, parts: Parts<'_>) {
    let Parts { options, sources, python, hooks, .. } = parts;
    let root = sources.absolute_root();
    let mut files = programs(parts, &root);
    files.extend(hooks.user_files.iter().cloned());
    if !options.is_coder {
        files.extend(sources.files().map(absolute));
        files.extend(scripted_models(parts));
        files.push(root.join(EVALS_FOLDER));
        // Protect whole folders of agents, since any new file there would become an agent.
        let manifest = &sources.project.manifest;
        let listed = manifest.agent_files.iter().chain(&manifest.workflow_files);
        files.extend(listed.map(|name| root.join(name)));
        files.extend(options.protected.iter().cloned());
        // Without a manifest, any agent file beside the named one can be a part of the project.
        if !sources.project.document.path().is_file() {
            files.push(root.join(manifest::FILE_NAME));
            paths.protected_names.push((root.clone(), "*.agent".into()));
        }
    }
    let references = sources
        .agents
        .iter()
        .filter_map(|file| Some((file, file.frontmatter.input_model_ref.as_ref()?)));
    for (file, module) in references.filter(|(_, reference)| !reference.contains(':')) {
        let folder = absolute(file.document.path().with_file_name("."));
        files.extend(module_in(&folder, module.split('.').next().unwrap_or(module), paths));
    }
    add_python_files(files.clone(), &root, paths);
    paths
        .protected
        .extend(files.into_iter().chain(python.into_iter().flat_map(Python::environments)));
}

/// The files that the words of commands, hooks, MCP servers and key commands name.
fn programs(parts: Parts<'_>, root: &Path) -> Vec<PathBuf> {
    let folders = [root, &parts.options.environment.folder()];
    let mut words = Vec::new();
    for line in command_lines::all(parts) {
        for word in line.words {
            // A word that starts with the variable for the project's folder becomes a relative path.
            let from_root = word
                .replace(['"', '{', '}'], "")
                .replace("$CLAUDE_PROJECT_DIR/", "")
                .replace("$LLM_DO_PROJECT_DIR/", "")
                .replace(['&', '|', '(', ')'], " ");
            if !line.folder.as_os_str().is_empty() {
                words.push(line.folder.join(&word).to_string_lossy().into_owned());
            }
            if from_root != word {
                words.push(from_root);
            }
            words.push(word);
        }
    }
    // A word may be a whole line for a shell, or an option with its value.
    let pieces =
        words.iter().flat_map(|word| word.split([' ', '=', '"', '\'', ';']).chain([word.as_str()]));
    let mut files = Vec::new();
    for (piece, folder) in
        pieces.flat_map(|piece| folders.iter().map(move |folder| (piece, folder)))
    {
        let file = folder.join(piece);
        let environment =
            file.ancestors().nth(2).filter(|above| above.join("pyvenv.cfg").is_file());
        files.extend(environment.map(Path::to_owned));
        files.extend(Some(file).filter(|file| file.is_file()));
    }
    // As in `python -m server`.
    let modules = words
        .windows(2)
        .filter(|pair| pair[0] == "-m")
        .filter_map(|pair| pair[1].split('.').next());
    let modules = modules.flat_map(|name| {
        folders
            .iter()
            .flat_map(move |folder| [folder.join(name), folder.join(format!("{name}.py"))])
    });
    files.extend(modules.filter(|path| path.exists()));
    files
}

/// The files behind the `script:` models that the agents name.
fn scripted_models(parts: Parts<'_>) -> Vec<PathBuf> {
    let Parts { options, sources, .. } = parts;
    let root = sources.absolute_root();
    let ids =
        sources.agents.iter().flat_map(|file| &file.frontmatter.model).flat_map(|ids| ids.all());
    let named = ids.filter_map(|id| id.strip_prefix("script:"));
    named
        .map(|path| root.join(options.environment.expand_home(path)))
        .filter(|path| path.is_file())
        .collect()
}

/// Adds all that the Python among `pending` imports from the project, also inside its functions.
fn add_python_files(mut pending: Vec<PathBuf>, root: &Path, paths: &mut ProjectPaths) {
    let mut seen = BTreeSet::new();
    while let Some(file) = pending.pop() {
        if !seen.insert(file.canonicalize().unwrap_or_else(|_| file.clone())) {
            continue;
        }
        if file.join("__init__.py").is_file() {
            pending
                .extend(file.read_dir().into_iter().flatten().flatten().map(|entry| entry.path()));
        }
        let text = file
            .extension()
            .filter(|ending| *ending == "py")
            .and_then(|_| document::read_text(&file).ok());
        let (Some(text), Some(folder)) = (text, file.parent()) else { continue };
        // Protect `__pycache__`, since Python would run a compiled file instead of its source.
        paths.protected.push(folder.join("__pycache__"));
        for import in imports::of_python(&text) {
            let Some(name) = import.top_level() else { continue };
            for folder in [folder, root] {
                pending.extend(module_in(folder, name, paths));
            }
        }
    }
}

/// Protects whatever in `folder` is, or would be, imported as `name`, and returns what is there.
fn module_in(folder: &Path, name: &str, paths: &mut ProjectPaths) -> Vec<PathBuf> {
    let pattern = (
        folder.to_owned(),
        format!("{{{name}.py,{name}.pyc,{name}.so,{name}.*.so,{name}/__init__.*}}"),
    );
    if !paths.protected_names.contains(&pattern) {
        paths.protected_names.push(pattern);
    }
    let found = [folder.join(name), folder.join(format!("{name}.py"))]
        .into_iter()
        .filter(|path| path.exists());
    let found: Vec<_> = found.collect();
    paths.protected.extend(found.iter().cloned());
    found
}
