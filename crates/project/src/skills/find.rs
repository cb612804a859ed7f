//! Finds the folders that have a `SKILL.md`, and reads what each is for.

use std::{
    collections::BTreeMap,
    path::{Path, PathBuf},
};

use llm_do_tools::Reader;

use crate::{agents_md::repository_top, diagnostic::Diagnostic, frontmatter};

pub(super) const FILE_NAME: &str = "SKILL.md";
const PLACES: [&str; 2] = [".agents/skills", ".claude/skills"];
/// Skills may be sorted into folders of their own.
const MAX_DEPTH: usize = 3;
const MAX_DESCRIPTION_CHARS: usize = 1024;

pub(super) struct Skill {
    pub(super) description: String,
    /// The skill's folder, as a real path.
    pub(super) folder: PathBuf,
    pub(super) file: PathBuf,
}

/// The `SKILL.md` files, with those that win first: the project's, the working folder's, and the user's.
pub(crate) fn files(root: &Path, working: &Path, home: Option<&Path>) -> Vec<PathBuf> {
    let (mut files, mut seen) = (Vec::new(), Vec::new());
    for base in [root, working, repository_top(working)].into_iter().chain(home) {
        if !seen.contains(&base) {
            seen.push(base);
            PLACES.iter().for_each(|place| search(&base.join(place), 0, &mut files));
        }
    }
    files
}

fn search(folder: &Path, depth: usize, files: &mut Vec<PathBuf>) {
    let mut entries: Vec<_> =
        folder.read_dir().into_iter().flatten().flatten().map(|entry| entry.path()).collect();
    entries.sort();
    match entries
        .iter()
        .find(|path| path.file_name().is_some_and(|name| name.eq_ignore_ascii_case(FILE_NAME)))
    {
        Some(file) if depth > 0 => files.push(file.clone()),
        _ if depth < MAX_DEPTH => entries.iter().for_each(|inner| search(inner, depth + 1, files)),
        _ => {}
    }
}

/// The skills by name, and a warning for each that is broken.
pub(super) fn read_all(
    files: &[PathBuf],
    reader: &Reader,
) -> (BTreeMap<String, Skill>, Vec<Diagnostic>) {
    let (mut skills, mut warnings) = (BTreeMap::new(), Vec::new());
    for file in files {
        match read(file, reader) {
            Ok(Some((name, skill))) => drop(skills.entry(name).or_insert(skill)),
            Ok(None) => {}
            Err(fault) => warnings.push(fault.after("a skill is left out").into_warning()),
        }
    }
    (skills, warnings)
}

/// `None` for a skill that only a person may start.
fn read(file: &Path, reader: &Reader) -> Result<Option<(String, Skill)>, Diagnostic> {
    let (folder, fault) =
        (file.parent().unwrap_or(file), |why: String| Diagnostic::error(why).in_file(file, None));
    let text = reader.read_within(folder, file).map_err(|why| fault(why.to_string()))?;
    let document = frontmatter::lenient(file, frontmatter::split(file, &text)?.0)?;
    let fields = document.value();
    let is_on = |value: &serde_json::Value| {
        value == true
            || value.as_str().is_some_and(|text| ["true", "yes"].contains(&&*text.to_lowercase()))
    };
    if is_on(&fields["disable-model-invocation"]) || is_on(&fields["disable_model_invocation"]) {
        return Ok(None);
    }
    let line = |key: &str| {
        Some(fields[key].as_str()?.split_whitespace().collect::<Vec<_>>().join(" "))
            .filter(|text| !text.is_empty())
    };
    let description = line("description").ok_or_else(|| {
        fault("it has no `description`".into())
            .with_hint("say there what it does, and when to use it")
    })?;
    let name = line("name")
        .unwrap_or_else(|| folder.file_name().unwrap_or_default().to_string_lossy().into_owned());
    let folder = folder.canonicalize().map_err(|error| fault(error.to_string()))?;
    Ok(Some((
        name,
        Skill {
            description: format!("{description:.MAX_DESCRIPTION_CHARS$}"),
            folder,
            file: file.into(),
        },
    )))
}
