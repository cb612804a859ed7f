//! Reads the files that an input attaches.

use std::{
    fs::File,
    path::{Path, PathBuf},
    sync::Arc,
};

use base64::{Engine, engine::general_purpose::STANDARD};
use llm_do_runtime::{
    AttachmentSource, InputSource, ToolError, async_trait,
    events::{Attachment, RunSettings},
};
use llm_do_sandbox::{
    boundary::{Access, Boundary, holds_a_secret},
    paths::{real, with_slashes},
};
use llm_do_worktree::text;

use crate::{
    blocking::blocking,
    root::{Root, cannot},
    word,
};

/// The largest file that can be attached.
pub const MAX_ATTACHMENT_BYTES: u64 = 32 << 20;

/// Reads attachments from disk. A relative path starts at the project's root, and a path that a
/// model names must stay inside it. Whoever names a file, its secrets stay out.
#[derive(Clone)]
pub struct FileAttachments {
    root: PathBuf,
    boundary: Boundary,
    settings: Arc<RunSettings>,
}

impl FileAttachments {
    /// A source for the project in `root`.
    pub fn new(root: impl Into<PathBuf>) -> Self {
        Self { root: root.into(), boundary: Boundary::default(), settings: Arc::default() }
    }

    /// The folder that a relative path starts at.
    #[doc(hidden)]
    pub fn root(&self) -> &Path {
        &self.root
    }

    /// Obeys `boundary`.
    #[doc(hidden)]
    #[must_use]
    pub fn within(self, boundary: Boundary) -> Self {
        Self { boundary, ..self }
    }

    /// Obeys the rules in `settings`.
    #[doc(hidden)]
    #[must_use]
    pub fn under(self, settings: RunSettings) -> Self {
        Self { settings: settings.into(), ..self }
    }

    /// Reads a file that a person or code has named. It may be anywhere, and deny rules are for
    /// what a model names.
    #[doc(hidden)]
    pub fn read(&self, path: &Path, name: &str) -> Result<Attachment, ToolError> {
        let root = real(&std::path::absolute(&self.root)?);
        let (written, mut settings) = (root.join(path), RunSettings::clone(&self.settings));
        settings.deny.clear();
        let file = real(&written);
        let access = self.boundary.policy(&root, &settings).access_as(&file, &written);
        let in_rules =
            file.strip_prefix(&root).map_or_else(|_| file.display().to_string(), with_slashes);
        let read =
            || File::open(&written).and_then(|file| text::read_at_most(file, MAX_ATTACHMENT_BYTES));
        attach(name, &in_rules, access, read)
    }

    fn read_for_model(&self, path: &str) -> Result<Attachment, ToolError> {
        let root = Root::open(&self.root)?;
        let file = root.resolve(path)?;
        let access = self
            .boundary
            .policy(root.path(), &self.settings)
            .access_as(file.relative(), Path::new(path));
        attach(&file.name(), &file.name(), access, || root.read(&file, MAX_ATTACHMENT_BYTES))
    }
}

fn attach(
    name: &str,
    in_rules: &str,
    access: Access,
    read: impl FnOnce() -> std::io::Result<Vec<u8>>,
) -> Result<Attachment, ToolError> {
    let why = match access {
        Access::Open => {
            return attachment_from_bytes(
                name,
                &read().map_err(|error| cannot("attach", name, &error))?,
            );
        }
        Access::Masked(masked) => return Ok(Attachment::text(name, masked.text)),
        Access::Secret => holds_a_secret(in_rules),
        Access::Refused(refusal) => refusal.to_string(),
    };
    Err(ToolError::new(format!("cannot attach `{name}`: {why}")))
}

#[async_trait]
impl AttachmentSource for FileAttachments {
    async fn load(
        &self,
        path: &str,
        named_by: InputSource,
        settings: &RunSettings,
    ) -> Result<Attachment, ToolError> {
        let source = self.clone().under(settings.clone());
        let path = path.to_owned();
        blocking(move || match named_by {
            InputSource::Caller => source.read(Path::new(&path), &path),
            _ => source.read_for_model(&path),
        })
        .await
    }
}

/// An attachment whose media type is detected from its content, since a file's name may be
/// misleading.
///
/// # Errors
///
/// It is not text, a Word file, an image or a PDF.
pub fn attachment_from_bytes(name: &str, bytes: &[u8]) -> Result<Attachment, ToolError> {
    let media_type = match bytes {
        [0x89, b'P', b'N', b'G', ..] => "image/png",
        [0xff, 0xd8, 0xff, ..] => "image/jpeg",
        [b'G', b'I', b'F', b'8', b'7' | b'9', b'a', ..] => "image/gif",
        [b'R', b'I', b'F', b'F', _, _, _, _, b'W', b'E', b'B', b'P', ..] => "image/webp",
        [b'%', b'P', b'D', b'F', b'-', ..] => "application/pdf",
        [b'P', b'K', 3, 4, ..] => {
            let text = word::text_of(bytes);
            let text =
                text.map_err(|why| ToolError::new(format!("cannot attach `{name}`: {why}")))?;
            return Ok(Attachment::text(name, text));
        }
        _ => {
            let refusal = || format!("cannot attach `{name}`: {}", word::Unreadable::OtherType);
            let (text, _) = text::decode(bytes).ok_or_else(|| ToolError::new(refusal()))?;
            return Ok(Attachment::text(name, text));
        }
    };
    Ok(Attachment::base64(name, media_type, STANDARD.encode(bytes)))
}
