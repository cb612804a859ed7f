//! Tools that read, search and write the files under one folder.
//!
//! There are two sets. The tools of `filesystem` answer in JSON. Those of `code` answer in text,
//! and ask before they change what something would later execute. Both read only what the
//! [`Boundary`]'s policy lets a model read.

mod buffers;
mod change;
mod glob;
mod grep;
mod list;
mod nearest;
mod read;
mod replace;
mod scope;
mod sights;
mod walking;
mod write;

use std::{path::Path, sync::Arc};

use llm_do_runtime::Tool;
use llm_do_sandbox::boundary::Boundary;

pub use self::buffers::Buffers;
use self::scope::Scope;
pub(crate) use self::sights::Sights;

/// The file tools of one folder.
#[non_exhaustive]
pub struct FileTools {
    /// The read-only tools.
    pub reading: Vec<Arc<dyn Tool>>,
    /// `write_file` and `edit_file`, which need approval.
    pub writing: Vec<Arc<dyn Tool>>,
}

/// `read_file`, `list_files`, `write_file` and `edit_file`, confined to `root`.
/// They use an editor's `buffers` in place of the disk.
pub fn filesystem(
    boundary: &Boundary,
    root: &Path,
    buffers: Option<Arc<dyn Buffers>>,
) -> FileTools {
    tools_of(&Scope { folder: root.into(), boundary: boundary.clone(), is_code: false, buffers })
}

/// The file tools with `grep` and `glob`, for work on the code in the boundary's working folder.
pub fn code(boundary: &Boundary, buffers: Option<Arc<dyn Buffers>>) -> FileTools {
    let folder = boundary.environment.folder().into();
    let scope = Scope { folder, boundary: boundary.clone(), is_code: true, buffers };
    let mut tools = tools_of(&scope);
    tools.reading.push(grep::tool(scope.clone()));
    tools.reading.push(glob::tool(scope));
    tools
}

fn tools_of(scope: &Scope) -> FileTools {
    FileTools {
        reading: vec![Arc::new(read::ReadFile::new(scope.clone())), list::tool(scope.clone())],
        writing: vec![
            Arc::new(write::ChangeFile::write_file(scope.clone())),
            Arc::new(write::ChangeFile::edit_file(scope.clone())),
        ],
    }
}
