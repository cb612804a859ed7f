//! Reads what the user types, without holding up a signal.

use std::{
    io,
    sync::{Arc, Mutex},
};

use llm_do_project::CancelHandle;
use llm_do_ui_display::LineEditor;

/// Each read gives `None` when the input or the chat has ended.
pub(super) struct Lines {
    editor: Arc<Mutex<LineEditor>>,
    cancel: CancelHandle,
}

impl Lines {
    pub(super) fn new(editor: LineEditor, cancel: CancelHandle) -> Self {
        Self { editor: Arc::new(Mutex::new(editor)), cancel }
    }

    /// The next message, which begins as `unsent`.
    pub(super) async fn message(&self, unsent: String) -> io::Result<Option<String>> {
        self.read(move |editor| {
            editor.prefill(&unsent);
            editor.read()
        })
        .await
    }

    /// The answer to a question that has just been printed.
    pub(super) async fn answer(&self) -> io::Result<Option<String>> {
        self.read(LineEditor::read_answer).await
    }

    async fn read(
        &self,
        read: impl FnOnce(&mut LineEditor) -> io::Result<Option<String>> + Send + 'static,
    ) -> io::Result<Option<String>> {
        let editor = self.editor.clone();
        let reading = tokio::task::spawn_blocking(move || {
            editor.lock().map_or(Ok(None), |mut editor| read(&mut editor))
        });
        tokio::select! {
            read = reading => read?,
            _ = self.cancel.cancelled() => Ok(None),
        }
    }
}
