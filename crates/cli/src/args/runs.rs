//! `llm-do runs`.

use std::{path::PathBuf, time::Duration};

use clap::{
    ArgGroup, Args, Subcommand,
    builder::{PossibleValuesParser, TypedValueParser},
};
use llm_do_project::journal::Status;

use super::{
    run::{Choice, InputArgs, OutputArgs, RUN_HELP, ResumeArgs, RunFlags},
    settings::{SettingsArgs, above_zero},
};

const STATUSES: [&str; 6] = ["running", "completed", "error", "cancelled", "paused", "interrupted"];

#[derive(Subcommand)]
pub(crate) enum RunsCommand {
    /// List the runs, newest first
    List(ListArgs),
    /// Let a call that waits for an approval run. A run that has stopped is resumed here
    Approve(Box<AnswerArgs>),
    /// Refuse a call that waits for an approval. A run that has stopped is resumed here
    Deny {
        /// What the model is told
        #[arg(long, value_name = "TEXT")]
        reason: Option<String>,
        #[command(flatten)]
        args: Box<AnswerArgs>,
    },
    /// Stop a live run of any process
    Cancel {
        #[arg(help = RUN_HELP)]
        run: String,
    },
    /// Draw where a run's time and money went
    Show {
        #[arg(help = RUN_HELP)]
        run: String,
        /// Write a page instead, where a click on a step opens its arguments and result
        #[arg(long, value_name = "FILE")]
        html: Option<PathBuf>,
        /// Draw every row, not only the first 200
        #[arg(long)]
        all: bool,
    },
    /// Show a run as it was shown live
    Replay(ReplayArgs),
    /// Remove runs
    Rm {
        #[arg(required = true, value_name = "RUN", help = RUN_HELP)]
        runs: Vec<String>,
    },
    /// Remove old runs
    #[command(group = ArgGroup::new("which").required(true).multiple(true))]
    Prune {
        /// Those that began longer ago than this, such as `30d` or `12h`
        #[arg(long, value_name = "AGE", group = "which", value_parser = humantime::parse_duration)]
        older_than: Option<Duration>,
        /// All but the newest N, which stay whatever their age
        #[arg(long, value_name = "N", group = "which")]
        keep: Option<usize>,
        /// Only list them
        #[arg(long)]
        dry_run: bool,
    },
}

#[derive(Args)]
pub(crate) struct ReplayArgs {
    #[arg(help = RUN_HELP)]
    pub(crate) run: String,
    /// Pace the events: 1 is as they happened, 10 is ten times as fast
    #[arg(long, value_name = "FACTOR", value_parser = above_zero)]
    pub(crate) speed: Option<f64>,
    /// Watch a run that is still going, to its end
    #[arg(short, long)]
    pub(crate) follow: bool,
    #[command(flatten)]
    pub(crate) output: OutputArgs,
}

#[derive(Args)]
pub(crate) struct ListArgs {
    /// As a JSON array
    #[arg(long)]
    pub(crate) json: bool,
    /// Only this many
    #[arg(short = 'n', long, value_name = "N")]
    pub(crate) limit: Option<usize>,
    /// Only those that wait for an approval
    #[arg(long)]
    pub(crate) waiting: bool,
    /// Only those of this entry agent
    #[arg(long, value_name = "NAME")]
    pub(crate) agent: Option<String>,
    /// Only those with this status
    #[arg(long, ignore_case = true, value_parser = PossibleValuesParser::new(STATUSES).try_map(status))]
    pub(crate) status: Option<Status>,
    /// Only those whose prompt has this text, in any letter case
    #[arg(long, value_name = "TEXT")]
    pub(crate) search: Option<String>,
}

fn status(name: String) -> serde_json::Result<Status> {
    serde_json::from_value(name.to_lowercase().into())
}

#[derive(Args)]
pub(crate) struct AnswerArgs {
    #[command(flatten)]
    pub(crate) resume: ResumeArgs,
    /// The calls to answer, such as `s3`. Not needed if only one waits
    #[arg(value_name = "CALL")]
    pub(crate) calls: Vec<String>,
    /// Answer all the calls that wait
    #[arg(long, conflicts_with = "calls")]
    pub(crate) all: bool,
    /// The model for every agent, if the run has stopped and is resumed here
    #[arg(short, long, value_name = "ID")]
    model: Option<String>,
    /// If the run is resumed here and needs another approval, wait for it
    #[arg(long, help_heading = "Approvals and limits")]
    wait_for_approval: bool,
    #[command(flatten)]
    output: OutputArgs,
    #[command(flatten)]
    settings: SettingsArgs,
}

impl AnswerArgs {
    /// The flags with which a stopped run is resumed.
    pub(crate) fn into_flags(self) -> RunFlags {
        let Self { model, wait_for_approval, output, settings, .. } = self;
        RunFlags {
            choice: Choice { model, ..Choice::default() },
            no_journal: false,
            wait_for_approval,
            input: InputArgs::default(),
            output,
            settings,
        }
    }
}
