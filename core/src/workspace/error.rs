use acpd_ports::{AgentError, ClientId, FileError, StorageError, UpstreamError};

use crate::{GateError, SettingsError, access::Forbidden};

#[derive(Clone, Debug, PartialEq, thiserror::Error)]
#[non_exhaustive]
pub enum WorkspaceError {
    #[error("{field}: expected {expected}")]
    Invalid { field: &'static str, expected: &'static str },
    #[error("no live session has registered the client id {0}")]
    UnknownClient(ClientId),
    #[error(transparent)]
    File(#[from] FileError),
    #[error(transparent)]
    Storage(#[from] StorageError),
    #[error(transparent)]
    Agent(#[from] AgentError),
    #[error("{file} cannot be used, and was left as it is: {cause}")]
    InvalidSettings { file: String, cause: String },

    #[error("the update names no field of a subagent")]
    EmptyUpdate,
    #[error("{0} is one of Qwen Code's built-in subagents, and cannot be changed")]
    BuiltInSubagent(String),
    #[error("there is no subagent named {0}")]
    SubagentNotFound(String),
    #[error("a subagent or file named {0} already exists at that level")]
    SubagentExists(String),

    #[error("content: expected at most {limit} bytes")]
    MemoryContentTooLarge { limit: usize },
    #[error("{0} does not exist")]
    MemoryNotFound(String),

    #[error("{path} already has content; send force: true to empty it")]
    InitConflict { path: String, existing_size: u64 },
    #[error("{0} is a link or no regular file, or lies behind a link that leaves the workspace")]
    InitThroughLink(String),
    #[error("the context file {0} lies outside the workspace")]
    InitOutside(String),

    #[error("there is no MCP server named {0}")]
    McpServerNotFound(String),
    #[error("the MCP server {server} did not restart: {cause}")]
    McpRestartFailed { server: String, status: Option<String>, cause: String },

    #[error("there is no such sign-in provider; add one with --auth-provider")]
    UnsupportedProvider { supported: Vec<String> },
    #[error("too many sign-ins are under way")]
    TooManyFlows,
    #[error("there is no device flow {0}")]
    FlowNotFound(String),
    #[error(transparent)]
    Upstream(#[from] UpstreamError),
    #[error(transparent)]
    Forbidden(#[from] Forbidden),
}

impl From<GateError> for WorkspaceError {
    fn from(error: GateError) -> Self {
        match error {
            GateError::UnknownClient(client) => Self::UnknownClient(client),
            GateError::File(error) => Self::File(error),
            GateError::Storage(error) => Self::Storage(error),
            GateError::Forbidden(refusal) => Self::Forbidden(refusal),
        }
    }
}

impl From<SettingsError> for WorkspaceError {
    fn from(error: SettingsError) -> Self {
        match error {
            SettingsError::Invalid { file, cause } => Self::InvalidSettings { file, cause },
            SettingsError::Gate(error) => error.into(),
        }
    }
}
