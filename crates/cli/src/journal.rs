//! The journal of a run, with the flag that does without it named in its errors.

use std::sync::LazyLock;

use llm_do_project::{
    EventCallback, Project, Recorder, RuntimeEvent,
    journal::{Claim, Store},
    runtime::CallbackError,
};

use crate::args::RunFlags;

/// The name under which a journal keeps the flags for approvals and limits.
pub(crate) const FLAGS: &str = "flags";

pub(crate) struct Journal(Recorder);

pub(crate) fn store() -> Result<Store, String> {
    // Found once: a resume changes the current folder, which LLM_DO_HOME may be relative to.
    static STORE: LazyLock<Option<Store>> = LazyLock::new(llm_do_project::default_store);
    STORE.clone().ok_or_else(|| "there is no folder to keep runs in: set LLM_DO_HOME".into())
}

fn with_hint(error: impl std::fmt::Display) -> String {
    format!("{error}; to run without a journal, pass --no-journal")
}

impl Journal {
    /// `None` under `--no-journal`.
    pub(crate) fn open(
        project: &Project,
        flags: &RunFlags,
        claim: Option<Claim>,
    ) -> Result<Option<Self>, String> {
        if flags.no_journal {
            return claim
                .map_or(Ok(()), Claim::use_off_record)
                .map(|()| None)
                .map_err(|error| error.to_string());
        }
        let settings = serde_json::to_value(&flags.settings).map_err(with_hint)?;
        let recorder = project.recorder(&store().map_err(with_hint)?).with_extra(FLAGS, settings);
        Ok(Some(Self(claim.into_iter().fold(recorder, Recorder::after))))
    }
}

impl EventCallback for Journal {
    async fn on_event(&mut self, event: &RuntimeEvent) -> Result<(), CallbackError> {
        Ok(self.0.on_event(event).await.map_err(with_hint)?)
    }

    async fn flush(&mut self) -> Result<(), CallbackError> {
        Ok(self.0.flush().await.map_err(with_hint)?)
    }
}
