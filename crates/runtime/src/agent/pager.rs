//! How a model and its scripts read the results that were cut.

use std::sync::{Arc, LazyLock};

use async_trait::async_trait;
use serde::Deserialize;
use serde_json::{Value, json};

use crate::{
    agent::tool::{Tool, ToolContext},
    call::{
        output::{ToolError, ToolOutput},
        spec::ToolSpec,
    },
    events::ToolResult,
    history::cut::{self, PAGER},
};

const USUAL_CHARS: usize = 20_000;
const MAX_CHARS: usize = 1_000_000;

pub(crate) static SPEC: LazyLock<Arc<ToolSpec>> = LazyLock::new(|| {
    let parameters = json!({
        "type": "object",
        "properties": {
            "step": { "type": "string", "description": "The name in the result's note." },
            "offset": { "type": "integer", "minimum": 0, "default": 0, "description": "How many characters to skip." },
            "max_chars": { "type": "integer", "minimum": 1, "default": USUAL_CHARS },
        },
        "required": ["step"],
        "additionalProperties": false,
    });
    let description = "Reads a part of an earlier result that was cut.";
    Arc::new(ToolSpec::new(PAGER, description, parameters).read_only())
});

pub(crate) struct Pager;

#[derive(Deserialize)]
struct Args {
    step: String,
    #[serde(default)]
    offset: usize,
    max_chars: Option<usize>,
}

#[async_trait]
impl Tool for Pager {
    fn spec(&self) -> &Arc<ToolSpec> {
        &SPEC
    }

    async fn call(&self, args: Value, context: ToolContext) -> Result<ToolOutput, ToolError> {
        let Args { step, offset, max_chars } = serde_json::from_value(args)?;
        let result = context.find_kept(&step)?;
        let whole = result.whole_text();
        let total = whole.chars().count();
        if offset >= total {
            return Err(ToolError::new(format!("the result has only {total} characters")));
        }
        let wanted = max_chars.unwrap_or(USUAL_CHARS).min(MAX_CHARS);
        let page: String = whole.chars().skip(offset).take(wanted).collect();
        let end = total.min(offset + wanted);
        let note = if end < total {
            format!("[{} more characters. To read on, call again with offset={end}.]", total - end)
        } else {
            "[This is the end of the result.]".into()
        };
        let prose = format!("{page}\n{note}");
        let content = json!({ "content": page, "offset": offset, "total_chars": total });
        Ok(ToolOutput::new(content).with_prose(prose))
    }
}

impl ToolContext {
    fn find_kept(&self, name: &str) -> Result<Arc<ToolResult>, ToolError> {
        let agent = self.emitter.agent.lock();
        agent.kept.find(name.trim()).cloned().ok_or_else(|| {
            let names = agent.kept.names().collect::<Vec<_>>().join(", ");
            ToolError::new(if names.is_empty() {
                format!(
                    "no result is kept as `{name}`; only one that was cut has a name, in its note"
                )
            } else {
                format!("no result is kept as `{name}`; those that are kept are: {names}")
            })
        })
    }

    /// All of a result that this agent's model has seen a part of, as a script gets it.
    ///
    /// # Errors
    ///
    /// The agent has no result of this name.
    #[doc(hidden)]
    pub fn kept_result(&self, name: &str) -> Result<Value, ToolError> {
        Ok(cut::as_data(&*self.find_kept(name)?).into_owned())
    }
}
