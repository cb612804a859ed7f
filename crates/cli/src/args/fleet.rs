//! The flags for a fleet of workers.

use std::path::PathBuf;

use clap::{Args, builder::RangedU64ValueParser};

#[derive(Args, Clone, Copy, Default)]
pub(crate) struct FleetFlags {
    /// Send the work to a fleet of workers, through Temporal. Needs LLM_DO_STORE
    #[arg(long, conflicts_with = "no_journal", help_heading = "Fleet")]
    pub(crate) fleet: bool,
    /// Print an id and exit while the work goes on. `llm-do resume ID` attaches to it
    #[arg(long, requires = "fleet", help_heading = "Fleet")]
    pub(crate) detach: bool,
}

#[derive(Args)]
pub(crate) struct WorkerArgs {
    /// A project's folder, its project.json, or one agent's file
    pub(crate) path: PathBuf,
    /// The most runs at once
    #[arg(long, value_name = "N", default_value_t = 32, value_parser = RangedU64ValueParser::<usize>::new().range(1..=100_000))]
    pub(crate) max_runs: usize,
    /// How long runs get to finish after SIGTERM or Ctrl-C, before they are handed to other workers
    #[arg(long, value_name = "SECONDS", default_value_t = 25)]
    pub(crate) drain_timeout: u64,
    /// The address for /healthz, /readyz and /metrics
    #[arg(long, default_value = "127.0.0.1")]
    pub(crate) host: String,
    /// The port for those routes; 0 picks a free one
    #[arg(long, default_value_t = 0)]
    pub(crate) port: u16,
    /// The model for every agent, unless a task's sender has chosen one
    #[arg(short, long, value_name = "ID")]
    pub(crate) model: Option<String>,
    /// Read environment variables from a dotenv file; those already set win. May be repeated
    #[arg(long, value_name = "FILE")]
    pub(crate) env_file: Vec<PathBuf>,
}
