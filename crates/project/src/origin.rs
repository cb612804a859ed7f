//! What a journal keeps of the project that its run came from.

use std::{collections::BTreeSet, path::Path};

use llm_do_journal::{Origin, digest};

use crate::{link::schema, options::LoadOptions, sources::Sources};

pub(crate) fn of(options: &LoadOptions, sources: &Sources) -> Origin {
    let text = |path: &Path| path.to_string_lossy().into_owned();
    let mut origin = Origin::default();
    origin.folder = text(&options.environment.folder());
    origin.project = text(&options.path);
    (origin.model, origin.agent) = (options.model.clone(), options.agent.clone());
    origin.fallback_models.clone_from(&options.fallback_models);
    origin.env_files = options.env_files.iter().map(|path| text(path)).collect();
    let of_agents = sources.agents.iter().flat_map(|file| {
        schema::paths(file, &sources.root).chain([file.document.path().to_owned()])
    });
    let (manifest, file_in) = (&sources.project.manifest, |reference: &str| {
        Some(reference.rsplit_once(':')?.0.to_owned())
    });
    let python = manifest
        .python_files
        .iter()
        .cloned()
        .chain(manifest.entry.function.as_deref().and_then(file_in));
    let classes = sources.agents.iter().filter_map(|file| {
        Some(
            file.document
                .path()
                .with_file_name(file_in(file.frontmatter.input_model_ref.as_ref()?)?),
        )
    });
    for path in of_agents
        .chain(python.map(|name| sources.root.join(name)))
        .chain(classes)
        .chain([sources.project.document.path().to_owned()])
    {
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
