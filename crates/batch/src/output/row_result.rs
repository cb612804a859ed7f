//! The result of one row.

use llm_do_host::project::{
    events::{RunId, Usage},
    journal::Status,
};
use serde::{Deserialize, Serialize};
use serde_json::Value;

/// How a row has ended, as its ledger keeps it.
#[derive(Serialize, Deserialize)]
#[expect(missing_docs, reason = "the manual describes the fields of a row")]
pub struct RowResult {
    /// The start of its input.
    #[serde(default)]
    pub prompt: String,
    #[serde(default)]
    pub duration_ms: u64,
    pub status: Status,
    pub output: Value,
    pub error: Option<String>,
    pub run_id: RunId,
    pub usage: Usage,
    pub warnings: Vec<String>,
    pub is_waiting: bool,
    /// The row failed for a reason that would affect any row, so the same command tries it again.
    pub is_blocked: bool,
    /// Its runs could not be read. The same command looks for them again.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_lost: bool,
}
