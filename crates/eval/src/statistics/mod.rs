//! Intervals, and tests of whether a difference could be chance: `rates` for passes, and `means`
//! for scores.

mod means;
mod rates;

pub use self::{
    means::{mean, mean_interval, paired_p_value},
    rates::{Pair, interval, interval_over_cases, p_value},
};

/// A p-value below this counts as significant.
pub const SIGNIFICANT: f64 = 0.05;
