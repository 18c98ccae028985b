//! What each role may do.

use acpd_ports::Role;

/// A kind of thing that a caller can ask for. Each operation is of one.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Action {
    /// Read sessions, files, status and the audit trail.
    Read,
    /// Read the figures of the whole daemon.
    Monitor,
    /// Open, rename and close sessions, prompt and cancel.
    Converse,
    /// Answer the agent's requests.
    Decide,
    /// Change what the agent may do or run: its mode, model, options and MCP servers, or call it directly.
    Configure,
    DeleteSessions,
    /// Write files, and merge, discard or take back what agents have written.
    ChangeWorkspace,
    /// Get the agent its credentials.
    SignIn,
    /// See how that is going.
    WatchSignIn,
    ManageTokens,
    /// Add, rename and remove workspaces.
    ManageWorkspaces,
    /// On a hub: create and revoke join keys, and remove hosts.
    ManageHosts,
}

impl Action {
    /// The least role that may do it.
    pub fn role(self) -> Role {
        match self {
            Self::Read | Self::Monitor | Self::WatchSignIn => Role::Watch,
            Self::Converse => Role::Prompt,
            Self::Decide
            | Self::Configure
            | Self::DeleteSessions
            | Self::ChangeWorkspace
            | Self::SignIn
            | Self::ManageTokens
            | Self::ManageWorkspaces
            | Self::ManageHosts => Role::Admin,
        }
    }

    /// Whether it reaches beyond any one workspace.
    pub(super) fn is_daemon_wide(self) -> bool {
        matches!(
            self,
            Self::Monitor
                | Self::SignIn
                | Self::WatchSignIn
                | Self::ManageTokens
                | Self::ManageWorkspaces
                | Self::ManageHosts
        )
    }
}
