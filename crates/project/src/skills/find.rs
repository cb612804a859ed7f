//! Finds the folders that have a `SKILL.md`, and reads what each is for.

use std::{
    collections::BTreeMap,
    path::{Path, PathBuf},
};

use llm_do_sandbox::boundary::Reader;

use super::limits;
use crate::{
    agents_md::repository_top,
    diagnostic::Diagnostic,
    document::{self, Document},
    frontmatter,
};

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
    pub(super) has_hooks: bool,
    pub(super) disallowed_tools: Vec<String>,
}

impl Skill {
    /// Its file in its real folder, which is how its hooks know it.
    pub(super) fn real_file(&self) -> PathBuf {
        self.folder.join(FILE_NAME)
    }
}

/// The skill's file, if `path` is one or a skill's folder.
pub(crate) fn file_at(path: &Path) -> Option<PathBuf> {
    if path.file_name().is_some_and(|name| name.eq_ignore_ascii_case(FILE_NAME)) {
        return Some(path.into());
    }
    path.is_dir().then(|| path.join(FILE_NAME))
}

/// The [real file](Skill::real_file) and the frontmatter of a skill that the user has named.
pub(crate) fn open(file: &Path) -> Result<(PathBuf, Document), Diagnostic> {
    let unreadable = |error| document::unreadable(file, &error);
    let text = document::read_text(file).map_err(unreadable)?;
    let folder = file.with_file_name(".").canonicalize().map_err(unreadable)?;
    Ok((folder.join(FILE_NAME), frontmatter::lenient(file, frontmatter::split(file, &text)?.0)?))
}

/// The `SKILL.md` files, with those that win first: the project's, the working folder's, and the user's.
pub(crate) fn files(root: &Path, working: &Path, home: Option<&Path>) -> Vec<PathBuf> {
    let (mut files, mut seen) = (Vec::new(), Vec::new());
    for base in [root, working, repository_top(working)].into_iter().chain(home) {
        if !seen.contains(&base) {
            seen.push(base);
            files.extend(files_under(base));
        }
    }
    files
}

/// The `SKILL.md` files that one folder has.
pub(crate) fn files_under(base: &Path) -> Vec<PathBuf> {
    let mut files = Vec::new();
    for place in PLACES {
        search(&base.join(place), 0, &mut files);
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

/// The skills by name, and a warning for each that is left out. `runs_hooks_of` says whether the
/// hooks of the skill with this real file run.
pub(super) fn read_all(
    files: &[PathBuf],
    reader: &Reader,
    runs_hooks_of: impl Fn(&Path) -> bool,
) -> (BTreeMap<String, Skill>, Vec<Diagnostic>) {
    let (mut skills, mut warnings) = (BTreeMap::new(), Vec::new());
    for file in files {
        match read(file, reader) {
            Ok(Some((name, _))) if skills.contains_key(&name) => {}
            Ok(Some((name, skill))) if skill.has_hooks && !runs_hooks_of(&skill.real_file()) => {
                let fault = Diagnostic::error(format!(
                    "the skill `{name}` is left out, since it has `hooks` and nothing says that they may run"
                ));
                let hint = "if you trust them, list this file under `hooks` in project.json or in your config.json";
                warnings.push(fault.with_hint(hint).in_file(file, None).into_warning());
            }
            Ok(Some((name, skill))) => drop(skills.insert(name, skill)),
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
    let placed = |fault: Diagnostic| fault.in_file(file, None);
    if limits::is_kept_from_models(fields).map_err(placed)? {
        return Ok(None);
    }
    let of_codex = folder.join(limits::CODEX_FILE);
    if document::exists(&of_codex) {
        let text = reader.read_within(folder, &of_codex).map_err(|why| fault(why.to_string()))?;
        if limits::is_kept_from_models(Document::yaml(&of_codex, text)?.value()).map_err(placed)? {
            return Ok(None);
        }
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
            has_hooks: limits::has_hooks(fields),
            disallowed_tools: limits::disallowed_tools(fields).map_err(placed)?,
        },
    )))
}
