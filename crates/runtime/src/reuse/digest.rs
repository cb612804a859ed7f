//! What makes two requests, or two calls, the same. Ids, and the opaque data in which a provider
//! signs a reply, are left out: they differ each time, and say nothing that the content does not.

use serde::Serialize;
use serde_json::Value;
use sha2::{Digest, Sha256};

use crate::events::{
    Attachment, AttachmentData, BlockContent, CallMade, Message, Part, ToolResult,
};

/// Takes pieces of content, so that different pieces never give the same bytes.
#[derive(Clone, Default)]
pub(crate) struct Hasher(Sha256);

impl Hasher {
    pub(crate) fn bytes(&mut self, bytes: impl AsRef<[u8]>) -> &mut Self {
        self.0.update((bytes.as_ref().len() as u64).to_le_bytes());
        self.0.update(bytes);
        self
    }

    pub(crate) fn json(&mut self, value: &impl Serialize) -> &mut Self {
        self.bytes(serde_json::to_vec(value).unwrap_or_default())
    }

    /// Takes a call's arguments, in whichever order they are.
    pub(crate) fn arguments(&mut self, args: &Value) -> &mut Self {
        let mut args = args.clone();
        args.sort_all_objects();
        self.json(&args)
    }

    pub(crate) fn message(&mut self, message: &Message) -> &mut Self {
        match message {
            Message::User(user) => {
                self.bytes("user");
                for part in &user.parts {
                    match part {
                        Part::Text(text) => self.bytes("text").bytes(text),
                        Part::Attachment(file) => self.file(file),
                    };
                }
            }
            Message::Assistant(turn) => {
                self.bytes("assistant");
                for block in &turn.blocks {
                    match &block.content {
                        BlockContent::ToolCall(call) => {
                            self.bytes("call").bytes(&call.name).arguments(&call.args)
                        }
                        BlockContent::Text(text) => self.bytes("text").bytes(text),
                        BlockContent::Reasoning(text) => self.bytes("reasoning").bytes(text),
                        BlockContent::Refusal(text) => self.bytes("refusal").bytes(text),
                        BlockContent::Opaque => self.bytes("opaque").json(&block.provider_data),
                    };
                }
            }
            Message::ToolResults(results) => {
                for result in results {
                    self.result(result);
                }
            }
        }
        self
    }

    pub(crate) fn result(&mut self, result: &ToolResult) -> &mut Self {
        self.bytes(if result.is_error { "error" } else { "result" }).bytes(&*result.text());
        for file in &result.attachments {
            self.file(file);
        }
        self
    }

    fn file(&mut self, file: &Attachment) -> &mut Self {
        let (kind, data) = match &file.data {
            AttachmentData::Text(data) => ("text file", data),
            AttachmentData::Base64(data) => ("file", data),
        };
        self.bytes(kind).bytes(&file.name).bytes(&file.media_type).bytes(data.as_bytes())
    }

    pub(crate) fn finish(&self) -> u128 {
        let mut start = [0; 16];
        start.copy_from_slice(&self.0.clone().finalize()[..16]);
        u128::from_be_bytes(start)
    }

    pub(crate) fn to_hex(&self) -> String {
        format!("{:032x}", self.finish())
    }
}

/// Equal for the calls that a rerun counts as the same.
pub(crate) fn content_of(call: &CallMade) -> u128 {
    of_call(&call.agent, &call.tool, &call.args) ^ u128::from(call.within.unwrap_or_default())
}

fn of_call(agent: &str, tool: &str, args: &Value) -> u128 {
    Hasher::default().bytes(agent).bytes(tool).arguments(args).finish()
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use serde_json::json;

    use super::*;
    use crate::events::{AssistantTurn, Block, ToolCall};

    fn of_turn(id: &str, args: Value) -> u128 {
        let block = Block::from(BlockContent::ToolCall(ToolCall::new(id, "read", args)));
        let turn = AssistantTurn::new("m", vec![block.with_provider_data(Some(id.into()))]);
        Hasher::default().message(&Message::Assistant(Arc::new(turn))).finish()
    }

    #[test]
    fn ids_and_the_order_of_arguments_make_no_difference() {
        assert_eq!(
            of_turn("1", json!({ "a": 1, "b": 2 })),
            of_turn("2", json!({ "b": 2, "a": 1 }))
        );
    }

    #[test]
    fn an_argument_makes_a_difference() {
        assert_ne!(of_turn("1", json!({ "a": 1 })), of_turn("1", json!({ "a": "1" })));
    }

    #[test]
    fn text_cannot_move_from_one_piece_to_the_next() {
        assert_ne!(of_call("ab", "c", &json!({})), of_call("a", "bc", &json!({})));
    }
}
