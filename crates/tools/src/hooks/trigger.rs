//! The events that a block of hooks can name.

use std::fmt;

use llm_do_runtime::{HookEvent, events::HookPoint};

/// When a command hook runs.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum HookTrigger {
    /// At every event of this point.
    At(HookPoint),
    /// Before a call that a person would be asked about.
    PermissionRequest,
    /// After a call that has failed.
    PostToolUseFailure,
}

impl HookTrigger {
    /// All that llm-do runs hooks for.
    pub const ALL: [Self; 9] = [
        Self::At(HookPoint::SessionStart),
        Self::At(HookPoint::UserPromptSubmit),
        Self::At(HookPoint::PreToolUse),
        Self::PermissionRequest,
        Self::At(HookPoint::PostToolUse),
        Self::PostToolUseFailure,
        Self::At(HookPoint::PreCompact),
        Self::At(HookPoint::Stop),
        Self::At(HookPoint::SubagentStop),
    ];

    /// The point under which its hooks show in the events.
    pub fn point(self) -> HookPoint {
        match self {
            Self::At(point) => point,
            Self::PermissionRequest => HookPoint::PreToolUse,
            Self::PostToolUseFailure => HookPoint::PostToolUse,
        }
    }

    pub(super) fn fits(self, event: &HookEvent<'_>) -> bool {
        match self {
            Self::At(point) => event.point == point,
            Self::PermissionRequest => event.reviewed.is_some_and(|call| call.would_ask),
            Self::PostToolUseFailure => event.result.is_some_and(|result| result.is_error),
        }
    }
}

impl From<HookPoint> for HookTrigger {
    fn from(point: HookPoint) -> Self {
        Self::At(point)
    }
}

impl fmt::Display for HookTrigger {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::At(point) => point.fmt(f),
            Self::PermissionRequest => f.write_str("PermissionRequest"),
            Self::PostToolUseFailure => f.write_str("PostToolUseFailure"),
        }
    }
}

/// The program that a hook was written for, where the two differ.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum HookDialect {
    /// A block after a call adds its reason to the result.
    ClaudeCode,
    /// A block after a call replaces the result, and every edit is a patch.
    Codex,
}
