//! A hub's copies of what its hosts have: workspaces, sessions and audit trails.

use async_trait::async_trait;
use serde::{Deserialize, Serialize};

use super::hosts::{Host, Route, Tenure};
use crate::{
    AuditView, Epoch, EventBatch, HostId, RawJson, RequestId, SessionId, SessionQuery, SessionSource, StorageError,
    Timestamp, WorkspaceId,
};

#[async_trait]
pub trait CopyStore: Send + Sync {
    /// Stores all of `changes` or none. False if the tenure has ended, or events or entries would leave a gap.
    async fn apply(&self, tenure: &Tenure, changes: Vec<CopyChange>) -> Result<bool, StorageError>;

    async fn holdings(&self, workspace: &WorkspaceId) -> Result<Holdings, StorageError>;

    /// All of them, or those with this id or path.
    async fn workspaces(&self, selector: Option<&str>) -> Result<Vec<WorkspaceCopy>, StorageError>;

    /// With its history. False if its host serves it.
    async fn remove_workspace(&self, workspace: &WorkspaceId) -> Result<bool, StorageError>;

    /// In every workspace that has this id.
    async fn sessions_named(&self, session: &SessionId) -> Result<Vec<SessionCopy>, StorageError>;

    /// Those in which this request is open, or once was.
    async fn sessions_asking(&self, request: &RequestId) -> Result<Vec<SessionCopy>, StorageError>;

    async fn session_page(&self, query: &CopyQuery) -> Result<Vec<SessionCopy>, StorageError>;

    /// For each workspace that has any: its live sessions, and how many of them wait for a person.
    async fn loads(&self) -> Result<Vec<(WorkspaceId, usize, usize)>, StorageError>;

    async fn progress(&self, session: &SessionAddress) -> Result<Option<Progress>, StorageError>;

    /// Consecutive events that include `event`, and reach from it in the direction of `reading`.
    async fn events(
        &self,
        session: &SessionAddress,
        epoch: &Epoch,
        event: u64,
        reading: Reading,
    ) -> Result<Option<EventBatch>, StorageError>;

    /// False if its host has it.
    async fn remove_session(&self, session: &SessionAddress) -> Result<bool, StorageError>;

    /// The entries after `after`, each with its number in `view`.
    async fn audit(
        &self,
        workspace: &WorkspaceId,
        view: AuditView,
        after: u64,
        limit: usize,
    ) -> Result<Vec<(u64, RawJson)>, StorageError>;
}

/// A session on a hub, where two workspaces may have one id.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct SessionAddress {
    pub workspace: WorkspaceId,
    pub id: SessionId,
}

#[derive(Clone, Debug, PartialEq)]
pub struct WorkspaceCopy {
    pub id: WorkspaceId,
    /// Its id on its host.
    pub own_id: WorkspaceId,
    pub cwd: String,
    /// As its host lists it.
    pub entry: RawJson,
    /// False once its host has stopped serving it.
    pub is_served: bool,
    pub host: Host,
}

#[derive(Clone, Debug)]
pub struct SessionCopy {
    pub workspace: WorkspaceCopy,
    pub id: SessionId,
    pub description: RawJson,
    pub epoch: Epoch,
    pub last_event: u64,
    /// False if its host lacks it, but has never deleted it.
    pub is_on_host: bool,
}

/// How far a copy has come.
#[derive(Clone, Debug, PartialEq)]
pub struct Progress {
    pub epoch: Epoch,
    pub last_event: u64,
    /// The host's last event, as far as the hub has heard.
    pub host_head: u64,
    pub is_live: bool,
    /// `None` while the session cannot be reached.
    pub route: Option<Route>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Reading {
    Forward,
    Backward,
}

#[derive(Clone, Debug)]
pub struct CopyQuery {
    pub page: SessionQuery,
    /// That of the last session of the page before, which tells it from a namesake. It may be empty.
    pub after_workspace: WorkspaceId,
    /// `None` for all.
    pub workspaces: Option<Vec<WorkspaceId>>,
    pub host: Option<HostId>,
    pub only: Option<Busyness>,
}

/// What a session is doing, each including those before it. Only a session that can be reached is found by it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Busyness {
    Live = 1,
    Running = 2,
    Waiting = 3,
}

/// What a hub has of one workspace, from which its host knows what to ship.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Holdings {
    pub sessions: Vec<(SessionId, HeldSession)>,
    pub trail: HeldTrail,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct HeldSession {
    pub epoch: Epoch,
    pub last_event: u64,
    /// Of that event's line.
    pub event_digest: String,
    /// Empty if the session is known to be lacking on its host.
    pub description_digest: String,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct HeldTrail {
    pub last_seq: u64,
    pub last_digest: String,
    /// The latest entries whose outcome is unknown.
    pub unfinished: Vec<u64>,
}

#[derive(Clone, Debug)]
pub enum CopyChange {
    /// The host serves these, and no others.
    Workspaces(Vec<ServedWorkspace>),
    Session(Box<SessionChange>),
    Deleted(SessionAddress),
    /// The host lacks it, but has never deleted it.
    Lacking(SessionAddress),
    /// With `starts_over`, all earlier entries go. An entry that is there already is replaced.
    Trail {
        workspace: WorkspaceId,
        starts_over: bool,
        entries: Vec<TrailEntry>,
    },
}

#[derive(Clone, Debug)]
pub struct ServedWorkspace {
    pub id: WorkspaceId,
    pub own_id: WorkspaceId,
    pub cwd: String,
    pub entry: RawJson,
}

#[derive(Clone, Debug)]
pub struct SessionChange {
    pub session: SessionAddress,
    pub epoch: Epoch,
    /// The last event that the hub has. With 0, any events that it has go.
    pub after: u64,
    /// With the digest of the last one.
    pub events: Option<(EventBatch, String)>,
    pub host_head: u64,
    /// `None` if it has not changed.
    pub row: Option<SessionRow>,
}

/// A session's description, with the parts of it that are searched for.
#[derive(Clone, Debug)]
pub struct SessionRow {
    pub description: RawJson,
    pub digest: String,
    pub active_at: Timestamp,
    /// `None` if it is closed.
    pub busyness: Option<Busyness>,
    pub source: Option<SessionSource>,
    pub open_requests: Vec<RequestId>,
}

#[derive(Clone, Debug)]
pub struct TrailEntry {
    pub seq: u64,
    /// It is in [`AuditView::Changes`] too.
    pub is_change: bool,
    pub is_finished: bool,
    pub digest: String,
    pub json: RawJson,
}
