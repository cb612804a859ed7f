//! The command line. The doc comments are its help.

mod clash;
mod models;
mod run;
mod runs;
mod settings;

use std::path::{Path, PathBuf};

use clap::{Args, CommandFactory, Parser, Subcommand, ValueEnum};
use llm_do_server::Server;

use self::settings::SettingsArgs;
pub(crate) use self::{
    models::{ModelsArgs, ModelsCommand},
    run::{Choice, Control, DisplayChoice, InputArgs, OutputArgs, ResumeArgs, RunFlags, in_ci},
    runs::{AnswerArgs, ListArgs, ReplayArgs, RunsCommand},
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
    Run {
        /// A project's folder, its project.json, or one .agent file
        path: PathBuf,
        #[command(flatten)]
        flags: Box<RunFlags>,
    },
    /// Go on from where a stored run stopped or, with a prompt, continue its conversation
    #[command(after_help = EXIT_CODES)]
    Resume {
        #[command(flatten)]
        args: ResumeArgs,
        #[command(flatten)]
        flags: Box<RunFlags>,
    },
    /// List, show, answer, cancel and remove stored runs
    Runs {
        #[command(subcommand)]
        command: RunsCommand,
    },
    /// Serve a project's agents as an OpenAI-compatible API
    Serve(Box<ServeArgs>),
    /// List providers and their models, or test a model
    Models(ModelsArgs),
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
    /// The user's config.json
    Config,
    /// The file of a `script:` model
    Script,
}

/// Parses the command line, where `run` may be left out.
pub(crate) fn parse() -> Command {
    let mut words: Vec<_> = std::env::args_os().collect();
    if words.get(1).is_some_and(|first| implies_run(&first.to_string_lossy()))
        || clash::means_the_project(&words)
    {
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
