//! The `llm-do` command: flags, signals and wiring. What a run does is decided in the other crates.

mod acp;
mod approvers;
mod args;
mod batch;
mod batch_plan;
mod browser;
mod chat;
mod chat_command;
mod commands;
mod confirm;
mod detached;
mod display;
mod error;
mod eval;
mod exit;
#[cfg_attr(not(feature = "fleet"), path = "fleet/absent.rs")]
mod fleet;
mod input;
mod log;
mod logging;
mod man;
mod many;
mod mcp;
mod models;
mod output;
mod project;
mod rerun;
mod rpc;
mod run;
mod runs;
mod serve;
mod signals;
mod stall;
mod start;
mod stdin;
mod steering;
mod store;
mod telemetry;
mod ui;

use std::process::ExitCode;

use llm_do_batch::DetachedJob;

use self::{
    args::{Command, RunFlags},
    exit::Exit,
    start::Start,
};

fn main() -> ExitCode {
    llm_do_project::run_engine_if_asked();
    let exit = execute(args::parse(std::env::args_os().collect()));
    telemetry::finish();
    ExitCode::from(exit as u8)
}

fn execute(command: Command) -> Exit {
    match command {
        Command::Run { path, acp: true, flags, .. } => acp::acp(path, *flags),
        Command::Run { path, task, mut flags, .. } => {
            match Start::choose(path, task, &mut flags.input) {
                Ok(start) => run_or_chat(start, *flags),
                Err(error) => output::fail(Exit::Usage, &error.to_string()),
            }
        }
        Command::Resume { args, flags } if DetachedJob::is_id(&args.run) => {
            match detached::reopen(&args, *flags) {
                Ok(command) => execute(command),
                Err(error) => output::fail(Exit::Usage, &error.to_string()),
            }
        }
        Command::Resume { args, flags } => run_or_chat(Start::Resume(args, Box::default()), *flags),
        Command::Rerun { args, flags } => run_or_chat(Start::Rerun(args), *flags),
        Command::Batch(args) => batch::batch(&args),
        Command::Eval(args) => eval::eval(&args),
        Command::Runs { command } => runs::runs(command),
        Command::Models(args) => models::models(args),
        Command::Mcp { command } => mcp::mcp(command),
        Command::Check { path, choice } => commands::check(&path, &choice),
        Command::Init { folder, template } => commands::init(&folder, template),
        Command::Schema { name } => commands::schema(name),
        Command::Completions { shell } => commands::completions(shell),
        Command::Serve(args) => serve::serve(&args),
        Command::Rpc => rpc::rpc(),
        Command::Ui(args) => ui::ui(&args),
        Command::Worker(args) => fleet::worker(&args),
        Command::Man => commands::man(),
    }
}

fn run_or_chat(start: Start, flags: RunFlags) -> Exit {
    if let Err(message) = logging::start(&flags.output) {
        return output::fail(Exit::Usage, &message);
    }
    signals::with_signals(async |cancel, interrupts| {
        if flags.input.chat {
            chat::chat(start, flags, cancel, interrupts).await
        } else if matches!(&start, Start::Rerun(args) if args.dry_run) {
            run::dry_run(start, &flags, cancel).await
        } else {
            run::run(start, &flags, cancel).await
        }
    })
}
