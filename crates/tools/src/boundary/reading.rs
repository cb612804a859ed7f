//! Reads the files that go to a model without a call of `read_file`: instructions and skills.

use std::{
    fs::File,
    path::{Path, PathBuf},
};

use llm_do_runtime::{ToolError, events::Rule};

use super::{Boundary, Hidden, real};
use crate::text;

const MAX_FILE_BYTES: u64 = 4 << 20;

/// Reads files for a model, under a boundary and a run's deny rules.
pub struct Reader {
    root: PathBuf,
    hidden: Hidden,
}

impl Boundary {
    /// The user's home folder.
    pub fn home_folder(&self) -> Option<PathBuf> {
        self.home()
    }

    /// The working folder, by its real path.
    pub fn working_folder(&self) -> PathBuf {
        real(&self.environment.folder())
    }

    /// A reader that refuses the paths which are hidden at present.
    pub fn reader(&self, deny: &[Rule]) -> Reader {
        let root = self.working_folder();
        Reader { hidden: self.hidden(&root, deny), root }
    }
}

impl Reader {
    /// The text of the file at `path`, which must really be inside `folder`. A repository that is not
    /// trusted could otherwise send any file to the model, through a link.
    ///
    /// # Errors
    ///
    /// The file is outside `folder`, hidden, denied by a rule, too large or not text. The error
    /// gives the cause without the path.
    pub fn read_within(&self, folder: &Path, path: &Path) -> Result<String, ToolError> {
        let (Self { root, hidden }, folder, file) = (self, real(folder), real(path));
        let inside = file
            .strip_prefix(&folder)
            .map_err(|_| ToolError::new(format!("it leads out of {}", folder.display())))?;
        let is_private = |name: &str| name == ".git" || name == ".env" || name.starts_with(".env.");
        if inside.iter().any(|name| is_private(&name.to_string_lossy().to_lowercase())) {
            return Err(ToolError::new("it may hold credentials"));
        }

        if let Some(why) = [&file, path]
            .into_iter()
            .find_map(|path| hidden.why(path.strip_prefix(root).unwrap_or(path)))
        {
            return Err(ToolError::new(why));
        }
        if !file.is_file() {
            return Err(ToolError::new("there is no such file"));
        }
        let bytes = text::read_at_most(File::open(&file)?, MAX_FILE_BYTES)?;
        let (text, _) = text::decode(&bytes).ok_or_else(|| ToolError::new("it is not text"))?;
        Ok(text::unix_lines(text))
    }
}
