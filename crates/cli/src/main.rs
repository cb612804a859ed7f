//! The `llm-do` command: flags, signals and wiring. What a run does is decided in the other crates.

mod approvers;
mod args;
mod chat;
mod commands;
mod display;
mod exit;
mod input;
mod logging;
mod man;
mod models;
mod output;
mod plan;
mod run;
mod runs;
mod serve;
mod signals;
mod stall;
mod store;

use std::process::ExitCode;

use self::{
    args::{Command, RunFlags},
    exit::Exit,
    plan::Start,
};

fn main() -> ExitCode {
    let exit = match args::parse() {
        Command::Run { path, flags } => run_or_chat(Start::Project(path), *flags),
        Command::Resume { args, flags } => run_or_chat(Start::Resume(args), *flags),
        Command::Runs { command } => runs::runs(command),
        Command::Models(args) => models::models(args),
        Command::Check { path, choice } => commands::check(&path, &choice),
        Command::Init { folder } => commands::init(&folder),
        Command::Schema { name } => commands::schema(name),
        Command::Completions { shell } => commands::completions(shell),
        Command::Serve(args) => serve::serve(&args),
        Command::Man => commands::man(),
    };
    ExitCode::from(exit as u8)
}

fn run_or_chat(start: Start, flags: RunFlags) -> Exit {
    if let Err(message) = logging::start(&flags.output) {
        return output::fail(Exit::Usage, &message);
    }
    signals::with_signals(async |cancel, interrupts| match flags.input.chat {
        true => chat::chat(start, flags, cancel, interrupts).await,
        false => run::run(start, &flags, cancel).await,
    })
}
