//! The flags of `llm-do rerun`.

use std::path::PathBuf;

use clap::Args;
use llm_do_project::events::{MalformedStepName, StepName};

use super::run::RUN_HELP;

#[derive(Args)]
#[command(next_help_heading = "Reuse")]
pub(crate) struct RerunArgs {
    #[arg(help = RUN_HELP, help_heading = None)]
    pub(crate) run: String,
    /// Take TEXT, or the text of @FILE, as the result of that call. Every new call with effects
    /// outside the folder then asks. May be repeated
    #[arg(long, value_name = "STEP=TEXT", value_parser = given_result)]
    pub(crate) result: Vec<(StepName, String)>,
    /// Ask the models anew from this step on. `llm-do runs show` gives the ids
    #[arg(long, value_name = "STEP", conflicts_with = "fresh")]
    pub(crate) from: Option<StepName>,
    /// Reuse no reply. Effects outside the folder are still not repeated
    #[arg(long)]
    pub(crate) fresh: bool,
    /// Say what has changed, without a request or a call with side effects
    #[arg(long, conflicts_with_all = ["detach", "restore_files"])]
    pub(crate) dry_run: bool,
    /// Do not ask before code runs again, or a tool that has had effects makes another call. A call
    /// that failed is tried again
    #[arg(long)]
    pub(crate) repeat_effects: bool,
    /// First put the files back as the earlier task found them, without asking
    #[arg(long, conflicts_with = "keep_files")]
    pub(crate) restore_files: bool,
    /// Leave the files as they are, without asking
    #[arg(long)]
    pub(crate) keep_files: bool,
    /// Where the project is now, if it has moved since that run
    #[arg(long, value_name = "PATH")]
    pub(crate) project: Option<PathBuf>,
    /// Do not inherit the earlier run's flags for limits, variables and deny rules
    #[arg(long)]
    pub(crate) reset_flags: bool,
}

#[derive(Debug, thiserror::Error)]
enum BadResult {
    #[error("write it as STEP=TEXT or STEP=@FILE, as in 's3=No such order'")]
    NoSign,
    #[error(transparent)]
    Step(#[from] MalformedStepName),
}

fn given_result(text: &str) -> Result<(StepName, String), BadResult> {
    let (step, result) = text.split_once('=').ok_or(BadResult::NoSign)?;
    Ok((step.parse()?, result.into()))
}
