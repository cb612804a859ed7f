//! Turns the path in one of Claude Code's rules into patterns for ours, which start at a toolset's
//! root.

use std::path::{Component, Path, PathBuf};

use globset::Glob;

use crate::{options::LoadOptions, sources::Sources};

/// What builds and tests read or write. People deny these to save tokens, and not to keep a secret.
const OF_BUILDS: &str = "node_modules bower_components vendor deps Pods .venv venv __pycache__ \
    dist build _build .build out target obj coverage htmlcov .next .nuxt .svelte-kit .angular .turbo \
    .cache .parcel-cache .pytest_cache .mypy_cache .ruff_cache .tox .gradle .dart_tool \
    package-lock.json pnpm-lock.yaml bun.lockb go.sum";
const ENDINGS_OF_BUILDS: [&str; 6] = [".lock", ".pyc", ".egg-info", ".map", ".min.js", ".min.css"];

/// Whether `pattern` names the whole of something that builds and tests need.
pub(super) fn is_of_a_build(pattern: &str) -> bool {
    let name = pattern.trim_end_matches(['*', '/']).rsplit('/').next().unwrap_or_default();
    OF_BUILDS.split_whitespace().any(|own| own == name)
        || ENDINGS_OF_BUILDS.iter().any(|ending| name.ends_with(ending))
}

/// The folders that a rule's path may start at, as real paths.
#[derive(Clone)]
pub(in crate::link) struct Folders {
    working: PathBuf,
    pub(super) project: PathBuf,
    home: PathBuf,
}

fn real(folder: PathBuf) -> PathBuf {
    folder.canonicalize().unwrap_or(folder)
}

impl Folders {
    pub(in crate::link) fn new(options: &LoadOptions, sources: &Sources) -> Self {
        Self {
            working: real(options.environment.folder()),
            project: real(sources.absolute_root()),
            home: real(options.environment.expand_home("~/")),
        }
    }

    /// What `/path` starts at in a settings file of `folder`.
    pub(super) fn anchor_of(&self, folder: PathBuf) -> PathBuf {
        let is_of_a_project = folder.ends_with(".claude");
        match folder.parent().map(|above| real(above.into())) {
            Some(above) if is_of_a_project && above != self.home => above,
            _ => real(folder),
        }
    }

    /// `path` from the file system's root, unless it is relative to wherever the agent works.
    pub(super) fn absolute(&self, path: &str, anchor: &Path) -> Option<PathBuf> {
        let (base, rest) = if let Some(rest) = path.strip_prefix("//") {
            (Path::new("/"), rest)
        } else if let Some(rest) = path.strip_prefix("~/") {
            (&*self.home, rest)
        } else if let Some(rest) = path.strip_prefix('/') {
            (anchor, rest)
        } else if path.split('/').any(|part| part == "..") {
            (&*self.working, path)
        } else {
            return None;
        };
        let mut whole = base.to_owned();
        for part in Path::new(rest).components() {
            match part {
                Component::ParentDir => _ = whole.pop(),
                Component::Normal(name) => whole.push(name),
                Component::CurDir | Component::RootDir | Component::Prefix(_) => {}
            }
        }
        Some(whole)
    }

    /// Our patterns for `path`. There are none if it is outside every root.
    pub(super) fn patterns(&self, path: &str, anchor: &Path) -> Vec<String> {
        let Some(whole) = self.absolute(path, anchor) else {
            let path = path.trim_start_matches("./");
            // As in a `.gitignore`, a single name matches at any depth.
            let name = path.trim_end_matches("/**").trim_end_matches('/');
            let is_anchored = name.contains('/') || ["", ".", "**"].contains(&name);
            return vec![if is_anchored { path.into() } else { format!("**/{path}") }];
        };
        let mut patterns: Vec<_> =
            [&self.working, &self.project].iter().filter_map(|root| below(&whole, root)).collect();
        patterns.dedup();
        patterns
    }
}

/// The part of the absolute `pattern` that applies inside `root`.
fn below(pattern: &Path, root: &Path) -> Option<String> {
    let mut parts = pattern.iter().map(|part| part.to_string_lossy()).peekable();
    for folder in root {
        let Some(part) = parts.next_if(|part| part != "**") else { break };
        let fits = |glob: Glob| glob.compile_matcher().is_match(folder);
        if *folder != *part && !Glob::new(&part).is_ok_and(fits) {
            return None;
        }
    }
    let rest: Vec<_> = parts.collect();
    Some(if rest.is_empty() { "**".into() } else { rest.join("/") })
}

#[cfg(all(test, unix))]
mod tests {
    use super::*;

    #[test]
    fn each_form_of_path_starts_at_the_root() {
        let shop = Path::new("/home/me/shop");
        let folders =
            Folders { working: shop.into(), project: shop.into(), home: "/home/me".into() };
        for (path, expected) in [
            ("./.env", &["**/.env"][..]),
            ("secrets/**", &["**/secrets/**"]),
            ("src/keys/*.pem", &["src/keys/*.pem"]),
            ("/src/**", &["src/**"]),
            ("~/shop/notes", &["notes"]),
            ("../shop/notes", &["notes"]),
            ("//**/.env", &["**/.env"]),
            ("//home/*", &["**"]),
            ("~/.ssh/**", &[]),
        ] {
            assert_eq!(folders.patterns(path, shop), expected, "{path}");
        }
    }
}
