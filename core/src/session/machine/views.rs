//! What a session shows of itself.

use acpd_ports::{
    AgentName, ClientId, HostId, PromptId, RawJson, RawObject, RequestId, SessionDetails, SessionId, SessionRecord,
    Timestamp, TurnError, WorkspaceId, Worktree,
};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Session, permissions::Request, vote::PermissionOption};

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct SessionSummary {
    pub session_id: SessionId,
    pub workspace_cwd: String,
    pub created_at: Timestamp,
    /// The end of the last turn.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub updated_at: Option<Timestamp>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub display_name: Option<String>,
    /// The start of the first prompt.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub first_prompt: Option<String>,
    /// False for a closed session, which takes prompts again once it is loaded or resumed.
    pub is_live: bool,
    pub client_count: usize,
    pub has_active_prompt: bool,
    pub has_turn_error: bool,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub turn_error: Option<TurnError>,
    pub is_waiting_for_permission: bool,
    pub is_waiting_for_user_question: bool,
    pub pending_interaction_count: usize,
    pub pending_interactions: Vec<PendingInteraction>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub source_type: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub source_id: Option<String>,
    #[serde(default)]
    pub workspace_id: Option<WorkspaceId>,
    /// Null if it is not known which agent has the session.
    #[serde(default)]
    pub agent: Option<AgentName>,
    /// It stays after the worktree is discarded.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub worktree: Option<WorktreeInfo>,
    /// Why the session cannot be read. It can still be deleted.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub error: Option<String>,
    /// On a hub, the name of its host.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub host: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub host_id: Option<HostId>,
    /// On a hub, whether it can be reached. If not, the rest is as it was last known.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub online: Option<bool>,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct WorktreeInfo {
    pub slug: String,
    pub path: String,
    pub branch: String,
    /// Null if HEAD was detached.
    pub base_branch: Option<String>,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub discarded: bool,
}

impl WorktreeInfo {
    pub(in crate::session) fn of(worktree: &Worktree) -> Self {
        let Worktree { slug, path, branch, base_branch, is_discarded, .. } = worktree.clone();
        Self { slug, path: path.display().to_string(), branch, base_branch, discarded: is_discarded }
    }
}

/// An open request: an `action` to approve, or `questions` to answer.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct PendingInteraction {
    pub request_id: RequestId,
    pub created_at: Timestamp,
    pub options: Vec<PermissionOption>,
    /// `permission` or `user_question`.
    pub kind: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub action: Option<RawObject>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub title: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub questions: Option<Vec<RawObject>>,
}

#[derive(Debug, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct PendingPrompt {
    pub prompt_id: PromptId,
    pub text: String,
    pub queued_at: i64,
    /// `running` or `queued`.
    pub state: &'static str,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub originator_client_id: Option<ClientId>,
}

/// A prompt that has not ended.
pub(in crate::session) struct OpenTurn {
    pub id: PromptId,
    pub text: String,
    pub queued_at: Timestamp,
    pub started_at: Option<Timestamp>,
}

/// An open request, with the `data` of its event.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct WaitingRequest {
    pub id: RequestId,
    pub event_id: u64,
    pub data: RawJson,
}

impl SessionSummary {
    /// Of a session that is not live.
    pub(in crate::session) fn stored(session_id: SessionId, workspace: &str, created_at: Timestamp) -> Self {
        Self {
            session_id,
            workspace_cwd: workspace.to_owned(),
            created_at,
            updated_at: None,
            display_name: None,
            first_prompt: None,
            is_live: false,
            client_count: 0,
            has_active_prompt: false,
            has_turn_error: false,
            turn_error: None,
            is_waiting_for_permission: false,
            is_waiting_for_user_question: false,
            pending_interaction_count: 0,
            pending_interactions: Vec::new(),
            source_type: None,
            source_id: None,
            workspace_id: None,
            agent: None,
            worktree: None,
            error: None,
            host: None,
            host_id: None,
            online: None,
        }
    }

    /// As far as the journal tells.
    pub(in crate::session) fn recorded(
        session_id: SessionId,
        workspace: &str,
        record: &SessionRecord,
        details: &SessionDetails,
    ) -> Self {
        Self {
            updated_at: record.updated_at,
            display_name: record.display_name.clone(),
            first_prompt: record.first_prompt.clone(),
            agent: details.agent.clone(),
            worktree: details.worktree.as_ref().map(WorktreeInfo::of),
            source_type: details.source.as_ref().map(|source| source.kind.clone()),
            source_id: details.source.as_ref().and_then(|source| source.id.clone()),
            ..Self::stored(session_id, workspace, record.created_at)
        }
    }

    /// In a list, a session with no name goes by the start of its first prompt.
    pub(crate) fn for_list(self) -> Self {
        Self { display_name: self.display_name.or_else(|| self.first_prompt.clone()), ..self }
    }

    pub fn active_at(&self) -> Timestamp {
        self.updated_at.unwrap_or(self.created_at)
    }
}

impl Session {
    pub(in crate::session) fn summary(&self, workspace: &str) -> SessionSummary {
        let record = self.record();
        let pending: Vec<_> = self.durable.requests.iter().map(interaction).collect();
        SessionSummary {
            is_live: true,
            client_count: self.client_count(),
            has_active_prompt: self.is_busy(),
            has_turn_error: record.turn_error.is_some(),
            turn_error: record.turn_error.clone(),
            is_waiting_for_permission: pending.iter().any(|request| request.questions.is_none()),
            is_waiting_for_user_question: pending.iter().any(|request| request.questions.is_some()),
            pending_interaction_count: pending.len(),
            pending_interactions: pending,
            ..SessionSummary::recorded(self.id.clone(), workspace, record, self.details())
        }
    }

    pub(in crate::session) fn pending_prompts(&self) -> Vec<PendingPrompt> {
        let running = self.running_prompt().map(|prompt| &prompt.id);
        let listed = self.listed_prompts().map(|prompt| PendingPrompt {
            prompt_id: prompt.open.id.clone(),
            text: prompt.content.text.clone(),
            queued_at: prompt.queued_at.0,
            state: if running == Some(&prompt.open.id) { "running" } else { "queued" },
            originator_client_id: prompt.open.by.client.clone(),
        });
        listed.collect()
    }

    /// The open prompt with this id, or without one the next to end.
    pub(in crate::session) fn open_turn(&self, id: Option<&PromptId>) -> Option<OpenTurn> {
        let prompt = self.durable.prompts().find(|prompt| id.is_none_or(|id| prompt.open.id == *id))?;
        let turn = self.durable.running.as_ref().filter(|turn| turn.prompt.open.id == prompt.open.id);
        Some(OpenTurn {
            id: prompt.open.id.clone(),
            text: prompt.content.text.clone(),
            queued_at: prompt.queued_at,
            started_at: turn.map(|turn| turn.started_at),
        })
    }

    pub(in crate::session) fn waiting_requests(&self) -> Vec<WaitingRequest> {
        let waiting = self.durable.requests.iter().map(|request| WaitingRequest {
            id: request.open.id.clone(),
            event_id: request.event_id,
            data: self.request_data(&request.open.id, &request.tool),
        });
        waiting.collect()
    }
}

fn interaction(request: &Request) -> PendingInteraction {
    let keyed = |(index, question): (usize, RawObject)| question.with("answerKey", &index.to_string());
    let questions = request.tool.questions().map(|all| all.into_iter().enumerate().map(keyed).collect::<Vec<_>>());
    let action = || {
        let members = [("content", "content"), ("locations", "locations"), ("input", "rawInput")];
        let mut action = RawObject::default();
        for (shown, label) in [("type", &request.open.kind), ("title", &request.open.title)] {
            action = action.with_optional(shown, label.as_ref());
        }
        for (shown, given) in members {
            action = action.with_optional(shown, request.tool.tool_call.get::<RawJson>(given));
        }
        action
    };
    PendingInteraction {
        request_id: request.open.id.clone(),
        created_at: request.created_at,
        options: request.tool.options.clone(),
        kind: if questions.is_some() { "user_question" } else { "permission" }.to_owned(),
        action: questions.is_none().then(action),
        title: request.open.title.clone(),
        questions,
    }
}
