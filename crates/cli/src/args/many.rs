//! The flags of the commands that make many runs.

use std::path::PathBuf;

use clap::{Args, builder::RangedU64ValueParser};
use llm_do_batch::{Condition, RowNumbers};

use super::{
    fleet::FleetFlags,
    run::{Choice, OutputArgs},
    settings::SettingsArgs,
};

pub(super) fn from_one_to(most: u64) -> RangedU64ValueParser<usize> {
    RangedU64ValueParser::new().range(1..=most)
}

#[derive(Args)]
pub(crate) struct ManyFlags {
    /// How many runs go on at once
    #[arg(short, long, value_name = "N", default_value_t = 8, value_parser = from_one_to(10_000))]
    pub(crate) jobs: usize,
    /// Run only the first N rows or cases
    #[arg(long, value_name = "N", value_parser = from_one_to(u32::MAX.into()))]
    pub(crate) limit: Option<usize>,
    /// Run only a random sample of N rows or cases
    #[arg(long, value_name = "N", conflicts_with = "limit", value_parser = from_one_to(u32::MAX.into()))]
    pub(crate) sample: Option<usize>,
    /// Another number gives another sample
    #[arg(long, value_name = "N", default_value_t = 0, requires = "sample")]
    pub(crate) seed: u64,
    /// Run only the rows with COLUMN=VALUE, or with COLUMN!=VALUE. May be repeated
    #[arg(long = "where", value_name = "CONDITION")]
    pub(crate) conditions: Vec<Condition>,
    /// The sheet of a workbook [default: the one that has the needed columns]
    #[arg(long, value_name = "NAME")]
    pub(crate) sheet: Option<String>,
    /// List the rows that cannot be read or used, and run the others
    #[arg(long)]
    pub(crate) skip_bad_rows: bool,
    /// Check everything, say how much would run and what that is likely to cost, and run nothing
    #[arg(long)]
    pub(crate) dry_run: bool,
    /// Do not store the runs
    #[arg(long)]
    pub(crate) no_journal: bool,
    /// Keep a run that needs an approval alive until `llm-do runs approve` or `runs deny` answers
    #[arg(long, conflicts_with = "no_journal", help_heading = "Approvals and limits")]
    pub(crate) wait_for_approval: bool,
    /// Do a row or a case again although it has had side effects, or its runs have been removed or
    /// damaged. Side effects may happen again
    #[arg(long)]
    pub(crate) repeat_effects: bool,
    /// Set by `llm-do resume JOB`, which runs the stored command again.
    #[arg(skip)]
    pub(crate) only_collects: bool,
    /// Has no effect, and is accepted for scripts that pass it to every command. Stdin is read only
    /// if the data is `-`
    #[arg(long, hide = true)]
    no_stdin: bool,
    #[command(flatten)]
    pub(crate) fleet: FleetFlags,
    #[command(flatten)]
    pub(crate) output: OutputArgs,
    #[command(flatten)]
    pub(crate) settings: SettingsArgs,
}

#[derive(Args)]
pub(crate) struct BatchArgs {
    /// A project's folder, its project.json, or one .agent file
    pub(crate) path: PathBuf,
    /// CSV, TSV, JSON lines or a JSON array, each also under gzip; an .xlsx workbook; Parquet; a folder
    /// of files; or `-` for stdin
    pub(crate) data: PathBuf,
    /// Where the results go: a table if it ends in .csv, .tsv, .xlsx or .parquet, and otherwise JSON
    /// lines. With .gz after that, text is packed. `-` is stdout
    #[arg(short, long, visible_alias = "output", value_name = "OUT", default_value = "-")]
    pub(crate) out: PathBuf,
    /// Build each prompt from the row's columns, as in 'Sort this: {{subject}}'
    #[arg(long, value_name = "TEXT", allow_hyphen_values = true)]
    pub(crate) template: Option<String>,
    /// Run only the rows that have failed
    #[arg(long)]
    pub(crate) retry_failed: bool,
    /// The column that identifies rows, so that a corrected row is known as the same one
    #[arg(long, value_name = "COLUMN")]
    pub(crate) key: Option<String>,
    /// Keep all finished rows, also those that are out of date
    #[arg(long)]
    pub(crate) keep_done: bool,
    /// Do only these rows, and ask their models anew, as in 3,7-9
    #[arg(long, value_name = "ROWS", conflicts_with_all = ["retry_failed", "limit", "sample", "conditions", "reuse"])]
    pub(crate) rerun: Option<RowNumbers>,
    /// Take unchanged replies from another batch's output, or from an eval: its id, `last`, or a file
    /// that --json wrote
    #[arg(long, value_name = "SOURCE")]
    pub(crate) reuse: Option<String>,
    /// Attach a file to every row. May be repeated
    #[arg(short, long, value_name = "FILE")]
    pub(crate) attach: Vec<String>,
    #[command(flatten)]
    pub(crate) choice: Choice,
    #[command(flatten)]
    pub(crate) flags: ManyFlags,
}
