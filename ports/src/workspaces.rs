//! What a daemon with many workspaces needs of the world.

use std::{
    path::{Path, PathBuf},
    sync::Arc,
};

use async_trait::async_trait;

use crate::{
    AgentLauncher, AgentName, AuditLog, CheckpointStore, EventJournal, FileSystemFactory, GitRepository, HistoryIndex,
    HostInfo, KeptAgents, NoticeQueue, StorageError, WorkspaceFileSystem, Worktrees,
};

/// Gives a daemon its workspaces. Every `root` is a real path, though its folder may be gone.
#[cfg_attr(feature = "mocks", mockall::automock)]
#[async_trait]
pub trait WorkspaceProvider: Send + Sync {
    /// Rooted at `/`.
    fn host_files(&self) -> Arc<dyn WorkspaceFileSystem>;

    /// The machine as `agent` finds it in that workspace.
    fn host_of(&self, agent: &AgentName, root: &Path) -> Arc<dyn HostInfo>;

    /// Keeps every other daemon out of the workspace.
    async fn claim(&self, root: &Path) -> Result<Arc<dyn WorkspaceClaim>, ClaimError>;
}

/// One daemon's hold on a workspace. It costs next to nothing while it is not open.
#[cfg_attr(feature = "mocks", mockall::automock)]
#[async_trait]
pub trait WorkspaceClaim: Send + Sync {
    /// Why the workspace's folder cannot be used, if it cannot. It is quick enough for every request.
    fn check_folder(&self) -> Result<(), String>;

    /// Whether nothing was ever stored of it.
    fn is_blank(&self) -> bool;

    /// It works without the folder too. An error is the cause; nothing is repaired.
    async fn open(&self) -> Result<WorkspaceAdapters, String>;

    fn launcher(&self, agent: &AgentName) -> Arc<dyn AgentLauncher>;

    /// Brings all to the disk that the last [`Self::open`] has given out.
    async fn close(&self);

    /// Lets another daemon have the workspace, even while this claim is still referred to.
    fn release(&self);
}

#[derive(Clone)]
#[non_exhaustive]
pub struct WorkspaceAdapters {
    pub journal: Arc<dyn EventJournal>,
    pub audit: Arc<dyn AuditLog>,
    pub filesystems: Arc<dyn FileSystemFactory>,
    pub git: Arc<dyn GitRepository>,
    /// `filesystems` must then serve a request at the root of each.
    pub worktrees: Option<Arc<dyn Worktrees>>,
    pub checkpoints: Option<Arc<dyn CheckpointStore>>,
    pub kept_agents: Option<Arc<dyn KeptAgents>>,
    pub index: Option<Arc<dyn HistoryIndex>>,
    pub notices: Option<Arc<dyn NoticeQueue>>,
}

#[derive(Clone, Debug, PartialEq, thiserror::Error)]
#[non_exhaustive]
pub enum ClaimError {
    /// Another daemon has it.
    #[error("{0}")]
    InUse(String),
    #[error("{0}")]
    Unusable(String),
    /// This daemon must not serve that folder.
    #[error("{0}")]
    Refused(String),
}

/// The workspaces that return at each start. Once its call has returned, a change outlasts the daemon.
#[cfg_attr(feature = "mocks", mockall::automock)]
#[async_trait]
pub trait WorkspaceRegistry: Send + Sync {
    /// The oldest first.
    async fn registrations(&self) -> Result<Vec<Registration>, StorageError>;

    /// One that is there already keeps its place.
    async fn register(&self, registration: Registration) -> Result<(), StorageError>;

    async fn unregister(&self, root: &Path) -> Result<(), StorageError>;
}

#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Registration {
    pub root: PathBuf,
    pub display_name: Option<String>,
}

impl WorkspaceAdapters {
    pub fn new(
        journal: Arc<dyn EventJournal>,
        audit: Arc<dyn AuditLog>,
        filesystems: Arc<dyn FileSystemFactory>,
        git: Arc<dyn GitRepository>,
    ) -> Self {
        Self {
            journal,
            audit,
            filesystems,
            git,
            worktrees: None,
            checkpoints: None,
            kept_agents: None,
            index: None,
            notices: None,
        }
    }
}

impl Registration {
    pub fn new(root: PathBuf, display_name: Option<String>) -> Self {
        Self { root, display_name }
    }
}
