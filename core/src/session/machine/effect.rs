//! What a session has its driver do, once the step is stored.

use std::time::Duration;

use acpd_ports::{PromptId, RawJson, RawObject, TurnMark};
use serde::{Deserialize, Serialize};
use tokio::sync::mpsc;

use super::{agent_state::Setting, ending::TurnOutcome, vote::Vote};
use crate::session::{Notice, Signal};

/// Tells one process of the agent from all before and after it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(in crate::session) struct Generation(pub u64);

/// Whether a session may go on in a fresh agent session, if the agent refuses to reload its own.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum ContextLoss {
    #[default]
    Refused,
    Allowed,
}

#[derive(Debug)]
pub(in crate::session) enum Effect {
    /// Have the agent take the session up, then call `opened` or `opening_failed`.
    Reopen(ContextLoss),
    /// It is dropped unless that very process holds the session.
    Send {
        generation: Generation,
        message: ForAgent,
    },
    /// Wait until the files are free, make the first checkpoint, then call `guard_opened`.
    OpenGuard(TurnMark),
    /// Make the second checkpoint, then call `guard_closed`.
    CloseGuard(PromptId),
    /// Give the session in the agent back.
    Release,
    Report {
        to: mpsc::Sender<TurnOutcome>,
        outcome: TurnOutcome,
    },
    /// `outcome` is the word that telemetry knows.
    TurnEnded {
        outcome: &'static str,
        took: Duration,
    },
    Signal {
        after_event: u64,
        signal: Signal,
    },
    /// The session is closed, and its driver ends.
    Finish(Notice),
}

#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(in crate::session) enum ForAgent {
    Prompt {
        id: PromptId,
        params: RawJson,
    },
    /// Offers a message to the running turn. Call `steered` with the answer.
    Steer {
        id: PromptId,
        params: RawJson,
    },
    Cancel,
    /// `call` is the id of the agent's request.
    Answer {
        call: RawJson,
        answer: Answer,
    },
    /// Set these in order, then call `restored`.
    #[serde(skip)]
    Restore(Vec<Setting>),
    /// It has ignored a cancel, so find out whether it answers anything.
    #[serde(skip)]
    Probe,
}

#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(in crate::session) enum Answer {
    Vote(Vote),
    /// The result of an elicitation.
    Form(RawJson),
    /// Those that the agent has asked for in the middle of a turn.
    Messages(RawJson),
}

impl Answer {
    pub(in crate::session) fn cancelled_form() -> Self {
        Self::Form(RawJson::of(&RawObject::default().with("action", "cancel")))
    }

    /// What is sent in its place if it cannot be recorded.
    pub(super) fn withheld(&self) -> Self {
        match self {
            Self::Vote(_) => Self::Vote(Vote::CANCELLED),
            Self::Form(_) => Self::cancelled_form(),
            Self::Messages(_) => Self::Messages(RawJson::of(&RawObject::default().with("messages", &[(); 0]))),
        }
    }

    pub(in crate::session) fn into_result(self) -> RawJson {
        match self {
            Self::Vote(vote) => RawJson::of(&vote),
            Self::Form(result) | Self::Messages(result) => result,
        }
    }
}

impl ForAgent {
    /// A letter must reach a kept agent exactly once, even if the daemon dies.
    pub(in crate::session) fn is_letter(&self) -> bool {
        matches!(self, Self::Prompt { .. } | Self::Steer { .. } | Self::Cancel | Self::Answer { .. })
    }
}
