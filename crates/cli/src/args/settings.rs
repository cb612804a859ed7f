//! The flags for approvals, limits and variables.

use clap::{Args, value_parser};
use llm_do_host::Overrides;
use llm_do_project::events::{LimitChanges, Rule};

#[derive(Args, Clone, Default)]
#[command(next_help_heading = "Approvals and limits")]
pub(crate) struct SettingsArgs {
    /// Run every call without asking
    #[arg(long, conflicts_with = "reject_all")]
    approve_all: bool,
    /// Refuse every call that needs approval
    #[arg(long)]
    reject_all: bool,
    /// The most model turns in one agent call [default: 100]
    #[arg(long, value_name = "N", value_parser = value_parser!(u32).range(1..))]
    max_turns: Option<u32>,
    /// The most retries of a model request that fails [default: 4]
    #[arg(long, value_name = "N")]
    max_retries: Option<u32>,
    /// Run matching calls without asking, as in 'shell(git diff *)'. May be repeated
    #[arg(long, value_name = "RULE")]
    allow: Vec<Rule>,
    /// Refuse matching calls, even if something else allows them. May be repeated
    #[arg(long, value_name = "RULE")]
    deny: Vec<Rule>,
    /// How deep agents may be nested, counting the entry agent as 1 [default: 5]
    #[arg(long, value_name = "N", value_parser = value_parser!(u32).range(1..))]
    max_depth: Option<u32>,
    /// How often an agent may repeat a call and get the same result; 0 is no limit [default: 5]
    #[arg(long, value_name = "N")]
    max_repeats: Option<u32>,
    /// The most tokens that all agents together may read and write, resumes included
    #[arg(long, value_name = "N", value_parser = value_parser!(u64).range(1..))]
    max_tokens: Option<u64>,
    /// The time limit for the whole run
    #[arg(long, value_name = "SECONDS", value_parser = milliseconds)]
    timeout: Option<u64>,
    /// The most model requests at once [default: 32]
    #[arg(long, value_name = "N", value_parser = value_parser!(u32).range(1..))]
    max_concurrency: Option<u32>,
    /// The most called agents that may be running at once [default: 10000]
    #[arg(long, value_name = "N", value_parser = value_parser!(u32).range(1..))]
    max_agents: Option<u32>,
    /// The most that all requests together may cost in US dollars, resumes included
    #[arg(long, value_name = "USD", value_parser = above_zero)]
    max_cost: Option<f64>,
    /// Set a variable that an agent declares. May be repeated
    #[arg(long = "var", value_name = "NAME=VALUE", value_parser = assignment, help_heading = None::<&str>)]
    variables: Vec<(String, String)>,
}

impl SettingsArgs {
    pub(crate) fn to_overrides(&self) -> Overrides {
        let mut overrides = Overrides::default();
        overrides.approve_all = self.approve_all;
        overrides.reject_all = self.reject_all;
        overrides.allow.clone_from(&self.allow);
        overrides.deny.clone_from(&self.deny);
        overrides.set_limits(LimitChanges {
            max_turns: self.max_turns,
            max_retries: self.max_retries,
            max_depth: self.max_depth,
            max_repeats: self.max_repeats,
            max_tokens: self.max_tokens,
            max_cost_usd: self.max_cost,
            timeout_ms: self.timeout,
            max_concurrency: self.max_concurrency,
            max_agents: self.max_agents,
        });
        overrides.variables = self.variables.iter().cloned().collect();
        overrides
    }
}

pub(super) fn above_zero(text: &str) -> Result<f64, &'static str> {
    text.parse().ok().filter(|&number| number > 0.0).ok_or("it must be a number above 0")
}

fn assignment(text: &str) -> Result<(String, String), &'static str> {
    let (name, value) = text
        .split_once('=')
        .filter(|(name, _)| !name.trim().is_empty())
        .ok_or("write it like tone=polite")?;
    Ok((name.trim().into(), value.into()))
}

fn milliseconds(seconds: &str) -> Result<u64, &'static str> {
    Ok((above_zero(seconds)? * 1000.0).ceil() as u64)
}
