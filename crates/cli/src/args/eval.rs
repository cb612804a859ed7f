//! The flags of `llm-do eval`.

use std::path::PathBuf;

use clap::Args;

use super::{
    many::{ManyFlags, from_one_to},
    run::OtherChoices,
};

#[derive(Args)]
pub(crate) struct EvalArgs {
    /// A project's folder, its project.json, or one .agent file
    pub(crate) path: PathBuf,
    /// Eval files, or folders of them [default: the project's evals/*.yaml]
    pub(crate) files: Vec<PathBuf>,
    /// The model for every agent. Repeat it to compare models
    #[arg(short, long = "model", value_name = "ID")]
    pub(crate) models: Vec<String>,
    /// The model for `judge` checks [default: the file's `judge_model`, or the first model]
    #[arg(long, value_name = "ID")]
    pub(crate) judge_model: Option<String>,
    /// Run each case this many times
    #[arg(long, value_name = "N", default_value_t = 1, value_parser = from_one_to(1000))]
    pub(crate) repeat: usize,
    /// Compare with an earlier eval: its id, `last`, or a file that --json wrote
    #[arg(long, value_name = "EVAL")]
    pub(crate) baseline: Option<String>,
    /// Take unchanged replies from a batch's output, or from an earlier eval: its id, `last`, or a
    /// file that --json wrote
    #[arg(long, value_name = "SOURCE", conflicts_with = "no_journal")]
    pub(crate) reuse: Option<String>,
    /// Exit with 0 if at least this share of trials passes, such as 0.9 or 90% [default: 1, or
    /// none with --fail-if-worse]
    #[arg(long, value_name = "SHARE", value_parser = share)]
    pub(crate) threshold: Option<f64>,
    /// Exit with 5 only if the comparison with --baseline shows a drop that is unlikely to be chance
    #[arg(long, requires = "baseline")]
    pub(crate) fail_if_worse: bool,
    /// Run only the cases whose name contains this text
    #[arg(long, value_name = "TEXT")]
    pub(crate) filter: Option<String>,
    /// Resume this eval after it was interrupted, or try only its trials with errors again
    #[arg(long, conflicts_with = "no_journal")]
    pub(crate) resume: bool,
    /// Print the report as one JSON object
    #[arg(long)]
    pub(crate) json: bool,
    /// Also write the report as JUnit XML
    #[arg(long, value_name = "FILE")]
    pub(crate) junit: Option<PathBuf>,
    /// Also write the report as an HTML page
    #[arg(long, value_name = "FILE")]
    pub(crate) html: Option<PathBuf>,
    #[command(flatten)]
    pub(crate) choices: OtherChoices,
    #[command(flatten)]
    pub(crate) flags: ManyFlags,
}

fn share(text: &str) -> Result<f64, &'static str> {
    let (number, whole) = text.strip_suffix('%').map_or((text, 1.0), |number| (number, 100.0));
    let share = number.trim().parse().ok().map(|number: f64| number / whole);
    share
        .filter(|share| (0.0..=1.0).contains(share))
        .ok_or("it must be from 0 to 1, or a percentage such as 90%")
}
