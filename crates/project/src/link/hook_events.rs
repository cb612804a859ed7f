//! What becomes of the hooks under each event name of a block.

use llm_do_tools::{HookTrigger, NotificationHook};

/// Other programs' events whose hooks cannot block, or whose occasion never arises here.
const HARMLESS: [&str; 17] = [
    "ConfigChange",
    "CwdChanged",
    "DirectoryAdded",
    "FileChanged",
    "InstructionsLoaded",
    "Interrupt",
    "PermissionDenied",
    "PostCompact",
    "SessionEnd",
    "Setup",
    "StopFailure",
    "SubagentStart",
    "TaskCompleted",
    "TaskCreated",
    "TeammateIdle",
    "WorktreeCreate",
    "WorktreeRemove",
];

#[derive(Debug, PartialEq)]
pub(super) enum Fate {
    Runs(HookTrigger),
    /// Its hooks are told when a task waits for a person.
    Notifies,
    /// No guard is lost by leaving its hooks out.
    Harmless,
    /// A slip for one of our events.
    Misspelt,
    /// Its hooks may block or redact something that llm-do does.
    MayGuard,
}

fn plain(name: &str) -> String {
    name.to_lowercase().replace(['_', '-'], "")
}

pub(super) fn is_same(one: &str, other: &str) -> bool {
    plain(one) == plain(other)
}

/// The names of the events that llm-do runs hooks for.
pub(super) fn names() -> Vec<String> {
    HookTrigger::ALL
        .iter()
        .map(ToString::to_string)
        .chain([NotificationHook::EVENT.into()])
        .collect()
}

pub(super) fn fate_of(event: &str) -> Fate {
    let ours = HookTrigger::ALL.into_iter().find(|trigger| is_same(&trigger.to_string(), event));
    let is_near = |name: &String| strsim::damerau_levenshtein(&plain(name), &plain(event)) <= 2;
    match ours {
        Some(trigger) => Fate::Runs(trigger),
        None if is_same(NotificationHook::EVENT, event) => Fate::Notifies,
        None if HARMLESS.iter().any(|name| is_same(name, event)) => Fate::Harmless,
        None if names().iter().any(is_near) => Fate::Misspelt,
        None => Fate::MayGuard,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_events_that_are_known_to_be_harmless_may_be_left_out() {
        assert_eq!(fate_of("permission_request"), Fate::Runs(HookTrigger::PermissionRequest));
        assert_eq!(fate_of("PostCompact"), Fate::Harmless);
        assert_eq!(fate_of("PreToolUs"), Fate::Misspelt);
        assert_eq!(fate_of("PostToolBatch"), Fate::MayGuard);
        assert_eq!(fate_of("beforeShellExecution"), Fate::MayGuard);
    }
}
