//! The guards of skills, which take effect once their skill is loaded.

use std::path::{Path, PathBuf};

use llm_do_runtime::{Hook, HookEvent, ToolError, async_trait, events::HookOutcome};
use llm_do_tools::CommandHook;

use super::permissions::ToolNames;
use crate::skills::Loaded;

/// One of a skill's `hooks`. It runs for the rest of the conversation.
pub(super) struct SkillHook {
    pub(super) hook: CommandHook,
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

    async fn run(&self, event: &HookEvent<'_>) -> Result<HookOutcome, ToolError> {
        self.hook.run(event).await
    }
}

/// Refuses the `disallowed-tools` of loaded skills, until the user's next message.
pub(super) struct SkillLimits {
    /// The skills whose hooks the run has.
    pub(super) named: Vec<PathBuf>,
}

fn refusing_skill(event: &HookEvent<'_>) -> Option<String> {
    let (tool, _) = event.call?;
    let refuses = |skill: &Loaded| ToolNames::of_whole_tools(&skill.disallowed_tools).covers(tool);
    Loaded::in_task(event).into_iter().find(refuses).map(|skill| skill.name)
}

#[async_trait]
impl Hook for SkillLimits {
    fn name(&self) -> &'static str {
        "disallowed-tools"
    }

    fn matches(&self, event: &HookEvent<'_>) -> bool {
        refusing_skill(event).is_some()
    }

    fn follows_review(&self) -> bool {
        true
    }

    fn guards_skill(&self, file: &Path) -> bool {
        self.named.iter().any(|named| named == file)
    }

    async fn run(&self, event: &HookEvent<'_>) -> Result<HookOutcome, ToolError> {
        let skill = refusing_skill(event).unwrap_or_default();
        Ok(HookOutcome::block(format!("the skill `{skill}` disallows this tool")))
    }
}
