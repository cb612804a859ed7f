//! The builder of the project that a command line names.

use std::path::Path;

use llm_do_host::ProjectChoice;
use llm_do_project::{Project, ProjectBuilder};

use crate::{args::Choice, telemetry};

/// The builder for the project at `path`, or for the built-in agent. Its runs are sent as traces if
/// the environment asks for that.
pub(crate) fn builder(choice: &ProjectChoice, path: Option<&Path>) -> ProjectBuilder {
    choice.apply(telemetry::observing(path.map_or_else(Project::coder, Project::builder)))
}

impl Choice {
    pub(crate) fn project(&self, path: &Path) -> ProjectBuilder {
        builder(&self.to_project_choice(), Some(path))
    }
}
