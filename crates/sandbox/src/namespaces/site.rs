//! What the sandboxed commands of one run or chat share.

use std::{
    collections::HashSet,
    path::PathBuf,
    sync::{Arc, Mutex, MutexGuard, PoisonError},
};

use super::{
    CommandLimits, holder::Namespaces, own_secrets::OwnSecrets, private::PrivateFolder,
    survey::Surveys,
};
use crate::boundary::Boundary;

pub(super) struct Site {
    pub(super) boundary: Boundary,
    /// The working folder's real path.
    pub(super) root: PathBuf,
    pub(super) limits: CommandLimits,
    pub(super) namespaces: Arc<Namespaces>,
    pub(super) surveys: Arc<Surveys>,
    /// The sockets and pipes that appeared during a sandboxed command.
    pub(super) own_channels: Mutex<HashSet<PathBuf>>,
    pub(super) own_secrets: Arc<OwnSecrets>,
    pub(super) private: PrivateFolder,
}

impl Site {
    pub(super) fn private(&self, name: &str) -> PathBuf {
        self.private.join(name)
    }

    pub(super) fn own_channels(&self) -> MutexGuard<'_, HashSet<PathBuf>> {
        self.own_channels.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
