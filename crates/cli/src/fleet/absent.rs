//! What the fleet's flags and commands say in a build without the feature `fleet`.

use std::sync::Arc;

use llm_do_host::{Answer, Remote, Runs};
use llm_do_project::{
    events::{Answerer, Rule, RunId, StepId},
    journal::RunInfo,
};

use crate::{args::WorkerArgs, exit::Exit, output::fail};

const HOW_TO_GET_IT: &str = "this build of llm-do has no fleet; use the release archive, or build with `cargo install --locked --path crates/cli --features fleet`";

pub(crate) enum Mode {
    Live,
    Collect,
    Detach,
}

pub(crate) async fn open_store() -> Result<Runs, String> {
    Err(format!("LLM_DO_STORE is set, but {HOW_TO_GET_IT}"))
}

pub(crate) async fn connect(_: Mode) -> Result<Arc<dyn Remote>, String> {
    Err(HOW_TO_GET_IT.into())
}

pub(crate) async fn answer(
    _: &RunInfo,
    _: Vec<(StepId, Answer)>,
    _: Answerer,
    _: Vec<Rule>,
) -> Result<(), String> {
    Err(HOW_TO_GET_IT.into())
}

pub(crate) async fn cancel(_: &str) -> Result<Option<String>, String> {
    Err(HOW_TO_GET_IT.into())
}

pub(crate) async fn find_unbegun(_: &str) -> Option<RunId> {
    None
}

pub(crate) fn worker(_: &WorkerArgs) -> Exit {
    fail(Exit::Usage, HOW_TO_GET_IT)
}
