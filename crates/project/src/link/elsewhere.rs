//! Stands in for a model in a project whose runs are sent to other machines.

use llm_do_runtime::{
    Deltas, Model, ModelError, ModelRequest, Reply, async_trait,
    events::{ModelSettings, ServerTool},
};

/// A placeholder that has only the model's id. The model's abilities are checked on the machine
/// that runs it.
pub(super) struct RemoteModel(pub(super) String);

#[async_trait]
impl Model for RemoteModel {
    fn id(&self) -> &str {
        &self.0
    }

    fn is_priced(&self, _: &ModelSettings) -> bool {
        true
    }

    fn check_server_tool(&self, _: &ServerTool) -> Result<(), String> {
        Ok(())
    }

    async fn reply(&self, _: &ModelRequest<'_>, _: &Deltas) -> Result<Reply, ModelError> {
        Err(ModelError::fatal("this project was loaded to send its runs elsewhere"))
    }
}
