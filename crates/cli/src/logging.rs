//! `tracing` to stderr, set up only when it is asked for.

use std::io::{self, Write};

use llm_do_project::runtime::environment::variable;
use llm_do_ui_display::clean;
use tracing_subscriber::{filter::Targets, layer::SubscriberExt, util::SubscriberInitExt};

use crate::args::OutputArgs;

const VARIABLE: &str = "LLM_DO_LOG";

/// The filter that is asked for, if any.
pub(crate) fn filter(output: &OutputArgs) -> Option<String> {
    let from_flags = match (output.debug, output.verbose) {
        (true, _) => Some("llm_do=debug"),
        (_, 3..) => Some("llm_do_providers=debug,llm_do_local_model=debug,llm_do=info"),
        _ => None,
    };
    variable(VARIABLE).or(from_flags.map(String::from))
}

pub(crate) fn start(output: &OutputArgs) -> Result<(), String> {
    start_with(filter(output))
}

/// For a command that has no flags for logging.
pub(crate) fn start_from_variable() -> Result<(), String> {
    start_with(variable(VARIABLE))
}

fn start_with(filter: Option<String>) -> Result<(), String> {
    let Some(filter) = filter else { return Ok(()) };
    let targets: Targets = filter.parse().map_err(|error| {
        format!("{VARIABLE} is not a filter like `debug` or `llm_do_runtime=trace`: {error}")
    })?;
    let lines =
        tracing_subscriber::fmt::layer().with_writer(|| CleanStderr).log_internal_errors(false);
    tracing_subscriber::registry()
        .with(lines)
        .with(targets)
        .try_init()
        .map_err(|error| error.to_string())
}

/// Removes control sequences from log lines, which may quote models and servers. Each line comes in
/// one write.
struct CleanStderr;

impl Write for CleanStderr {
    fn write(&mut self, line: &[u8]) -> io::Result<usize> {
        io::stderr().write_all(clean(&String::from_utf8_lossy(line)).as_bytes())?;
        Ok(line.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
