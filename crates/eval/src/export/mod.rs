//! Makes a test of a stored run: a script that replays its models, or a case for an eval file.

mod case;
mod effects;
mod error;
mod file;
mod script;

pub use self::{case::add_case, error::ExportError, file::Exported, script::script};
