//! The asynchronous interface to the engine.

use std::{
    path::{Path, PathBuf},
    sync::mpsc,
    thread,
};

use llm_do_runtime::{
    Deltas, LoadProgress, Model, ModelError, ModelRequest, Reply, async_trait,
    environment::Environment, events::AssistantTurn,
};
use rayon::{ThreadPool, ThreadPoolBuilder};
use tokio::sync::OnceCell;

use crate::{
    Hub,
    background::{Job, ProgressSender},
    chat::{Conversation, Delta},
    engine::Engine,
    scheduler::{self, Request},
    source::{self, Progress},
    writer::News,
};

/// Compiling a schema recurses along its references.
const STACK_BYTES: usize = 64 << 20;

/// A Llama, Qwen3 or Granite model on this machine's CPU.
///
/// Share one among agents: it loads once, and writes their replies side by side, on all cores.
pub struct LocalModel {
    id: String,
    name: Option<String>,
    base_dir: PathBuf,
    environment: Environment,
    hub: Option<Hub>,
    loaded: OnceCell<Loaded>,
}

struct Loaded {
    id: String,
    context_window: u64,
    /// The scheduler ends when this is dropped.
    requests: mpsc::Sender<Request>,
    _threads: ThreadPool,
}

impl LocalModel {
    /// The default model, or the one called `name`: what follows `local:` in a model id.
    ///
    /// A name is a folder or a `.gguf` file, found from `base_dir`, or else a repository on the hub
    /// (`OWNER/NAME`). `:Q8_0` or `:FILE.gguf` after a folder or repository picks a GGUF file in it.
    /// Nothing is read or started before [`prepare`](Model::prepare).
    pub fn new(name: Option<&str>, base_dir: &Path) -> Self {
        Self {
            id: name.map_or("local".into(), model_id),
            name: name.map(String::from),
            base_dir: base_dir.into(),
            environment: Environment::default(),
            hub: None,
            loaded: OnceCell::new(),
        }
    }

    /// Reads the hub's address, token and cache from these variables, in place of the process's.
    #[must_use]
    pub fn with_environment(self, environment: Environment) -> Self {
        Self { environment, ..self }
    }

    /// Uses this hub and cache, whatever the environment says.
    #[must_use]
    pub fn with_hub(self, hub: Hub) -> Self {
        Self { hub: Some(hub), ..self }
    }

    async fn load(&self, progress: &LoadProgress) -> Result<Loaded, ModelError> {
        let (name, base_dir, hub) = (self.name.clone(), self.base_dir.clone(), self.hub.clone());
        let environment = self.environment.clone();
        let (mut job, duty) = Job::new();
        let work = move || {
            let hub = hub.unwrap_or_else(|| Hub::from_environment(&environment));
            let loaded = Loaded::new(name.as_deref(), &base_dir, &environment, &hub, &duty.news);
            duty.finish(loaded);
        };
        // Not tokio's blocking pool, which a process waits for when it exits.
        thread::Builder::new().name("local-model-load".into()).spawn(work).map_err(no_threads)?;
        while let Some(news) = job.next_progress().await {
            match news {
                Progress::Downloaded { name, done, total } => {
                    progress.downloaded(&model_id(&name), done, total).await;
                }
                Progress::Warning(message) => progress.warn(message).await,
            }
        }
        job.result().await
    }
}

impl Loaded {
    fn new(
        name: Option<&str>,
        base_dir: &Path,
        environment: &Environment,
        hub: &Hub,
        news: &ProgressSender<Progress>,
    ) -> Result<Self, ModelError> {
        let (name, files) = source::locate(name, base_dir, environment, hub, news)?;
        let engine = Engine::load(&files).map_err(|error| {
            let path = files.path();
            ModelError::fatal(format!("cannot load the local model at {}: {error}", path.display()))
        })?;
        let threads = ThreadPoolBuilder::new()
            .thread_name(|index| format!("local-model-{index}"))
            .stack_size(STACK_BYTES)
            .build()
            .map_err(no_threads)?;
        let context_window = engine.network.config().context_window as u64;
        let (requests, queue) = mpsc::channel();
        threads.spawn(move || {
            scheduler::serve(&engine, &queue);
        });
        Ok(Self { id: model_id(&name), context_window, requests, _threads: threads })
    }
}

#[async_trait]
impl Model for LocalModel {
    fn id(&self) -> &str {
        self.loaded.get().map_or(&self.id, |loaded| &loaded.id)
    }

    fn is_priced(&self, _: &llm_do_runtime::events::ModelSettings) -> bool {
        true
    }

    fn price(&self, _: u64, _: u64) -> Option<f64> {
        Some(0.0)
    }

    fn context_window(&self) -> Option<u64> {
        Some(self.loaded.get()?.context_window)
    }

    async fn prepare(&self, progress: &LoadProgress) -> Result<(), ModelError> {
        self.loaded.get_or_try_init(|| self.load(progress)).await.map(drop)
    }

    async fn reply(
        &self,
        request: &ModelRequest<'_>,
        deltas: &Deltas,
    ) -> Result<Reply, ModelError> {
        let unprepared = || ModelError::fatal("the local model was asked before it was prepared");
        let loaded = self.loaded.get().ok_or_else(unprepared)?;
        let (mut job, duty) = Job::new();
        // If the scheduler is gone, the duty is dropped, and the job says so.
        let _ = loaded.requests.send(Request {
            conversation: Conversation::from(request),
            settings: request.settings.clone(),
            span: tracing::Span::current(),
            earlier_tokens: 0,
            duty,
        });
        while let Some(news) = job.next_progress().await {
            match news {
                News::Delta(Delta::Text(text)) => deltas.text(text).await,
                News::Delta(Delta::Reasoning(text)) => deltas.reasoning(text).await,
                News::Warning(message) => deltas.warn(message).await,
            }
        }
        let written = job.result().await?;
        let mut turn = AssistantTurn::new(&loaded.id, written.blocks);
        turn.stop = written.stop;
        Ok(Reply::new(turn, Some(written.usage)))
    }
}

fn model_id(name: &str) -> String {
    format!("local:{name}")
}

fn no_threads(error: impl std::fmt::Display) -> ModelError {
    ModelError::fatal(format!("cannot start the local model's threads: {error}"))
}
