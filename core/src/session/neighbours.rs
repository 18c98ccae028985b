//! What a bridge knows of the daemon's other workspaces: which ids are theirs.

use std::{
    path::Path,
    sync::{Arc, Weak},
};

use acpd_ports::SessionId;
use async_trait::async_trait;

use crate::locks::KeyedLock;

#[async_trait]
pub(crate) trait SessionDirectory: Send + Sync {
    /// Whether another workspace than `asker` has such a session.
    async fn is_elsewhere(&self, asker: &Path, id: &SessionId, sought: Sought) -> bool;
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Sought {
    /// One that clients know by that id.
    Session,
    /// Also one that its agent knows by it, or that was deleted.
    AnyTrace,
}

#[derive(Clone)]
pub(crate) struct Neighbours {
    directory: Option<Weak<dyn SessionDirectory>>,
    /// Those who give a new session its id take turns, across all workspaces.
    pub(super) naming: Arc<KeyedLock<SessionId>>,
}

impl Neighbours {
    pub(crate) fn new(directory: Option<Weak<dyn SessionDirectory>>) -> Self {
        Self { directory, naming: Arc::new(KeyedLock::new()) }
    }

    pub(super) async fn have(&self, asker: &Path, id: &SessionId, sought: Sought) -> bool {
        match self.directory.as_ref().and_then(Weak::upgrade) {
            Some(directory) => directory.is_elsewhere(asker, id, sought).await,
            None => false,
        }
    }
}
