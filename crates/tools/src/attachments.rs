//! Reads the files that an input attaches.

use std::{fs::File, path::PathBuf};

use base64::{Engine, engine::general_purpose::STANDARD};
use llm_do_runtime::{AttachmentSource, InputSource, ToolError, async_trait, events::Attachment};

use crate::{
    blocking::blocking,
    root::{Root, cannot},
    text,
};

/// The largest file that can be attached.
pub const MAX_ATTACHMENT_BYTES: u64 = 32 << 20;

/// Reads attachments from disk. A relative path starts at the project's root, and a path that a
/// model names must stay inside it.
pub struct FileAttachments {
    root: PathBuf,
}

impl FileAttachments {
    /// A source for the project in `root`.
    pub fn new(root: impl Into<PathBuf>) -> Self {
        Self { root: root.into() }
    }
}

#[async_trait]
impl AttachmentSource for FileAttachments {
    async fn load(&self, path: &str, named_by: InputSource) -> Result<Attachment, ToolError> {
        let (root, path) = (self.root.clone(), path.to_owned());
        blocking(move || {
            let (name, bytes) = if named_by == InputSource::Caller {
                (
                    path.clone(),
                    File::open(root.join(&path))
                        .and_then(|file| text::read_at_most(file, MAX_ATTACHMENT_BYTES)),
                )
            } else {
                let root = Root::open(&root)?;
                let file = root.resolve(&path)?;
                (file.name(), root.read(&file, MAX_ATTACHMENT_BYTES))
            };
            attachment_from_bytes(&name, &bytes.map_err(|error| cannot("attach", &path, &error))?)
        })
        .await
    }
}

/// An attachment whose media type is detected from its content, since a file's name may be
/// misleading.
///
/// # Errors
///
/// It is not text, an image or a PDF.
pub fn attachment_from_bytes(name: &str, bytes: &[u8]) -> Result<Attachment, ToolError> {
    let media_type = match bytes {
        [0x89, b'P', b'N', b'G', ..] => "image/png",
        [0xff, 0xd8, 0xff, ..] => "image/jpeg",
        [b'G', b'I', b'F', b'8', b'7' | b'9', b'a', ..] => "image/gif",
        [b'R', b'I', b'F', b'F', _, _, _, _, b'W', b'E', b'B', b'P', ..] => "image/webp",
        [b'%', b'P', b'D', b'F', b'-', ..] => "application/pdf",
        _ => {
            let refusal = || {
                format!(
                    "cannot attach `{name}`: it is not text, a PDF, or a PNG, JPEG, GIF or WebP image"
                )
            };
            let (text, _) = text::decode(bytes).ok_or_else(|| ToolError::new(refusal()))?;
            return Ok(Attachment::text(name, text));
        }
    };
    Ok(Attachment::base64(name, media_type, STANDARD.encode(bytes)))
}
