//! The one list of the folders that a tool rebuilds. They are not copied for an undo, and a sandboxed
//! command may still change them.
//!
//! A name that people also give to their own data, such as `target` or `build`, counts only with a
//! sign of the tool.

use std::{
    fs,
    path::{Path, PathBuf},
};

use crate::repository_of;

enum Sign {
    /// The name is enough.
    None,
    /// One of these files is in the folder.
    Inside(&'static str),
    /// One of these files is beside the folder.
    Beside(&'static str),
}

/// Each row has names, and the sign that goes with them. A name between stars may be a part of the
/// folder's.
const REBUILT: [(&str, Sign); 12] = [
    (
        "node_modules .angular .next .nuxt .parcel-cache .svelte-kit .turbo .vite \
         __pycache__ .hypothesis .mypy_cache .nox .pytest_cache .ruff_cache .tox \
         .ccache .dart_tool .gradle .stack-work .zig-cache dist-newstyle",
        Sign::None,
    ),
    ("*cache* *target*", Sign::Inside("CACHEDIR.TAG")),
    ("*env* .conda", Sign::Inside("pyvenv.cfg conda-meta")),
    (".pixi", Sign::Beside("pixi.toml pixi.lock")),
    ("target", Sign::Beside("Cargo.toml pom.xml build.sbt project.clj")),
    ("*build*", Sign::Inside("CMakeCache.txt meson-info")),
    ("build", Sign::Beside("build.gradle build.gradle.kts pubspec.yaml")),
    ("_build", Sign::Beside("mix.exs dune-project rebar.config")),
    ("deps", Sign::Beside("mix.lock")),
    (".build", Sign::Beside("Package.swift")),
    ("obj", Sign::Inside("project.assets.json")),
    ("zig-out", Sign::Beside("build.zig")),
];

/// Whether the folder at `path` is one that a tool rebuilds.
pub fn is_rebuilt(path: &Path) -> bool {
    let Some(name) = path.file_name().and_then(|name| name.to_str()) else { return false };
    let name = name.to_ascii_lowercase();
    let fits = |pattern: &str| match pattern.strip_prefix('*') {
        Some(part) => name.contains(part.trim_end_matches('*')),
        None => name == pattern,
    };
    let has_sign = |sign: &Sign| match sign {
        Sign::None => true,
        Sign::Inside(files) => files.split(' ').any(|file| path.join(file).exists()),
        Sign::Beside(files) => files.split(' ').any(|file| path.with_file_name(file).exists()),
    };
    REBUILT.iter().any(|(names, sign)| names.split_whitespace().any(fits) && has_sign(sign))
}

/// Git's list of the tracked files. A folder that has one is not rebuilt, whatever its name.
#[derive(Default)]
pub(crate) struct Tracked {
    top: PathBuf,
    index: Vec<u8>,
}

impl Tracked {
    /// For the repository that `root` is a part of, if there is one.
    pub(crate) fn of(root: &Path) -> Self {
        let Some(top) = repository_of(root) else { return Self::default() };
        let pointer = fs::read_to_string(top.join(".git")).unwrap_or_default();
        let history = pointer.strip_prefix("gitdir:").map_or(".git", str::trim);
        let index = top.join(history).join("index");
        let index = index.is_file().then(|| fs::read(index).ok()).flatten();
        Self { top: top.to_owned(), index: index.unwrap_or_default() }
    }

    /// Whether the folder at the absolute `path` has a tracked file. The index has each path as
    /// text, after a number, so a search of its bytes is enough.
    pub(crate) fn has_file_in(&self, path: &Path) -> bool {
        let Ok(inner) = path.strip_prefix(&self.top) else { return false };
        let start: Vec<_> = inner
            .iter()
            .flat_map(|part| [part.as_encoded_bytes(), b"/"])
            .flatten()
            .copied()
            .collect();
        let is_in_another_folder = |at: usize| matches!(self.index[..at], [.., b'-'..=b'z', b'/']);
        memchr::memmem::find_iter(&self.index, &start).any(|at| !is_in_another_folder(at))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_common_name_needs_a_sign_of_the_tool() {
        for (folder, file, expected) in [
            ("node_modules", "", true),
            ("target", "Cargo.toml", true),
            ("target", "target/CACHEDIR.TAG", true),
            ("target", "target/labels.csv", false),
            (".venv-3.12", ".venv-3.12/pyvenv.cfg", true),
            ("env", "env/production.yaml", false),
            ("data", "data/CACHEDIR.TAG", false),
            ("build", "package.json", false),
        ] {
            let top = tempfile::tempdir().unwrap();
            std::fs::create_dir(top.path().join(folder)).unwrap();
            if !file.is_empty() {
                std::fs::write(top.path().join(file), "").unwrap();
            }
            assert_eq!(is_rebuilt(&top.path().join(folder)), expected, "{folder} with {file}");
        }
    }
}
