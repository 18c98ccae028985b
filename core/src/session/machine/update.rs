//! What the agent says of a session.

use acpd_ports::{RawJson, RawObject};
use serde::Serialize;

/// The params of one `session/update`.
#[derive(Debug)]
pub(in crate::session) struct Update {
    pub kind: UpdateKind,
    pub params: RawJson,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(in crate::session) enum UpdateKind {
    /// Messages, thoughts, plans and every kind that acpd does not know.
    Conversation,
    UserMessage,
    ToolCall,
    Commands,
    Mode,
    Options,
    Info,
}

/// What an agent tells in a notification of its own, where ACP has an update or nothing.
#[derive(Debug, PartialEq)]
pub(in crate::session) enum Hint {
    Mode(String),
    Model(String),
    Title { title: String, is_manual: bool },
    Suggestion { suggestion: RawJson, prompt_id: RawJson },
}

impl UpdateKind {
    /// Whether it tells of the conversation, and not of the session's state.
    pub(in crate::session) fn is_history(self) -> bool {
        matches!(self, Self::Conversation | Self::UserMessage | Self::ToolCall)
    }

    pub(in crate::session) fn named(name: &str) -> Self {
        match name {
            "user_message_chunk" => Self::UserMessage,
            "tool_call" | "tool_call_update" => Self::ToolCall,
            "available_commands_update" => Self::Commands,
            "current_mode_update" => Self::Mode,
            "config_option_update" => Self::Options,
            "session_info_update" => Self::Info,
            _ => Self::Conversation,
        }
    }
}

impl Update {
    pub(in crate::session) fn body(&self) -> RawObject {
        self.params.parse::<RawObject>().ok().and_then(|params| params.get("update")).unwrap_or_default()
    }
}

/// `params` with another `sessionId`, since each side sees only its own.
pub(in crate::session) fn addressed_to(params: RawJson, session: &impl Serialize) -> RawJson {
    params.parse::<RawObject>().map_or(params, |object| RawJson::of(&object.with("sessionId", session)))
}
