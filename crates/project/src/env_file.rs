//! Dotenv files, which are read only when a flag or `project.json` names them.

use std::{
    collections::BTreeMap,
    ffi::OsString,
    io,
    path::{Path, PathBuf},
};

use llm_do_runtime::environment::Environment;

use crate::{diagnostic::Report, document, dotenv, options::LoadOptions, sources::Sources};

const KEY: &str = "env_file";

/// The project's files, and then those of the flags. A later one wins.
fn named<'a>(
    options: &'a LoadOptions,
    sources: &'a Sources,
) -> impl Iterator<Item = (PathBuf, bool)> + 'a {
    let environment = &options.environment;
    let of_project = sources.project.manifest.env_file.iter().flat_map(|paths| paths.all());
    let of_project =
        of_project.map(|path| (sources.root.join(environment.expand_home(path)), true));
    of_project.chain(options.env_files.iter().map(|path| (environment.resolve(path), false)))
}

pub(crate) fn paths<'a>(
    options: &'a LoadOptions,
    sources: &'a Sources,
) -> impl Iterator<Item = PathBuf> + 'a {
    named(options, sources).map(|(path, _)| path)
}

/// The environment with the variables that the files set and that it lacks.
pub(crate) fn extend(options: &LoadOptions, sources: &Sources, report: &mut Report) -> Environment {
    let mut added = BTreeMap::new();
    for (path, is_the_projects) in named(options, sources) {
        match document::read_text(&path) {
            Ok(text) => {
                report.note(dotenv::read(&path, &text, &options.environment, &mut added));
            }
            // Only warn: such a file is not committed, and CI sets the variables in another way.
            Err(error) if is_the_projects && error.kind() == io::ErrorKind::NotFound => {
                let fault = document::unreadable(&path, &error).into_warning();
                report.add(sources.project.document.place(&[KEY], false, fault));
            }
            Err(error) => report.add(document::unreadable(&path, &error)),
        }
    }
    let environment = options.environment.clone();
    added.retain(|name, _| environment.raw_variable(name).is_none());
    if added.is_empty() {
        return environment;
    }
    let mut variables = environment.variables();
    variables.extend(
        added.into_iter().map(|(name, value)| (OsString::from(name), OsString::from(value))),
    );
    environment.with_variables(variables)
}

/// What to add to the hint for a missing variable, if there is a `.env` that was not read.
pub(crate) fn advice(options: &LoadOptions, sources: &Sources) -> Option<String> {
    let is_read = |file: &Path| {
        named(options, sources)
            .any(|(path, _)| path.canonicalize().ok() == file.canonicalize().ok())
    };
    let candidates = [options.environment.resolve(Path::new(".env")), sources.root.join(".env")];
    let file = candidates.into_iter().find(|file| file.is_file() && !is_read(file))?;
    let file = file.display();
    Some(format!(
        "if it is in {file}, pass `--env-file {file}`, or name that file as `{KEY}` in project.json"
    ))
}
