//! The command line. The doc comments are its help.

use std::{
    ffi::OsString,
    path::{Path, PathBuf},
};

use clap::{ArgAction, Args, CommandFactory, Parser, Subcommand, ValueEnum, value_parser};
use llm_do_project::{
    Project, ProjectBuilder,
    events::{ApprovalMode, Rule, RunSettings},
};

const EXIT_CODES: &str = "Exit codes: 0 completed, 1 failed, 2 bad usage or project, 3 a limit was reached, \
    4 an approval could not be had, 130 interrupted, 141 stdout was closed, 143 terminated.";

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
    Run(Box<RunArgs>),
    /// Report every fault in a project, without calling a model
    Check(Target),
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
    #[command(hide = true)]
    Resume(Unbuilt),
    #[command(hide = true)]
    Runs(Unbuilt),
    #[command(hide = true)]
    Serve(Unbuilt),
}

#[derive(Args)]
pub(crate) struct Unbuilt {
    #[arg(trailing_var_arg = true, allow_hyphen_values = true)]
    _rest: Vec<OsString>,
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

#[derive(Args)]
pub(crate) struct Target {
    /// A project's folder, its project.json, or one .agent file
    pub(crate) path: PathBuf,
    /// The model for every agent, as provider:name
    #[arg(short, long, value_name = "ID")]
    model: Option<String>,
    /// Begin with this agent
    #[arg(long, value_name = "NAME")]
    agent: Option<String>,
}

impl Target {
    pub(crate) fn project(&self) -> ProjectBuilder {
        let builder = self.model.iter().fold(Project::builder(&self.path), ProjectBuilder::model);
        self.agent.iter().fold(builder, ProjectBuilder::agent)
    }
}

#[derive(Args)]
pub(crate) struct RunArgs {
    #[command(flatten)]
    pub(crate) target: Target,
    #[command(flatten)]
    pub(crate) input: InputArgs,
    #[command(flatten)]
    pub(crate) output: OutputArgs,
    #[command(flatten)]
    pub(crate) settings: SettingsArgs,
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
    #[arg(long, hide = true, num_args = 0, default_missing_value = "", value_parser = unbuilt)]
    chat: Option<String>,
    /// Take answers to approvals, and `run.cancel`, as JSON-RPC lines
    #[arg(long, value_enum, value_name = "FROM", help_heading = "Approvals and limits")]
    pub(crate) control: Option<Control>,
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
    /// This version keeps no journal in any case.
    #[arg(long, hide = true)]
    no_journal: bool,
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

#[derive(Args, Clone)]
#[command(next_help_heading = "Approvals and limits")]
pub(crate) struct SettingsArgs {
    /// Run every call without asking
    #[arg(long, conflicts_with = "reject_all")]
    approve_all: bool,
    /// Refuse every call that needs approval
    #[arg(long)]
    reject_all: bool,
    /// Model turns in one agent call [default: 100]
    #[arg(long, value_name = "N", value_parser = value_parser!(u32).range(1..))]
    max_turns: Option<u32>,
    /// Further attempts at a model request that fails [default: 4]
    #[arg(long, value_name = "N")]
    max_retries: Option<u32>,
    /// Run matching calls without asking, as in 'shell(git diff *)'. May be repeated
    #[arg(long, value_name = "RULE")]
    allow: Vec<Rule>,
    /// Refuse matching calls, whatever else holds. May be repeated
    #[arg(long, value_name = "RULE")]
    deny: Vec<Rule>,
    /// Agents inside one another, the entry agent being the first [default: 5]
    #[arg(long, value_name = "N", value_parser = value_parser!(u32).range(1..))]
    max_depth: Option<u32>,
    /// Repeats of one call with the same result; 0 is off [default: 5]
    #[arg(long, value_name = "N")]
    max_repeats: Option<u32>,
    /// Tokens read and written by all agents
    #[arg(long, value_name = "N", value_parser = value_parser!(u64).range(1..))]
    max_tokens: Option<u64>,
    /// The time for the whole run
    #[arg(long, value_name = "SECONDS", value_parser = milliseconds)]
    timeout: Option<u64>,
    /// Model requests under way at once [default: 32]
    #[arg(long, value_name = "N", value_parser = value_parser!(u32).range(1..))]
    max_concurrency: Option<u32>,
    /// The price of all requests, in US dollars
    #[arg(long, value_name = "USD", value_parser = above_zero)]
    max_cost: Option<f64>,
}

impl SettingsArgs {
    pub(crate) fn apply(&self, settings: &mut RunSettings) {
        if self.approve_all {
            settings.approval_mode = ApprovalMode::ApproveAll;
        } else if self.reject_all {
            settings.approval_mode = ApprovalMode::RejectAll;
        }
        settings.allow.extend_from_slice(&self.allow);
        settings.deny.extend_from_slice(&self.deny);
        let limits = &mut settings.limits;
        limits.max_depth = self.max_depth.unwrap_or(limits.max_depth);
        limits.max_repeats = self.max_repeats.unwrap_or(limits.max_repeats);
        limits.max_tokens = self.max_tokens.or(limits.max_tokens);
        limits.max_cost_usd = self.max_cost.or(limits.max_cost_usd);
        limits.timeout_ms = self.timeout.or(limits.timeout_ms);
        limits.max_concurrency = self.max_concurrency.unwrap_or(limits.max_concurrency);
        limits.max_turns = self.max_turns.unwrap_or(limits.max_turns);
        limits.max_retries = self.max_retries.unwrap_or(limits.max_retries);
    }
}

fn above_zero(text: &str) -> Result<f64, &'static str> {
    text.parse().ok().filter(|&number| number > 0.0).ok_or("it must be a number above 0")
}

fn milliseconds(seconds: &str) -> Result<u64, &'static str> {
    Ok((above_zero(seconds)? * 1000.0).ceil() as u64)
}

fn unbuilt(_: &str) -> Result<String, &'static str> {
    Err("this flag is not supported by this version of llm-do")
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
