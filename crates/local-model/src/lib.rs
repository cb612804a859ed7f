//! A language model that runs in this process.

use std::path::{Path, PathBuf};

use llm_do_runtime::{Deltas, Model, ModelError, ModelRequest, Reply, async_trait};

/// A Llama or Qwen3 model on this machine's CPU.
pub struct LocalModel {
    id: String,
    base_dir: PathBuf,
}

impl LocalModel {
    /// The model `name`, which is what follows `local:` in a model id, or the default one.
    pub fn new(name: Option<&str>, base_dir: &Path) -> Self {
        let id = name.map_or("local".into(), |name| format!("local:{name}"));
        Self { id, base_dir: base_dir.into() }
    }
}

#[async_trait]
impl Model for LocalModel {
    fn id(&self) -> &str {
        &self.id
    }

    async fn reply(&self, _: &ModelRequest<'_>, _: &Deltas) -> Result<Reply, ModelError> {
        Err(ModelError::fatal(format!("cannot load models from {} yet", self.base_dir.display())))
    }
}
