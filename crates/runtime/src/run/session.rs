//! Resources that toolsets keep open, for one run or for several.

use std::{
    any::{Any, TypeId},
    collections::HashMap,
    fmt,
    sync::{Arc, Mutex, MutexGuard, PoisonError},
};

use async_trait::async_trait;
use futures_util::future::join_all;

use crate::run::{background::Background, panics::contain};

/// Something that the agents of a run share, such as a connection.
#[async_trait]
pub trait RunResource: Any + Send + Sync {
    /// Called once when the run or its [`Session`] ends, for any reason. The run waits for it, so
    /// it must be quick.
    async fn close(&self) {}
}

type Resources = HashMap<(TypeId, String), Arc<dyn RunResource>>;

/// Keeps MCP servers and other [`RunResource`]s open from one run to the next, as a chat wants.
/// A run without one has its own.
#[derive(Clone, Default)]
pub struct Session {
    resources: Arc<Mutex<Resources>>,
    pub(crate) background: Background,
}

impl Session {
    /// A session with nothing open yet.
    pub fn new() -> Self {
        Self::default()
    }

    /// Closes all that is open. A later run in the session opens what it needs anew.
    pub async fn close(&self) {
        let resources = std::mem::take(&mut *self.resources());
        join_all(resources.values().map(|resource| contain(resource.close()))).await;
    }

    /// The session's resource of type `R` with this name. It is created on first use.
    #[doc(hidden)]
    pub fn resource<R: RunResource + Default>(&self, name: &str) -> Arc<R> {
        let mut resources = self.resources();
        let resource = resources
            .entry((TypeId::of::<R>(), name.to_owned()))
            .or_insert_with(|| Arc::new(R::default()));
        (resource.clone() as Arc<dyn Any + Send + Sync>).downcast().expect("the key holds the type")
    }

    fn resources(&self) -> MutexGuard<'_, Resources> {
        self.resources.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl fmt::Debug for Session {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Session").finish_non_exhaustive()
    }
}
