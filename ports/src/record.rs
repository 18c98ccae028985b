use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{Actor, AgentSessionId, ClientId, Epoch, PromptId, RequestId, Timestamp};

/// All that is needed to take a session up again. Its JSON is part of the storage format.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct SessionRecord {
    pub epoch: Epoch,
    pub agent_session: AgentSessionId,
    pub created_at: Timestamp,
    /// The end of the last turn.
    pub updated_at: Option<Timestamp>,
    pub closed_at: Option<Timestamp>,
    /// Whether this is the session that clients join by default.
    pub shared: bool,
    pub display_name: Option<String>,
    /// The start of the first prompt; `None` until there is one.
    pub first_prompt: Option<String>,
    pub turn_error: Option<TurnError>,
    /// Each client with the number of its registrations.
    pub clients: BTreeMap<ClientId, u32>,
    /// The id of the event in which the agent last announced its commands.
    pub commands_event: Option<u64>,
    /// The running prompt, then the queued ones.
    pub open_prompts: Vec<OpenPrompt>,
    pub open_requests: Vec<OpenRequest>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct TurnError {
    pub message: String,
    pub code: String,
}

/// A prompt that was accepted and has not ended.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct OpenPrompt {
    pub id: PromptId,
    pub by: Actor,
    /// Whether clients were told that it is queued, and so must be told when it leaves the queue.
    pub announced: bool,
    /// Whether an agent may have received it.
    pub started: bool,
}

/// A permission request that nobody has settled.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct OpenRequest {
    pub id: RequestId,
    pub prompt: Option<PromptId>,
    pub title: Option<String>,
    pub kind: Option<String>,
    pub path: Option<String>,
}

impl SessionRecord {
    /// What lists are sorted by.
    pub fn active_at(&self) -> Timestamp {
        self.updated_at.unwrap_or(self.created_at)
    }

    /// A session that was closed before any prompt has nothing to show.
    pub fn is_listed(&self) -> bool {
        self.closed_at.is_none() || self.first_prompt.is_some()
    }
}
