//! Attachments are stored once. In a journal, the digest of an attachment stands in place of its data.

use std::sync::Arc;

use llm_do_runtime_events::{
    AgentEvent, Attachment, AttachmentData, EffectOutcome, EventKind, Message, Part, RerunRecord,
    RunId, ToolResult, UserMessage,
};

use super::folder::{Blobs, digest};
use crate::{JournalError, Store, error::Result};

/// Whether the event can hold attachments. This avoids cloning the events that cannot, which are
/// nearly all.
pub(crate) fn may_be_in(kind: &EventKind) -> bool {
    match kind {
        EventKind::RunStarted { attachments, options, rerun, .. } => {
            !attachments.is_empty()
                || options.is_some()
                || rerun
                    .as_ref()
                    .is_some_and(|it| !it.effects.is_empty() || !it.steering.is_empty())
        }
        EventKind::Agent { event: AgentEvent::ModelRequested { sent: Some(sent), .. }, .. } => {
            sent.definitions.is_some()
        }
        EventKind::Agent {
            event: AgentEvent::StepFinished { result, .. } | AgentEvent::ToolReturned { result, .. },
            ..
        } => !result.attachments.is_empty(),
        EventKind::Agent {
            event:
                AgentEvent::UserMessage(message)
                | AgentEvent::SteeringQueued(message)
                | AgentEvent::SteeringRevised { message, .. },
            ..
        } => message.parts.iter().any(|part| matches!(part, Part::Attachment(_))),
        EventKind::Agent { event: AgentEvent::CompactionFinished { .. }, .. } => true,
        _ => false,
    }
}

/// A request's tools, which are stored as an attachment is, since every run of a project has the same.
pub(crate) fn definitions_in(kind: &mut EventKind) -> Option<&mut Arc<str>> {
    match kind {
        EventKind::Agent { event: AgentEvent::ModelRequested { sent: Some(sent), .. }, .. } => {
            sent.definitions.as_mut()
        }
        _ => None,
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
    fn of_rerun(record: &mut RerunRecord) -> Vec<&mut Attachment> {
        let results = record.effects.iter_mut().flat_map(|effect| match &mut effect.outcome {
            EffectOutcome::Returned(result) | EffectOutcome::Finished(result) => of_result(result),
            EffectOutcome::CalledAgents | EffectOutcome::Denied => Vec::new(),
        });
        results
            .chain(record.steering.iter_mut().flat_map(|(_, message)| of_user(message)))
            .collect()
    }
    let files = match kind {
        EventKind::RunStarted { attachments, options, rerun, .. } => {
            let earlier = rerun.iter_mut().map(Arc::make_mut).flat_map(of_rerun);
            let given = options
                .iter_mut()
                .map(Arc::make_mut)
                .flat_map(|options| options.earlier.iter_mut().chain(&mut options.later));
            attachments.iter_mut().chain(given.flat_map(of_message)).chain(earlier).collect()
        }
        EventKind::Agent { event, .. } => match event {
            AgentEvent::UserMessage(message)
            | AgentEvent::SteeringQueued(message)
            | AgentEvent::SteeringRevised { message, .. } => of_user(message),
            AgentEvent::StepFinished { result, .. } | AgentEvent::ToolReturned { result, .. } => {
                of_result(result)
            }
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
    pub(super) fn attachments(&self) -> Blobs {
        Blobs(self.folder().join("attachments"))
    }

    /// Stores `data` for `run`, and returns its digest.
    pub(crate) fn store_attachment(&self, run: &RunId, data: &str) -> Result<String> {
        let _no_removal = self.hold_off_removal()?;
        let (attachments, digest) = (self.attachments(), digest(data.as_bytes()));
        attachments.hold(&digest, run.as_str())?;
        attachments.write(&digest, run, data.as_bytes())?;
        Ok(digest)
    }

    pub(crate) fn load_attachment(&self, name: &str) -> Result<String> {
        let data = self.attachments().read(name, "read the attachment")?;
        if digest(data.as_bytes()) == name {
            Ok(data)
        } else {
            Err(JournalError::ChangedAttachment(self.attachments().content(name)))
        }
    }
}
