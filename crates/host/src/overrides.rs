use std::collections::BTreeMap;

use llm_do_project::{
    events::{ApprovalMode, Rule, RunSettings},
    journal::Header,
};
use serde::{Deserialize, Serialize};

use crate::error::HostError;

/// The name under which a journal keeps a run's overrides.
pub(crate) const KEY: &str = "flags";

/// What a run changes in its project's settings. Each field is a flag of `llm-do run`, and a
/// journal keeps them by these names, so that a resume has them too.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
#[expect(missing_docs, reason = "`RunSettings` and `Limits` describe them")]
pub struct Overrides {
    pub approve_all: bool,
    pub reject_all: bool,
    pub max_turns: Option<u32>,
    pub max_retries: Option<u32>,
    /// Allow rules to add to the project's.
    pub allow: Vec<Rule>,
    /// Deny rules to add to the project's.
    pub deny: Vec<Rule>,
    pub max_depth: Option<u32>,
    pub max_repeats: Option<u32>,
    pub max_tokens: Option<u64>,
    #[serde(rename = "timeout")]
    pub timeout_ms: Option<u64>,
    pub max_concurrency: Option<u32>,
    #[serde(rename = "max_cost")]
    pub max_cost_usd: Option<f64>,
    pub max_agents: Option<u32>,
    /// The values of the agents' variables.
    #[serde(rename = "var", skip_serializing_if = "BTreeMap::is_empty")]
    pub variables: BTreeMap<String, String>,
}

impl Overrides {
    /// Inherits the overrides of the run `earlier`, except those that are given anew. Allow rules
    /// were granted for one task, so only a run that resumes that task inherits them.
    ///
    /// # Errors
    ///
    /// Its overrides cannot be read.
    pub fn inherit(&mut self, earlier: &Header, is_same_task: bool) -> Result<(), HostError> {
        let Some(stored) = earlier.origin.extra.get(KEY) else { return Ok(()) };
        let earlier = Self::deserialize(stored)
            .map_err(|error| HostError::UnreadableOverrides(earlier.run_id.clone(), error))?;
        if !self.approve_all && !self.reject_all {
            self.approve_all = earlier.approve_all && is_same_task;
            self.reject_all = earlier.reject_all;
        }
        add_rules(&mut self.deny, &earlier.deny);
        if is_same_task {
            add_rules(&mut self.allow, &earlier.allow);
        }
        self.max_turns = self.max_turns.or(earlier.max_turns);
        self.max_retries = self.max_retries.or(earlier.max_retries);
        self.max_depth = self.max_depth.or(earlier.max_depth);
        self.max_repeats = self.max_repeats.or(earlier.max_repeats);
        self.max_tokens = self.max_tokens.or(earlier.max_tokens);
        self.timeout_ms = self.timeout_ms.or(earlier.timeout_ms);
        self.max_concurrency = self.max_concurrency.or(earlier.max_concurrency);
        self.max_cost_usd = self.max_cost_usd.or(earlier.max_cost_usd);
        self.max_agents = self.max_agents.or(earlier.max_agents);
        for (name, value) in earlier.variables {
            self.variables.entry(name).or_insert(value);
        }
        Ok(())
    }

    /// Applies the overrides to `settings`. This is idempotent.
    pub fn apply(&self, settings: &mut RunSettings) {
        if self.approve_all {
            settings.approval_mode = ApprovalMode::ApproveAll;
        } else if self.reject_all {
            settings.approval_mode = ApprovalMode::RejectAll;
        }
        add_rules(&mut settings.allow, &self.allow);
        add_rules(&mut settings.deny, &self.deny);
        settings.variables.extend(self.variables.clone());
        let limits = &mut settings.limits;
        limits.max_turns = self.max_turns.unwrap_or(limits.max_turns);
        limits.max_retries = self.max_retries.unwrap_or(limits.max_retries);
        limits.max_depth = self.max_depth.unwrap_or(limits.max_depth);
        limits.max_repeats = self.max_repeats.unwrap_or(limits.max_repeats);
        limits.max_tokens = self.max_tokens.or(limits.max_tokens);
        limits.timeout_ms = self.timeout_ms.or(limits.timeout_ms);
        limits.max_concurrency = self.max_concurrency.unwrap_or(limits.max_concurrency);
        limits.max_cost_usd = self.max_cost_usd.or(limits.max_cost_usd);
        limits.max_agents = self.max_agents.unwrap_or(limits.max_agents);
    }
}

fn add_rules(rules: &mut Vec<Rule>, more: &[Rule]) {
    for rule in more {
        if !rules.contains(rule) {
            rules.push(rule.clone());
        }
    }
}
