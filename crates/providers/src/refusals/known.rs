//! What models are known to refuse, judged by name. Knowing it in advance saves a request that
//! would fail, and lets an unsupported reasoning effort be replaced with the nearest supported one.

use llm_do_runtime::events::{ModelSettings, ReasoningEffort};

use crate::{
    Dialect,
    names::{always_thinks, base_name, claude_version, dotted_version, is_fable_or_mythos},
};

const SCALE: [ReasoningEffort; 7] = {
    use ReasoningEffort::*;
    [None, Minimal, Low, Medium, High, XHigh, Max]
};

fn thinks(settings: &ModelSettings) -> bool {
    settings.reasoning_effort.is_some_and(|effort| effort != ReasoningEffort::None)
}

pub(super) fn refuses_temperature(name: &str, dialect: Dialect, settings: &ModelSettings) -> bool {
    match dialect {
        Dialect::Anthropic => thinks(settings) || claude_version(name) > Some((4, 6)),
        _ => {
            ["gpt-5", "gpt-6", "o1", "o3", "o4"]
                .iter()
                .any(|family| base_name(name).starts_with(family))
                && settings.reasoning_effort != Some(ReasoningEffort::None)
        }
    }
}

pub(super) fn refuses_forced_choice(name: &str, settings: &ModelSettings) -> bool {
    match claude_version(name) {
        Some(version) if is_fable_or_mythos(name) => version >= (5, 1),
        Some((5, 5)) => !name.contains("haiku"),
        // Before 4.6, thinking has a budget, and that rules out a forced call.
        Some(version) => version > (5, 5) || (version < (4, 6) && thinks(settings)),
        None => false,
    }
}

/// The supported effort that is nearest to `asked`. A tie goes to the higher one.
pub(super) fn nearest_effort(name: &str, asked: ReasoningEffort) -> ReasoningEffort {
    let rank = |effort| SCALE.iter().position(|known| *known == effort).unwrap_or_default();
    let had = efforts(name).iter().rev().copied();
    had.min_by_key(|&effort| rank(effort).abs_diff(rank(asked))).unwrap_or(asked)
}

fn efforts(name: &str) -> &'static [ReasoningEffort] {
    use ReasoningEffort::{High, Low, Max, Medium, None, XHigh};
    let base = base_name(name);
    let is_in = |families: &[&str]| families.iter().any(|family| base.starts_with(family));
    match (dotted_version(name, "gpt-"), dotted_version(name, "grok-")) {
        (Some(version), _) if version >= (6, 2) || is_in(&["gpt-6-astra", "gpt-6.1-sol"]) => {
            &[Low, Medium, High, XHigh, Max]
        }
        (_, Some((4, 5 | 6))) => &[Low, Medium, High],
        (_, Some((4, 7))) => &[Low, Medium, High, XHigh],
        _ if is_in(&["mistral-small", "mistral-medium", "magistral"]) => &[None, High],
        _ if always_thinks(name) => &[Low, Medium, High, XHigh, Max],
        _ => &SCALE,
    }
}
