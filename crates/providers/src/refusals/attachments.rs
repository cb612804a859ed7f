//! Leaves out those of the tools' files that a model refuses.

use std::{
    borrow::Cow,
    hash::{BuildHasher, BuildHasherDefault, DefaultHasher},
    sync::Arc,
};

use llm_do_runtime::events::{Attachment, AttachmentData, Message, ToolResult};

use crate::http::Failure;

const IMAGE_SIGNS: &[&str] = &["image", "vision", "multimodal", "multi-modal"];
const PDF_SIGNS: &[&str] = &["pdf", "document", "file"];
/// The model takes no such files at all.
const LACK_SIGNS: &[&str] =
    &["support", "multimodal", "multi-modal", "unknown variant", "not enabled", "only"];
/// The fault is in one file.
const FILE_FAULT_SIGNS: &[&str] =
    &["format", "unsupported image", "too large", "exceed", "decode", "corrupt"];

/// Which files a model refuses. Text is never among them.
#[derive(Clone, PartialEq)]
pub(crate) enum Files {
    Images,
    Pdfs,
    /// Whatever is neither an image nor a PDF, which no dialect can carry.
    Others,
    All,
    /// By a hash of their content.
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

/// The tools' files that `failure` may be about. Servers word this refusal in too many ways to
/// know, so any bad request is tried once without the files.
pub(super) fn suspect(
    failure: &Failure,
    is_bad_request: bool,
    messages: &[Message],
) -> Option<Files> {
    let is_lacking = failure.shows(LACK_SIGNS) && !failure.shows(FILE_FAULT_SIGNS);
    let is_about_images = failure.shows(IMAGE_SIGNS);
    // llama.cpp says so with a 500.
    if !(is_bad_request || (is_lacking && is_about_images && failure.status == Some(500))) {
        return None;
    }
    let kinds = [
        (Files::Images, is_about_images),
        (Files::Pdfs, failure.shows(PDF_SIGNS)),
        (Files::All, failure.shows(&["text"])),
    ];
    let mut named =
        kinds.into_iter().filter(|(_, is_named)| is_lacking && *is_named).map(|(kind, _)| kind);
    named.find(|kind| from_tools(messages).any(|file| kind.has(file))).or_else(|| {
        let hashes: Vec<_> = from_tools(messages).filter_map(encoded).map(hash).collect();
        (!hashes.is_empty()).then_some(Files::These(hashes))
    })
}

/// The history with a note in place of each tool's file that `is_refused`.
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
