//! What a journal keeps of the project that its run came from.

use std::{collections::BTreeSet, path::Path};

use llm_do_journal::{Origin, digest};

use crate::{options::LoadOptions, sources::Sources};

pub(crate) fn of(options: &LoadOptions, sources: &Sources) -> Origin {
    let text = |path: &Path| path.to_string_lossy().into_owned();
    let mut origin = Origin::default();
    origin.folder = text(&options.environment.folder());
    origin.project = text(&options.path);
    (origin.model, origin.agent) = (options.model.clone(), options.agent.clone());
    if options.only_agent.is_some() {
        // Record the agent's name, or a resume would use the project's own entry agent.
        origin.agent = sources.agents.first().map(|agent| agent.name.clone());
    }
    origin.fallback_models.clone_from(&options.fallback_models);
    origin.env_files = options.env_files.iter().map(|path| text(path)).collect();
    origin.is_coder = options.is_coder;
    for path in sources.files().filter(|_| !options.is_coder) {
        if let Ok(content) = crate::document::read_text(&path) {
            let name = text(path.strip_prefix(&sources.root).unwrap_or(&path));
            origin.files.insert(name, digest(content.as_bytes()));
        }
    }
    origin
}

/// The files that have been changed, added or removed.
pub(crate) fn differences(then: &Origin, now: &Origin) -> Vec<String> {
    let names: BTreeSet<_> = then.files.keys().chain(now.files.keys()).collect();
    names
        .into_iter()
        .filter(|name| then.files.get(*name) != now.files.get(*name))
        .cloned()
        .collect()
}
