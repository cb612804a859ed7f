//! Reads eval files into cases, and finds every fault in them.
//!
//! This file finds and opens them. `reader` makes the `case`s of one file, with the `parts` that are
//! not checks, and `scores` holds all files to the same meaning of a score.

mod case;
mod parts;
mod reader;
mod scope;
mod scores;

use std::path::{Path, PathBuf};

use llm_do_batch::{Selection, data::Options};
use llm_do_host::project::{
    Diagnostic, EVALS_FOLDER, Project, Report,
    document::{Document, UnknownKeys},
    tools::FileAttachments,
};
use serde_json::Value;

pub(crate) use self::{
    case::{Case, default_name},
    scope::Scope,
};
use self::{reader::Reader, scores::Scores};
use crate::format::EvalFile;

/// An eval file that is yet to be read.
pub(crate) struct File {
    path: PathBuf,
    /// Set if a program has given its content, so that it is not on the disk.
    text: Option<String>,
}

impl File {
    pub(crate) fn at(path: PathBuf) -> Self {
        Self { path, text: None }
    }

    pub(crate) fn given(content: &Value, root: &Path) -> Self {
        let root = root.join(".").canonicalize().unwrap_or_else(|_| root.into());
        Self { path: root.join("<cases>.json"), text: Some(format!("{content:#}")) }
    }

    fn open(&self) -> Result<Document, Diagnostic> {
        match &self.text {
            Some(text) => Document::of_text(&self.path, text),
            None => Document::open(&self.path),
        }
    }
}

/// The eval files in `folder`.
fn files_in(folder: &Path) -> Vec<PathBuf> {
    let all = folder.read_dir().into_iter().flatten().flatten().map(|entry| entry.path());
    let is_yaml = |path: &PathBuf| {
        let name = path.file_name().unwrap_or_default().to_string_lossy().to_lowercase();
        !name.starts_with('.') && (name.ends_with(".yaml") || name.ends_with(".yml"))
    };
    let mut files: Vec<_> = all.filter(is_yaml).collect();
    files.sort();
    files
}

/// The files that `named` stands for, where a folder is those in it. By default they are the project's own.
pub(crate) fn find_files(named: &[PathBuf], root: &Path) -> Result<Vec<PathBuf>, String> {
    // Messages name the files, which are easier to read from the current folder.
    let root =
        std::env::current_dir().ok().and_then(|here| root.strip_prefix(here).ok()).unwrap_or(root);
    let default = [root.join(EVALS_FOLDER)];
    let mut files = Vec::new();
    for path in if named.is_empty() { &default[..] } else { named } {
        let path = [path.clone(), root.join(path)]
            .into_iter()
            .find(|path| path.exists())
            .unwrap_or(path.clone());
        let found =
            if path.is_dir() || named.is_empty() { files_in(&path) } else { vec![path.clone()] };
        if found.is_empty() {
            return Err(format!(
                "there is no eval file in {}; `llm-do runs export last --case FILE` makes one of a run",
                path.display()
            ));
        }
        files.extend(found.into_iter().filter(|path| !files.contains(path)).collect::<Vec<_>>());
    }
    Ok(files)
}

/// Adds the faults of the eval files of the project in `root` to `report`. `load` is called only if there are any such files.
pub fn check(root: &Path, load: impl FnOnce() -> Option<Project>, report: &mut Report) {
    // Skip files that do not look like evals. The folder may hold another program's files.
    let is_ours = |path: &PathBuf| {
        Document::open(path)
            .map_or_else(|_| has_cases_line(path), |file| file.value().get("cases").is_some())
    };
    let (ours, others): (Vec<_>, Vec<_>) =
        files_in(&root.join(EVALS_FOLDER)).into_iter().partition(is_ours);
    for path in others {
        report.add(
            Diagnostic::error(format!(
                "{} has no `cases`, so `llm-do eval` would refuse it",
                path.display()
            ))
            .into_warning(),
        );
    }
    if !ours.is_empty() {
        let project = load();
        let source =
            project.as_ref().map_or_else(|| FileAttachments::new(root), Project::attachments);
        let all = Selection::default();
        let mut scope = Scope::new(&all, Options::default());
        let ours: Vec<_> = ours.into_iter().map(File::at).collect();
        read(&ours, root, project.as_ref(), &source, &mut scope, report);
    }
}

fn has_cases_line(path: &Path) -> bool {
    Document::text_of(path).is_ok_and(|text| text.lines().any(|line| line.starts_with("cases:")))
}

/// Without a project, inputs and names are not checked.
pub(crate) fn read(
    files: &[File],
    root: &Path,
    project: Option<&Project>,
    source: &FileAttachments,
    scope: &mut Scope<'_>,
    report: &mut Report,
) -> Vec<Case> {
    let root = root.join(".").canonicalize().unwrap_or_else(|_| root.into());
    let (mut cases, mut scores) = (Vec::new(), Scores::default());
    for unread @ File { path, .. } in files {
        let Some(mut document) = report.note(unread.open()) else { continue };
        let faults_before = report.diagnostics().len();
        let Some(file) = document.read::<EvalFile>(UnknownKeys::Refuse, report) else { continue };
        let project = match (&file.agent, project) {
            (Some(name), Some(project)) => {
                let why = project.runtime().unavailable_agents().find(|(agent, _)| agent == name);
                let why =
                    why.map_or(format!("there is no agent named `{name}`"), |(_, why)| why.into());
                let fault = || {
                    document
                        .error(&["agent"], why)
                        .with_choices(name, project.runtime().agent_names())
                };
                report.note(project.with_entry(name).ok_or_else(fault))
            }
            (_, project) => project.cloned(),
        };
        let real = path.canonicalize().unwrap_or_else(|_| path.clone());
        let reader = Reader {
            name: real.strip_prefix(&root).unwrap_or(&real).to_string_lossy().into(),
            folders: [&document.folder(), &root],
            document: &document,
            file: &file,
            project: project.as_ref(),
            source,
        };
        // What was dropped as faulty would be reported again as missing.
        if report.diagnostics().len() == faults_before {
            cases.extend(reader.cases(scope, &mut scores, report));
        }
    }
    cases
}
