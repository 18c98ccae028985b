use std::{fmt, path::Path, sync::Arc, time::Duration};

use async_trait::async_trait;
use serde::{Deserialize, Serialize};

use crate::{FileError, KeeperId, LossyText, RawJson, RawObject};

/// Starts the agent's process.
#[async_trait]
pub trait AgentLauncher: Send + Sync {
    async fn launch(&self) -> Result<AgentProcess, AgentError>;

    /// Whether the agent could write to this real path by itself. The default confines nothing.
    async fn may_write(&self, _path: &Path) -> bool {
        true
    }

    /// What may help if the agent exits before its handshake.
    fn advice(&self) -> Option<&'static str> {
        None
    }
}

pub struct AgentProcess {
    pub channel: Arc<dyn ChildChannel>,
    pub output: Box<dyn AgentOutput>,
}

/// The way to one agent process.
#[async_trait]
pub trait ChildChannel: Send + Sync {
    /// Queues `message` in call order and never waits. A full queue is [`AgentError::NotReading`].
    fn send(&self, message: ToAgent) -> Result<(), AgentError>;

    /// The last lines that the agent wrote to stderr.
    fn stderr_tail(&self) -> String;

    /// Asks the agent to end, and resolves once it and all its descendants are gone.
    async fn terminate(&self, grace: Duration);

    /// `None` if the process ends with the daemon.
    fn keeper(&self) -> Option<Arc<dyn Keeper>> {
        None
    }
}

/// It holds the pipes of one agent process while daemons come and go.
///
/// It takes a message whole or not at all, and keeps the agent's output until it is told to forget it. A *position*
/// is a place in that output.
pub trait Keeper: Send + Sync {
    fn id(&self) -> &KeeperId;

    /// As [`ChildChannel::send`]. A later daemon finds `proof` exactly if the keeper has the message.
    fn send_with(&self, message: ToAgent, proof: Proof) -> Result<(), AgentError>;

    /// Whether all that was sent would reach the agent even if the daemon died now.
    fn has_all(&self) -> bool;

    /// Drops the proof of that route's letters.
    fn forget_route(&self, route: u64);

    /// No later daemon needs the output up to `position`. `u64::MAX`, after the exit, removes all that was kept.
    fn forget_through(&self, position: u64);

    /// Leaves the agent to the next daemon. From then on nothing is sent, read, forgotten or ended.
    fn leave(&self);
}

/// What a keeper remembers of a message that it has taken.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Proof {
    /// A prompt, cancel or vote that the journal holds. `route` is the call that opened its session.
    Letter { route: u64, number: u64 },
    /// The answer to the request at this position.
    Answer { position: u64 },
}

/// All that one agent process says, in one order.
#[async_trait]
pub trait AgentOutput: Send {
    /// The messages that have arrived, at least one. The exit comes after all that the agent wrote.
    async fn next(&mut self) -> Result<Vec<FromAgent>, AgentExit>;

    /// Under a [`Keeper`]: the position of each message that [`Self::next`] has last given, which may then be none.
    fn positions(&self) -> &[u64] {
        &[]
    }

    /// Under a [`Keeper`]: the position of the last line that was read, message or not.
    fn read_through(&self) -> u64 {
        0
    }
}

#[derive(Debug, PartialEq)]
pub enum ToAgent {
    Request { id: u64, method: String, params: RawJson },
    Notification { method: String, params: RawJson },
    Response { id: RawJson, outcome: Result<RawJson, Refusal> },
}

#[derive(Debug, PartialEq)]
pub enum FromAgent {
    /// A `session/update` notification. It has a case of its own because nearly all traffic is of this kind.
    Update(RawJson),
    Request {
        id: RawJson,
        method: String,
        params: RawJson,
    },
    Notification {
        method: String,
        params: RawJson,
    },
    Response {
        id: u64,
        outcome: Result<RawJson, RpcFault>,
    },
}

/// Why acpd does not do what the agent asked.
#[derive(Debug, PartialEq)]
pub enum Refusal {
    UnknownMethod,
    BadParams(String),
    Read(FileError),
    Write(FileError),
    /// The error with which an editor answered.
    Relayed(RpcFault),
}

/// A JSON-RPC error as a peer gave it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct RpcFault {
    pub code: i64,
    #[serde(default)]
    pub message: LossyText,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub data: Option<RawJson>,
}

impl RpcFault {
    pub fn is_unknown_method(&self) -> bool {
        self.code == -32601
    }

    pub fn is_not_found(&self) -> bool {
        self.code == -32002
    }

    pub fn is_sign_in_required(&self) -> bool {
        self.code == -32000
    }

    /// A text member of `data`.
    pub fn detail(&self, key: &str) -> Option<String> {
        self.data.as_ref()?.parse::<RawObject>().ok()?.text(key)
    }
}

impl fmt::Display for RpcFault {
    /// Agents often give a bare "Internal error" and put the cause into `data`, each under a key of its own.
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let message = if self.message.0.is_empty() { "the agent gave an error" } else { &self.message.0 };
        let is_bare = self.message.0.is_empty() || BARE_MESSAGES.iter().any(|bare| message.eq_ignore_ascii_case(bare));
        let cause = self.data.as_ref().and_then(|data| if is_bare { any_cause(data) } else { named_cause(data) });
        f.write_str(shown_part(message))?;
        match cause {
            Some(cause) if !message.contains(&cause) => write!(f, ": {}", shown_part(&cause)),
            _ => Ok(()),
        }
    }
}

/// JSON-RPC's stock messages, which tell nothing of the cause.
const BARE_MESSAGES: [&str; 4] = ["Internal error", "Server error", "Invalid params", "Invalid request"];

/// `data` itself if it is text, or the text under one of the usual keys.
fn named_cause(data: &RawJson) -> Option<String> {
    if data.as_str().starts_with('"') {
        return data.parse::<LossyText>().ok().map(|text| text.0).filter(|text| !text.is_empty());
    }
    let data: RawObject = data.parse().ok()?;
    ["details", "message", "error"].iter().find_map(|key| named_cause(&data.get(key)?))
}

fn any_cause(data: &RawJson) -> Option<String> {
    let has_text = data.as_str().contains('"');
    named_cause(data).or_else(|| has_text.then(|| data.as_str().to_owned()))
}

/// An error is shown in lists and logs, so no part of it is longer than this.
fn shown_part(text: &str) -> &str {
    const MAX_BYTES: usize = 2 << 10;
    &text[..text.floor_char_boundary(MAX_BYTES)]
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct AgentExit {
    pub code: Option<i32>,
    pub signal: Option<String>,
    /// Set when acpd ended the agent for breaking a limit.
    pub fault: Option<String>,
    pub stderr_tail: String,
}

impl fmt::Display for AgentExit {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match (&self.fault, self.code, &self.signal) {
            (Some(fault), ..) => write!(f, "the agent was ended because {fault}")?,
            (_, Some(code), _) => write!(f, "the agent exited with code {code}")?,
            (_, _, Some(signal)) => write!(f, "the agent was ended by {signal}")?,
            _ => f.write_str("the agent exited")?,
        }
        f.write_str(&with_stderr(&self.stderr_tail))
    }
}

#[derive(Clone, Debug, PartialEq, thiserror::Error)]
#[non_exhaustive]
pub enum AgentError {
    #[error("the agent could not start: {0}")]
    CannotStart(String),
    #[error("the agent did not answer {method} within {} ms{}", limit.as_millis(), with_stderr(stderr_tail))]
    Timeout { method: String, limit: Duration, stderr_tail: String },
    #[error("{0}")]
    Exited(Box<AgentExit>),
    #[error("{fault}{}", with_stderr(stderr_tail))]
    Refused { fault: Box<RpcFault>, stderr_tail: String },
    #[error("this agent does not support {0}")]
    Unsupported(String),
    #[error("the agent's answer to {0} is malformed")]
    Malformed(String),
    #[error("the agent has stopped reading its input")]
    NotReading,
}

impl AgentError {
    /// The agent's own error, if it gave one.
    pub fn fault(&self) -> Option<&RpcFault> {
        match self {
            Self::Refused { fault, .. } => Some(fault),
            _ => None,
        }
    }
}

fn with_stderr(tail: &str) -> String {
    if tail.is_empty() { String::new() } else { format!("; its stderr ends with:\n{tail}") }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn shown(message: &str, data: &str) -> String {
        RpcFault { code: -32603, message: LossyText(message.to_owned()), data: serde_json::from_str(data).unwrap() }
            .to_string()
    }

    #[test]
    fn the_cause_of_a_bare_error_is_shown_under_any_key() {
        assert_eq!(
            shown("Internal error", r#"{"error":{"type":"billing","message":"No credit"}}"#),
            "Internal error: No credit"
        );
        assert_eq!(shown("Internal error", r#"{"why":["No credit"]}"#), r#"Internal error: {"why":["No credit"]}"#);
        assert_eq!(shown("No credit", r#"{"trace":"a1"}"#), "No credit");
        assert_eq!(shown(&"é".repeat(5000), "null").len(), 2048);
    }
}
