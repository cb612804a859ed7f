use async_trait::async_trait;

use crate::{
    call::output::ToolError,
    events::{Attachment, RunSettings},
};

/// Who wrote an input.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum InputSource {
    /// Whoever started the run, or code, who may attach a file from anywhere.
    Caller,
    /// A model, which may attach only the project's.
    Model,
    /// Someone on another machine, who may attach none.
    Remote,
}

/// Reads the files that an input names in its `attachments`.
#[async_trait]
pub trait AttachmentSource: Send + Sync {
    /// Reads the file at `path`. If a model named it, give the attachment the file's real path as
    /// its name, since deny rules are matched against that. `settings` has the run's rules, for
    /// a source that obeys them itself.
    async fn load(
        &self,
        path: &str,
        named_by: InputSource,
        settings: &RunSettings,
    ) -> Result<Attachment, ToolError>;
}
