//! The events that acpd itself records in a session.

use acpd_ports::{ClientId, DecidedBy, PromptId, RawJson, RequestId, SessionId, TokenName, Usage};
use serde::Serialize;

use super::vote::Outcome;

#[derive(Serialize)]
#[serde(tag = "type", content = "data", rename_all = "snake_case", rename_all_fields = "camelCase")]
pub(in crate::session) enum Event<'a> {
    SessionUpdate {
        session_id: SessionId,
        update: UserChunk<'a>,
    },
    TurnComplete {
        session_id: SessionId,
        prompt_id: &'a PromptId,
        stop_reason: &'a str,
        #[serde(skip_serializing_if = "Option::is_none")]
        branch_point: Option<RawJson>,
        #[serde(skip_serializing_if = "Option::is_none")]
        usage: Option<Usage>,
        /// Only ever false: the turn had begun, but no agent has received it.
        #[serde(skip_serializing_if = "Option::is_none")]
        started: Option<bool>,
    },
    TurnError {
        session_id: SessionId,
        prompt_id: &'a PromptId,
        message: &'a str,
        code: &'a str,
        started: bool,
        #[serde(skip_serializing_if = "Option::is_none")]
        usage: Option<Usage>,
    },
    MidTurnMessageInjected {
        session_id: SessionId,
        messages: [&'a str; 1],
        message_ids: [&'a PromptId; 1],
    },
    CheckpointFailed {
        session_id: SessionId,
        prompt_id: &'a PromptId,
        error: &'a str,
    },
    PromptCancelled {
        session_id: SessionId,
    },
    PendingPromptAdded {
        session_id: SessionId,
        prompt_id: &'a PromptId,
        text: &'a str,
        queued_at: i64,
    },
    PendingPromptStarted {
        session_id: SessionId,
        prompt_id: &'a PromptId,
        text: &'a str,
    },
    PendingPromptCompleted {
        session_id: SessionId,
        prompt_id: &'a PromptId,
        state: QueueExit,
    },
    PermissionRequest(&'a RawJson),
    PermissionResolved {
        request_id: &'a RequestId,
        outcome: &'a Outcome,
        decided_by: DecidedBy,
        #[serde(skip_serializing_if = "Option::is_none")]
        voter_client_id: Option<&'a ClientId>,
        #[serde(skip_serializing_if = "Option::is_none")]
        voter_token_name: Option<&'a TokenName>,
        #[serde(skip_serializing_if = "Option::is_none")]
        rule: Option<usize>,
    },
    PermissionAlreadyResolved {
        request_id: &'a RequestId,
        session_id: SessionId,
        outcome: &'a Outcome,
    },
    SessionMetadataUpdated {
        session_id: SessionId,
        display_name: &'a str,
        title_source: TitleSource,
    },
    ModelSwitched {
        session_id: SessionId,
        model_id: &'a str,
    },
    ModelSwitchFailed {
        session_id: SessionId,
        requested_model_id: &'a str,
        error: &'a str,
    },
    ApprovalModeChanged {
        session_id: SessionId,
        previous: &'a str,
        next: &'a str,
        persisted: bool,
        #[serde(skip_serializing_if = "Option::is_none")]
        plan_execution_mode: Option<&'a RawJson>,
    },
    FollowupSuggestion {
        session_id: SessionId,
        suggestion: RawJson,
        prompt_id: RawJson,
    },
    AgentContextLost {
        session_id: SessionId,
        reason: &'a str,
    },
}

#[derive(Serialize)]
#[serde(tag = "sessionUpdate", rename = "user_message_chunk")]
pub(in crate::session) struct UserChunk<'a> {
    pub content: &'a RawJson,
    /// Of a message that has joined a running turn.
    #[serde(rename = "messageId", skip_serializing_if = "Option::is_none")]
    pub message_id: Option<&'a PromptId>,
}

#[derive(Clone, Copy, Serialize)]
#[serde(rename_all = "lowercase")]
pub(in crate::session) enum QueueExit {
    Completed,
    Removed,
}

#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
pub(in crate::session) enum TitleSource {
    Manual,
    Auto,
}
