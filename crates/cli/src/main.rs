//! The `llm-do` command: flags, signals and wiring. What a run does is decided in the other crates.

mod args;
mod ask;
mod chat;
mod commands;
mod control;
mod display;
mod exit;
mod input;
mod journal;
mod logging;
mod man;
mod replay;
mod resume;
mod run;
mod runs;
mod serve;
mod signals;

use std::process::ExitCode;

use args::Command;
use run::Start;

fn main() -> ExitCode {
    let exit = match args::parse() {
        Command::Run { path, flags } => run::run(Start::Project(path), *flags),
        Command::Resume { run, reset_flags, flags } => {
            run::run(Start::StoredRun { name: run, reset_flags }, *flags)
        }
        Command::Runs { command } => runs::runs(command),
        Command::Check { path, choice } => commands::check(&path, &choice),
        Command::Init { folder } => commands::init(&folder),
        Command::Schema { name } => commands::schema(name),
        Command::Completions { shell } => commands::completions(shell),
        Command::Serve(args) => serve::serve(&args),
        Command::Man => commands::man(),
    };
    ExitCode::from(exit as u8)
}
