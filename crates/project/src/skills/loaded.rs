//! Remembers which skills with guards have been loaded, also across a resume.

use std::{
    path::Path,
    sync::{Mutex, MutexGuard, PoisonError},
};

use llm_do_runtime::{HookEvent, RunResource, ToolContext, events::RunId};
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::find::Skill;

const NOTE: &str = "llm-do:skill";

/// A skill with guards that a model has loaded.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct Loaded {
    pub(crate) name: String,
    pub(crate) disallowed_tools: Vec<String>,
    /// The name of its folder. The whole path may differ on the machine that resumes the run.
    folder: String,
    run_id: RunId,
}

/// Notes reach only later runs, so a run keeps its own here.
#[derive(Default)]
struct InSession(Mutex<Vec<Loaded>>);

impl RunResource for InSession {}

impl InSession {
    fn skills(&self) -> MutexGuard<'_, Vec<Loaded>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

fn folder_name(file: &Path) -> String {
    file.parent().and_then(Path::file_name).unwrap_or_default().to_string_lossy().into_owned()
}

impl Loaded {
    pub(super) async fn record(name: &str, skill: &Skill, context: &ToolContext) {
        if !skill.has_hooks && skill.disallowed_tools.is_empty() {
            return;
        }
        let loaded = Self {
            name: name.into(),
            disallowed_tools: skill.disallowed_tools.clone(),
            folder: folder_name(&skill.real_file()),
            run_id: context.run_id().clone(),
        };
        context.note(NOTE, json!(loaded)).await;
        context.resource::<InSession>("").skills().push(loaded);
    }

    /// Whether this is the skill whose file has this real path.
    pub(crate) fn is_in(&self, file: &Path) -> bool {
        self.folder == folder_name(file)
    }

    pub(crate) fn in_conversation(event: &HookEvent<'_>) -> Vec<Self> {
        let notes = event.earlier_notes.iter().filter(|(key, _)| key == NOTE);
        let mut skills = event.session.resource::<InSession>("").skills().clone();
        skills.extend(notes.filter_map(|(_, note)| Self::deserialize(note).ok()));
        skills
    }

    /// Those loaded since the user's last message. A resumed run cannot tell when that was, and so
    /// counts them all.
    pub(crate) fn in_task(event: &HookEvent<'_>) -> Vec<Self> {
        let mut skills = Self::in_conversation(event);
        skills.retain(|skill| event.is_resumed || skill.run_id == *event.run_id);
        skills
    }
}
