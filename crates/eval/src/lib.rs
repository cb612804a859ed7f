//! Tests an agent on cases, and says whether a change has made it better.
//!
//! `format` is an eval file as it is written, and `suite` turns such files into cases. A trial is
//! one run of one case with one model: `trial` runs it and applies its `checks`. `report` sums up
//! the trials, and `compare` compares two reports.
//!
//! This crate is a part of the `llm-do` command, and its items may change in any release.

mod checks;
mod compare;
mod eval;
pub mod export;
mod format;
mod hosts;
mod report;
pub mod statistics;
mod store;
mod suite;
mod trace;
mod trial;

pub use checks::judge::AGENT as JUDGE;
pub use compare::{Baseline, Change, Comparison, reports as compare_reports};
pub use eval::{Eval, Finished};
pub use hosts::Builder;
pub use report::{CaseReport, CheckResult, Counts, ModelReport, Report, Status, Trial};
pub use store::{EvalStore, Header as LedgerHeader, read_report};
pub use suite::check;

/// The JSON Schema of an eval file.
pub fn schema() -> serde_json::Value {
    schemars::schema_for!(format::EvalFile).to_value()
}
