//! The flags of a run.

use std::path::PathBuf;

use clap::{ArgAction, Args, ValueEnum};
use llm_do_host::{Overrides, ProjectChoice};
use llm_do_project::runtime::environment::variable;

use super::{fleet::FleetFlags, settings::SettingsArgs};

pub(super) const RUN_HELP: &str =
    "A run's id, the start of one, or `last` for the newest that was started in this folder";

/// Which stored run to resume or continue.
#[derive(Args, Clone)]
pub(crate) struct ResumeArgs {
    #[arg(help = RUN_HELP)]
    pub(crate) run: String,
    /// Do not inherit the earlier run's flags for approvals and limits
    #[arg(long)]
    pub(crate) reset_flags: bool,
    /// Do not ask before code runs again from its start, though it may repeat an effect
    #[arg(long)]
    pub(crate) repeat_effects: bool,
    /// Where the project is now, if it has moved since that run
    #[arg(long, value_name = "PATH")]
    pub(crate) project: Option<PathBuf>,
}

#[derive(Args, Clone, Default)]
pub(crate) struct Choice {
    /// The model for every agent, as provider:name or an alias
    #[arg(short, long, value_name = "ID")]
    pub(crate) model: Option<String>,
    #[command(flatten)]
    pub(crate) rest: OtherChoices,
}

#[derive(Args, Clone, Default)]
pub(crate) struct OtherChoices {
    /// A model to switch to when an agent's own is unavailable. May be repeated
    #[arg(long, value_name = "ID")]
    pub(crate) fallback_model: Vec<String>,
    /// Read environment variables from a dotenv file; those already set win. May be repeated
    #[arg(long, value_name = "FILE")]
    pub(crate) env_file: Vec<PathBuf>,
    /// The entry agent, which gets the input
    #[arg(long, value_name = "NAME")]
    pub(crate) agent: Option<String>,
}

impl Choice {
    pub(crate) fn to_project_choice(&self) -> ProjectChoice {
        ProjectChoice {
            model: self.model.clone(),
            fallback_models: self.rest.fallback_model.clone(),
            env_files: self.rest.env_file.clone(),
            agent: self.rest.agent.clone(),
        }
    }
}

#[derive(Args)]
pub(crate) struct RunFlags {
    #[command(flatten)]
    pub(crate) choice: Choice,
    /// Do not store the run
    #[arg(long)]
    pub(crate) no_journal: bool,
    /// If there is nobody to ask for an approval, wait until `llm-do runs approve` or `runs deny`
    /// answers
    #[arg(long, conflicts_with = "no_journal", help_heading = "Approvals and limits")]
    pub(crate) wait_for_approval: bool,
    #[command(flatten)]
    pub(crate) fleet: FleetFlags,
    #[command(flatten)]
    pub(crate) input: InputArgs,
    #[command(flatten)]
    pub(crate) output: OutputArgs,
    #[command(flatten)]
    pub(crate) settings: SettingsArgs,
}

impl RunFlags {
    /// Whether any flag is given that bears on what runs, and not only on how it is shown.
    pub(crate) fn changes_the_work(&self) -> bool {
        self.settings.to_overrides() != Overrides::default()
            || self.choice.to_project_choice() != ProjectChoice::default()
            || self.input.is_given()
            || self.input.chat
            || self.input.control.is_some()
            || self.no_journal
            || self.fleet.detach
    }

    /// Whether a call waits for an answer from elsewhere, when this process has nobody to ask.
    pub(crate) fn waits_for_approval(&self) -> bool {
        self.wait_for_approval || self.output.display == DisplayChoice::Web
    }
}

#[derive(Args, Default)]
pub(crate) struct InputArgs {
    /// What to ask. Text piped on stdin is added to it
    pub(crate) prompt: Option<String>,
    /// The whole input, as a JSON object
    #[arg(long, value_name = "JSON", conflicts_with = "prompt", help_heading = "Input")]
    pub(crate) input_json: Option<String>,
    /// Attach a text file, an image or a PDF; `-` is stdin. May be repeated
    #[arg(short, long, value_name = "FILE", help_heading = "Input")]
    pub(crate) attach: Vec<String>,
    /// Do not read input from stdin
    #[arg(long, help_heading = "Input")]
    pub(crate) no_stdin: bool,
    /// Talk with the agent, turn by turn
    #[arg(long, conflicts_with_all = ["control", "no_stdin", "fleet"], help_heading = "Input")]
    pub(crate) chat: bool,
    /// Read answers to approvals, `run.steer` and `run.cancel` as JSON-RPC lines
    #[arg(
        long,
        value_enum,
        value_name = "FROM",
        conflicts_with = "fleet",
        help_heading = "Approvals and limits"
    )]
    pub(crate) control: Option<Control>,
}

impl InputArgs {
    pub(crate) fn is_given(&self) -> bool {
        self.prompt.is_some() || self.input_json.is_some() || !self.attach.is_empty()
    }
}

#[derive(Clone, Copy, ValueEnum)]
pub(crate) enum Control {
    Stdin,
}

#[derive(Args)]
#[command(next_help_heading = "Output")]
pub(crate) struct OutputArgs {
    /// How to show the run
    #[arg(long, value_enum, default_value_t = DisplayChoice::Auto)]
    pub(crate) display: DisplayChoice,
    /// Hide progress
    #[arg(short, long, conflicts_with = "verbose")]
    pub(crate) quiet: bool,
    /// -v adds arguments and results, -vv streams text in plain too, -vvv logs the model requests
    #[arg(short, long, action = ArgAction::Count)]
    pub(crate) verbose: u8,
    /// Use the plain display, print no progress without -v, and never ask for approval
    #[arg(long, conflicts_with_all = ["display", "tui"])]
    pub(crate) headless: bool,
    /// The same as --display rich
    #[arg(long, conflicts_with = "display")]
    pub(crate) tui: bool,
    /// Log what llm-do itself is doing
    #[arg(long)]
    pub(crate) debug: bool,
}

impl OutputArgs {
    /// Whether any of these flags is given.
    pub(crate) fn is_given(&self) -> bool {
        let Self { display, quiet, verbose, headless, tui, debug } = *self;
        display != DisplayChoice::Auto || quiet || verbose > 0 || headless || tui || debug
    }

    /// Whether approvals must not be asked for. That includes CI, where a job may have a terminal
    /// that nobody watches.
    pub(crate) fn nobody_is_asked(&self) -> bool {
        self.headless || in_ci()
    }
}

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
pub(crate) enum DisplayChoice {
    /// Rich on a terminal, else plain
    Auto,
    /// Appended lines on stderr, and the answer on stdout
    Plain,
    /// A live view on stderr, and the answer on stdout
    Rich,
    /// JSON events on stdout, one on each line
    Json,
    /// A page in the browser, and the answer on stdout
    Web,
}

pub(crate) fn in_ci() -> bool {
    variable("CI").is_some_and(|value| value != "false" && value != "0")
}
