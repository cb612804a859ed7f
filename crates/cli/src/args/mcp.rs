//! The arguments of `llm-do mcp`.

use std::path::PathBuf;

use clap::{Args, Subcommand};

use super::{Choice, SettingsArgs};

#[derive(Subcommand)]
pub(crate) enum McpCommand {
    /// Offer a project's agents as MCP tools, on stdin and stdout
    Serve(Box<McpServeArgs>),
    /// List the servers, and whether you are logged in to each. Nothing is started
    List {
        /// Print JSON
        #[arg(long)]
        json: bool,
        #[command(flatten)]
        place: McpProjectArgs,
    },
    /// Log in to a hosted server, in your browser
    Login {
        /// The server's name
        name: String,
        /// Print the page's address, and open no browser
        #[arg(long)]
        no_open: bool,
        #[command(flatten)]
        place: McpProjectArgs,
    },
    /// Remove the login to a server
    Logout {
        /// The server's name
        name: String,
        #[command(flatten)]
        place: McpProjectArgs,
    },
}

#[derive(Args)]
pub(crate) struct McpProjectArgs {
    /// The project whose servers to use, besides your own [default: the one in the current folder]
    #[arg(long, value_name = "PATH")]
    pub(crate) project: Option<PathBuf>,
    /// Read environment variables from a dotenv file; those already set win. May be repeated
    #[arg(long, value_name = "FILE")]
    pub(crate) env_file: Vec<PathBuf>,
}

#[derive(Args)]
pub(crate) struct McpServeArgs {
    /// A project's folder, its project.json, or one agent's file
    pub(crate) path: PathBuf,
    /// Do not store the runs
    #[arg(long)]
    pub(crate) no_journal: bool,
    #[command(flatten)]
    pub(crate) choice: Choice,
    #[command(flatten)]
    pub(crate) settings: SettingsArgs,
}
