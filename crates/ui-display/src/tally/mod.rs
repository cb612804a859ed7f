mod resumed;

use std::collections::BTreeMap;

use llm_do_ui_adapter::{AgentUpdate, TokenUsage, UiAgentEvent, UiEvent, UiPayload};

use self::resumed::{Begun, Resumable};
use crate::{
    Look,
    preview::{cost, duration, one_line},
    table::table,
};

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

    /// A table, with a row for the sum if there is more than one agent. It drops columns to fit.
    pub fn to_text(&self, columns: usize, look: Look) -> String {
        let mut rows = self.rows();
        for spare in [3, 1, 1] {
            if table(&rows, 1, Look::PLAIN).lines().any(|line| line.chars().count() >= columns) {
                rows.iter_mut().for_each(|row| drop(row.remove(spare)));
            }
        }
        table(&rows, 1, look)
    }

    pub(crate) fn rows(&self) -> Vec<Vec<String>> {
        let headings = ["Agent", "Calls", "Steps", "Model time", "In", "Out", "Cost"];
        let agents = self.agents.iter().map(|(name, share)| share.cells(name));
        let all = self.has_several_agents().then(|| self.all.cells("(all)"));
        [headings.map(String::from).into()].into_iter().chain(agents).chain(all).collect()
    }

    pub(crate) fn has_several_agents(&self) -> bool {
        self.agents.len() > 1
    }

    pub(crate) fn steps(&self) -> u64 {
        self.all.steps
    }

    pub(crate) fn usage(&self) -> TokenUsage {
        self.all.usage()
    }
}
