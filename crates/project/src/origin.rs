//! What a journal keeps of the project that its run came from.

use std::{
    collections::{BTreeMap, BTreeSet},
    fs::File,
    io::{self, Read, Seek, SeekFrom},
    path::Path,
};

use llm_do_journal::{Origin, digest};
use llm_do_sandbox::paths::with_slashes;

use crate::{document, link::CodeFiles, options::LoadOptions, sources::Sources};

/// The entry of `Origin::files` which says that the others include the [`CodeFiles`]. Some stored
/// origins have only the files that define the agents.
const HAS_CODE: &str = ".";
/// Of a large program, this much of each end is read, so that a start stays quick.
const END_BYTES: u64 = 2 << 20;

/// An origin as a loaded project knows it.
#[derive(Clone)]
pub(crate) struct Provenance {
    pub(crate) origin: Origin,
    /// The entries of `origin.files` that are there only as code files.
    code: BTreeSet<String>,
}

impl Provenance {
    pub(crate) fn of(options: &LoadOptions, sources: &Sources, code_files: &CodeFiles) -> Self {
        let text = |path: &Path| path.to_string_lossy().into_owned();
        let mut origin = Origin::default();
        origin.folder = text(&options.environment.folder());
        origin.project = text(&options.path);
        origin.model.clone_from(&options.model);
        origin.agent.clone_from(&options.agent);
        if options.only_agent.is_some() {
            // Record the agent's name, or a resume would use the project's own entry agent.
            origin.agent = sources.agents.first().map(|agent| agent.name.clone());
        }
        origin.fallback_models.clone_from(&options.fallback_models);
        origin.env_files = options.env_files.iter().map(|path| text(path)).collect();
        origin.is_coder = options.is_coder;
        for path in sources.files().filter(|_| !options.is_coder) {
            if let Ok(content) = document::read_text(&path) {
                let name = text(path.strip_prefix(&sources.root).unwrap_or(&path));
                origin.files.insert(name, digest(content.as_bytes()));
            }
        }
        origin.files.extend(options.dependencies.clone());
        if options.only_agent.is_none() {
            for (keys, agent) in options.defined_agents.iter().zip(&sources.agents) {
                let content = serde_json::to_vec(keys).unwrap_or_default();
                origin.files.insert(format!("the agent `{}`", agent.name), digest(&content));
            }
        }
        let mut code = BTreeSet::new();
        for path in &code_files.paths {
            let name = with_slashes(path);
            if !origin.files.contains_key(&name)
                && let Ok(digest) = digest_of(&sources.root.join(path))
            {
                origin.files.insert(name.clone(), digest);
                code.insert(name);
            }
        }
        if code_files.are_possible {
            origin.files.insert(HAS_CODE.into(), digest(b""));
        }
        Self { origin, code }
    }

    pub(crate) fn recorded(origin: Origin) -> Self {
        Self { origin, code: BTreeSet::new() }
    }

    /// The entries of `origin.files` that define the agents.
    pub(crate) fn definitions(&self) -> BTreeMap<&String, &String> {
        let is_definition = |name: &String| name != HAS_CODE && !self.code.contains(name);
        self.origin.files.iter().filter(|(name, _)| is_definition(name)).collect()
    }

    /// The files that have been changed, added or removed, as far as `then` can tell.
    pub(crate) fn changes_since(&self, then: &Origin) -> Vec<String> {
        let now = &self.origin.files;
        let is_known =
            |name: &&String| then.files.contains_key(HAS_CODE) || !self.code.contains(*name);
        let names: BTreeSet<_> = then.files.keys().chain(now.keys().filter(is_known)).collect();
        let is_changed =
            |name: &&String| *name != HAS_CODE && then.files.get(*name) != now.get(*name);
        names.into_iter().filter(is_changed).cloned().collect()
    }
}

/// A text's digest does not depend on its line endings.
fn digest_of(path: &Path) -> io::Result<String> {
    let mut file = File::open(path)?;
    let length = file.metadata()?.len();
    if length <= END_BYTES
        && let Ok(text) = document::read_text(path)
    {
        return Ok(digest(text.as_bytes()));
    }
    let mut bytes = length.to_le_bytes().to_vec();
    (&file).take(END_BYTES).read_to_end(&mut bytes)?;
    file.seek(SeekFrom::Start(length.saturating_sub(END_BYTES).max(END_BYTES)))?;
    file.take(END_BYTES).read_to_end(&mut bytes)?;
    Ok(digest(&bytes))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn origin(files: &[(&str, &str)]) -> Origin {
        let mut origin = Origin::default();
        origin.files =
            files.iter().map(|(name, digest)| ((*name).into(), (*digest).into())).collect();
        origin
    }

    fn changes_since(then: &[(&str, &str)]) -> Vec<String> {
        let now = origin(&[(HAS_CODE, ""), ("main.agent", "1"), ("mail.py", "1")]);
        Provenance { origin: now, code: ["mail.py".into()].into() }.changes_since(&origin(then))
    }

    #[test]
    fn an_origin_without_code_files_is_not_taken_for_changed() {
        assert!(changes_since(&[("main.agent", "1")]).is_empty());
    }

    #[test]
    fn an_origin_without_code_files_still_shows_a_changed_agent() {
        assert_eq!(changes_since(&[("main.agent", "0")]), ["main.agent"]);
    }

    #[test]
    fn a_script_that_only_this_copy_has_is_a_change() {
        assert_eq!(changes_since(&[(HAS_CODE, ""), ("main.agent", "1")]), ["mail.py"]);
    }
}
