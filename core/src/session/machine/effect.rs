//! What a session has its driver do, once the step is stored.

use std::time::Duration;

use acpd_ports::{PromptId, RawJson, TurnMark};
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
    Cancel,
    /// `call` is the id of the agent's request.
    Answer {
        call: RawJson,
        vote: Vote,
    },
    /// Set these in order, then call `restored`.
    #[serde(skip)]
    Restore(Vec<Setting>),
    /// It has ignored a cancel, so find out whether it answers anything.
    #[serde(skip)]
    Probe,
}

impl ForAgent {
    /// A letter must reach a kept agent exactly once, even if the daemon dies.
    pub(in crate::session) fn is_letter(&self) -> bool {
        matches!(self, Self::Prompt { .. } | Self::Cancel | Self::Answer { .. })
    }
}
