//! A model's prices and context window, from the built-in `table` or the project's settings, and
//! the cost of a request.

mod table;

use std::time::{SystemTime, UNIX_EPOCH};

use llm_do_runtime::events::Usage;

pub(crate) use self::table::names;
use crate::config::ModelConfig;

#[derive(Default)]
pub(crate) struct ModelFacts {
    pub(crate) window: Option<u64>,
    tariffs: Vec<Tariff>,
}

struct Tariff {
    when: When,
    input: Rate,
    output: Rate,
    cache_read: Option<Rate>,
    cache_write: Option<Rate>,
    searches: Option<Rate>,
}

enum When {
    Always,
    FromDay(u64),
    Minutes(u64, u64),
}

struct Rate {
    base: f64,
    /// Pairs of a token threshold and a rate. A request whose input exceeds a threshold pays that
    /// rate for all its tokens.
    tiers: Vec<(u64, f64)>,
}

/// What one request is billed for.
#[derive(Clone, Copy, Default)]
pub(crate) struct Bill {
    /// Input tokens, including those read from and written to the cache.
    pub(crate) input: u64,
    pub(crate) cache_read: u64,
    pub(crate) cache_write: u64,
    pub(crate) output: u64,
    pub(crate) searches: u64,
    /// Whether the request used something that the table has no price for.
    pub(crate) has_extras: bool,
    /// The cost that the provider itself reported.
    pub(crate) charged_usd: Option<f64>,
}

fn this_minute() -> u64 {
    SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default().as_secs() / 60
}

impl ModelFacts {
    /// Looks a model up in the built-in table. The project's `own` settings override the table.
    pub(crate) fn of(vendor: Option<&str>, name: &str, own: Option<&ModelConfig>) -> Self {
        let known = vendor.and_then(|vendor| table::look_up(vendor, name)).unwrap_or_default();
        let flat = |base| Rate { base, tiers: Vec::new() };
        let own_tariff = own.and_then(|own| own.price.as_ref()).map(|price| Tariff {
            when: When::Always,
            input: flat(price.input),
            output: flat(price.output),
            cache_read: price.cached_input.map(flat),
            cache_write: price.cache_write.map(flat),
            searches: price.web_searches.map(flat),
        });
        Self {
            window: own.and_then(|own| own.context_window).or(known.window),
            tariffs: own_tariff.map_or(known.tariffs, |own| vec![own]),
        }
    }

    pub(crate) fn is_priced(&self, with_searches: bool) -> bool {
        self.tariffs.last().is_some_and(|tariff| !with_searches || tariff.searches.is_some())
    }

    /// The current dollars per million input and output tokens, at the base tier.
    pub(crate) fn price(&self) -> Option<(f64, f64)> {
        self.tariff(this_minute()).map(|tariff| (tariff.input.base, tariff.output.base))
    }

    pub(crate) fn usage(&self, bill: Bill) -> Usage {
        let mut usage = Usage::new(bill.input, bill.output).with_cached_tokens(bill.cache_read);
        usage.cost_usd = bill.charged_usd.or_else(|| self.cost(bill, this_minute()));
        usage
    }

    fn tariff(&self, unix_minute: u64) -> Option<&Tariff> {
        let (day, minute) = (unix_minute / 1440, unix_minute % 1440);
        let applies = |tariff: &&Tariff| match tariff.when {
            When::Always => true,
            When::FromDay(first) => day >= first,
            When::Minutes(from, to) if from <= to => (from..to).contains(&minute),
            When::Minutes(from, to) => !(to..from).contains(&minute),
        };
        self.tariffs.iter().rfind(applies).or(self.tariffs.first())
    }

    fn cost(&self, bill: Bill, unix_minute: u64) -> Option<f64> {
        let tariff = self.tariff(unix_minute).filter(|_| !bill.has_extras)?;
        let at = |rate: &Rate| {
            rate.tiers
                .iter()
                .rfind(|(above, _)| bill.input > *above)
                .map_or(rate.base, |&(_, rate)| rate)
        };
        let or_input = |rate: &Option<Rate>| at(rate.as_ref().unwrap_or(&tariff.input));
        let fresh = bill.input.saturating_sub(bill.cache_read).saturating_sub(bill.cache_write);
        let tokens = [
            (fresh, at(&tariff.input)),
            (bill.cache_read, or_input(&tariff.cache_read)),
            (bill.cache_write, or_input(&tariff.cache_write)),
            (bill.output, at(&tariff.output)),
        ];
        let searches = if bill.searches == 0 {
            0.0
        } else {
            bill.searches as f64 * at(tariff.searches.as_ref()?) / 1e3
        };
        Some(tokens.iter().map(|&(count, rate)| count as f64 * rate).sum::<f64>() / 1e6 + searches)
    }
}
