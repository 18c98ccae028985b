//! What a client asks for when it joins a session, and what it gets.

use acpd_ports::{AgentName, ClientId, Epoch, RawJson, RawObject, SessionId, SessionSource, Timestamp, WorkspaceId};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::session::{AgentState, ContextLoss, Membership, WorktreeInfo};

#[derive(Debug, Default, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct CreateSession {
    /// If given, it must lead to the workspace.
    pub cwd: Option<String>,
    pub session_scope: Option<Scope>,
    /// A UUID. It implies the scope `thread`.
    pub session_id: Option<String>,
    pub approval_mode: Option<String>,
    /// The id of a model to switch to.
    pub model_service_id: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Scope {
    /// The workspace's one shared session, which is created if there is none.
    Single,
    /// Always a new session.
    Thread,
}

/// How a client joins.
#[derive(Debug)]
pub struct Joining {
    pub membership: Membership,
    /// Passed on when the agent opens the session: `mcpServers`, `_meta` and whatever else an editor sends.
    pub agent_params: RawObject,
}

/// Further wishes of a client that creates, loads or resumes a session.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct OpenOptions {
    /// For a new session.
    pub source: Option<SessionSource>,
    /// A new session gets a worktree of its own, with this slug or with one that acpd makes.
    pub worktree: Option<Option<String>>,
    /// For a load or a resume.
    pub context_loss: ContextLoss,
    /// For a load or a resume: gives a session whose agent is not known to this one, for good.
    pub agent: Option<AgentName>,
}

#[derive(Debug, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct JoinedSession {
    pub session_id: SessionId,
    pub workspace_cwd: String,
    pub workspace_id: WorkspaceId,
    /// Null if it is not known which agent has the session.
    pub agent: Option<AgentName>,
    /// Whether the agent already held the session.
    pub attached: bool,
    pub client_id: ClientId,
    pub created_at: Timestamp,
    pub has_active_prompt: bool,
    pub state: AgentState,
    pub last_event_id: u64,
    pub event_epoch: Epoch,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub model_applied: Option<bool>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub source_type: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub source_id: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub worktree: Option<WorktreeInfo>,
    /// `persisted-v1`, with a worktree.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub worktree_state: Option<&'static str>,
    /// Where the agent works, with a worktree.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub current_cwd: Option<String>,
    /// The agent's answer to `session/new`, if this call created the session.
    #[serde(skip)]
    pub agent_result: Option<RawJson>,
}

impl Joining {
    pub fn registered() -> Self {
        Self { membership: Membership::Registered, agent_params: RawObject::default() }
    }
}
