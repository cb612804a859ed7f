//! `llm-do runs`.

use std::{path::PathBuf, time::Duration};

use clap::{
    ArgGroup, Args, Subcommand,
    builder::{PossibleValuesParser, TypedValueParser},
};
use llm_do_project::{journal::Status, runtime::exact_json};

use super::{
    run::{Choice, InputArgs, OutputArgs, RUN_HELP, ResumeArgs, RunFlags},
    settings::{SettingsArgs, above_zero},
};

const STATUSES: [&str; 6] = ["running", "completed", "error", "cancelled", "paused", "interrupted"];

#[derive(Subcommand)]
pub(crate) enum RunsCommand {
    /// List the runs, newest first
    List(ListArgs),
    /// Approve a call that is waiting. A run that has stopped is resumed in this process
    Approve {
        /// The values for a tool's question, as in '{"branch": "main"}'
        #[arg(long, value_name = "JSON", value_parser = json_object)]
        answer: Option<serde_json::Map<String, serde_json::Value>>,
        #[command(flatten)]
        args: Box<AnswerArgs>,
    },
    /// Deny a call that is waiting. A run that has stopped is resumed in this process
    Deny {
        /// The reason, which the model is told
        #[arg(long, value_name = "TEXT")]
        reason: Option<String>,
        #[command(flatten)]
        args: Box<AnswerArgs>,
    },
    /// Cancel a task for good, whether it runs, waits, is queued or has stopped
    Cancel {
        #[arg(help = RUN_HELP)]
        run: String,
    },
    /// Show where a run's time and money went
    Show {
        #[arg(help = RUN_HELP)]
        run: String,
        /// Write an HTML page instead, where a click on a step shows its arguments and result
        #[arg(long, value_name = "FILE")]
        html: Option<PathBuf>,
        /// Draw every row, not only the first 200
        #[arg(long)]
        all: bool,
    },
    /// List a task's model requests, or show what one of them was sent
    Requests(RequestsArgs),
    /// Show a run as it was shown live
    Replay(ReplayArgs),
    /// Show what a run changed in its working folder, as a patch
    Diff {
        #[arg(help = RUN_HELP)]
        run: String,
        /// Only list the files
        #[arg(long)]
        name_only: bool,
    },
    /// Undo what a run changed in its working folder. A file that has changed since is left alone
    Undo {
        #[arg(help = RUN_HELP)]
        run: String,
        /// Also undo what something else may have changed during its calls, and remove every file that it made
        #[arg(long)]
        all: bool,
    },
    /// Reapply the changes that an undo took back
    Redo {
        #[arg(help = RUN_HELP)]
        run: String,
        /// Take back an `undo --all`
        #[arg(long)]
        all: bool,
    },
    /// Remove runs
    Rm {
        #[arg(required = true, value_name = "RUN", help = RUN_HELP)]
        runs: Vec<String>,
    },
    /// Turn a run into a script, an eval case or a trace
    #[command(group = ArgGroup::new("what").required(true).multiple(true))]
    Export {
        #[arg(help = RUN_HELP)]
        run: String,
        /// Write a `script:` model that replays the replies of all its agents
        #[arg(long, value_name = "FILE", group = "what")]
        script: Option<PathBuf>,
        /// Add the run to this eval file, as a case
        #[arg(long, value_name = "FILE", group = "what")]
        case: Option<PathBuf>,
        /// Send the run as a trace, to OTEL_EXPORTER_OTLP_ENDPOINT
        #[arg(long, group = "what")]
        otlp: bool,
    },
    /// Remove old runs and evals, apart from what unfinished work needs
    #[command(group = ArgGroup::new("which").required(true).multiple(true))]
    Prune {
        /// Remove the runs that began longer ago than this, such as `30d` or `12h`
        #[arg(long, value_name = "AGE", group = "which", value_parser = humantime::parse_duration)]
        older_than: Option<Duration>,
        /// Keep the newest N runs, whatever their age
        #[arg(long, value_name = "N", group = "which")]
        keep: Option<usize>,
        /// List what would be removed, and remove nothing
        #[arg(long)]
        dry_run: bool,
    },
}

#[derive(Args)]
pub(crate) struct RequestsArgs {
    #[arg(help = RUN_HELP)]
    pub(crate) run: String,
    /// The request to show, by its number in the list
    pub(crate) number: Option<usize>,
    /// Print JSON
    #[arg(long)]
    pub(crate) json: bool,
    /// Print the request's body as it was sent to the provider
    #[arg(long, requires = "number", conflicts_with = "json")]
    pub(crate) wire: bool,
}

#[derive(Args)]
pub(crate) struct ReplayArgs {
    #[arg(help = RUN_HELP)]
    pub(crate) run: String,
    /// Pace the events: 1 is as they happened, 10 is ten times as fast
    #[arg(long, value_name = "FACTOR", value_parser = above_zero)]
    pub(crate) speed: Option<f64>,
    /// If the run is still going, follow it to its end
    #[arg(short, long)]
    pub(crate) follow: bool,
    #[command(flatten)]
    pub(crate) output: OutputArgs,
}

#[derive(Args)]
pub(crate) struct ListArgs {
    /// Print a JSON array
    #[arg(long)]
    pub(crate) json: bool,
    /// List at most this many runs
    #[arg(short = 'n', long, value_name = "N")]
    pub(crate) limit: Option<usize>,
    /// List only the runs that wait for an approval
    #[arg(long)]
    pub(crate) waiting: bool,
    /// List only the runs of this entry agent
    #[arg(long, value_name = "NAME")]
    pub(crate) agent: Option<String>,
    /// List only the runs with this status
    #[arg(long, ignore_case = true, value_parser = PossibleValuesParser::new(STATUSES).try_map(status))]
    pub(crate) status: Option<Status>,
    /// List only the runs whose prompt contains this text, in any letter case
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
    pub(crate) settings: SettingsArgs,
}

impl AnswerArgs {
    /// The flags with which a stopped run is resumed.
    pub(crate) fn into_flags(self) -> RunFlags {
        let Self { model, wait_for_approval, output, settings, .. } = self;
        RunFlags {
            choice: Choice { model, ..Choice::default() },
            no_journal: false,
            wait_for_approval,
            fleet: Default::default(),
            input: InputArgs::default(),
            output,
            settings,
        }
    }
}

fn json_object(text: &str) -> Result<serde_json::Map<String, serde_json::Value>, &'static str> {
    exact_json::from_str(text)
        .map_err(|_| r#"it must be a JSON object, such as '{"branch": "main"}'"#)
}
