//! Finds which attachments of tool results a model refuses, and removes them from the history.

use std::{
    borrow::Cow,
    hash::{BuildHasher, BuildHasherDefault, DefaultHasher},
    sync::Arc,
};

use llm_do_runtime::events::{Attachment, AttachmentData, Message, ToolResult};
use serde::{Deserialize, Serialize};

use crate::http::Failure;

const IMAGE_PHRASES: &[&str] = &["image", "vision", "multimodal", "multi-modal"];
const PDF_PHRASES: &[&str] = &["pdf", "document", "file"];
/// Phrases that mean that the model does not support this kind of file at all.
const UNSUPPORTED_PHRASES: &[&str] =
    &["support", "multimodal", "multi-modal", "unknown variant", "not enabled", "only"];
/// Phrases that mean that one particular file is at fault.
const FILE_FAULT_PHRASES: &[&str] =
    &["format", "unsupported image", "too large", "exceed", "decode", "corrupt"];

/// Which files a model refuses. Text is never among them.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Files {
    Images,
    Pdfs,
    /// Whatever is neither an image nor a PDF, which no dialect can carry.
    Others,
    All,
    /// Particular files, identified by a hash of their content.
    These(Vec<u64>),
}

impl Files {
    pub(super) fn has(&self, file: &Attachment) -> bool {
        let Some(data) = encoded(file) else { return false };
        let (is_image, is_pdf) =
            (file.media_type.starts_with("image/"), file.media_type == "application/pdf");
        match self {
            Self::Images => is_image,
            Self::Pdfs => is_pdf,
            Self::Others => !is_image && !is_pdf,
            Self::All => true,
            Self::These(hashes) => hashes.contains(&hash(data)),
        }
    }

    pub(super) fn in_words(&self) -> &'static str {
        match self {
            Self::Images => "an image from a tool",
            Self::Pdfs => "a PDF from a tool",
            Self::Others | Self::All | Self::These(_) => "a file from a tool",
        }
    }
}

fn encoded(file: &Attachment) -> Option<&str> {
    match &file.data {
        AttachmentData::Base64(data) => Some(data),
        AttachmentData::Text(_) => None,
    }
}

fn hash(data: &str) -> u64 {
    BuildHasherDefault::<DefaultHasher>::default().hash_one(data)
}

fn results(message: &Message) -> &[Arc<ToolResult>] {
    if let Message::ToolResults(results) = message { results } else { &[] }
}

pub(super) fn from_tools(messages: &[Message]) -> impl Iterator<Item = &Attachment> {
    messages.iter().flat_map(results).flat_map(|result| &result.attachments)
}

/// The tool attachments that may have caused `failure`. Servers word this error in too many ways to
/// list, so any bad request is retried once without the files.
pub(super) fn suspect(
    failure: &Failure,
    is_bad_request: bool,
    messages: &[Message],
) -> Option<Files> {
    let is_unsupported =
        failure.mentions(UNSUPPORTED_PHRASES) && !failure.mentions(FILE_FAULT_PHRASES);
    let is_about_images = failure.mentions(IMAGE_PHRASES);
    // llama.cpp reports a lack of image support with a 500.
    if !(is_bad_request || (is_unsupported && is_about_images && failure.status == Some(500))) {
        return None;
    }
    let kinds = [
        (Files::Images, is_about_images),
        (Files::Pdfs, failure.mentions(PDF_PHRASES)),
        (Files::All, failure.mentions(&["text"])),
    ];
    let mut named =
        kinds.into_iter().filter(|(_, is_named)| is_unsupported && *is_named).map(|(kind, _)| kind);
    named.find(|kind| from_tools(messages).any(|file| kind.has(file))).or_else(|| {
        let hashes: Vec<_> = from_tools(messages).filter_map(encoded).map(hash).collect();
        (!hashes.is_empty()).then_some(Files::These(hashes))
    })
}

/// Returns the history with a note in place of each tool attachment that `is_refused`.
pub(super) fn without(
    messages: &[Message],
    is_refused: impl Fn(&Attachment) -> bool,
) -> Cow<'_, [Message]> {
    if !from_tools(messages).any(&is_refused) {
        return messages.into();
    }
    let mut messages = messages.to_vec();
    for message in &mut messages {
        let Message::ToolResults(results) = message else { continue };
        for result in results.iter_mut().filter(|result| result.attachments.iter().any(&is_refused))
        {
            let result = Arc::make_mut(result);
            let mut text = result.text().into_owned();
            for file in result.attachments.extract_if(.., |file| is_refused(file)) {
                text += &format!(
                    "\n[The attachment {} ({}) was left out, because you cannot read it.]",
                    file.name, file.media_type
                );
            }
            result.prose = Some(text);
        }
    }
    messages.into()
}
