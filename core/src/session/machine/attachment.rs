//! A session's attachment to its agent, as one state machine.
//!
//! ```text
//! Parked → Opening → Replaying → Restoring → Ready ⇄ Working
//!                                              ↑        ↓
//!                                              └─ Draining
//! ```
//!
//! The end of the agent's process leads from any state back to `Parked`. Only `Ready` sends a prompt.

use std::{sync::Arc, time::Duration};

use acpd_ports::{Actor, AgentError, AgentExit, AgentName, AgentSessionId, OpenPrompt, PromptId, RawJson, RawObject};
use tokio::time::Instant;

use super::{
    Session,
    agent_state::{AgentState, Setting},
    effect::{ContextLoss, Effect, ForAgent, Generation},
    ending::{Ending, Interruption},
    events::Event,
    update::Update,
};
use crate::session::{Notice, SessionError, Signal};

/// Some agents replay a session only after their answer to a load. This much silence ends that replay.
const REPLAY_SILENCE: Duration = Duration::from_millis(250);
/// An agent that speaks on for this long is not replaying.
const REPLAY_LIMIT: Duration = Duration::from_secs(10);

pub(super) enum Attachment {
    Parked,
    /// The agent has been asked to take the session up.
    Opening,
    Attached {
        generation: Generation,
        phase: Phase,
    },
}

pub(super) enum Phase {
    /// `shown` is the state that clients last heard of.
    Replaying {
        replay: Replay,
        ends_at: Instant,
        ends_by: Instant,
        shown: Arc<AgentState>,
    },
    /// What clients chose is being set again.
    Restoring {
        shown: Arc<AgentState>,
    },
    Ready,
    /// The agent owes the answer to this prompt.
    Working(PromptId),
    /// The turn has ended without the agent's answer. Until that comes, all that the agent says belongs to it.
    Draining {
        prompt: OpenPrompt,
        give_up_at: Instant,
    },
}

/// What becomes of the history that the agent replays.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(in crate::session) enum Replay {
    /// The journal has it.
    Drop,
    /// It is the start of the session's history.
    Keep,
}

/// The agent has opened the session.
pub(in crate::session) struct Opening {
    pub generation: Generation,
    pub agent_session: AgentSessionId,
    pub result: RawJson,
    pub memory: Memory,
    /// `None` if it was opened in a way that replays nothing.
    pub replay: Option<Replay>,
    pub prompt_capabilities: RawObject,
    /// Whether it can be sent messages in the middle of a turn.
    pub takes_messages: bool,
}

/// What the agent remembers of a session that it has opened.
#[derive(Clone, Debug, PartialEq)]
pub(in crate::session) enum Memory {
    New,
    Kept,
    /// With the reason.
    Lost(String),
}

impl Attachment {
    pub(super) fn generation(&self) -> Option<Generation> {
        if let Self::Attached { generation, .. } = self { Some(*generation) } else { None }
    }

    pub(super) fn phase(&self) -> Option<&Phase> {
        if let Self::Attached { phase, .. } = self { Some(phase) } else { None }
    }

    /// Whether the agent holds the session, and has done all that it does to take it up.
    pub(super) fn is_settled(&self) -> bool {
        matches!(self.phase(), Some(Phase::Ready | Phase::Working(_) | Phase::Draining { .. }))
    }

    pub(super) fn is_draining(&self) -> bool {
        self.abandoned_prompt().is_some()
    }

    pub(super) fn abandoned_prompt(&self) -> Option<&OpenPrompt> {
        if let Some(Phase::Draining { prompt, .. }) = self.phase() { Some(prompt) } else { None }
    }

    pub(super) fn deadline(&self) -> Option<Instant> {
        match self.phase()? {
            Phase::Replaying { ends_at, .. } => Some(*ends_at),
            Phase::Draining { give_up_at, .. } => Some(*give_up_at),
            _ => None,
        }
    }

    pub(super) fn enter(&mut self, next: Phase) {
        if let Self::Attached { phase, .. } = self {
            *phase = next;
        }
    }

    /// The prompt was not sent after all.
    pub(super) fn take_back_prompt(&mut self) {
        self.enter(Phase::Ready);
    }

    /// The agent has spoken of the conversation. Gives what becomes of that, if it is a replay.
    pub(super) fn prolong_replay(&mut self, now: Instant) -> Option<Replay> {
        let Self::Attached { phase: Phase::Replaying { replay, ends_at, ends_by, .. }, .. } = self else { return None };
        *ends_at = (now + REPLAY_SILENCE).min(*ends_by);
        Some(*replay)
    }
}

impl Session {
    pub(in crate::session) fn is_parked(&self) -> bool {
        matches!(self.attachment, Attachment::Parked)
    }

    pub(in crate::session) fn is_settled(&self) -> bool {
        self.attachment.is_settled()
    }

    /// Has the agent take the session up again, unless it holds it or is about to.
    pub(in crate::session) fn wake(&mut self, context_loss: ContextLoss) {
        if self.is_parked() {
            self.attachment = Attachment::Opening;
            let has_nothing_to_lose = self.details().is_agent_blank;
            self.effects.push(Effect::Reopen(if has_nothing_to_lose { ContextLoss::Allowed } else { context_loss }));
        }
    }

    /// `early` is what the agent sent for the session before its answer.
    pub(in crate::session) fn opened(&mut self, opening: Opening, early: Vec<Update>) {
        let Opening { generation, agent_session, result, memory, replay, prompt_capabilities, takes_messages } =
            opening;
        self.agent_takes_messages = takes_messages;
        if self.details().prompt_capabilities.as_ref() != Some(&prompt_capabilities) {
            self.details_mut().prompt_capabilities = Some(prompt_capabilities);
        }
        self.note_reload_for_cost();
        if memory != Memory::Kept {
            self.record_mut().agent_session = agent_session;
            self.details_mut().is_agent_blank = true;
            self.durable.claims += 1;
        }
        if let Memory::Lost(reason) = &memory {
            self.emit(Event::AgentContextLost { session_id: self.id.clone(), reason }, None, &Actor::default());
        }
        let (shown, now) = (self.agent_state(), self.now.instant);
        self.agent_updates(early);
        let phase = match replay {
            Some(replay) => Phase::Replaying {
                replay,
                ends_at: now + REPLAY_SILENCE,
                ends_by: now + REPLAY_LIMIT,
                shown: shown.clone(),
            },
            None => Phase::Restoring { shown: shown.clone() },
        };
        self.attachment = Attachment::Attached { generation, phase };
        self.change_state(|state| *state = AgentState::from_result(&result));
        self.assume_choices(&shown);
        if replay.is_none() {
            self.restore_choices(shown);
        }
    }

    /// Only the prompt that waited fails. The next one tries again.
    pub(in crate::session) fn opening_failed(&mut self, error: SessionError) {
        self.attachment = Attachment::Parked;
        self.end_turn(Ending::Failed(Interruption::Error(error)));
        self.advance();
    }

    pub(super) fn restore_choices(&mut self, shown: Arc<AgentState>) {
        self.attachment.enter(Phase::Restoring { shown });
        match self.settings_to_restore() {
            settings if settings.is_empty() => self.finish_restoring(None),
            settings => self.send(ForAgent::Restore(settings)),
        }
    }

    /// The agent's answer to each setting of a [`ForAgent::Restore`].
    pub(in crate::session) fn restored(
        &mut self,
        generation: Generation,
        answers: Vec<(Setting, Result<RawObject, AgentError>)>,
    ) {
        if self.attachment.generation() != Some(generation) {
            return;
        }
        let mut mode_refusal = None;
        for (setting, answer) in answers {
            match (answer, &setting) {
                (Ok(result), _) => self.change_state(|state| state.apply(&setting, &result)),
                (Err(error), Setting::Mode(_)) => mode_refusal = Some(error),
                (Err(error), _) => {
                    tracing::warn!(session = %self.id, "a model or option could not be set again: {error}")
                }
            }
        }
        self.finish_restoring(mode_refusal);
    }

    /// No prompt runs in another mode than the chosen one.
    fn finish_restoring(&mut self, mode_refusal: Option<AgentError>) {
        let Some(Phase::Restoring { shown }) = self.attachment.phase() else { return };
        let shown = shown.clone();
        self.attachment.enter(Phase::Ready);
        self.announce_state_since(&shown);
        if let Some(mode) = self.lapsed_mode() {
            let cause = mode_refusal
                .map_or_else(|| "the agent does not offer it any more".to_owned(), |error| error.to_string());
            self.end_turn(Ending::Failed(Interruption::Error(SessionError::ModeNotRestored { mode, cause })));
        }
        self.advance();
    }

    pub(super) fn expire_attachment(&mut self) {
        if self.attachment.deadline().is_none_or(|deadline| deadline > self.now.instant) {
            return;
        }
        if let Some(Phase::Replaying { shown, .. }) = self.attachment.phase() {
            return self.restore_choices(shown.clone());
        }
        tracing::warn!(session = %self.id, "the agent ignored a cancel, so the session goes on without its answer");
        self.send(ForAgent::Probe);
        self.attachment.enter(Phase::Ready);
        self.advance();
    }

    pub(in crate::session) fn agent_exited(&mut self, exit: AgentExit) {
        let died = Notice::SessionDied {
            session_id: self.id.clone(),
            reason: "channel_closed",
            exit_code: exit.code,
            signal_code: exit.signal.clone(),
            message: exit.to_string(),
        };
        self.agent_ended(&Interruption::Error(AgentError::Exited(exit.into()).into()));
        self.signal(Signal::Notice(died));
    }

    pub(in crate::session) fn agent_ended(&mut self, cause: &Interruption) {
        self.attachment = Attachment::Parked;
        self.is_winding_up = false;
        self.interrupt(cause);
    }

    /// The agent runs on, but what it says under this id is now of another session.
    pub(in crate::session) fn agent_reused_id(&mut self, error: SessionError) {
        self.interrupt(&Interruption::Error(error));
        self.release();
    }

    /// `None` if it is not known any more.
    pub(in crate::session) fn set_agent(&mut self, agent: Option<AgentName>) {
        self.details_mut().agent = agent;
        self.durable.claims += 1;
    }

    pub(in crate::session) fn release(&mut self) {
        self.attachment = Attachment::Parked;
        self.effects.push(Effect::Release);
    }

    /// To the process that holds the session, if one does.
    pub(super) fn send(&mut self, message: ForAgent) {
        if let Some(generation) = self.attachment.generation() {
            self.effects.push(Effect::Send { generation, message });
        }
    }
}
