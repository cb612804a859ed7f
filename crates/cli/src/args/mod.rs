//! The command line. The doc comments are its help.

mod eval;
mod fleet;
mod many;
mod mcp;
mod models;
mod rerun;
mod run;
mod runs;
mod settings;

use std::path::{Path, PathBuf};

use clap::{Args, CommandFactory, Parser, Subcommand, ValueEnum, error::ErrorKind};
use llm_do_server::Server;

use self::settings::SettingsArgs;
pub(crate) use self::{
    eval::EvalArgs,
    fleet::{FleetFlags, WorkerArgs},
    many::{BatchArgs, ManyFlags},
    mcp::{McpCommand, McpProjectArgs, McpServeArgs},
    models::{ModelsArgs, ModelsCommand},
    rerun::RerunArgs,
    run::{Choice, Control, DisplayChoice, InputArgs, OutputArgs, ResumeArgs, RunFlags, in_ci},
    runs::{AnswerArgs, ListArgs, ReplayArgs, RequestsArgs, RunsCommand},
};

const EXIT_CODES: &str = "Exit codes: 0 completed, 1 failed, 2 bad usage or project, 3 a limit was reached, \
    4 a call needed an approval that nobody could give, 130 interrupted, 141 stdout was closed, 143 terminated.";

const BATCH_NOTES: &str = "Run the same command to resume after a crash, or to bring the output up to date after the \
    data or the project has changed. --max-cost and --max-tokens are for all rows together.\n\nExit codes: 0 every row completed, 1 a row failed, 2 bad usage, data or output, \
    3 the budget is used up, 4 a row waits for an approval, or for --repeat-effects.";

const EVAL_NOTES: &str = "--max-cost and --max-tokens are for all cases together.\n\nExit codes: 0 all passed, \
    1 a case had an error, 2 bad usage or eval file, 3 the budget is used up, 5 a case failed.";

const WITHOUT_A_FILE: &str = "To work on the code in the current folder, with no file of your own: \
    `llm-do --chat`, or `llm-do -p PROMPT`.";

/// Runs LLM agents written as plain files, and always shows what they are doing.
#[derive(Parser)]
#[command(name = "llm-do", version, after_help = format!("{WITHOUT_A_FILE}\n\n{EXIT_CODES}"))]
pub(crate) struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
pub(crate) enum Command {
    /// Run a project or an agent
    #[command(after_help = EXIT_CODES)]
    Run {
        /// A project's folder, its project.json, or one agent's file. Without one, -p and --chat run a built-in
        /// agent on the code in the current folder
        #[arg(required_unless_present_any = ["chat", "task", "acp"])]
        path: Option<PathBuf>,
        /// Give this task to the built-in agent, which works in the current folder. Text piped on
        /// stdin is added to it
        #[arg(short = 'p', long = "prompt", value_name = "PROMPT", conflicts_with_all = ["prompt", "input_json"])]
        task: Option<Option<String>>,
        /// Talk to an editor on stdin and stdout, by the Agent Client Protocol. Without a PATH it is the built-in agent
        #[arg(long, conflicts_with_all = ["task", "chat", "prompt", "input_json", "attach", "control", "no_journal", "wait_for_approval", "fleet"])]
        acp: bool,
        #[command(flatten)]
        flags: Box<RunFlags>,
    },
    /// Resume an unfinished run or, with a prompt, continue its conversation
    #[command(after_help = EXIT_CODES)]
    Resume {
        #[command(flatten)]
        args: ResumeArgs,
        #[command(flatten)]
        flags: Box<RunFlags>,
    },
    /// Answer a run's input again with the project as it is now, and reuse what has not changed
    #[command(after_help = EXIT_CODES, mut_arg("chat", |chat| chat.hide(true).conflicts_with("run")))]
    Rerun {
        #[command(flatten)]
        args: Box<RerunArgs>,
        #[command(flatten, next_help_heading = None::<&str>)]
        flags: Box<RunFlags>,
    },
    /// Run an agent over each row of a data set
    #[command(after_help = BATCH_NOTES)]
    Batch(Box<BatchArgs>),
    /// Test an agent on cases, and compare it with an earlier eval
    #[command(after_help = EVAL_NOTES)]
    Eval(Box<EvalArgs>),
    /// List, show, answer, undo, export, cancel and remove stored runs
    Runs {
        #[command(subcommand)]
        command: RunsCommand,
    },
    /// Watch, approve, chat and compare in a browser
    Ui(Box<UiArgs>),
    /// Serve a project's agents as an OpenAI-compatible API
    Serve(Box<ServeArgs>),
    /// Run agents for the program that has started it, by JSON-RPC on stdin and stdout
    Rpc,
    /// Run a project's tasks from a Temporal task queue, as one worker of a fleet
    Worker(WorkerArgs),
    /// List providers and their models, or test a model
    Models(ModelsArgs),
    /// Serve agents as MCP tools, list MCP servers, and log in to hosted ones
    Mcp {
        #[command(subcommand)]
        command: McpCommand,
    },
    /// Report every fault in a project, without calling a model
    Check {
        /// A project's folder, its project.json, or one agent's file
        path: PathBuf,
        #[command(flatten)]
        choice: Choice,
    },
    /// Create a small project that is ready to run
    Init {
        /// The folder to create it in
        #[arg(default_value = ".")]
        folder: PathBuf,
        /// The kind of project
        #[arg(long, value_enum, default_value_t = Template::Notes)]
        template: Template,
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
    /// A project's folder, its project.json, or one agent's file
    pub(crate) path: PathBuf,
    /// The address to listen on. Any but a loopback address needs LLM_DO_SERVE_KEY
    #[arg(long, default_value = "127.0.0.1")]
    pub(crate) host: String,
    /// The port; 0 picks a free one
    #[arg(long, default_value_t = 8080)]
    pub(crate) port: u16,
    /// The most runs at once; further requests get a 429
    #[arg(long, value_name = "N", default_value_t = Server::DEFAULT_MAX_RUNS)]
    pub(crate) max_runs: usize,
    /// How long runs get to finish after SIGTERM or Ctrl-C
    #[arg(long, value_name = "SECONDS", default_value_t = Server::DEFAULT_DRAIN_TIME.as_secs())]
    pub(crate) drain_timeout: u64,
    /// Accept requests from this web origin, such as https://notes.example. Needs LLM_DO_SERVE_KEY.
    /// May be repeated
    #[arg(long, value_name = "ORIGIN", value_parser = origin)]
    pub(crate) allow_origin: Vec<String>,
    /// Follow Open Responses where it conflicts with OpenAI's API
    #[arg(long)]
    pub(crate) strict_open_responses: bool,
    /// Store no responses
    #[arg(long)]
    pub(crate) no_journal: bool,
    #[command(flatten)]
    pub(crate) choice: Choice,
    #[command(flatten)]
    pub(crate) settings: SettingsArgs,
}

#[derive(Args)]
pub(crate) struct UiArgs {
    /// A project's folder, its project.json, or one agent's file. With it, you can chat with its agents
    pub(crate) path: Option<PathBuf>,
    /// The port on 127.0.0.1; 0 picks a free one [default: 7420, or a free one if that is taken]
    #[arg(long)]
    pub(crate) port: Option<u16>,
    /// Print the address, and do not open a browser
    #[arg(long)]
    pub(crate) no_open: bool,
    #[command(flatten)]
    pub(crate) choice: Choice,
    #[command(flatten)]
    pub(crate) settings: SettingsArgs,
}

#[derive(Clone, Copy, ValueEnum)]
pub(crate) enum Template {
    /// An agent that answers from the files in its folder
    Notes,
    /// The built-in agent of -p and --chat
    Coder,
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
    /// An eval file
    Eval,
    /// The messages of `llm-do rpc`
    Rpc,
}

fn origin(text: &str) -> Result<String, &'static str> {
    let host = text.split_once("://").map(|(_, host)| host.trim_end_matches('/'));
    if host.is_some_and(|host| !host.is_empty() && !host.contains(['/', '*', ' '])) {
        Ok(text.into())
    } else {
        Err("write one scheme and host, such as https://notes.example or http://localhost:3000")
    }
}

/// Parses the command line, where `run` may be left out.
pub(crate) fn parse(mut words: Vec<std::ffi::OsString>) -> Command {
    if words.get(1).is_some_and(|first| first == "chat") && !Path::new("chat/project.json").exists()
    {
        let hint = "there is no command `chat`; to chat in this folder, run `llm-do --chat`, or with a project, `llm-do PATH --chat`";
        Cli::command().error(ErrorKind::InvalidSubcommand, hint).exit();
    }
    if words.get(1).is_some_and(|first| implies_run(&first.to_string_lossy())) {
        words.insert(1, "run".into());
    }
    let command = Cli::parse_from(words).command;
    if let Some(why) = why_not_on_the_web(&command) {
        Cli::command().error(ErrorKind::ArgumentConflict, why).exit();
    }
    command
}

fn why_not_on_the_web(command: &Command) -> Option<&'static str> {
    const ONE_RUN: &str =
        "--display web shows one new run; `llm-do ui` shows all runs, batches and evals";
    let (output, why) = match command {
        Command::Run { flags, .. } | Command::Resume { flags, .. } if flags.input.chat => {
            (&flags.output, "to chat in a browser, run `llm-do ui PATH`")
        }
        Command::Run { flags, .. }
        | Command::Resume { flags, .. }
        | Command::Rerun { flags, .. }
            if flags.no_journal =>
        {
            (&flags.output, "--display web reads the run's journal, so leave out --no-journal")
        }
        Command::Run { flags, .. }
        | Command::Resume { flags, .. }
        | Command::Rerun { flags, .. }
            if flags.fleet.fleet =>
        {
            (&flags.output, "`llm-do ui` shows the runs of a fleet")
        }
        Command::Batch(args) => (&args.flags.output, ONE_RUN),
        Command::Eval(args) => (&args.flags.output, ONE_RUN),
        Command::Runs { command: RunsCommand::Replay(args) } => (&args.output, ONE_RUN),
        _ => return None,
    };
    (output.display == DisplayChoice::Web).then_some(why)
}

/// Whether `first` starts a run. A bare word that is not a file is left to clap, which suggests the
/// command that may be meant.
fn implies_run(first: &str) -> bool {
    let is_own = ["run", "help", "-h", "--help", "-V", "--version"].contains(&first)
        || Cli::command().find_subcommand(first).is_some();
    !is_own
        && (first.starts_with('-') || first.contains(['.', '/', '\\']) || Path::new(first).exists())
}
