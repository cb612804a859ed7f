//! `--reuse`: trials that take their replies from those of an earlier eval.
//!
//! `source` reads the earlier trials, or `rows` makes them of a batch's rows.
//! `matching` gives each to at most one new trial, which the
//! host then runs as a rerun of it. `observed` folds that trial's events into what it has reused, and
//! `report` is what the eval's report says of all this.

mod matching;
mod observed;
mod report;
mod rows;
mod skipped_time;
mod source;

pub(crate) use self::{
    matching::assign,
    observed::Observed,
    source::{Recorded, Seeker, Source, SourceName},
};
pub use self::{
    report::{Figures, ModelFigures, Reason, ReuseReport, TrialReuse},
    source::reusable_trials,
};
