//! The output items that a translator has begun, and not finished.

use llm_do_project::events::{ToolCall, ToolKind};

use crate::api::{Lifecycle, Part, Place};

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Voice {
    Text,
    Refusal,
    Reasoning,
    Summary,
}

#[derive(Default)]
pub(super) struct Speech {
    pub(super) open: Option<(Voice, Place, String)>,
    /// The messages of this attempt that have been closed. A retry withdraws them.
    pub(super) closed: Vec<usize>,
    /// The text of the newest reply has been sent, and that reply called no tool.
    pub(super) has_answered: bool,
    pub(super) was_cut_off: bool,
}

impl Voice {
    pub(super) fn part(self, text: String) -> Part {
        match self {
            Self::Text => Part::OutputText { text, annotations: [], logprobs: [] },
            Self::Refusal => Part::Refusal { refusal: text },
            Self::Reasoning => Part::ReasoningText { text },
            Self::Summary => Part::SummaryText { text },
        }
    }
}

pub(super) struct Step {
    pub(super) call: ToolCall,
    pub(super) kind: ToolKind,
    pub(super) agent: String,
    /// The step may be a call of the client's function. Another step can have the same name.
    pub(super) may_be_the_clients: bool,
    /// The step's output item, if it has one.
    pub(super) shown: Option<Lifecycle>,
    pub(super) awaits_approval: bool,
    pub(super) has_executed: bool,
}

impl Step {
    /// The MCP server and its tool; for any other tool, the agent and the tool.
    pub(super) fn label_and_name(&self) -> (String, String) {
        let of_server = self.call.name.split_once("__").filter(|_| self.kind == ToolKind::Mcp);
        let (label, name) = of_server.unwrap_or((&self.agent, &self.call.name));
        (label.into(), name.into())
    }
}
