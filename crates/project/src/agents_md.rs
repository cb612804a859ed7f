//! The AGENTS.md files of the working folder's repository, as a part of an agent's instructions.

use std::{
    collections::HashSet,
    path::{Path, PathBuf},
    sync::{Arc, Mutex, PoisonError},
};

use llm_do_runtime::{
    Equipment, RunResource, Tool, ToolError, Toolset, ToolsetContext, async_trait,
};
use llm_do_sandbox::{
    boundary::{Boundary, Reader},
    shortage,
};

/// In each folder, the first of these that is there.
const NAMES: [&str; 3] = ["AGENTS.md", "CLAUDE.md", ".claude/CLAUDE.md"];
const MAX_BYTES: usize = 64 << 10;
/// How deeply files may import one another.
const MAX_IMPORT_DEPTH: usize = 4;

pub(crate) struct AgentsMd(pub(crate) Boundary);

/// The warnings that a run or a chat has already emitted. Every agent call reads the files, and
/// would otherwise repeat them.
#[derive(Default)]
struct Warned(Mutex<HashSet<String>>);

impl RunResource for Warned {}

/// The top of the repository that `folder` is in, or `folder` if it is in none.
pub(crate) fn repository_top(folder: &Path) -> &Path {
    folder.ancestors().find(|above| crate::document::exists(&above.join(".git"))).unwrap_or(folder)
}

struct Gathered {
    top: PathBuf,
    reader: Reader,
    seen: HashSet<PathBuf>,
    /// Each file's path from the top, and its text.
    texts: Vec<(String, String)>,
    warnings: Vec<String>,
}

impl Gathered {
    fn add(&mut self, path: &Path, depth: usize) {
        let Some(real) = path
            .canonicalize()
            .ok()
            .filter(|real| real.is_file() && self.seen.insert(real.clone()))
        else {
            return;
        };
        let shown = if depth == 0 { path } else { &real };
        let name =
            shown.strip_prefix(&self.top).unwrap_or(shown).to_string_lossy().replace('\\', "/");
        let text = match self.reader.read_within(&self.top, path) {
            Ok(text) => text,
            Err(why) => {
                return self
                    .warnings
                    .push(format!("{name} is left out of the instructions: {why}"));
            }
        };
        let imported: Vec<_> = imports(&text)
            .map(|name| path.with_file_name(name))
            .filter(|_| depth < MAX_IMPORT_DEPTH)
            .collect();
        self.texts.extend((!text.trim().is_empty()).then(|| (name, text.trim().to_owned())));
        for path in imported.iter() {
            self.add(path, depth + 1);
        }
    }

    /// Cuts the texts to the size limit. Files nearer the working folder are more specific, so they
    /// are cut last.
    fn cut_to_size(&mut self) {
        let mut room = MAX_BYTES;
        for (name, text) in self.texts.iter_mut().rev() {
            if text.len() > room {
                let kept = text.floor_char_boundary(room);
                self.warnings.push(format!(
                    "{name} is cut to its first {kept} of {} bytes, since instruction files may have {} KiB in all; move some of it into skills",
                    text.len(),
                    MAX_BYTES >> 10
                ));
                text.truncate(kept);
            }
            room -= text.len();
        }
        self.texts.retain(|(_, text)| !text.is_empty());
    }
}

/// The Markdown files that `text` imports as `@path`. Mentions inside code are ignored.
fn imports(text: &str) -> impl Iterator<Item = &str> {
    let prose = text.split("```").step_by(2);
    let words = prose.flat_map(str::split_whitespace).filter_map(|word| word.strip_prefix('@'));
    words
        .map(|word| word.trim_end_matches(['.', ',', ';', ':', ')']))
        .filter(|name| name.to_lowercase().ends_with(".md"))
}

#[async_trait]
impl Toolset for AgentsMd {
    async fn open(&self, _: &ToolsetContext) -> Result<Vec<Arc<dyn Tool>>, ToolError> {
        Ok(Vec::new())
    }

    async fn equip(&self, context: &ToolsetContext) -> Result<Equipment, ToolError> {
        let (boundary, settings) = (self.0.clone(), context.settings().clone());
        let gather = move || {
            shortage::ensure_room()?;
            let working = boundary.working_folder();
            let top = repository_top(&working);
            let mut gathered = Gathered {
                top: top.into(),
                reader: boundary.reader(&settings),
                seen: HashSet::new(),
                texts: Vec::new(),
                warnings: Vec::new(),
            };
            let folders: Vec<_> =
                working.ancestors().take_while(|folder| folder.starts_with(top)).collect();
            for folder in folders.into_iter().rev() {
                NAMES
                    .iter()
                    .map(|name| folder.join(name))
                    .find(|path| path.is_file())
                    .inspect(|path| gathered.add(path, 0));
            }
            gathered.cut_to_size();
            Ok::<_, ToolError>((gathered.texts, gathered.warnings))
        };
        let (texts, mut warnings) = tokio::task::spawn_blocking(gather).await??;
        let warned = context.resource::<Warned>("");
        warnings.retain(|warning| {
            warned.0.lock().unwrap_or_else(PoisonError::into_inner).insert(warning.clone())
        });
        for warning in warnings {
            context.warn(warning).await;
        }
        let blocks = texts
            .iter()
            .map(|(name, text)| format!("<instructions file={name:?}>\n{text}\n</instructions>"));
        let lead = (!texts.is_empty()).then(|| {
            "Follow the repository's own instructions. Where they differ, a later file wins."
                .to_owned()
        });
        let instructions = lead.into_iter().chain(blocks).collect::<Vec<_>>().join("\n\n");
        Ok(Equipment {
            tools: Vec::new(),
            instructions,
            files: texts.into_iter().map(|(name, _)| name).collect(),
        })
    }
}
