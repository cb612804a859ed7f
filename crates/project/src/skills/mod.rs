//! The toolset `skills`. The model is told each skill's name and purpose, and loads the rest when it needs it.

mod find;
mod limits;
mod loaded;

use std::{
    collections::BTreeMap,
    path::{Path, PathBuf},
    sync::Arc,
};

use llm_do_runtime::{
    Equipment, RunResource, Tool, ToolContext, ToolError, ToolOutput, ToolSpec, Toolset,
    ToolsetContext, async_trait, events::RunSettings,
};
use llm_do_sandbox::{
    boundary::{Boundary, Reader},
    shortage,
};
use serde_json::{Value, json};
use tokio::{sync::OnceCell, task::spawn_blocking};

use self::find::Skill;
pub(crate) use self::{
    find::{file_at, files, files_under, open},
    loaded::Loaded,
};
use crate::{diagnostic::Diagnostic, frontmatter};

pub(crate) const TOOLSET: &str = "skills";
/// Stands for the skill's folder, in its text and its hooks.
pub(crate) const FOLDER_VARIABLE: &str = "${CLAUDE_SKILL_DIR}";
/// The size limit for the list of skills in the system prompt. Past it, descriptions are shortened.
const LIST_CHARS: usize = 32_000;
const SHORTEST_DESCRIPTION_CHARS: usize = 60;
const MAX_LISTED_FILES: usize = 100;

#[derive(Clone)]
pub(crate) struct Skills {
    pub(crate) boundary: Boundary,
    /// The project's folder.
    pub(crate) root: PathBuf,
}

/// Skills are looked for once in a run or a chat.
#[derive(Default)]
struct Found(OnceCell<Arc<BTreeMap<String, Skill>>>);

impl RunResource for Found {}

impl Skills {
    fn read(
        &self,
        settings: &RunSettings,
        runs_hooks_of: impl Fn(&Path) -> bool,
    ) -> (BTreeMap<String, Skill>, Vec<Diagnostic>) {
        match files(
            &self.root,
            &self.boundary.working_folder(),
            self.boundary.home_folder().as_deref(),
        ) {
            files if files.is_empty() => Default::default(),
            files => find::read_all(&files, &self.boundary.reader(settings), runs_hooks_of),
        }
    }

    /// A warning for each skill that is broken.
    pub(crate) fn check(&self) -> Vec<Diagnostic> {
        self.read(&RunSettings::default(), |_| true).1
    }

    /// A warning for each skill that is left out, if only the hooks of those `named` run.
    pub(crate) fn check_with_hooks_of(&self, named: &[PathBuf]) -> Vec<Diagnostic> {
        self.read(&RunSettings::default(), |file| named.iter().any(|own| own == file)).1
    }
}

#[async_trait]
impl Toolset for Skills {
    async fn open(&self, context: &ToolsetContext) -> Result<Vec<Arc<dyn Tool>>, ToolError> {
        Ok(self.equip(context).await?.tools)
    }

    async fn equip(&self, context: &ToolsetContext) -> Result<Equipment, ToolError> {
        let found = context.resource::<Found>("");
        let skills = found.0.get_or_try_init(async || {
            let (this, settings) = (self.clone(), context.settings().clone());
            let (skills, warnings) = {
                let context = context.clone();
                spawn_blocking(move || {
                    shortage::ensure_room()?;
                    Ok::<_, ToolError>(
                        this.read(&settings, |file| context.has_guards_of_skill(file)),
                    )
                })
                .await??
            };
            for warning in warnings {
                context.warn(warning.one_line()).await;
            }
            Ok::<_, ToolError>(Arc::new(skills))
        });
        let skills = skills.await?.clone();
        if skills.is_empty() {
            return Ok(Equipment::default());
        }
        let is_long =
            skills.values().map(|skill| skill.description.len()).sum::<usize>() > LIST_CHARS;
        let room = if is_long {
            (LIST_CHARS / skills.len()).max(SHORTEST_DESCRIPTION_CHARS)
        } else {
            LIST_CHARS
        };
        let list: String = skills
            .iter()
            .map(|(name, skill)| format!("\n- {name}: {:.room$}", skill.description))
            .collect();
        let instructions = format!(
            "When a task fits one of these skills, call `load_skill` first, and follow what it says.{list}"
        );
        let parameters = json!({
            "type": "object",
            "properties": {
                "name": { "type": "string", "description": "The skill's name." },
                "file": { "type": "string", "description": "One of its other files, by its path in the skill's folder." },
            },
            "required": ["name"],
            "additionalProperties": false,
        });
        let spec = ToolSpec::new(
            "load_skill",
            "Gives a skill's instructions, or one of its files.",
            parameters,
        )
        .read_only();
        let tool = LoadSkill { spec: Arc::new(spec), skills, boundary: self.boundary.clone() };
        Ok(Equipment { tools: vec![Arc::new(tool)], instructions, files: Vec::new() })
    }
}

struct LoadSkill {
    spec: Arc<ToolSpec>,
    skills: Arc<BTreeMap<String, Skill>>,
    boundary: Boundary,
}

/// The files in a skill's folder, without hidden ones, up to the number that the model is shown.
fn files_in(skill: &Path) -> Vec<String> {
    let (mut names, mut pending) =
        (Vec::new(), std::collections::VecDeque::from([skill.to_owned()]));
    while let Some(folder) = pending.pop_front().filter(|_| names.len() < MAX_LISTED_FILES) {
        let is_shown = |name: &str| {
            !name.starts_with('.')
                && !["node_modules", "__pycache__"].contains(&name)
                && !name.eq_ignore_ascii_case(find::FILE_NAME)
        };
        for entry in folder
            .read_dir()
            .into_iter()
            .flatten()
            .flatten()
            .filter(|entry| is_shown(&entry.file_name().to_string_lossy()))
        {
            if entry.file_type().is_ok_and(|kind| kind.is_dir()) {
                pending.push_back(entry.path());
            } else {
                names.extend(
                    entry
                        .path()
                        .strip_prefix(skill)
                        .ok()
                        .map(|name| name.to_string_lossy().replace('\\', "/")),
                );
            }
        }
    }
    names.sort();
    names.truncate(MAX_LISTED_FILES);
    names
}

fn load(name: &str, skill: &Skill, reader: &Reader) -> Result<ToolOutput, ToolError> {
    let text = reader.read_within(&skill.folder, &skill.file).map_err(|why| {
        shortage::reworded(&why, format!("cannot read the skill `{name}`: {why}"))
    })?;
    let (folder, body) = (
        skill.folder.to_string_lossy(),
        frontmatter::split(&skill.file, &text).map_or(&*text, |(_, body)| body),
    );
    let files = match files_in(&skill.folder) {
        files if files.is_empty() => String::new(),
        files => format!(
            "\n\nIts paths are relative to {folder}. Read a file with `load_skill`, and run a script by its full path. Its files: {}",
            files.join(", ")
        ),
    };
    let body = body.trim().replace(FOLDER_VARIABLE, &folder);
    Ok(ToolOutput::new(format!("<skill name={name:?}>\n{body}{files}\n</skill>")).lasting())
}

#[async_trait]
impl Tool for LoadSkill {
    fn spec(&self) -> &Arc<ToolSpec> {
        &self.spec
    }

    async fn call(&self, args: Value, context: ToolContext) -> Result<ToolOutput, ToolError> {
        if let Some((name, skill)) =
            args["name"].as_str().and_then(|name| self.skills.get_key_value(name))
        {
            Loaded::record(name, skill, &context).await;
        }
        let (skills, boundary, settings) =
            (self.skills.clone(), self.boundary.clone(), context.settings().clone());
        spawn_blocking(move || {
            let (name, reader) =
                (args["name"].as_str().unwrap_or_default(), boundary.reader(&settings));
            let unknown = || {
                Diagnostic::error(format!("there is no skill named `{name}`"))
                    .with_choices(name, skills.keys().map(String::as_str))
            };
            let skill = skills.get(name).ok_or_else(|| ToolError::new(unknown().one_line()))?;
            match args["file"]
                .as_str()
                .filter(|file| !file.is_empty() && !file.eq_ignore_ascii_case(find::FILE_NAME))
            {
                None => load(name, skill, &reader),
                Some(file) => match reader.read_within(&skill.folder, &skill.folder.join(file)) {
                    Ok(text) => Ok(ToolOutput::new(text)),
                    Err(why) => Err(shortage::reworded(
                        &why,
                        format!("cannot read `{file}` of the skill `{name}`: {why}"),
                    )),
                },
            }
        })
        .await?
    }
}
