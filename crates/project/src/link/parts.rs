use llm_do_runtime::Session;
use llm_do_tools::Python;

use super::{hooks::Hooks, mcp_servers::Declared};
use crate::{config::ConfigFile, options::LoadOptions, sources::Sources};

/// What a project's tools are made from.
#[derive(Clone, Copy)]
pub(super) struct Parts<'a> {
    pub(super) options: &'a LoadOptions,
    pub(super) sources: &'a Sources,
    pub(super) user: &'a ConfigFile,
    pub(super) python: Option<&'a Python>,
    pub(super) hooks: &'a Hooks,
    pub(super) servers: &'a [Declared<'a>],
    pub(super) shared: &'a Session,
}
