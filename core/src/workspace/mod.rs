//! The workspace: its files, subagents, memory, sign-ins and status. It reaches sessions only through ports.

mod agents;
mod auth;
mod environment;
mod error;
mod files;
mod git;
mod init;
mod mcp;
mod memory;
mod service;
mod shared;
mod status;
mod upload;

pub use agents::*;
pub use auth::*;
pub use error::WorkspaceError;
pub use files::*;
pub use git::*;
pub use init::*;
pub use memory::*;
pub use service::*;
pub use shared::{AgentFileLayout, Scope, WorkspacePorts};
pub use status::*;
pub use upload::{MAX_UPLOAD_BYTES, Uploaded};

pub use crate::files::{LineEnding, TextFormat, TextWindow};

type Result<T> = std::result::Result<T, WorkspaceError>;
type Ctx = acpd_ports::WorkspaceRequestContext;
