//! Attachments are stored once, as `attachments/<digest>/content`. In a journal the digest stands
//! in place of the data. Beside the content is an empty file named for each run that has it.

use std::{fmt::Write as _, fs, io::Write, path::PathBuf, sync::Arc};

use llm_do_runtime_events::{
    AgentEvent, Attachment, AttachmentData, EventKind, Message, Part, RunId, ToolResult,
    UserMessage,
};
use sha2::{Digest, Sha256};

use crate::{
    JournalError, Store,
    error::{Result, cannot},
    private,
};

const CONTENT: &str = "content";

/// The SHA-256 of `bytes`, in hexadecimal.
pub fn digest(bytes: &[u8]) -> String {
    Sha256::digest(bytes).iter().fold(String::new(), |mut hex, byte| {
        let _ = write!(hex, "{byte:02x}");
        hex
    })
}

/// Saves cloning the events that have none, which is nearly all.
pub(crate) fn may_be_in(kind: &EventKind) -> bool {
    match kind {
        EventKind::RunStarted { attachments, options, .. } => {
            !attachments.is_empty() || options.is_some()
        }
        EventKind::Agent { event: AgentEvent::StepFinished { result, .. }, .. } => {
            !result.attachments.is_empty()
        }
        EventKind::Agent { event, .. } => {
            matches!(event, AgentEvent::UserMessage(_) | AgentEvent::CompactionFinished { .. })
        }
        _ => false,
    }
}

/// The data of each attachment in the event.
pub(crate) fn data_in(kind: &mut EventKind) -> impl Iterator<Item = &mut Arc<str>> {
    fn of_user(message: &mut Arc<UserMessage>) -> Vec<&mut Attachment> {
        let files = Arc::make_mut(message).parts.iter_mut().filter_map(|part| match part {
            Part::Attachment(file) => Some(file),
            Part::Text(_) => None,
        });
        files.collect()
    }
    fn of_result(result: &mut Arc<ToolResult>) -> Vec<&mut Attachment> {
        Arc::make_mut(result).attachments.iter_mut().collect()
    }
    fn of_message(message: &mut Message) -> Vec<&mut Attachment> {
        match message {
            Message::User(message) => of_user(message),
            Message::ToolResults(results) => results.iter_mut().flat_map(of_result).collect(),
            Message::Assistant(_) => Vec::new(),
        }
    }
    let files = match kind {
        EventKind::RunStarted { attachments, options, .. } => {
            let given = options
                .iter_mut()
                .map(Arc::make_mut)
                .flat_map(|options| options.earlier.iter_mut().chain(&mut options.later));
            attachments.iter_mut().chain(given.flat_map(of_message)).collect()
        }
        EventKind::Agent { event, .. } => match event {
            AgentEvent::UserMessage(message) => of_user(message),
            AgentEvent::StepFinished { result, .. } => of_result(result),
            AgentEvent::CompactionFinished { history } => {
                history.iter_mut().flatten().flat_map(of_message).collect()
            }
            _ => Vec::new(),
        },
        _ => Vec::new(),
    };
    files.into_iter().map(|file| match &mut file.data {
        AttachmentData::Text(data) | AttachmentData::Base64(data) => data,
    })
}

impl Store {
    fn attachments(&self) -> PathBuf {
        self.folder().join("attachments")
    }

    /// Stores `data` for `run`, and returns its digest.
    pub(crate) fn store_attachment(&self, run: &RunId, data: &str) -> Result<String> {
        let _no_removal = self.hold_off_removal()?;
        let digest = digest(data.as_bytes());
        let folder = self.attachments().join(&digest);
        let (content, draft) = (folder.join(CONTENT), folder.join(format!("{run}.draft")));
        let stored = private::open(&folder.join(run.as_str())).and_then(|_| {
            if content.exists() {
                return Ok(());
            }
            let mut file = private::open(&draft)?;
            file.write_all(data.as_bytes())?;
            file.sync_data()?;
            fs::rename(&draft, &content)?;
            private::sync_folder(&folder)
        });
        stored.map(|()| digest).map_err(cannot("write", &content))
    }

    pub(crate) fn load_attachment(&self, name: &str) -> Result<String> {
        let name: String = name.chars().filter(char::is_ascii_hexdigit).collect();
        let path = self.attachments().join(&name).join(CONTENT);
        let data = fs::read_to_string(&path).map_err(cannot("read the attachment", &path))?;
        if digest(data.as_bytes()) == name {
            Ok(data)
        } else {
            Err(JournalError::ChangedAttachment(path))
        }
    }

    /// Deletes the attachments that no journal has.
    pub(crate) fn sweep_attachments(&self) -> Result<()> {
        for folder in fs::read_dir(self.attachments()).into_iter().flatten().flatten() {
            let folder = folder.path();
            let mut names = fs::read_dir(&folder).map_err(cannot("read", &folder))?.flatten();
            if !names.any(|name| self.locate(&name.file_name().to_string_lossy()).is_ok()) {
                fs::remove_dir_all(&folder).map_err(cannot("remove", &folder))?;
            }
        }
        Ok(())
    }
}
