//! Reads the files that go to a model without a call of `read_file`: instructions and skills.

use std::{
    fs::File,
    path::{Path, PathBuf},
};

use llm_do_runtime::{ToolError, events::RunSettings};
use llm_do_worktree::text;

use super::{Access, Boundary, ReadPolicy, holds_a_secret};
use crate::{
    paths::{real, with_slashes},
    shortage,
};

const MAX_FILE_BYTES: u64 = 4 << 20;

/// Reads files for a model, as far as a run's policy lets it.
pub struct Reader {
    root: PathBuf,
    policy: ReadPolicy,
}

impl Boundary {
    /// A reader under a run's rules.
    pub fn reader(&self, settings: &RunSettings) -> Reader {
        let root = self.working_folder();
        Reader { policy: self.policy(&root, settings), root }
    }
}

impl Reader {
    /// The text of the file at `path`, which must really be inside `folder`. A repository that is not
    /// trusted could otherwise send any file to the model, through a link.
    ///
    /// # Errors
    ///
    /// The file is outside `folder`, hidden, secret, denied by a rule, too large or not text. The
    /// error gives the cause without the path.
    pub fn read_within(&self, folder: &Path, path: &Path) -> Result<String, ToolError> {
        let (folder, file) = (real(folder), real(path));
        let inside = file
            .strip_prefix(&folder)
            .map_err(|_| ToolError::new(format!("it leads out of {}", folder.display())))?;
        if inside.iter().any(|name| name.eq_ignore_ascii_case(".git")) {
            return Err(ToolError::new("it may hold credentials"));
        }
        let text = match self.policy.access_as(&file, path) {
            Access::Refused(refusal) => return Err(ToolError::new(refusal.to_string())),
            Access::Secret | Access::Masked(_) => {
                let name = file
                    .strip_prefix(&self.root)
                    .map_or_else(|_| file.display().to_string(), with_slashes);
                return Err(ToolError::new(holds_a_secret(&name)));
            }
            Access::Open if self.policy.is_guarded_dotenv(&file) => {
                return Err(ToolError::new("it is a dotenv file"));
            }
            Access::Open if !file.is_file() => return Err(ToolError::new("there is no such file")),
            Access::Open => {
                let opened =
                    File::open(&file).map_err(|error| shortage::failure(&error, &error))?;
                let bytes = text::read_at_most(opened, MAX_FILE_BYTES)?;
                text::decode(&bytes).ok_or_else(|| ToolError::new("it is not text"))?.0
            }
        };
        Ok(text::unix_lines(text))
    }
}
