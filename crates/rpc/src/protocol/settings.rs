//! The rules and the limits of runs.

use std::{
    collections::BTreeMap,
    num::{NonZeroU32, NonZeroU64},
};

use llm_do_host::{
    Overrides, RunSpec,
    project::events::{LimitChanges, Rule},
};
use schemars::JsonSchema;
use serde::Deserialize;

use crate::fault::Fault;

/// Rules and limits. Each is the command's flag of that name.
#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Settings {
    /// Run every call without asking.
    approve_all: Option<bool>,
    /// Refuse every call that needs approval.
    reject_all: Option<bool>,
    /// Run matching calls without asking.
    allow: Vec<Rule>,
    /// Refuse matching calls, even if something else allows them.
    deny: Vec<Rule>,
    /// The values of the agents' variables.
    variables: BTreeMap<String, String>,
    /// The most model turns in one agent call.
    max_turns: Option<NonZeroU32>,
    /// The most retries of a model request that fails.
    max_retries: Option<u32>,
    /// How deep agents may be nested, counting the entry agent as 1.
    max_depth: Option<NonZeroU32>,
    /// How often an agent may repeat a call and get the same result; 0 is no limit.
    max_repeats: Option<u32>,
    /// The most tokens that the task may use.
    max_tokens: Option<NonZeroU64>,
    /// The most that the task may cost, in US dollars.
    max_cost: Option<f64>,
    /// The time limit for the run, in seconds.
    timeout: Option<f64>,
    /// The most model requests at once in the run.
    max_concurrency: Option<NonZeroU32>,
    /// The most called agents that may be running at once.
    max_agents: Option<NonZeroU32>,
    /// Do not ask before something that may repeat a side effect.
    repeat_effects: Option<bool>,
    /// Go on from a run that had another folder or project, or functions that are missing now.
    accept_changes: Option<bool>,
}

impl Settings {
    /// The same, without the limits on tokens and cost.
    pub(crate) fn without_budget(self) -> Self {
        Self { max_tokens: None, max_cost: None, ..self }
    }

    pub(crate) fn accepts_changes(&self) -> bool {
        self.accept_changes.unwrap_or_default()
    }

    /// The spec of a run with these. The others of `of_project` are in the project, as those of a
    /// `project.json` are, so that a resume puts the run's own settings first.
    pub(crate) fn to_spec(&self, of_project: &Self) -> Result<RunSpec, Fault> {
        let mut spec = RunSpec::default();
        spec.overrides = self.to_overrides()?;
        spec.overrides.repeat_effects =
            self.repeat_effects.or(of_project.repeat_effects).unwrap_or_default();
        spec.accepts_changes = self.accept_changes.unwrap_or(of_project.accepts_changes());
        Ok(spec)
    }

    pub(crate) fn to_overrides(&self) -> Result<Overrides, Fault> {
        for (name, value) in [("max_cost", self.max_cost), ("timeout", self.timeout)] {
            if value.is_some_and(|value| value <= 0.0) {
                return Err(Fault::NotAboveZero(name));
            }
        }
        let mut overrides = Overrides::default();
        overrides.approve_all = self.approve_all.unwrap_or_default();
        overrides.reject_all = self.reject_all.unwrap_or_default();
        if overrides.approve_all && overrides.reject_all {
            return Err(Fault::Both("approve_all", "reject_all"));
        }
        overrides.allow.clone_from(&self.allow);
        overrides.deny.clone_from(&self.deny);
        overrides.variables.clone_from(&self.variables);
        overrides.no_approve_all = self.approve_all == Some(false);
        overrides.set_limits(LimitChanges {
            max_turns: self.max_turns.map(Into::into),
            max_retries: self.max_retries,
            max_depth: self.max_depth.map(Into::into),
            max_repeats: self.max_repeats,
            max_tokens: self.max_tokens.map(Into::into),
            max_cost_usd: self.max_cost,
            timeout_ms: self.timeout.map(|seconds| (seconds * 1000.0).ceil() as u64),
            max_concurrency: self.max_concurrency.map(Into::into),
            max_agents: self.max_agents.map(Into::into),
        });
        Ok(overrides)
    }
}
