//! The command line. The doc comments are its help.

mod settings;

use std::{
    path::{Path, PathBuf},
    time::Duration,
};

use clap::{ArgAction, ArgGroup, Args, CommandFactory, Parser, Subcommand, ValueEnum};
use llm_do_project::{Project, ProjectBuilder};
use llm_do_server::Server;

pub(crate) use self::settings::SettingsArgs;
use self::settings::above_zero;

const EXIT_CODES: &str = "Exit codes: 0 completed, 1 failed, 2 bad usage or project, 3 a limit was reached, \
    4 an approval could not be had, 130 interrupted, 141 stdout was closed, 143 terminated.";

const RUN_HELP: &str =
    "A run's id, the start of one, or `last` for the newest that was started in this folder";

/// Runs LLM agents written as plain files, and always shows what they are doing.
#[derive(Parser)]
#[command(name = "llm-do", version, after_help = EXIT_CODES)]
pub(crate) struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
pub(crate) enum Command {
    /// Run a project or an agent
    #[command(after_help = EXIT_CODES)]
    Run {
        /// A project's folder, its project.json, or one .agent file
        path: PathBuf,
        #[command(flatten)]
        flags: Box<RunFlags>,
    },
    /// Go on from where a stored run stopped or, with a prompt, continue its conversation
    #[command(after_help = EXIT_CODES)]
    Resume {
        #[arg(help = RUN_HELP)]
        run: String,
        /// Keep none of the earlier run's flags for approvals and limits
        #[arg(long)]
        reset_flags: bool,
        #[command(flatten)]
        flags: Box<RunFlags>,
    },
    /// List, show, replay and remove stored runs
    Runs {
        #[command(subcommand)]
        command: RunsCommand,
    },
    /// Serve a project's agents as an OpenAI-compatible API
    Serve(Box<ServeArgs>),
    /// Report every fault in a project, without calling a model
    Check {
        /// A project's folder, its project.json, or one .agent file
        path: PathBuf,
        #[command(flatten)]
        choice: Choice,
    },
    /// Write a small project that runs
    Init {
        /// Where to write it
        #[arg(default_value = ".")]
        folder: PathBuf,
    },
    /// Print a JSON Schema
    Schema { name: SchemaName },
    /// Print completions for a shell
    Completions { shell: clap_complete::Shell },
    /// Print the manual page
    Man,
}

#[derive(Args)]
pub(crate) struct ServeArgs {
    /// A project's folder, its project.json, or one .agent file
    pub(crate) path: PathBuf,
    /// The address to listen on. Any but a loopback address needs LLM_DO_SERVE_KEY
    #[arg(long, default_value = "127.0.0.1")]
    pub(crate) host: String,
    /// The port; 0 takes any that is free
    #[arg(long, default_value_t = 8080)]
    pub(crate) port: u16,
    /// Runs under way at once; a request past it gets a 429
    #[arg(long, value_name = "N", default_value_t = Server::DEFAULT_MAX_RUNS)]
    pub(crate) max_runs: usize,
    /// How long runs get to finish after SIGTERM or Ctrl-C
    #[arg(long, value_name = "SECONDS", default_value_t = Server::DEFAULT_DRAIN_TIME.as_secs())]
    pub(crate) drain_timeout: u64,
    /// Store no responses
    #[arg(long)]
    pub(crate) no_journal: bool,
    #[command(flatten)]
    pub(crate) choice: Choice,
    #[command(flatten)]
    pub(crate) settings: SettingsArgs,
}

#[derive(Clone, Copy, ValueEnum)]
pub(crate) enum SchemaName {
    /// A line of `--display json`
    Events,
    /// The frontmatter of an .agent file
    Agent,
    /// project.json
    Project,
    /// The file of a `script:` model
    Script,
}

#[derive(Subcommand)]
pub(crate) enum RunsCommand {
    /// List the runs, newest first
    List {
        /// As a JSON array
        #[arg(long)]
        json: bool,
        /// Only this many
        #[arg(short = 'n', long, value_name = "N")]
        limit: Option<usize>,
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
pub(crate) struct Choice {
    /// The model for every agent, as provider:name
    #[arg(short, long, value_name = "ID")]
    pub(crate) model: Option<String>,
    /// Begin with this agent
    #[arg(long, value_name = "NAME")]
    pub(crate) agent: Option<String>,
}

impl Choice {
    pub(crate) fn project(&self, path: &Path) -> ProjectBuilder {
        let builder = self.model.iter().fold(Project::builder(path), ProjectBuilder::model);
        self.agent.iter().fold(builder, ProjectBuilder::agent)
    }
}

#[derive(Args)]
pub(crate) struct RunFlags {
    #[command(flatten)]
    pub(crate) choice: Choice,
    /// Do not store the run
    #[arg(long)]
    pub(crate) no_journal: bool,
    #[command(flatten)]
    pub(crate) input: InputArgs,
    #[command(flatten)]
    pub(crate) output: OutputArgs,
    #[command(flatten)]
    pub(crate) settings: SettingsArgs,
}

impl RunFlags {
    pub(crate) fn project(&self, path: &Path) -> ProjectBuilder {
        let settings = self.settings.clone();
        self.choice.project(path).settings(move |run| settings.apply(run))
    }
}

#[derive(Args)]
pub(crate) struct InputArgs {
    /// What to ask. Text piped on stdin is added to it
    pub(crate) prompt: Option<String>,
    /// The whole input, as a JSON object
    #[arg(long, value_name = "JSON", conflicts_with = "prompt", help_heading = "Input")]
    pub(crate) input_json: Option<String>,
    /// Attach a text file, an image or a PDF; `-` is stdin. May be repeated
    #[arg(short, long, value_name = "FILE", help_heading = "Input")]
    pub(crate) attach: Vec<String>,
    /// Take no input from stdin
    #[arg(long, help_heading = "Input")]
    pub(crate) no_stdin: bool,
    /// Talk with the agent, turn by turn
    #[arg(long, conflicts_with_all = ["control", "no_stdin"], help_heading = "Input")]
    pub(crate) chat: bool,
    /// Take answers to approvals, and `run.cancel`, as JSON-RPC lines
    #[arg(long, value_enum, value_name = "FROM", help_heading = "Approvals and limits")]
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
    /// Plain, silent without -v, and never asking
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
    /// A CI system may lend its jobs a terminal, but nobody sits at it.
    pub(crate) fn nobody_is_asked(&self) -> bool {
        self.headless || crate::display::in_ci()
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
    /// One JSON event a line on stdout
    Json,
}

/// Parses the command line, where `run` may be left out.
pub(crate) fn parse() -> Command {
    let mut words: Vec<_> = std::env::args_os().collect();
    if words.get(1).is_some_and(|first| implies_run(&first.to_string_lossy())) {
        words.insert(1, "run".into());
    }
    Cli::parse_from(words).command
}

/// A bare word that is no file is left to clap, which suggests the command that it is a slip for.
fn implies_run(first: &str) -> bool {
    let is_own = ["run", "help", "-h", "--help", "-V", "--version"].contains(&first)
        || Cli::command().find_subcommand(first).is_some();
    !is_own
        && (first.starts_with('-') || first.contains(['.', '/', '\\']) || Path::new(first).exists())
}
