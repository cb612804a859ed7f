//! The `llm-do` command: flags, signals and wiring. What a run does is decided in the other crates.

mod args;
mod ask;
mod commands;
mod control;
mod display;
mod exit;
mod input;
mod logging;
mod run;
mod signals;

use std::process::ExitCode;

use args::Command;

fn main() -> ExitCode {
    let exit = match args::parse() {
        Command::Run(args) => run::run(*args),
        Command::Check(target) => commands::check(&target),
        Command::Init { folder } => commands::init(&folder),
        Command::Schema { name } => commands::schema(name),
        Command::Completions { shell } => commands::completions(shell),
        Command::Resume(_) | Command::Runs(_) | Command::Serve(_) => commands::fail(
            exit::Exit::Usage,
            "this command is not supported by this version of llm-do",
        ),
    };
    ExitCode::from(exit as u8)
}
