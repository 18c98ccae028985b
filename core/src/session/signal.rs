//! What subscribers are told beside the events. None of it is journaled.

use std::sync::Arc;

use acpd_ports::{ClientId, HostId, RawJson, RawObject, RpcFault, SessionId};
use serde::{Deserialize, Serialize};
use tokio::sync::mpsc;

/// Reaches those who are subscribed at the time, in its place among the events. It has no id and is never replayed.
#[derive(Clone, Debug)]
pub enum Signal {
    Notice(Notice),
    /// A notification for editors: an extension of the agent, or an update that the agent did not send.
    Extension {
        method: Arc<str>,
        params: Arc<RawJson>,
    },
    Question(AgentQuestion),
}

/// An extension request of the agent. Dropping it unanswered says that this editor cannot answer.
#[derive(Clone, Debug)]
pub struct AgentQuestion {
    pub method: Arc<str>,
    pub params: Arc<RawJson>,
    pub answers: mpsc::Sender<Result<RawJson, RpcFault>>,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(tag = "type", content = "data", rename_all = "snake_case", rename_all_fields = "camelCase")]
#[non_exhaustive]
pub enum Notice {
    SessionClosed {
        session_id: SessionId,
        reason: &'static str,
        #[serde(skip_serializing_if = "Option::is_none")]
        closed_by: Option<ClientId>,
    },
    SessionDied {
        session_id: SessionId,
        reason: &'static str,
        exit_code: Option<i32>,
        signal_code: Option<String>,
        message: String,
    },
    SessionRecordingDegraded {
        session_id: SessionId,
        reason: &'static str,
    },
    SessionSnapshot {
        session_id: SessionId,
        current_model_id: Option<String>,
        current_approval_mode: Option<String>,
        recording_degraded: bool,
    },
    StateResyncRequired {
        reason: &'static str,
        last_delivered_id: u64,
        earliest_available_id: u64,
        #[serde(skip_serializing_if = "Option::is_none")]
        detail: Option<&'static str>,
    },
    ReplayComplete {
        replayed_count: u64,
        #[serde(skip_serializing_if = "Option::is_none")]
        last_replayed_event_id: Option<u64>,
        #[serde(skip_serializing_if = "Option::is_none")]
        last_event_id: Option<u64>,
    },
    /// The next events cannot be read, and the stream ends.
    StreamError {
        session_id: SessionId,
        error: String,
        error_kind: &'static str,
    },
    /// On a hub: the stream stays open, and waits.
    HostOffline {
        session_id: SessionId,
        host_id: HostId,
    },
    HostOnline {
        session_id: SessionId,
        host_id: HostId,
    },
    /// On a hub: one of the above, as the host gave it.
    #[serde(untagged)]
    Relayed(RawObject),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Subscriber {
    /// Gets events and notices.
    Stream,
    /// Also gets the agent's extension notifications.
    Editor,
    /// Is also asked the agent's extension requests.
    AnsweringEditor,
}

impl Notice {
    /// Whether the session has ended with it.
    pub fn is_last(&self) -> bool {
        match self {
            Self::Relayed(notice) => matches!(notice.get("type"), Some("session_closed" | "session_died")),
            own => matches!(own, Self::SessionClosed { .. } | Self::SessionDied { .. }),
        }
    }
}

impl Signal {
    pub(super) fn audience(&self) -> Subscriber {
        match self {
            Self::Notice(_) => Subscriber::Stream,
            Self::Extension { .. } => Subscriber::Editor,
            Self::Question(_) => Subscriber::AnsweringEditor,
        }
    }

    pub(super) fn size(&self) -> usize {
        size_of::<Self>()
            + match self {
                Self::Notice(_) => 0,
                Self::Extension { params, .. } | Self::Question(AgentQuestion { params, .. }) => params.as_str().len(),
            }
    }
}
