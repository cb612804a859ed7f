//! What the targets share. They go through public surfaces, so a finding is one that a user could meet.

use std::{path::PathBuf, sync::LazyLock};

use llm_do_project::{Project, ProjectBuilder};
use tempfile::TempDir;

pub static TOKIO: LazyLock<tokio::runtime::Runtime> = LazyLock::new(|| {
    // A Rust program starts with SIGPIPE ignored, but libFuzzer has its own `main`. Without this, a
    // hook that exits before it reads its input would end the fuzzer.
    // SAFETY: ignoring a signal installs no handler.
    unsafe { libc::signal(libc::SIGPIPE, libc::SIG_IGN) };
    tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap()
});
static FOLDER: LazyLock<TempDir> = LazyLock::new(|| TempDir::new().unwrap());

pub fn file(name: &str, content: impl AsRef<[u8]>) -> PathBuf {
    let path = FOLDER.path().join(name);
    std::fs::create_dir_all(path.parent().unwrap()).unwrap();
    std::fs::write(&path, content).unwrap();
    path
}

/// A project of one agent with no tools, whose model follows these replies.
pub fn scripted(replies: serde_json::Value) -> ProjectBuilder {
    file("script.json", serde_json::json!({ "replies": replies }).to_string());
    Project::builder(file("main.agent", "---\nmodel: script:script.json\n---\n"))
}
