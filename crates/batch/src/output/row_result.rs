//! The result of one row.

use llm_do_host::project::{
    Outcome,
    events::{RunId, Usage},
    journal::Status,
    runtime::exact_json,
};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::{
    ended::Ended, progress::Verdict, spool::CheckedRow, template::Template, update::files::Reads,
};

pub(crate) const PROMPT_CHARS: usize = 200;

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
    /// The model that answered, which may be a fallback.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub model: Option<String>,
    pub warnings: Vec<String>,
    pub is_waiting: bool,
    /// The row failed for a reason that would affect any row, so the same command tries it again.
    pub is_blocked: bool,
    /// Its runs could not be read. The same command looks for them again.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_lost: bool,
    /// Whether it has had side effects or a denial. `None` if only its runs can tell.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub has_effects: Option<bool>,
    #[serde(default, skip_serializing_if = "Reads::is_empty")]
    pub reads: Reads,
}

impl RowResult {
    /// The start of a row's input, or of the cells that it puts into `template`, since a template
    /// begins alike in all rows.
    pub(crate) fn prompt_of(row: &CheckedRow, template: Option<&str>) -> String {
        let CheckedRow { input, cells, .. } = row;
        let text = match template {
            Some(template) => Template(template).cells(cells),
            None => input["input"].as_str().map_or_else(|| input.to_string(), String::from),
        };
        text.chars().take(PROMPT_CHARS).collect()
    }

    pub(crate) fn of(ended: &Ended, prompt: String, is_json: bool) -> Self {
        let output = match &ended.outcome {
            Outcome::Completed(answer) => {
                let parsed = is_json.then(|| exact_json::from_str(answer).ok());
                parsed.flatten().unwrap_or_else(|| answer.as_str().into())
            }
            _ => Value::Null,
        };
        let status = Status::from(&ended.outcome);
        let fallbacks = ended.facts.fallback_models.iter();
        let fallbacks = fallbacks.map(|model| format!("the fallback model `{model}` has answered"));
        Self {
            prompt,
            duration_ms: ended.duration_ms,
            status,
            output,
            error: ended.error(),
            run_id: ended.run_id.clone(),
            usage: ended.usage,
            model: ended.facts.model.clone(),
            warnings: ended.warnings.iter().cloned().chain(fallbacks).collect(),
            is_waiting: ended.is_waiting,
            is_lost: ended.is_lost,
            is_blocked: ended.blocked_by.is_some() && status != Status::Completed,
            has_effects: None,
            reads: Reads::default(),
        }
    }

    /// A row that is done again and gets no answer keeps the one that it had.
    pub(crate) fn keep_answer_of(&mut self, earlier: Self) {
        if !earlier.output.is_null() {
            self.output = earlier.output;
            self.warnings.push(
                "out of date: `output` is the earlier answer, since the new task has none".into(),
            );
        }
    }

    /// Whether no retry would run it, since it is cancelled or lost.
    pub(crate) fn is_beyond_retry(&self) -> bool {
        self.is_lost || self.status == Status::Cancelled
    }

    pub(crate) fn verdict(&self) -> Verdict {
        match self.status {
            Status::Completed => Verdict::Good,
            _ if self.is_waiting => Verdict::Waiting,
            _ => Verdict::Failed,
        }
    }
}
