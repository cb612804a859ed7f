use std::ops::AddAssign;

use serde::{Deserialize, Serialize};

/// What one model request used, or the sum of several.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Usage {
    /// How many requests this covers.
    pub requests: u64,
    /// Tokens that the model read, cached ones included.
    pub input_tokens: u64,
    /// The part of `input_tokens` that came from a cache.
    pub cached_tokens: u64,
    /// Tokens that the model wrote, reasoning included.
    pub output_tokens: u64,
    /// The price in US dollars. `None` when that of any request is unknown.
    pub cost_usd: Option<f64>,
}

impl Usage {
    /// One request of unknown price.
    pub fn new(input_tokens: u64, output_tokens: u64) -> Self {
        Self { requests: 1, input_tokens, output_tokens, ..Self::default() }
    }

    /// Says how many of the input tokens came from a cache.
    #[must_use]
    pub fn with_cached_tokens(self, cached_tokens: u64) -> Self {
        Self { cached_tokens, ..self }
    }

    /// Gives the request its price.
    #[must_use]
    pub fn with_cost_usd(self, cost_usd: f64) -> Self {
        Self { cost_usd: Some(cost_usd), ..self }
    }

    /// The usage that has been added since this sum was `earlier`.
    #[doc(hidden)]
    #[must_use]
    pub fn since(self, earlier: Self) -> Self {
        Self {
            requests: self.requests.saturating_sub(earlier.requests),
            input_tokens: self.input_tokens.saturating_sub(earlier.input_tokens),
            cached_tokens: self.cached_tokens.saturating_sub(earlier.cached_tokens),
            output_tokens: self.output_tokens.saturating_sub(earlier.output_tokens),
            cost_usd: self.cost_usd.map(|usd| (usd - earlier.cost_usd.unwrap_or(0.0)).max(0.0)),
        }
    }

    /// Input and output tokens together.
    pub fn total_tokens(&self) -> u64 {
        self.input_tokens.saturating_add(self.output_tokens)
    }
}

impl AddAssign for Usage {
    fn add_assign(&mut self, other: Self) {
        self.cost_usd = match (self.requests, other.requests) {
            (0, _) => other.cost_usd,
            (_, 0) => self.cost_usd,
            _ => self.cost_usd.zip(other.cost_usd).map(|(ours, theirs)| ours + theirs),
        };
        // Saturate, because the counts come from a server and may be absurd.
        self.requests = self.requests.saturating_add(other.requests);
        self.input_tokens = self.input_tokens.saturating_add(other.input_tokens);
        self.cached_tokens = self.cached_tokens.saturating_add(other.cached_tokens);
        self.output_tokens = self.output_tokens.saturating_add(other.output_tokens);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn one_unknown_price_makes_the_sum_unknown() {
        let mut total = Usage::default();
        total += Usage::new(1, 2).with_cost_usd(0.5);
        total += Usage::new(1, 2).with_cost_usd(0.25);
        assert_eq!(total.cost_usd, Some(0.75));
        total += Usage::new(u64::MAX, 2);
        total += Usage::new(1, 2).with_cost_usd(0.25);
        assert_eq!((total.cost_usd, total.input_tokens, total.output_tokens), (None, u64::MAX, 8));
    }
}
