//! Checks on the calls that a run made.

use std::{fmt, ops::RangeInclusive};

use regex::Regex;
use serde_json::Value;

use super::{
    equality::has_fields,
    finding::{Finding, holds_if},
};
use crate::trace::Call;

const MAX_SHOWN_CALLS: usize = 12;
const MAX_SHOWN_BYTES: usize = 120;

pub(super) struct CallCheck {
    pub(super) tool: Option<String>,
    pub(super) agent: Option<String>,
    pub(super) by: Option<String>,
    pub(super) args: Value,
    pub(super) matching: Option<Regex>,
    pub(super) count: RangeInclusive<usize>,
}

impl CallCheck {
    fn fits(&self, call: &Call) -> bool {
        // An agent whose call is canned or refused never starts, and is known by its tool's name.
        let callee = call.agent.as_ref().unwrap_or(&call.tool);
        self.tool.as_ref().is_none_or(|tool| *tool == call.tool)
            && self.agent.as_ref().is_none_or(|agent| agent == callee)
            && self.by.as_ref().is_none_or(|by| *by == call.by)
            && has_fields(&self.args, &call.args)
            && self.matching.as_ref().is_none_or(|pattern| pattern.is_match(&call.args.to_string()))
    }
}

impl fmt::Display for CallCheck {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let parts = [
            self.tool.clone(),
            self.agent.as_ref().map(|agent| format!("the agent {agent}")),
            self.by.as_ref().map(|by| format!("by {by}")),
            self.args
                .as_object()
                .filter(|args| !args.is_empty())
                .map(|_| format!("with {}", self.args)),
            self.matching.as_ref().map(|pattern| format!("matching /{pattern}/")),
            match (*self.count.start(), *self.count.end()) {
                (1, usize::MAX) => None,
                (least, usize::MAX) => Some(format!("at least {least} times")),
                (least, most) if least == most => Some(format!("{most} times")),
                (least, most) => Some(format!("{least} to {most} times")),
            },
        ];
        f.write_str(&parts.into_iter().flatten().collect::<Vec<_>>().join(" "))
    }
}

/// Checks that each of `wanted` matches the required number of calls, and that the required calls
/// occur in order.
pub(super) fn apply(wanted: &[CallCheck], calls: &[Call]) -> Finding {
    let mut later = calls.iter();
    let holds = wanted.iter().all(|check| {
        check.count.contains(&calls.iter().filter(|call| check.fits(call)).count())
            && (*check.count.start() == 0 || later.any(|call| check.fits(call)))
    });
    let show = |call: &Call| {
        let args = call.args.to_string();
        let start = &args[..args.floor_char_boundary(MAX_SHOWN_BYTES)];
        format!("{} {start}{}", call.tool, if start.len() < args.len() { "…" } else { "" })
    };
    let shown = calls.iter().take(MAX_SHOWN_CALLS).map(show).collect::<Vec<_>>().join("; ");
    let detail = match calls.len() {
        0 => "there was no call".into(),
        1..=MAX_SHOWN_CALLS => format!("the calls were: {shown}"),
        count => format!("the first of {count} calls were: {shown}"),
    };
    holds_if(holds, Some(detail))
}
