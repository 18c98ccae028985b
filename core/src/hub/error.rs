use acpd_ports::{HostId, SessionId, StorageError, WorkspaceId};

use crate::{access::Forbidden, session::SessionError};

#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum HubError {
    #[error("a hub has no primary workspace; name one, as in /workspaces/ID/… or with cwd")]
    WorkspaceRequired,
    #[error("this hub has no workspace {0}; /capabilities lists those that it has")]
    UnknownWorkspace(String),
    #[error("several hosts have a workspace at {path}; name one by its id")]
    AmbiguousWorkspace { path: String, ids: Vec<WorkspaceId> },
    #[error("several workspaces have a session {session}; name one, as in /workspaces/ID/session/{session}")]
    AmbiguousSession { session: SessionId, ids: Vec<WorkspaceId> },
    #[error("this is about one daemon; name it with ?host=, or with --host")]
    HostRequired,
    #[error("there is no host {0}; `acpd hosts` lists them")]
    UnknownHost(String),
    #[error("several hosts have the name {0}; name one by its id")]
    AmbiguousHost(String),
    #[error("the host {name} is offline, or does not have this any more")]
    HostOffline { id: HostId, name: String, maybe_delivered: bool },
    #[error("the host {0} is online; stop it, or revoke its key")]
    HostOnline(String),
    #[error("there is already a join key named {0}")]
    KeyExists(String),
    #[error("there is no join key named {0}")]
    UnknownKey(String),
    #[error("the hub does not know this key")]
    KeyRefused,
    #[error("another daemon with the same identity is online")]
    SameIdentity,
    #[error("an earlier link of this host has not ended yet")]
    LinkLingers,
    #[error("the host has sent what no acpd does: {0}")]
    Malformed(String),
    #[error(transparent)]
    Session(#[from] SessionError),
}

impl From<StorageError> for HubError {
    fn from(error: StorageError) -> Self {
        Self::Session(error.into())
    }
}

impl From<Forbidden> for HubError {
    fn from(refusal: Forbidden) -> Self {
        Self::Session(refusal.into())
    }
}
