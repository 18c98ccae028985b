//! Where the messages of one agent process go. A process has tables of its own, so none reaches the session of another.

use std::{
    collections::{HashMap, HashSet},
    sync::Arc,
};

use acpd_ports::{AgentError, AgentExit, AgentSessionId, PromptId, RawJson, RawObject};
use tokio::sync::{mpsc, oneshot, watch};

use super::receipts::Receipt;
use crate::session::machine::{Replay, Update, UpdateKind};

/// The history that an agent may replay before it answers a load.
const EARLY_BYTES: usize = 64 << 20;

pub(in crate::session) struct Received {
    pub arrival: Arrival,
    /// Of its last message. `None` if the agent has no keeper.
    pub receipt: Option<Receipt>,
}

/// What the agent sent for one session.
pub(in crate::session) enum Arrival {
    Updates(Vec<Update>),
    Message(Box<AgentMessage>),
    /// It takes the same way as the updates, so that it cannot overtake the turn's last one.
    Answer {
        prompt: PromptId,
        outcome: Box<Result<RawJson, AgentError>>,
    },
    /// The answer to a message for the running turn.
    Steered {
        message: PromptId,
        outcome: Box<Result<RawJson, AgentError>>,
    },
}

/// A request of the agent if it has a `call` to answer, else a notification.
pub(in crate::session) struct AgentMessage {
    pub call: Option<RawJson>,
    pub method: String,
    pub params: RawJson,
}

#[derive(Default)]
pub(super) struct Tables {
    pub last_call: u64,
    pub calls: HashMap<u64, Call>,
    pub routes: HashMap<AgentSessionId, Route>,
    /// Sessions that were given back, while the agent still owes an answer about them.
    pub leaving: HashMap<AgentSessionId, watch::Receiver<()>>,
    /// Counts the reads of the agent's output.
    pub heard: u64,
    /// When it was last asked for, or last gave a session back. `None` until its start is over.
    pub used_at: Option<tokio::time::Instant>,
    /// Why acpd is done with the process, if it is.
    pub dismissal: Option<Dismissal>,
    pub exit: Option<AgentExit>,
    /// Up to this position, an earlier daemon may have stored what the agent has said.
    pub repeats_through: u64,
    /// The positions of the requests that an earlier daemon has answered.
    pub answered: HashSet<u64>,
    /// Updates that came before the answer which opens their session.
    early: HashMap<AgentSessionId, Vec<Update>>,
    early_bytes: usize,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Dismissal {
    /// It holds nothing, and a fresh one may do better.
    Unneeded,
    Hung,
    /// It works on for the next daemon.
    Left,
    /// It is an earlier daemon's, and does not go on.
    LeftOver {
        has_crashed: bool,
    },
}

/// Where an answer goes.
pub(super) enum Call {
    Reply(oneshot::Sender<Result<RawJson, AgentError>>),
    Open(PendingOpen),
    Turn {
        session: AgentSessionId,
        prompt: PromptId,
    },
    Steer {
        session: AgentSessionId,
        message: PromptId,
    },
    /// Nobody needs the answer, but a reload of that session waits until it has come.
    Leaving {
        _owed: Arc<watch::Sender<()>>,
    },
}

pub(super) struct Route {
    /// The call that opened it.
    pub opened_by: u64,
    pub arrivals: mpsc::Sender<Received>,
    /// The call of the prompt that the agent has yet to answer.
    pub turn: Option<u64>,
    pub is_turn_cancelled: bool,
}

pub(super) struct PendingOpen {
    /// `None` if the agent chooses the id.
    pub session: Option<AgentSessionId>,
    pub replay: Replay,
    pub reply: oneshot::Sender<Result<Option<NewRoute>, AgentError>>,
}

pub(super) struct NewRoute {
    pub id: AgentSessionId,
    pub opened_by: u64,
    /// The position of the answer to that call.
    pub opened_at: u64,
    pub result: RawJson,
    pub early: Vec<Update>,
    pub arrivals: mpsc::Receiver<Received>,
}

impl Arrival {
    /// Each may hold one read of the agent's output, so this bounds a session's backlog.
    pub(in crate::session) const BACKLOG: usize = 8;
}

impl AgentMessage {
    pub(in crate::session) const PERMISSION: &str = "session/request_permission";
    pub(in crate::session) const ELICITATION: &str = "elicitation/create";
    /// Qwen Code asks by it for the messages that wait.
    pub(in crate::session) const DRAIN: &str = "craft/drainMidTurnQueue";
    pub(in crate::session) const READ_FILE: &str = "fs/read_text_file";
    pub(in crate::session) const WRITE_FILE: &str = "fs/write_text_file";
    pub(in crate::session) const WITHDRAWAL: &str = "$/cancel_request";
}

impl Tables {
    /// Keeps updates only while some call may yet open their session.
    pub(super) fn keep_early(&mut self, session: AgentSessionId, mut updates: Vec<Update>) {
        let named = self.pending_opens().find(|open| open.session.as_ref() == Some(&session));
        let Some(open) = named.or_else(|| self.pending_opens().find(|open| open.session.is_none())) else { return };
        if open.replay == Replay::Drop {
            updates.retain(|update| update.kind == UpdateKind::Commands);
        }
        let was_within = self.early_bytes <= EARLY_BYTES;
        self.early_bytes += updates.iter().map(|update| update.params.as_str().len()).sum::<usize>();
        if self.early_bytes <= EARLY_BYTES {
            self.early.entry(session).or_default().append(&mut updates);
        } else if was_within {
            tracing::warn!("the agent replayed more than 64 MiB of history; the rest is left out");
        }
    }

    /// Registers the session before the next message is read. The reply is `None` if a reloaded id is another session's.
    pub(super) fn finish_open(
        &mut self,
        call: u64,
        position: u64,
        open: PendingOpen,
        outcome: Result<RawJson, AgentError>,
    ) {
        let route = outcome.and_then(|result| match open.session {
            Some(id) if self.routes.contains_key(&id) => Ok(None),
            Some(id) => Ok(Some(self.open_route(call, position, id, result))),
            None => {
                let chosen = result.parse::<RawObject>().ok().and_then(|result| result.get("sessionId"));
                let id = chosen.ok_or_else(|| AgentError::Malformed("session/new".to_owned()))?;
                Ok(Some(self.open_route(call, position, id, result)))
            }
        });
        if let Err(Ok(Some(unwanted))) = open.reply.send(route) {
            self.routes.remove(&unwanted.id);
        }
        if self.pending_opens().next().is_none() {
            (self.early, self.early_bytes) = Default::default();
        }
    }

    pub(super) fn is_left_over(&self) -> bool {
        matches!(self.dismissal, Some(Dismissal::LeftOver { .. }))
    }

    /// Whether the agent is at work on a prompt that nobody has cancelled.
    pub(super) fn has_wanted_turn(&self) -> bool {
        self.routes.values().any(|route| route.turn.is_some() && !route.is_turn_cancelled)
    }

    /// A session that had this id finds its arrivals ended.
    fn open_route(&mut self, opened_by: u64, opened_at: u64, id: AgentSessionId, result: RawJson) -> NewRoute {
        let (sender, arrivals) = mpsc::channel(Arrival::BACKLOG);
        let route = Route { opened_by, arrivals: sender, turn: None, is_turn_cancelled: false };
        if let Some(call) = self.routes.insert(id.clone(), route).and_then(|former| former.turn) {
            self.calls.remove(&call);
        }
        NewRoute { early: self.early.remove(&id).unwrap_or_default(), id, opened_by, opened_at, result, arrivals }
    }

    fn pending_opens(&self) -> impl Iterator<Item = &PendingOpen> {
        self.calls.values().filter_map(|call| if let Call::Open(open) = call { Some(open) } else { None })
    }
}
