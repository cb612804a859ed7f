//! Tests an agent on cases, and says whether a change has made it better.
//!
//! `format` is an eval file as it is written, and `suite` turns such files into cases. A trial is
//! one run of one case with one model: `trial` runs it and applies its `checks`. `report` sums up
//! the trials, `compare` compares two reports, and `render` writes one out. `reuse` lets trials
//! take the replies of earlier ones. `probe` tests a model instead of an agent.
//!
//! This crate is a part of the `llm-do` command, and its items may change in any release.

mod case_report;
mod checks;
mod compare;
mod comparison;
mod eval;
pub mod export;
mod format;
mod hosts;
pub mod probe;
pub mod render;
mod report;
mod reuse;
pub mod statistics;
mod store;
mod strata;
mod suite;
mod trace;
mod trial;
mod trial_report;

pub use case_report::{CaseReport, Counts};
pub use compare::reports as compare_reports;
pub use comparison::{Baseline, Change, Comparison};
pub use eval::{Eval, Finished};
pub use hosts::{Builder, JUDGE};
pub use report::{ModelReport, Report};
pub use reuse::{Figures, ModelFigures, Reason, ReuseReport, TrialReuse, reusable_trials};
pub use store::{EvalStore, Header as LedgerHeader, read_report};
pub use suite::check;
pub use trial_report::{CheckResult, Status, Trial};

/// The JSON Schema of an eval file.
pub fn schema() -> serde_json::Value {
    schemars::schema_for!(format::EvalFile).to_value()
}
