mod resumed;

use std::collections::BTreeMap;

use llm_do_ui_adapter::{AgentUpdate, TokenUsage, UiAgentEvent, UiEvent, UiPayload};

use self::resumed::{Begun, Resumable};
use crate::preview::{cost, duration, one_line};

/// Adds `more` to `sum`, whose cost is unknown from then on if either's is.
pub(crate) fn add_usage(sum: &mut TokenUsage, more: &TokenUsage) {
    sum.input_tokens = sum.input_tokens.saturating_add(more.input_tokens);
    sum.cached_tokens = sum.cached_tokens.saturating_add(more.cached_tokens);
    sum.output_tokens = sum.output_tokens.saturating_add(more.output_tokens);
    sum.cost_usd = sum.cost_usd.zip(more.cost_usd).map(|(so_far, more)| so_far + more);
}

/// Calls, steps, tokens and cost by agent, over one run or several.
#[derive(Clone, Debug, Default)]
pub struct Tally {
    agents: BTreeMap<String, Share>,
    all: Share,
    resumable: Resumable,
}

#[derive(Clone, Copy, Debug, Default)]
struct Share {
    calls: u64,
    steps: u64,
    model_ms: u64,
    input_tokens: u64,
    output_tokens: u64,
    known_usd: f64,
    has_unknown_price: bool,
}

impl Share {
    fn add(&mut self, event: &UiAgentEvent, begun: Option<&Begun>) {
        match (event, begun) {
            (_, Some(Begun::AgentCall)) => self.calls += 1,
            (_, Some(Begun::Step)) => self.steps += 1,
            (UiAgentEvent::Usage { usage, duration_ms, .. }, _) => {
                self.model_ms = self.model_ms.saturating_add(*duration_ms);
                self.input_tokens = self.input_tokens.saturating_add(usage.input_tokens);
                self.output_tokens = self.output_tokens.saturating_add(usage.output_tokens);
                self.known_usd += usage.cost_usd.unwrap_or_default();
                self.has_unknown_price |= usage.cost_usd.is_none();
            }
            _ => {}
        }
    }

    fn usage(&self) -> TokenUsage {
        let mut usage = TokenUsage::default();
        (usage.input_tokens, usage.output_tokens) = (self.input_tokens, self.output_tokens);
        usage.cost_usd = (!self.has_unknown_price).then_some(self.known_usd);
        usage
    }

    fn cells(&self, name: &str) -> Vec<String> {
        vec![
            one_line(name, 24),
            self.calls.to_string(),
            self.steps.to_string(),
            duration(self.model_ms),
            self.input_tokens.to_string(),
            self.output_tokens.to_string(),
            cost(self.usage().cost_usd),
        ]
    }
}

impl Tally {
    /// Takes the next event.
    pub fn apply(&mut self, event: &UiEvent) {
        let UiPayload::Agent(update @ AgentUpdate { scope, event }) = &event.payload else {
            return;
        };
        let begun = self.resumable.apply(update);
        if begun.is_some() || matches!(event, UiAgentEvent::Usage { .. }) {
            self.agents.entry(scope.agent.clone()).or_default().add(event, begun.as_ref());
            self.all.add(event, begun.as_ref());
        }
    }

    /// The cells of a table: headings, a row for each agent, and their sum if there is more than one.
    pub fn rows(&self) -> Vec<Vec<String>> {
        let headings = ["Agent", "Calls", "Steps", "Model time", "In", "Out", "Cost"];
        let agents = self.agents.iter().map(|(name, share)| share.cells(name));
        let all = self.has_several_agents().then(|| self.all.cells("(all)"));
        [headings.map(String::from).into()].into_iter().chain(agents).chain(all).collect()
    }

    /// Whether more than one agent has worked.
    pub fn has_several_agents(&self) -> bool {
        self.agents.len() > 1
    }

    /// The steps of all agents.
    pub fn steps(&self) -> u64 {
        self.all.steps
    }

    /// What all agents have used.
    pub fn usage(&self) -> TokenUsage {
        self.all.usage()
    }
}
