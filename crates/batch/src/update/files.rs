//! The files that a row's answer depends on, besides those that define the project.

use std::{
    collections::{BTreeMap, BTreeSet, HashMap},
    fs::File,
    io::Read,
    path::{Path, PathBuf},
    sync::{Mutex, OnceLock, PoisonError},
};

use llm_do_host::project::{
    Project, RuntimeEvent,
    events::{AgentEvent, EventKind, StepId, ToolKind},
};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::label::{Digest, short_digest};

/// A larger file is known by its size and its time, so that a look stays quick.
const MAX_READ_BYTES: u64 = 32 << 20;
/// The same for a file that is only one of a folder's.
const MAX_READ_BYTES_IN_FOLDER: u64 = 256 << 10;
const MAX_FILES_IN_FOLDER: usize = 10_000;

/// What a row's task has read.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Reads {
    /// The digest of each file that it has named.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    files: BTreeMap<String, String>,
    /// The digest of the project's folder, if it has made a call that may have read any of that.
    #[serde(skip_serializing_if = "Option::is_none")]
    folder: Option<String>,
}

impl Reads {
    pub(crate) fn is_empty(&self) -> bool {
        *self == Self::default()
    }
}

/// Finds out from a task's events what it reads.
#[derive(Default)]
pub(crate) struct ReadWatch {
    paths: BTreeSet<String>,
    /// The newest run's read-only calls that may read any file.
    open_ended: BTreeSet<StepId>,
    has_read_any: bool,
}

impl ReadWatch {
    pub(crate) fn apply(&mut self, event: &RuntimeEvent) {
        let EventKind::Agent { scope, event } = &event.kind else {
            if matches!(event.kind, EventKind::RunStarted { .. }) {
                self.has_read_any |= !std::mem::take(&mut self.open_ended).is_empty();
            }
            return;
        };
        match event {
            AgentEvent::StepStarted { call, .. } => {
                let read = call.args.get("path").filter(|_| call.name == "read_file");
                let attached = call.args["attachments"].as_array().into_iter().flatten();
                let paths = read.into_iter().chain(attached).filter_map(Value::as_str);
                self.paths.extend(paths.map(String::from));
            }
            AgentEvent::Instructed { files, .. } => self.paths.extend(files.iter().cloned()),
            AgentEvent::ToolExecuting { step_id, tool, kind, read_only: true, .. }
                if matches!(kind, ToolKind::Function | ToolKind::FileSearch)
                    && !["read_file", "web_fetch"].contains(&tool.as_str()) =>
            {
                self.open_ended.insert(*step_id);
            }
            // The call of an agent reads nothing itself.
            AgentEvent::Started { .. } => {
                self.open_ended.retain(|step_id| Some(*step_id) != scope.parent_step_id);
            }
            _ => {}
        }
    }

    pub(crate) fn finish(self, files: &Files) -> Reads {
        let may_read_any = self.has_read_any || !self.open_ended.is_empty();
        let paths = self.paths.into_iter();
        Reads {
            files: paths.map(|path| (path.clone(), files.of_path(&path))).collect(),
            folder: may_read_any.then(|| files.of_folder().into()),
        }
    }
}

/// The digests of files as they are now. Each file is read once.
pub(crate) struct Files {
    root: PathBuf,
    folder: PathBuf,
    /// The batch's own data and output, which change all the time.
    own: Vec<PathBuf>,
    known: Mutex<HashMap<String, String>>,
    of_folder: OnceLock<String>,
}

impl Files {
    pub(crate) fn new(project: &Project, own: impl IntoIterator<Item = PathBuf>) -> Self {
        let root = project.root().canonicalize().unwrap_or_else(|_| project.root().into());
        Self {
            root,
            folder: project.origin().folder.clone().into(),
            own: own.into_iter().collect(),
            known: Mutex::default(),
            of_folder: OnceLock::new(),
        }
    }

    /// Of the files at these paths from the project's folder.
    pub(crate) fn of_attachments(&self, paths: &[Value]) -> Digest {
        let digests: Vec<_> =
            paths.iter().filter_map(Value::as_str).map(|it| self.of_path(it)).collect();
        if digests.is_empty() {
            Digest::default()
        } else {
            Digest::of(digests.join(" ").as_bytes())
        }
    }

    /// A tool takes a path from the project's folder or from the working folder, so both count.
    fn of_path(&self, path: &str) -> String {
        let mut known = self.known.lock().unwrap_or_else(PoisonError::into_inner);
        let read = || {
            let in_project = self.root.join(path);
            let in_folder = Some(self.folder.join(path)).filter(|own| *own != in_project);
            let found = [in_project].into_iter().chain(in_folder);
            let found: Vec<_> = found.filter_map(|file| digest_of(&file, MAX_READ_BYTES)).collect();
            short_digest(found.join(" ").as_bytes())
        };
        known.entry(path.into()).or_insert_with(read).clone()
    }

    fn of_folder(&self) -> &str {
        self.of_folder.get_or_init(|| {
            let own = self.own.clone();
            let mut walk = ignore::WalkBuilder::new(&self.root);
            walk.sort_by_file_name(Ord::cmp);
            walk.filter_entry(move |entry| {
                entry.file_name() != "__pycache__" && own.iter().all(|own| own != entry.path())
            });
            let mut listing = String::new();
            for entry in walk.build().flatten().take(MAX_FILES_IN_FOLDER) {
                if let Some(digest) = digest_of(entry.path(), MAX_READ_BYTES_IN_FOLDER) {
                    listing += &format!("{} {digest}\n", entry.path().display());
                }
            }
            short_digest(listing.as_bytes())
        })
    }

    /// What has changed of `reads`, in words.
    pub(crate) fn change_in(&self, reads: &Reads) -> Option<String> {
        let changed = reads.files.iter().find(|(path, then)| self.of_path(path) != **then);
        if changed.is_some() {
            return Some("a file that was read".into());
        }
        let then = reads.folder.as_deref()?;
        (then != self.of_folder()).then(|| "a file in the project's folder".into())
    }
}

/// `None` unless `path` is a regular file that can be read.
fn digest_of(path: &Path, most_bytes: u64) -> Option<String> {
    let about = path.metadata().ok().filter(|about| about.is_file())?;
    if about.len() > most_bytes {
        return Some(format!("{} {:?}", about.len(), about.modified().ok()));
    }
    let mut bytes = Vec::new();
    File::open(path).and_then(|file| file.take(most_bytes).read_to_end(&mut bytes)).ok()?;
    Some(short_digest(&bytes))
}
