use acpd_ports::{
    AgentError, AgentName, ChangeError, ClientId, FileError, PromptId, RequestId, SessionId, StorageError,
};

use crate::{SettingsError, access::Forbidden};

#[derive(Clone, Debug, PartialEq, thiserror::Error)]
#[non_exhaustive]
pub enum SessionError {
    #[error("{field}: expected {expected}")]
    Invalid { field: &'static str, expected: &'static str },
    #[error("there is no session {0}")]
    NotFound(SessionId),
    #[error("the client id {client} is not registered with the session {session}")]
    UnknownClient { session: SessionId, client: ClientId },
    #[error("this daemon serves {bound}, not {requested}")]
    WorkspaceMismatch { bound: String, requested: String },
    #[error("the session id {0} is taken")]
    IdTaken(SessionId),
    #[error("the agent already holds {limit} sessions; close one, or raise --max-sessions")]
    TooManySessions { limit: usize },
    #[error("the session {session} already has {limit} prompts running or queued")]
    QueueFull { session: SessionId, limit: usize },
    #[error("the session already has {limit} streams")]
    TooManySubscribers { limit: usize },
    #[error("mode: expected one of {}", allowed.join(", "))]
    UnknownMode { allowed: Vec<String> },
    #[error("the permission request {0} is not open")]
    NotPending(RequestId),
    #[error("optionId: {option} is not among the options of the request {request}")]
    UnknownOption { request: RequestId, option: String },
    #[error("{0}")]
    Interrupted(String),
    #[error("the daemon is shutting down")]
    ShuttingDown,
    #[error(transparent)]
    Agent(#[from] AgentError),
    #[error(transparent)]
    Storage(#[from] StorageError),
    #[error(transparent)]
    Forbidden(#[from] Forbidden),
    #[error(transparent)]
    Untrusted(FileError),
    #[error(transparent)]
    Settings(#[from] SettingsError),
    #[error(
        "the agent refused to reload the session: {0}. The next try asks again; allowContextLoss goes on without its memory"
    )]
    ReloadRefused(String),
    #[error(
        "the session is not back in the mode {mode}, so no prompt runs: {cause}. Choose a mode, or start a new session"
    )]
    ModeNotRestored { mode: String, cause: String },
    #[error("the session has no prompt {0}")]
    PromptNotFound(PromptId),
    #[error("the command /{command} may change what the agent is allowed to do: {refusal}")]
    CommandForbidden { command: String, refusal: Forbidden },
    #[error("agent: expected one of {}, and not {name:?}", allowed.join(", "))]
    UnknownAgent { name: String, allowed: Vec<String> },
    #[error("the session belongs to the agent {0}, which this daemon does not have; it goes on once that is back")]
    AgentUnavailable(AgentName),
    #[error("{0}")]
    AgentMismatch(String),
    #[error(transparent)]
    Change(#[from] ChangeError),
    #[error("{0}")]
    InvalidAnswer(String),
    #[error("this daemon keeps no index of its history")]
    NoIndex,
}
