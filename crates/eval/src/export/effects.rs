//! The checks that hold an exported case to the side effects of its run.

use llm_do_host::project::{RuntimeEvent, runtime::json::is_subset};
use serde_json::{Value, json};

use crate::trace::{Call, Trace};

/// Checks for the calls that have an entry in `canned`, which still have their arguments. Each
/// call has a check of its own, since agents that run concurrently make theirs in no fixed order.
pub(super) fn checks(events: &[RuntimeEvent], canned: &[Value]) -> Vec<Value> {
    let mut trace = Trace::default();
    for event in events {
        trace.apply(event);
    }
    let is_canned = |call: &&Call| canned.iter().any(|result| result["tool"] == call.tool);
    let calls: Vec<_> = trace.calls.iter().filter(is_canned).collect();
    // A canned tool does not execute, so it makes none of the calls that its code made in the run.
    let is_within = |call: &Call, outer: &Call| {
        call.path.len() > outer.path.len() && call.path.starts_with(&outer.path)
    };
    let is_reached = |call: &&Call| !calls.iter().any(|outer| is_within(call, outer));
    let reached: Vec<_> = calls.iter().copied().filter(is_reached).collect();

    let (mut each, mut totals) = (Vec::new(), Vec::new());
    for call in &reached {
        let (tool, args) = (&call.tool, &call.args);
        if !canned.iter().any(|result| result["tool"] == *tool && result["args"] == *args) {
            continue;
        }
        let of_tool = || reached.iter().filter(|other| other.tool == *tool);
        if args.as_object().is_some_and(|args| !args.is_empty()) {
            let times = of_tool().filter(|other| is_subset(args, &other.args)).count();
            add_once(&mut each, json!({ "calls": { "tool": tool, "args": args, "times": times } }));
        }
        // Without the total, a further call with other arguments would pass.
        add_once(&mut totals, json!({ "calls": { "tool": tool, "times": of_tool().count() } }));
    }
    [each, totals].concat()
}

fn add_once(checks: &mut Vec<Value>, check: Value) {
    if !checks.contains(&check) {
        checks.push(check);
    }
}
