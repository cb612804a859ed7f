//! The arguments of `llm-do models`.

use std::path::PathBuf;

use clap::{Args, Subcommand};

#[derive(Args)]
pub(crate) struct ModelsArgs {
    #[command(subcommand)]
    pub(crate) command: Option<ModelsCommand>,
    /// Add the providers of this project
    #[arg(long, global = true, value_name = "PATH")]
    pub(crate) project: Option<PathBuf>,
    /// Read environment variables from a dotenv file; those already set win. May be repeated
    #[arg(long, global = true, value_name = "FILE")]
    pub(crate) env_file: Vec<PathBuf>,
    /// Print JSON
    #[arg(long, global = true)]
    pub(crate) json: bool,
}

#[derive(Subcommand)]
pub(crate) enum ModelsCommand {
    /// List the providers, and the models of those that are set up (the default)
    List {
        /// List only this provider's models, even if it is not set up
        provider: Option<String>,
    },
    /// Try text, streaming, a tool call, a second turn and a schema; exit 1 if one fails
    Test {
        /// The model, as provider:name or an alias
        id: String,
    },
}
