//! Tests an agent on cases, and says whether a change has made it better.
//!
//! `format` is an eval file as it is written, and `suite` turns such files into cases. A trial is
//! one run of one case with one model: `trial` runs it and applies its `checks`. `report` sums up
//! the trials, with the `metrics` of what the checks `measure`, and `comparison` compares two reports.
//! `view` words a report for every display, and `render` writes it to a file. `reuse` lets trials
//! take the replies of earlier ones.
//! `probe` tests a model instead of an agent.
//!
//! This crate is a part of the `llm-do` command, and its items may change in any release.

mod case_report;
mod checks;
mod comparison;
mod costs;
mod eval;
pub mod export;
mod format;
mod hosts;
mod measure;
pub mod metrics;
mod model_report;
pub mod probe;
pub mod render;
mod report;
mod reuse;
pub mod statistics;
mod store;
mod suite;
mod trace;
mod trial;
mod trial_report;
mod verdict;
pub mod view;

pub use case_report::{CaseReport, Counts};
pub use comparison::{
    Baseline, CasePair, Change, Comparison, ScoreComparison, Standing, pair_cases,
};
pub use costs::DryRun;
pub use eval::{Eval, Finished};
pub use hosts::{Builder, JUDGE};
pub use measure::Measure;
pub use model_report::ModelReport;
pub use report::Report;
pub use reuse::{Figures, ModelFigures, Reason, ReuseReport, TrialReuse, reusable_trials};
pub use store::{EvalStore, Header as LedgerHeader, read_report};
pub use suite::check;
pub use trial_report::{CheckResult, Grader, Status, Trial, TurnReport};
pub use verdict::Shortfall;

/// The JSON Schema of an eval file.
pub fn schema() -> serde_json::Value {
    schemars::schema_for!(format::EvalFile).to_value()
}
