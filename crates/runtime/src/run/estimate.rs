//! What a request that is under way may come to. A high estimate only delays other requests, while
//! a low one lets a budget be overspent, so every guess here is high.

use std::collections::HashMap;

use crate::events::Usage;

/// The reply that is assumed until one has been seen.
const ASSUMED_REPLY_TOKENS: u64 = 32_000;
/// The price that is assumed until one has been seen: $100 for a million tokens.
const ASSUMED_USD_PER_TOKEN: f64 = 1e-4;
/// The next request may be this many times as large as the largest so far.
const MARGIN: u64 = 2;

/// Tokens, and their price.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) struct Amount {
    pub(crate) tokens: u64,
    pub(crate) usd: f64,
}

/// Who makes a request. One agent's replies say little about another's, and the same goes for the
/// prices of models.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Asker {
    pub(crate) agent: String,
    pub(crate) model: String,
}

/// The highest figures of one asker's requests.
#[derive(Clone, Copy, Debug, Default)]
struct Highest {
    reply_tokens: u64,
    usd_per_token: Option<f64>,
}

/// Estimates requests from those that have been answered.
#[derive(Debug, Default)]
pub(crate) struct Estimator {
    largest: Amount,
    by_asker: HashMap<Asker, Highest>,
}

impl Estimator {
    pub(crate) fn learn(&mut self, asker: &Asker, usage: Usage) {
        let tokens = usage.total_tokens();
        if tokens == 0 {
            return;
        }
        self.largest.tokens = self.largest.tokens.max(tokens);
        let highest = self.by_asker.entry(asker.clone()).or_default();
        highest.reply_tokens = highest.reply_tokens.max(usage.output_tokens);
        if let Some(usd) = usage.cost_usd {
            self.largest.usd = self.largest.usd.max(usd);
            let price = usd / tokens as f64;
            highest.usd_per_token = Some(price.max(highest.usd_per_token.unwrap_or_default()));
        }
    }

    pub(crate) fn estimate(&self, asker: &Asker, input_tokens: u64) -> Amount {
        let highest = self.by_asker.get(asker);
        let tokens = match highest {
            Some(highest) => input_tokens
                .saturating_add(highest.reply_tokens)
                .max(self.largest.tokens)
                .saturating_mul(MARGIN),
            None => input_tokens.saturating_add(ASSUMED_REPLY_TOKENS).max(self.largest.tokens),
        };
        let price = highest.and_then(|highest| highest.usd_per_token);
        let usd = tokens as f64 * price.unwrap_or(ASSUMED_USD_PER_TOKEN);
        Amount { tokens, usd: usd.max(self.largest.usd) }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn asker(agent: &str) -> Asker {
        Asker { agent: agent.into(), model: "m".into() }
    }

    fn after_one_reply() -> Estimator {
        let mut estimator = Estimator::default();
        estimator.learn(&asker("a"), Usage::new(900, 100).with_cost_usd(0.5));
        estimator
    }

    #[test]
    fn a_request_is_taken_for_twice_the_largest_so_far() {
        assert_eq!(after_one_reply().estimate(&asker("a"), 10), Amount { tokens: 2000, usd: 1.0 });
    }

    #[test]
    fn a_larger_request_counts_by_its_own_size() {
        assert_eq!(after_one_reply().estimate(&asker("a"), 4900).tokens, 10_000);
    }

    #[test]
    fn an_agent_that_has_not_replied_yet_is_assumed_to_write_much() {
        assert_eq!(after_one_reply().estimate(&asker("b"), 10).tokens, 32_010);
    }
}
