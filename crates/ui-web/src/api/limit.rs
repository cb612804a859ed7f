//! The limit at which a run has stopped, and a higher one to resume it with.

use llm_do_host::{
    Overrides,
    project::{events::Limit, journal::RunInfo},
};
use serde_json::{Value, json};

use crate::error::{ApiError, Result};

/// A limit in the unit in which a person gives it.
struct Reached {
    label: &'static str,
    /// A new value has to be above this. A budget spans the task, which may have passed it.
    floor: f64,
    is_whole: bool,
}

impl Reached {
    fn of(limit: &Limit, run: &RunInfo) -> Self {
        let used = run.task_usage;
        let (label, floor) = match *limit {
            Limit::MaxCost(usd) => ("Cost limit in dollars", usd.max(used.cost_usd.unwrap_or(0.0))),
            Limit::MaxTokens(tokens) => ("Token limit", tokens.max(used.total_tokens()) as f64),
            Limit::MaxTurns(turns) => ("Turn limit", turns.into()),
            Limit::MaxRepeats { repeats, .. } => ("Repeat limit", repeats.into()),
            Limit::MaxAgents(agents) => ("Agent limit", agents.into()),
            Limit::Timeout(ms) => ("Time limit in seconds", ms as f64 / 1000.0),
        };
        Self { label, floor, is_whole: !matches!(limit, Limit::MaxCost(_) | Limit::Timeout(_)) }
    }
}

/// Whether it is the budget of a batch or an eval, which only their own command can raise.
pub(super) fn is_of_a_group(limit: &Limit, run: &RunInfo) -> bool {
    matches!(limit, Limit::MaxCost(_) | Limit::MaxTokens(_))
        && run.header.origin.marks.group.is_some()
}

/// The field for a higher limit.
pub(super) fn field(limit: &Limit, run: &RunInfo) -> Value {
    let Reached { label, floor, is_whole } = Reached::of(limit, run);
    let scale = if is_whole { 1.0 } else { 100.0 };
    json!({ "label": label, "suggested": (2.0 * floor * scale).ceil().max(1.0) / scale })
}

/// The overrides that raise `limit` to `value`.
pub(super) fn raised(limit: &Limit, run: &RunInfo, value: f64) -> Result<Overrides> {
    let Reached { floor, is_whole, .. } = Reached::of(limit, run);
    if value <= floor || (is_whole && value.fract() != 0.0) {
        let kind = if is_whole { "a whole number" } else { "a number" };
        // A sum of prices has noise in its last digits.
        let floor = (floor * 1e9).round() / 1e9;
        return Err(ApiError::refused(format!(
            "the new limit must be {kind} above {floor}, which has been reached"
        )));
    }
    let mut overrides = Overrides::default();
    match limit {
        Limit::MaxCost(_) => overrides.max_cost_usd = Some(value),
        Limit::MaxTokens(_) => overrides.max_tokens = Some(value as u64),
        Limit::MaxTurns(_) => overrides.max_turns = Some(value as u32),
        Limit::MaxRepeats { .. } => overrides.max_repeats = Some(value as u32),
        Limit::MaxAgents(_) => overrides.max_agents = Some(value as u32),
        Limit::Timeout(_) => overrides.timeout_ms = Some((value * 1000.0).ceil() as u64),
    }
    Ok(overrides)
}
