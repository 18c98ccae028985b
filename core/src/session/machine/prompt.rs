//! A prompt, from its acceptance to the end of its turn.

use std::{sync::Arc, time::Duration};

use acpd_ports::{Actor, Epoch, OpenPrompt, PromptId, RawJson, RawObject, Timestamp};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use tokio::{sync::mpsc, time::Instant};

use super::{effect::ContextLoss, ending::TurnOutcome, metering::Meter};

/// How long an agent may take to honour a cancel before the queue goes on without its answer.
pub(super) const CANCEL_GRACE: Duration = Duration::from_secs(30);

pub(in crate::session) struct NewPrompt {
    pub id: PromptId,
    pub by: Actor,
    pub blocks: Vec<RawJson>,
    /// The other params, which reach the agent as they are.
    pub extra: RawObject,
    pub deadline: Option<Duration>,
    pub context_loss: ContextLoss,
    /// Its files may get checkpoints, or be in the middle of a change that it must wait for.
    pub is_guarded: bool,
    pub report: Option<mpsc::Sender<TurnOutcome>>,
}

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct AcceptedPrompt {
    pub prompt_id: PromptId,
    /// The last event before the first one of this prompt.
    pub last_event_id: u64,
    pub event_epoch: Epoch,
}

#[derive(Clone)]
pub(super) struct Prompt {
    pub open: OpenPrompt,
    pub content: Arc<Content>,
    pub queued_at: Timestamp,
    pub deadline: Option<Instant>,
    pub context_loss: ContextLoss,
    pub guard: Guard,
    /// `None` for an ordinary prompt.
    pub steering: Option<Steering>,
    pub report: Option<mpsc::Sender<TurnOutcome>>,
}

/// How far a message for the running turn has come.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) enum Steering {
    Waiting,
    /// The agent has yet to say whether this turn takes it.
    Offered {
        turn: OpenPrompt,
    },
    /// It is not offered again.
    Declined,
}

/// How far a prompt is with the checkpoints around its turn.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) enum Guard {
    /// It has none, or is done with them.
    Off,
    Due,
    Opening,
    Open,
    Closing,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Content {
    pub blocks: Vec<RawJson>,
    pub extra: RawObject,
    /// What lists show of the prompt.
    pub text: String,
    /// The one that its sender has set.
    pub time_limit: Option<Duration>,
}

#[derive(Clone)]
pub(super) struct Turn {
    pub prompt: Prompt,
    pub began: Instant,
    pub started_at: Timestamp,
    /// Set once the agent has been told to cancel.
    pub give_up_at: Option<Instant>,
    /// A client took it off the list, so it ends as cancelled whatever the agent answers.
    pub removed: bool,
    /// The last event before it, or 0 if that is not known.
    pub follows_event: u64,
    pub meter: Meter,
    /// Those that it has taken. The agent may repeat them.
    pub latest_messages: Vec<Arc<Content>>,
}

impl Turn {
    pub(super) fn new(prompt: Prompt, began: Instant, started_at: Timestamp, follows_event: u64) -> Self {
        let (meter, latest_messages) = (Meter::default(), Vec::new());
        Self { prompt, began, started_at, give_up_at: None, removed: false, follows_event, meter, latest_messages }
    }
}

/// What lists show of a prompt: its first text.
pub(in crate::session) fn listed_text(blocks: &[RawJson]) -> String {
    for block in blocks.iter().filter_map(|block| block.parse::<RawObject>().ok()) {
        if let (Some("text"), Some(text)) = (block.get("type"), block.text("text")) {
            return text;
        }
    }
    "[image]".to_owned()
}
