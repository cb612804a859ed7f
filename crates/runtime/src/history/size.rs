//! Sizes in bytes, from which tokens are estimated.

use crate::{
    call::spec::ToolSpec,
    events::{Attachment, AttachmentData, BlockContent, Message, Part, ToolResult},
};

/// An allowance for the markup that a provider puts around each message, call and result.
pub(super) const FRAME_BYTES: usize = 60;
/// The most that an image counts for, whatever the size of its file.
const IMAGE_BYTES: usize = 4800;

/// Estimates the tokens in this many bytes of English or code.
pub(crate) fn usual_tokens(bytes: usize) -> u64 {
    bytes.div_ceil(4) as u64
}

/// The size of the part of a message that every provider counts. That leaves out reasoning, images
/// and markup.
pub(crate) fn of_text(message: &Message) -> usize {
    match message {
        Message::User(user) => {
            user.parts.iter().flat_map(Part::to_text).map(|text| text.len()).sum()
        }
        Message::Assistant(turn) => turn.text().len(),
        Message::ToolResults(results) => results.iter().map(|result| result.text().len()).sum(),
    }
}

pub(crate) fn of_tool(spec: &ToolSpec) -> usize {
    FRAME_BYTES + spec.name().len() + spec.description().len() + spec.parameters().to_string().len()
}

fn of_attachment(file: &Attachment) -> usize {
    match &file.data {
        AttachmentData::Text(text) => FRAME_BYTES + text.len(),
        AttachmentData::Base64(data) => data.len().min(IMAGE_BYTES),
    }
}

pub(super) fn of_result(result: &ToolResult) -> usize {
    FRAME_BYTES + result.text().len() + result.attachments.iter().map(of_attachment).sum::<usize>()
}

pub(crate) fn of_messages(messages: &[Message]) -> usize {
    messages.iter().map(of_message).sum()
}

pub(crate) fn of_message(message: &Message) -> usize {
    let of_part = |part: &Part| match part {
        Part::Text(text) => text.len(),
        Part::Attachment(file) => of_attachment(file),
    };
    let inside: usize = match message {
        Message::User(user) => user.parts.iter().map(of_part).sum(),
        Message::ToolResults(results) => results.iter().map(|result| of_result(result)).sum(),
        Message::Assistant(turn) => {
            let sizes = turn.blocks.iter().map(|block| match &block.content {
                BlockContent::Text(text)
                | BlockContent::Reasoning(text)
                | BlockContent::Refusal(text) => text.len(),
                BlockContent::ToolCall(call) => {
                    FRAME_BYTES + call.name.len() + call.args.to_string().len()
                }
                BlockContent::Opaque => block
                    .provider_data
                    .as_ref()
                    .map_or(0, |data| data.to_string().len().min(8 * IMAGE_BYTES)),
            });
            sizes.sum()
        }
    };
    FRAME_BYTES + inside
}

/// The memory that a message takes. Unlike [`of_message`], this counts the whole of each file.
pub(crate) fn held_by(message: &Message) -> usize {
    match message {
        Message::User(user) => {
            let of_part = |part: &Part| match part {
                Part::Text(text) => FRAME_BYTES + text.len(),
                Part::Attachment(file) => held_by_file(file),
            };
            user.parts.iter().map(of_part).sum()
        }
        Message::ToolResults(results) => results.iter().map(|result| held_by_result(result)).sum(),
        Message::Assistant(_) => of_message(message),
    }
}

pub(crate) fn held_by_result(result: &ToolResult) -> usize {
    let content =
        result.content.as_str().map_or_else(|| result.content.to_string().len(), str::len);
    let whole = result.kept.as_ref().and_then(|kept| kept.prose.as_ref()).map_or(0, String::len);
    FRAME_BYTES + content + whole + result.attachments.iter().map(held_by_file).sum::<usize>()
}

pub(crate) fn held_by_file(file: &Attachment) -> usize {
    let (AttachmentData::Text(data) | AttachmentData::Base64(data)) = &file.data;
    data.len()
}
