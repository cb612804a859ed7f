//! The sources of the Python package `llm_do`. The binary hands them to a project's interpreter, so
//! that a project's files can import the package where it is not installed.
//!
//! This crate is a part of the `llm-do` command, and its items may change in any release.

macro_rules! files {
    ($($file:literal,)*) => {
        [$(($file, include_str!($file))),*]
    };
}

/// The program that takes the package from its stdin, and then serves a project.
pub const BOOTSTRAP: &str = include_str!("bootstrap.py");

const FILES: &[(&str, &str)] = &files! {
    "llm_do/__init__.py",
    "llm_do/_calls/__init__.py",
    "llm_do/_calls/context.py",
    "llm_do/_calls/functions.py",
    "llm_do/_calls/hints.py",
    "llm_do/_calls/records.py",
    "llm_do/_calls/values.py",
    "llm_do/_calls/watch.py",
    "llm_do/_client/__init__.py",
    "llm_do/_client/answers.py",
    "llm_do/_client/batch.py",
    "llm_do/_client/binary.py",
    "llm_do/_client/client.py",
    "llm_do/_client/connection.py",
    "llm_do/_client/evals.py",
    "llm_do/_client/job.py",
    "llm_do/_client/options.py",
    "llm_do/_client/processes.py",
    "llm_do/_client/progress.py",
    "llm_do/_client/project.py",
    "llm_do/_client/protocol.py",
    "llm_do/_client/request.py",
    "llm_do/_client/run.py",
    "llm_do/_client/stored.py",
    "llm_do/_client/sync.py",
    "llm_do/_client/unfinished.py",
    "llm_do/_client/versions.py",
    "llm_do/_client/waiting.py",
    "llm_do/_decode.py",
    "llm_do/_host/__init__.py",
    "llm_do/_host/approvals.py",
    "llm_do/_host/calls.py",
    "llm_do/_host/channel.py",
    "llm_do/_host/probes.py",
    "llm_do/_host/project.py",
    "llm_do/_host/results.py",
    "llm_do/_host/toolsets.py",
    "llm_do/data.py",
    "llm_do/effects.py",
    "llm_do/errors.py",
    "llm_do/events.py",
    "llm_do/models.py",
    "llm_do/runtime/__init__.py",
    "llm_do/runtime/args.py",
    "llm_do/runtime/attachment.py",
    "llm_do/runtime/contracts.py",
    "llm_do/toolsets/__init__.py",
    "llm_do/toolsets/approval.py",
};

/// The name and the source of each module.
pub fn modules() -> impl Iterator<Item = (String, &'static str)> {
    let name = |file: &str| file.replace(".py", "").replace("/__init__", "").replace('/', ".");
    FILES.iter().map(move |&(file, source)| (name(file), source))
}

#[cfg(test)]
mod tests {
    use std::path::Path;

    use super::*;

    fn count_modules(folder: &Path) -> usize {
        let paths = folder.read_dir().unwrap().map(|entry| entry.unwrap().path());
        let count = |path: &Path| match path.extension() {
            _ if path.is_dir() => count_modules(path),
            ending => usize::from(ending.is_some_and(|ending| ending == "py")),
        };
        paths.map(|path| count(&path)).sum()
    }

    #[test]
    fn no_module_of_the_wheel_is_left_out() {
        let package = Path::new(env!("CARGO_MANIFEST_DIR")).join("llm_do");
        assert_eq!(modules().count(), count_modules(&package));
    }
}
