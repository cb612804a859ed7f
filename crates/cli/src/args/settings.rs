//! The flags for approvals and limits. A journal keeps them by their fields' names.

use clap::{Args, value_parser};
use llm_do_project::events::{ApprovalMode, Rule, RunSettings};
use serde::{Deserialize, Serialize};

#[derive(Args, Clone, Default, Serialize, Deserialize)]
#[serde(default)]
#[command(next_help_heading = "Approvals and limits")]
pub(crate) struct SettingsArgs {
    /// Run every call without asking
    #[arg(long, conflicts_with = "reject_all")]
    approve_all: bool,
    /// Refuse every call that needs approval
    #[arg(long)]
    reject_all: bool,
    /// Model turns in one agent call [default: 100]
    #[arg(long, value_name = "N", value_parser = value_parser!(u32).range(1..))]
    max_turns: Option<u32>,
    /// Further attempts at a model request that fails [default: 4]
    #[arg(long, value_name = "N")]
    max_retries: Option<u32>,
    /// Run matching calls without asking, as in 'shell(git diff *)'. May be repeated
    #[arg(long, value_name = "RULE")]
    allow: Vec<Rule>,
    /// Refuse matching calls, whatever else holds. May be repeated
    #[arg(long, value_name = "RULE")]
    deny: Vec<Rule>,
    /// Agents inside one another, the entry agent being the first [default: 5]
    #[arg(long, value_name = "N", value_parser = value_parser!(u32).range(1..))]
    max_depth: Option<u32>,
    /// Repeats of one call with the same result; 0 is off [default: 5]
    #[arg(long, value_name = "N")]
    max_repeats: Option<u32>,
    /// Tokens read and written by all agents
    #[arg(long, value_name = "N", value_parser = value_parser!(u64).range(1..))]
    max_tokens: Option<u64>,
    /// The time for the whole run
    #[arg(long, value_name = "SECONDS", value_parser = milliseconds)]
    timeout: Option<u64>,
    /// Model requests under way at once [default: 32]
    #[arg(long, value_name = "N", value_parser = value_parser!(u32).range(1..))]
    max_concurrency: Option<u32>,
    /// The price of all requests, in US dollars
    #[arg(long, value_name = "USD", value_parser = above_zero)]
    max_cost: Option<f64>,
}

impl SettingsArgs {
    /// Takes over an earlier run's flags where none is given anew. What was allowed was allowed for
    /// one task, so it passes only to a run that goes on with that task.
    pub(crate) fn inherit(&mut self, earlier: Self, is_same_task: bool) {
        if !self.approve_all && !self.reject_all {
            (self.approve_all, self.reject_all) =
                (earlier.approve_all && is_same_task, earlier.reject_all);
        }
        let add = |rules: &mut Vec<Rule>, more: Vec<Rule>| {
            rules.retain(|rule| !more.contains(rule));
            rules.extend(more);
        };
        add(&mut self.deny, earlier.deny);
        add(&mut self.allow, if is_same_task { earlier.allow } else { Vec::new() });
        self.max_turns = self.max_turns.or(earlier.max_turns);
        self.max_retries = self.max_retries.or(earlier.max_retries);
        self.max_depth = self.max_depth.or(earlier.max_depth);
        self.max_repeats = self.max_repeats.or(earlier.max_repeats);
        self.max_tokens = self.max_tokens.or(earlier.max_tokens);
        self.timeout = self.timeout.or(earlier.timeout);
        self.max_concurrency = self.max_concurrency.or(earlier.max_concurrency);
        self.max_cost = self.max_cost.or(earlier.max_cost);
    }

    pub(crate) fn apply(&self, settings: &mut RunSettings) {
        if self.approve_all {
            settings.approval_mode = ApprovalMode::ApproveAll;
        } else if self.reject_all {
            settings.approval_mode = ApprovalMode::RejectAll;
        }
        settings.allow.extend_from_slice(&self.allow);
        settings.deny.extend_from_slice(&self.deny);
        let limits = &mut settings.limits;
        limits.max_depth = self.max_depth.unwrap_or(limits.max_depth);
        limits.max_repeats = self.max_repeats.unwrap_or(limits.max_repeats);
        limits.max_tokens = self.max_tokens.or(limits.max_tokens);
        limits.max_cost_usd = self.max_cost.or(limits.max_cost_usd);
        limits.timeout_ms = self.timeout.or(limits.timeout_ms);
        limits.max_concurrency = self.max_concurrency.unwrap_or(limits.max_concurrency);
        limits.max_turns = self.max_turns.unwrap_or(limits.max_turns);
        limits.max_retries = self.max_retries.unwrap_or(limits.max_retries);
    }
}

pub(super) fn above_zero(text: &str) -> Result<f64, &'static str> {
    text.parse().ok().filter(|&number| number > 0.0).ok_or("it must be a number above 0")
}

fn milliseconds(seconds: &str) -> Result<u64, &'static str> {
    Ok((above_zero(seconds)? * 1000.0).ceil() as u64)
}
