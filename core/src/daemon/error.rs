use acpd_ports::{SessionId, StorageError};

use crate::{access::Forbidden, session::SessionError};

#[derive(Clone, Debug, PartialEq, thiserror::Error)]
#[non_exhaustive]
pub enum DaemonError {
    /// `bound` is the caller's primary workspace.
    #[error("this daemon serves no workspace {requested}; /capabilities lists those that it does")]
    Mismatch { bound: String, requested: String },
    #[error("the workspace is unavailable: {0}")]
    Unavailable(String),
    #[error("several workspaces have a session {0}; name one, as in /workspaces/ID/session/{0}")]
    AmbiguousSession(SessionId),
    #[error("the session {0} belongs to another workspace")]
    SessionElsewhere(SessionId),
    #[error("{0}")]
    InvalidPath(String),
    #[error("displayName: expected at most 256 characters, and no control character")]
    InvalidDisplayName,
    #[error("{0} is served already")]
    Exists(String),
    #[error("{inner} lies inside the workspace {outer}, and has no .git of its own")]
    Nested { inner: String, outer: String },
    #[error("a daemon serves at most {0} workspaces")]
    TooMany(usize),
    #[error("{0}")]
    InUse(String),
    #[error("{0} is the primary workspace, and cannot be removed")]
    Primary(String),
    #[error("{0} was named by --workspace, and cannot be removed")]
    Static(String),
    #[error("the workspace has {sessions} live session(s), {active_prompts} with a running turn; force removes it")]
    Busy { sessions: usize, active_prompts: usize },
    #[error("this daemon cannot change its workspaces")]
    Fixed,
    #[error(transparent)]
    Session(#[from] SessionError),
}

impl From<StorageError> for DaemonError {
    fn from(error: StorageError) -> Self {
        Self::Session(error.into())
    }
}

impl From<Forbidden> for DaemonError {
    fn from(refusal: Forbidden) -> Self {
        Self::Session(refusal.into())
    }
}
