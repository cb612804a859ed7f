//! Stands in for a model that the project, as it was loaded, must not call.

use llm_do_runtime::{
    Deltas, Model, ModelError, ModelRequest, Reply, async_trait,
    events::{ModelSettings, ServerTool},
};

/// A placeholder that has only the model's id. The model's abilities are checked on the machine
/// that runs it.
pub(crate) struct StandIn {
    id: String,
    /// The error for each request.
    refusal: &'static str,
}

impl StandIn {
    /// For a project whose runs are sent to other machines.
    pub(super) fn remote(id: &str) -> Self {
        Self { id: id.into(), refusal: "this project was loaded to send its runs elsewhere" }
    }

    /// For a project of which this machine has no copy.
    pub(crate) fn recorded(id: &str) -> Self {
        let refusal = "this project is known only from a stored run, so it cannot run here; \
            resume it on the fleet, or on a machine that has its files";
        Self { id: id.into(), refusal }
    }

    /// For a model in a cloud whose credentials the project's tools can see.
    pub(super) fn exposed(id: &str) -> Self {
        let refusal = "this agent uses a cloud whose credentials are not hidden from tools, since the \
            project was loaded for another agent; load it with `ProjectBuilder::any_entry`";
        Self { id: id.into(), refusal }
    }
}

#[async_trait]
impl Model for StandIn {
    fn id(&self) -> &str {
        &self.id
    }

    fn is_priced(&self, _: &ModelSettings) -> bool {
        true
    }

    fn check_server_tool(&self, _: &ServerTool) -> Result<(), String> {
        Ok(())
    }

    async fn reply(&self, _: &ModelRequest<'_>, _: &Deltas) -> Result<Reply, ModelError> {
        Err(ModelError::fatal(self.refusal))
    }
}
