use std::collections::BTreeMap;

use llm_do_project::events::{ApprovalMode, LimitChanges, Rule, RunSettings};
use serde::{Deserialize, Serialize};

/// What a run changes in its project's settings. Each field is a flag of `llm-do resume`, and a
/// journal keeps them by these names, so that a resume has them too.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
#[expect(missing_docs, reason = "`RunSettings` and `Limits` describe them")]
pub struct Overrides {
    pub approve_all: bool,
    pub reject_all: bool,
    /// Calls ask, although the project or an earlier run has `approve_all`.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub no_approve_all: bool,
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
    /// Code that is resumed runs again without a question, though it may repeat an effect. No later run
    /// inherits this.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub repeat_effects: bool,
}

impl Overrides {
    /// Inherits `earlier`, the overrides of an earlier run, except those that are given anew. Allow
    /// rules were granted for one task, so only a run that resumes that task inherits them.
    pub(crate) fn inherit_from(&mut self, earlier: &Self, is_same_task: bool) {
        if !self.approve_all && !self.reject_all {
            self.no_approve_all |= earlier.no_approve_all;
            self.approve_all = earlier.approve_all && is_same_task && !self.no_approve_all;
            self.reject_all = earlier.reject_all;
        }
        add_rules(&mut self.deny, &earlier.deny);
        if is_same_task {
            add_rules(&mut self.allow, &earlier.allow);
        }
        self.set_limits(self.limits().or(earlier.limits()));
        for (name, value) in &earlier.variables {
            self.variables.entry(name.clone()).or_insert_with(|| value.clone());
        }
    }

    /// Applies the overrides to `settings`. This is idempotent.
    pub fn apply(&self, settings: &mut RunSettings) {
        if self.approve_all {
            settings.approval_mode = ApprovalMode::ApproveAll;
        } else if self.reject_all {
            settings.approval_mode = ApprovalMode::RejectAll;
        } else if self.no_approve_all && settings.approval_mode == ApprovalMode::ApproveAll {
            settings.approval_mode = ApprovalMode::default();
        }
        add_rules(&mut settings.allow, &self.allow);
        add_rules(&mut settings.deny, &self.deny);
        settings.variables.extend(self.variables.clone());
        settings.limits = self.limits().applied_to(&settings.limits);
    }

    fn limits(&self) -> LimitChanges {
        LimitChanges {
            max_turns: self.max_turns,
            max_retries: self.max_retries,
            max_depth: self.max_depth,
            max_repeats: self.max_repeats,
            max_tokens: self.max_tokens,
            max_cost_usd: self.max_cost_usd,
            timeout_ms: self.timeout_ms,
            max_concurrency: self.max_concurrency,
            max_agents: self.max_agents,
        }
    }

    /// Replaces all the overrides of limits.
    #[doc(hidden)]
    pub fn set_limits(&mut self, limits: LimitChanges) {
        LimitChanges {
            max_turns: self.max_turns,
            max_retries: self.max_retries,
            max_depth: self.max_depth,
            max_repeats: self.max_repeats,
            max_tokens: self.max_tokens,
            max_cost_usd: self.max_cost_usd,
            timeout_ms: self.timeout_ms,
            max_concurrency: self.max_concurrency,
            max_agents: self.max_agents,
        } = limits;
    }
}

fn add_rules(rules: &mut Vec<Rule>, more: &[Rule]) {
    for rule in more {
        if !rules.contains(rule) {
            rules.push(rule.clone());
        }
    }
}
