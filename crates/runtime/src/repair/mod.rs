//! Repairs the mistakes of a weak model, where what it meant is certain.
//!
//! A turn is repaired before it is recorded. So rules, approvals, the journal and a resumed run all
//! see the call that is really made.

mod text_call;
mod text_filter;
mod values;

use std::sync::Arc;

pub(crate) use self::{
    text_call::looks_like_a_call,
    text_filter::{Pieces, TextFilter},
    values::match_case,
};
use crate::{
    call::spec::ToolSpec,
    events::{AssistantTurn, BlockContent, RepairKind, StopReason},
};

pub(crate) struct Repair {
    pub(crate) kind: RepairKind,
    pub(crate) detail: String,
}

/// Turns a `<think>` block at the start of the text into a reasoning block.
pub(crate) fn separate_thinking(turn: &mut AssistantTurn) -> Option<Repair> {
    let text = turn.text();
    if !text.trim_start().starts_with(text_filter::THINK) {
        return None;
    }
    let Pieces { reasoning, text } = TextFilter::split(text);
    let blocks = [
        (!reasoning.trim().is_empty()).then_some(BlockContent::Reasoning(reasoning)),
        (!text.is_empty()).then_some(BlockContent::Text(text)),
    ];
    replace_text(turn, blocks.into_iter().flatten());
    let detail = "the text between <think> and </think> is taken as reasoning".into();
    Some(Repair { kind: RepairKind::Thinking, detail })
}

/// If the text consists only of calls of these tools, turns it into real calls.
pub(crate) fn adopt_text_calls(
    turn: &mut AssistantTurn,
    tools: &[Arc<ToolSpec>],
) -> Option<Repair> {
    if turn.stop != StopReason::Finished || turn.tool_calls().next().is_some() {
        return None;
    }
    let calls = text_call::parse(&turn.text(), tools)?;
    let names: Vec<_> = calls.iter().map(|call| format!("`{}`", call.name)).collect();
    let detail = format!("the text is taken as a call of {}", names.join(", "));
    replace_text(turn, calls.into_iter().map(BlockContent::ToolCall));
    Some(Repair { kind: RepairKind::ToolCall, detail })
}

/// Gives the arguments of each call the types and letter case that its tool's schema asks for.
pub(crate) fn coerce_arguments(turn: &mut AssistantTurn, tools: &[Arc<ToolSpec>]) -> Vec<Repair> {
    let repairs = turn.blocks.iter_mut().filter_map(|block| {
        let BlockContent::ToolCall(call) = &mut block.content else { return None };
        let tool = tools.iter().find(|tool| tool.name() == call.name && call.defect.is_none())?;
        let changes = values::coerce(&mut call.args, tool.parameters());
        (!changes.is_empty()).then(|| Repair {
            kind: RepairKind::Arguments,
            detail: format!("in the call of `{}`, {}", call.name, changes.join("; ")),
        })
    });
    repairs.collect()
}

fn replace_text(turn: &mut AssistantTurn, with: impl Iterator<Item = BlockContent>) {
    let is_text = |content: &BlockContent| matches!(content, BlockContent::Text(_));
    let at = turn.blocks.iter().position(|block| is_text(&block.content)).unwrap_or(0);
    turn.blocks.retain(|block| !is_text(&block.content));
    turn.blocks.splice(at..at, with.map(Into::into));
}
