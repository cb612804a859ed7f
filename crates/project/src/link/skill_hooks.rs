//! The guards of skills, which take effect once their skill is loaded.

use std::{
    path::{Path, PathBuf},
    sync::Arc,
};

use llm_do_runtime::{Hook, HookEvent, ToolError, async_trait, events::HookOutcome};

use super::permissions::{CallFilter, Folders, ToolNames};
use crate::skills::Loaded;

/// One of a skill's `hooks`. It runs for the rest of the conversation.
pub(super) struct SkillHook {
    pub(super) hook: Arc<dyn Hook>,
    /// The real path of the skill's file.
    pub(super) skill: PathBuf,
}

#[async_trait]
impl Hook for SkillHook {
    fn name(&self) -> &str {
        self.hook.name()
    }

    fn matches(&self, event: &HookEvent<'_>) -> bool {
        self.hook.matches(event)
            && Loaded::in_conversation(event).iter().any(|skill| skill.is_in(&self.skill))
    }

    fn follows_review(&self) -> bool {
        self.hook.follows_review()
    }

    fn may_redact(&self) -> bool {
        self.hook.may_redact()
    }

    async fn run(&self, event: &HookEvent<'_>) -> Result<HookOutcome, ToolError> {
        self.hook.run(event).await
    }
}

/// Refuses the `disallowed-tools` of loaded skills, until the user's next message.
pub(super) struct SkillLimits {
    /// The skills whose hooks the run has.
    pub(super) named: Vec<PathBuf>,
    pub(super) folders: Folders,
}

impl SkillLimits {
    fn refusing_skill(&self, event: &HookEvent<'_>) -> Option<String> {
        let (tool, call) = event.call?;
        let covers = |entry: &String| match CallFilter::parse(entry, &self.folders) {
            Ok(filter) => filter.covers(tool, &call.args),
            // What cannot be read stands for its whole tool.
            Err(_) => ToolNames::of_whole_tools(std::slice::from_ref(entry)).covers(tool),
        };
        let refuses = |skill: &Loaded| skill.disallowed_tools.iter().any(covers);
        Loaded::in_task(event).into_iter().find(refuses).map(|skill| skill.name)
    }
}

#[async_trait]
impl Hook for SkillLimits {
    fn name(&self) -> &'static str {
        "disallowed-tools"
    }

    fn matches(&self, event: &HookEvent<'_>) -> bool {
        self.refusing_skill(event).is_some()
    }

    fn follows_review(&self) -> bool {
        true
    }

    fn guards_skill(&self, file: &Path) -> bool {
        self.named.iter().any(|named| named == file)
    }

    async fn run(&self, event: &HookEvent<'_>) -> Result<HookOutcome, ToolError> {
        let skill = self.refusing_skill(event).unwrap_or_default();
        Ok(HookOutcome::block(format!("the skill `{skill}` disallows this call")))
    }
}
