//! Messages to the process that runs a live run, such as the answer to an approval.
//!
//! A message is the file `inbox/<run>.<sender>`. Its receiver replies by renaming it. It counts only
//! while its sender holds a lock on it, so a sender that gives up or dies has withdrawn it, and a
//! tool that can merely write files cannot send one.

use std::{
    fs::{self, File},
    io::Write,
    path::PathBuf,
    sync::atomic::{AtomicU64, Ordering},
    time::{Duration, SystemTime, UNIX_EPOCH},
};

use llm_do_runtime_events::RunId;

use crate::{
    Store,
    error::{Result, cannot},
    private,
};

const REPLIES: [(&str, bool); 2] = [("accepted", true), ("refused", false)];
/// A sender locks its message as soon as it has created it, so an older one without a lock has been
/// abandoned.
const ABANDONED_AFTER: Duration = Duration::from_secs(60);

/// A message that has been sent. Dropping it withdraws it.
#[must_use]
pub struct SentMessage {
    path: PathBuf,
    _locked: File,
}

impl SentMessage {
    /// Whether the receiver has accepted or refused it; `None` if it has done neither yet.
    pub fn reply(&self) -> Option<bool> {
        let found =
            REPLIES.into_iter().find(|(name, _)| self.path.with_added_extension(name).exists());
        found.map(|(_, is_accepted)| is_accepted)
    }
}

impl Drop for SentMessage {
    fn drop(&mut self) {
        let _ = fs::remove_file(&self.path);
        for (name, _) in REPLIES {
            let _ = fs::remove_file(self.path.with_added_extension(name));
        }
    }
}

impl Store {
    /// Leaves a message of one line for the process that runs `run`.
    ///
    /// # Errors
    ///
    /// The store is another user's, or cannot be written.
    pub fn send(&self, run: &RunId, line: &str) -> Result<SentMessage> {
        static SENT: AtomicU64 = AtomicU64::new(0);
        self.check_owner()?;
        self.path_of(run.as_str())?;
        let now = SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default().as_nanos();
        let sender =
            format!("{now}-{}-{}", std::process::id(), SENT.fetch_add(1, Ordering::Relaxed));
        let path = self.folder().join(format!("inbox/{run}.{sender}"));
        let written = private::open(&path).and_then(|mut file| {
            file.lock()?;
            file.write_all(format!("{line}\n").as_bytes())?;
            Ok(file)
        });
        Ok(SentMessage { _locked: written.map_err(cannot("write", &path))?, path })
    }

    /// Offers each waiting message to `take`, oldest first. `take` returns whether it accepts the
    /// message, or `None` if the run is not its own.
    pub fn receive(&self, mut take: impl FnMut(&RunId, &str) -> Option<bool>) {
        let entries = fs::read_dir(self.folder().join("inbox")).into_iter().flatten().flatten();
        let mut paths: Vec<_> = entries
            .filter(|entry| entry.file_type().is_ok_and(|kind| kind.is_file()))
            .map(|entry| entry.path())
            .collect();
        paths.sort();
        for path in paths {
            let Ok((file, metadata)) =
                File::open(&path).and_then(|file| file.metadata().map(|metadata| (file, metadata)))
            else {
                continue;
            };
            if !private::has_writer(&file) {
                if metadata
                    .modified()
                    .is_ok_and(|at| at.elapsed().is_ok_and(|age| age > ABANDONED_AFTER))
                {
                    let _ = fs::remove_file(&path);
                }
                continue;
            }
            let run =
                path.file_stem().and_then(|stem| stem.to_str()).filter(|stem| !stem.contains('.'));
            if let Some(run) = run.filter(|_| private::is_own(&metadata))
                && let Ok(text) = std::io::read_to_string(file)
                && let Some(line) = text.strip_suffix('\n')
                && let Some(is_accepted) = take(&run.into(), line)
            {
                let (reply, _) = REPLIES[usize::from(!is_accepted)];
                let _ = fs::rename(&path, path.with_added_extension(reply));
            }
        }
    }
}
