//! A limit on tokens and money, of one task or of many together.

use std::{
    collections::HashMap,
    sync::{Arc, Mutex, MutexGuard, PoisonError},
};

use serde::{Deserialize, Serialize};
use tokio::sync::Notify;

use crate::{
    events::{Limit, RunError, Usage},
    run::estimate::{Amount, Asker, Estimator},
};

/// The most that may be spent. `None` is no limit.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct BudgetLimits {
    /// Tokens read and written.
    pub max_tokens: Option<u64>,
    /// US dollars.
    pub max_cost_usd: Option<f64>,
}

impl BudgetLimits {
    /// Whether neither limit is set.
    pub fn is_unlimited(&self) -> bool {
        self.max_tokens.is_none() && self.max_cost_usd.is_none()
    }
}

/// Limits on tokens and cost, and the usage so far. Clones share both.
#[derive(Clone, Debug)]
pub struct Budget(Arc<Shared>);

#[derive(Debug)]
struct Shared {
    state: Mutex<State>,
    changed: Notify,
    /// Requests wait for this in order, so that a change wakes only the first of them.
    first_in_line: tokio::sync::Mutex<()>,
}

#[derive(Debug, Default)]
struct State {
    limits: BudgetLimits,
    reported: Usage,
    /// The tokens of the requests whose provider did not count them.
    estimated_tokens: u64,
    /// The limits that another copy of this budget has reached.
    reached_elsewhere: BudgetLimits,
    sharers: usize,
    estimator: Estimator,
    /// Who has requests under way. They are estimated anew each time, by all that is known by then.
    under_way: HashMap<Asker, UnderWay>,
}

#[derive(Debug, Default)]
struct UnderWay {
    requests: u64,
    /// The size of the largest of them, or of one that has ended while they were under way.
    input_tokens: u64,
}

impl State {
    fn used_tokens(&self) -> u64 {
        self.reported.total_tokens().saturating_add(self.estimated_tokens)
    }

    fn refusal(&self) -> Option<RunError> {
        if let Some(most) = self.limits.max_tokens
            && (self.used_tokens() >= most || self.reached_elsewhere.max_tokens == Some(most))
        {
            return Some(RunError::Limit(Limit::MaxTokens(most)));
        }
        let most = self.limits.max_cost_usd?;
        let is_reached = self.reported.cost_usd.is_some_and(|cost| cost >= most);
        if is_reached || self.reached_elsewhere.max_cost_usd == Some(most) {
            return Some(RunError::Limit(Limit::MaxCost(most)));
        }
        let is_unknown = self.reported.cost_usd.is_none() && self.reported.requests > 0;
        is_unknown.then(|| {
            RunError::Model(
                "a reply came without its usage, so max_cost_usd cannot be enforced".into(),
            )
        })
    }

    /// Whether something will be left once the requests that are under way have ended. Each of the
    /// other sharers is assumed to have as many.
    fn has_room(&self) -> bool {
        if self.under_way.is_empty() {
            return true;
        }
        let usd = self.reported.cost_usd.unwrap_or_default();
        let mut expected = Amount { tokens: self.used_tokens(), usd };
        for (asker, under_way) in &self.under_way {
            let each = self.estimator.estimate(asker, under_way.input_tokens);
            let requests = under_way.requests.saturating_mul(self.sharers as u64);
            expected.tokens = expected.tokens.saturating_add(each.tokens.saturating_mul(requests));
            expected.usd += each.usd * requests as f64;
        }
        self.limits.max_tokens.is_none_or(|most| expected.tokens < most)
            && self.limits.max_cost_usd.is_none_or(|most| expected.usd < most)
    }
}

impl Budget {
    /// A budget of which `spent` has already been used.
    pub fn new(limits: BudgetLimits, spent: Usage) -> Self {
        let state = State { limits, reported: spent, sharers: 1, ..State::default() };
        Self(Arc::new(Shared {
            state: Mutex::new(state),
            changed: Notify::new(),
            first_in_line: tokio::sync::Mutex::new(()),
        }))
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.0.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn change(&self, change: impl FnOnce(&mut State)) {
        change(&mut self.state());
        self.0.changed.notify_waiters();
    }

    /// The limits.
    pub fn limits(&self) -> BudgetLimits {
        self.state().limits
    }

    /// Replaces the limits, for all clones.
    pub fn set_limits(&self, limits: BudgetLimits) {
        self.change(|state| state.limits = limits);
    }

    /// Says how many processes draw on the budget, this one included. Each has a copy, and cannot
    /// see the requests that the others have under way.
    pub fn set_sharers(&self, sharers: usize) {
        self.change(|state| state.sharers = sharers.max(1));
    }

    /// What has been used.
    pub fn usage(&self) -> Usage {
        self.state().reported
    }

    /// The tokens that count towards `max_tokens`.
    pub(crate) fn used_tokens(&self) -> u64 {
        self.state().used_tokens()
    }

    /// Adds to what has been used.
    pub fn spend(&self, usage: Usage) {
        self.change(|state| state.reported += usage);
    }

    /// Looks at the error of a run that used another copy of this budget, such as one on a worker.
    /// If that copy was used up, this one counts as used up too, until its limit changes.
    pub fn note(&self, error: &RunError) {
        self.change(|state| match *error {
            RunError::Limit(Limit::MaxTokens(most)) if state.limits.max_tokens == Some(most) => {
                state.reached_elsewhere.max_tokens = Some(most);
            }
            RunError::Limit(Limit::MaxCost(most)) if state.limits.max_cost_usd == Some(most) => {
                state.reached_elsewhere.max_cost_usd = Some(most);
            }
            _ => {}
        });
    }

    /// The error to end with, if the budget is used up.
    pub fn refusal(&self) -> Option<RunError> {
        self.state().refusal()
    }

    /// Adds the tokens of a request whose provider did not count them.
    pub(crate) fn spend_estimate(&self, tokens: u64) {
        self.change(|state| state.estimated_tokens = state.estimated_tokens.saturating_add(tokens));
    }

    /// Waits until a request of this size may start, and counts it as under way. Fails only if the
    /// budget is used up.
    pub(crate) async fn reserve(
        &self,
        asker: Asker,
        input_tokens: u64,
    ) -> Result<Reservation, RunError> {
        let _first = self.0.first_in_line.lock().await;
        loop {
            // This is made before the check, so that it misses no change after it.
            let changed = self.0.changed.notified();
            {
                let mut state = self.state();
                if let Some(error) = state.refusal() {
                    return Err(error);
                }
                if state.has_room() {
                    let under_way = state.under_way.entry(asker.clone()).or_default();
                    under_way.requests += 1;
                    under_way.input_tokens = under_way.input_tokens.max(input_tokens);
                    return Ok(Reservation { budget: self.clone(), asker });
                }
            }
            changed.await;
        }
    }
}

/// A request that is under way. Drop it only once its usage has been spent.
pub(crate) struct Reservation {
    budget: Budget,
    asker: Asker,
}

impl Reservation {
    /// Lets later estimates go by what the whole reply has used.
    pub(crate) fn learn(&self, usage: Usage) {
        self.budget.state().estimator.learn(&self.asker, usage);
    }
}

impl Drop for Reservation {
    fn drop(&mut self) {
        self.budget.change(|state| {
            if let Some(under_way) = state.under_way.get_mut(&self.asker) {
                under_way.requests -= 1;
                if under_way.requests == 0 {
                    state.under_way.remove(&self.asker);
                }
            }
        });
    }
}

#[cfg(test)]
mod tests {
    use futures_util::FutureExt;

    use super::*;

    fn tokens(most: u64) -> BudgetLimits {
        BudgetLimits { max_tokens: Some(most), max_cost_usd: None }
    }

    fn reserve(budget: &Budget) -> impl Future<Output = Result<Reservation, RunError>> {
        budget.reserve(Asker { agent: "a".into(), model: "m".into() }, 0)
    }

    /// The requests that start at once, out of fifty.
    fn start_all(budget: &Budget) -> Vec<Reservation> {
        (0..50).map_while(|_| reserve(budget).now_or_never()?.ok()).collect()
    }

    #[test]
    fn a_small_budget_starts_with_one_request() {
        assert_eq!(start_all(&Budget::new(tokens(10_000), Usage::default())).len(), 1);
    }

    #[test]
    fn a_small_sum_of_money_starts_with_one_request() {
        let limits = BudgetLimits { max_tokens: None, max_cost_usd: Some(1.0) };
        assert_eq!(start_all(&Budget::new(limits, Usage::default())).len(), 1);
    }

    #[test]
    fn a_large_budget_starts_with_many_requests() {
        assert_eq!(start_all(&Budget::new(tokens(320_000), Usage::default())).len(), 10);
    }

    #[test]
    fn sharers_divide_the_room() {
        let budget = Budget::new(tokens(320_000), Usage::default());
        budget.set_sharers(5);
        assert_eq!(start_all(&budget).len(), 2);
    }

    #[test]
    fn a_request_waits_until_another_has_ended() {
        let budget = Budget::new(tokens(10_000), Usage::default());
        let first = start_all(&budget);
        let mut second = Box::pin(reserve(&budget));
        assert!((&mut second).now_or_never().is_none());
        drop(first);
        assert!(matches!(second.now_or_never(), Some(Ok(_))));
    }

    #[test]
    fn a_waiting_request_is_refused_once_the_budget_is_used_up() {
        let budget = Budget::new(tokens(10_000), Usage::default());
        let _first = start_all(&budget);
        let mut second = Box::pin(reserve(&budget));
        assert!((&mut second).now_or_never().is_none());
        budget.spend(Usage::new(10_000, 0));
        assert!(matches!(second.now_or_never(), Some(Err(RunError::Limit(_)))));
    }

    #[test]
    fn a_higher_limit_reopens_every_clone() {
        let budget = Budget::new(tokens(10), Usage::default());
        budget.note(&RunError::Limit(Limit::MaxTokens(10)));
        assert!(budget.refusal().is_some());
        budget.clone().set_limits(tokens(11));
        assert_eq!(budget.refusal(), None);
    }
}
