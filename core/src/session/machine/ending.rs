//! The ways in which a prompt ends.

use acpd_ports::{AgentError, RawJson, TurnError};

use crate::session::SessionError;

#[derive(Debug)]
pub struct TurnOutcome {
    /// The agent's result, or one of acpd's with the stop reason `cancelled`.
    pub result: Result<RawJson, SessionError>,
    /// A transport delivers the outcome only after this event.
    pub last_event_id: u64,
}

pub(super) enum Ending {
    Answered(RawJson),
    Cancelled,
    Failed(Interruption),
}

/// Why a prompt ends without a result.
#[derive(Clone, Debug)]
pub(in crate::session) enum Interruption {
    Deadline,
    Closed,
    Shutdown,
    Error(SessionError),
    /// As an earlier daemon has put it.
    Described(TurnError),
}

impl Interruption {
    pub(super) fn describe(&self) -> TurnError {
        let described = |code: &str, message: &str| TurnError { message: message.to_owned(), code: code.to_owned() };
        let error = match self {
            Self::Deadline => {
                return described("prompt_deadline_exceeded", "the prompt did not end before its deadline");
            }
            Self::Closed => return described("session_closed", "the session was closed"),
            Self::Shutdown => return described("daemon_shutdown", "the daemon stopped before the prompt had ended"),
            Self::Described(error) => return error.clone(),
            Self::Error(error) => error,
        };
        let code = match error {
            SessionError::Agent(AgentError::Refused { fault, .. }) => &fault.code.to_string(),
            SessionError::Agent(AgentError::Exited(_)) => "agent_exited",
            SessionError::ReloadRefused(_) => "reload_failed",
            SessionError::ModeNotRestored { .. } => "mode_not_restored",
            SessionError::AgentMismatch(_) => "agent_mismatch",
            SessionError::Change(_) => "worktree_missing",
            SessionError::Storage(_) => "state_unavailable",
            SessionError::TooManySessions { .. } => "session_limit_exceeded",
            SessionError::ShuttingDown => "daemon_shutdown",
            _ => "agent_unavailable",
        };
        described(code, &error.to_string())
    }

    pub(super) fn into_error(self) -> SessionError {
        match self {
            Self::Error(error) => error,
            other => SessionError::Interrupted(other.describe().message),
        }
    }
}
