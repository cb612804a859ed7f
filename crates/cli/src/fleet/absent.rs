//! What the fleet's flags and commands say in a build without the feature `fleet`.

use llm_do_host::Runs;

use crate::{args::WorkerArgs, error::CommandError, exit::Exit, output::fail};

pub(crate) fn check_is_built_in() -> Result<(), CommandError> {
    Err(CommandError::NoFleetBuiltIn)
}

pub(crate) async fn open_store(_: &str) -> Result<Runs, CommandError> {
    Err(CommandError::WithHint(Box::new(CommandError::NoFleetBuiltIn), "or unset LLM_DO_STORE"))
}

pub(crate) fn worker(_: &WorkerArgs) -> Exit {
    fail(Exit::Usage, &CommandError::NoFleetBuiltIn.to_string())
}
