//! Finds the programs that llm-do itself starts.

use std::path::PathBuf;

use llm_do_runtime::environment::Environment;

/// Finds a program on the `PATH`, skipping entries that the working folder's own files could
/// supply.
pub fn find_program(name: &str, environment: &Environment) -> Option<PathBuf> {
    let (path, working) =
        (environment.raw_variable("PATH").unwrap_or_default(), environment.folder());
    let working = working.canonicalize().unwrap_or(working);
    let is_trusted = |folder: &PathBuf| {
        folder.is_absolute()
            && folder.join(name).is_file()
            && folder.canonicalize().is_ok_and(|real| !real.starts_with(&working))
    };
    let folders = std::env::split_paths(&path)
        .filter(is_trusted)
        .chain(["/usr/bin", "/bin"].map(PathBuf::from));
    folders.map(|folder| folder.join(name)).find(|path| path.is_file())
}
