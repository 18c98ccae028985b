//! Ends turns. Every accepted prompt ends exactly once.

use acpd_ports::{Actor, AgentError, OpenPrompt, PromptId, RawJson, RawObject, TurnError, Usage};
use tokio::{sync::mpsc, time::Instant};

use super::{
    Session,
    attachment::Phase,
    effect::{Effect, ForAgent},
    ending::{Ending, Interruption, TurnOutcome},
    events::{Event, QueueExit},
    prompt::{CANCEL_GRACE, Guard, Turn},
};
use crate::session::SessionError;

const CANCELLED: &str = "cancelled";

/// What is known of a prompt's turn.
enum TurnFacts {
    /// It had none, or an earlier daemon ran it.
    Unknown,
    Unsent,
    Sent(Option<Usage>),
}

impl TurnFacts {
    fn usage(self) -> Option<Usage> {
        if let Self::Sent(usage) = self { usage } else { None }
    }
}

impl Session {
    /// The agent's answer to a prompt. If that turn has ended already, the answer only lets the queue go on.
    pub(in crate::session) fn answered(&mut self, id: &PromptId, answer: Result<RawJson, AgentError>) {
        match self.attachment.phase() {
            Some(Phase::Working(owed) | Phase::Draining { prompt: OpenPrompt { id: owed, .. }, .. }) if owed == id => {}
            _ => return,
        }
        self.attachment.enter(Phase::Ready);
        if let Some(turn) = &mut self.durable.running {
            if let Ok(result) = &answer {
                turn.meter.note_result(&result.parse().unwrap_or_default());
            }
            let ending = match answer {
                _ if turn.removed => Ending::Cancelled,
                Ok(result) => Ending::Answered(result),
                // Many agents report the abort that a cancel causes as an error.
                Err(_) if turn.give_up_at.is_some() => Ending::Cancelled,
                Err(error) => Ending::Failed(Interruption::Error(error.into())),
            };
            self.end_turn_guarded(id, ending);
        }
        self.advance();
    }

    /// The agent hears of the cancel before its requests are withdrawn, or it would take that for a refusal and go on.
    pub(super) fn ask_to_cancel(&mut self, by: &Actor) {
        if let Some(turn) = self.durable.running.as_mut().filter(|turn| turn.give_up_at.is_none()) {
            turn.give_up_at = Some(self.now.instant + CANCEL_GRACE);
            let OpenPrompt { id, started, .. } = turn.prompt.open.clone();
            self.emit(Event::PromptCancelled { session_id: self.id.clone() }, Some(&id), by);
            if started {
                self.send(ForAgent::Cancel);
            }
        }
        self.withdraw_requests(|_| true);
    }

    /// A cancelled turn that no agent has received gets no answer to wait for.
    pub(super) fn end_if_unsent(&mut self) {
        if self.running_prompt().is_some_and(|prompt| !prompt.started) {
            self.end_turn(Ending::Cancelled);
            self.advance();
        }
    }

    pub(super) fn end_turn(&mut self, ending: Ending) {
        let Some(Turn { prompt, began, give_up_at, meter, .. }) = self.durable.running.take() else { return };
        // An answer that the agent has given outranks whatever happens while its checkpoint is made.
        let ending = self.held_ending.take().filter(|_| prompt.guard == Guard::Closing).unwrap_or(ending);
        if matches!(prompt.guard, Guard::Open | Guard::Closing) {
            self.unguarded_end = Some(prompt.open.id.clone());
        }
        if let Some(Phase::Working(_)) = self.attachment.phase() {
            let give_up_at = give_up_at.unwrap_or(self.now.instant + CANCEL_GRACE);
            self.attachment.enter(Phase::Draining { prompt: prompt.open.clone(), give_up_at });
        }
        self.withdraw_requests(|request| request.open.prompt.as_ref() == Some(&prompt.open.id));
        let run = if prompt.open.started { TurnFacts::Sent(self.take_usage(meter)) } else { TurnFacts::Unsent };
        let outcome = self.record_end(&prompt.open, prompt.report, ending, run);
        self.effects.push(Effect::TurnEnded { outcome, took: self.now.instant - began });
    }

    /// For a prompt that is not the running turn.
    pub(super) fn end_prompt(&mut self, open: &OpenPrompt, report: Option<mpsc::Sender<TurnOutcome>>, ending: Ending) {
        self.record_end(open, report, ending, TurnFacts::Unknown);
    }

    /// Records the one end of a prompt, and names its kind.
    fn record_end(
        &mut self,
        open: &OpenPrompt,
        report: Option<mpsc::Sender<TurnOutcome>>,
        ending: Ending,
        run: TurnFacts,
    ) -> &'static str {
        let result = match ending {
            Ending::Answered(result) => Ok(result),
            Ending::Cancelled => Ok(RawJson::of(&RawObject::default().with("stopReason", CANCELLED))),
            Ending::Failed(cause) => Err(cause),
        };
        let kind = match &result {
            Ok(result) => self.record_completion(open, result, run),
            Err(cause) => self.record_failure(open, cause, run.usage()),
        };
        if open.announced {
            let state = if open.started { QueueExit::Completed } else { QueueExit::Removed };
            self.emit_for(
                open,
                Event::PendingPromptCompleted { session_id: self.id.clone(), prompt_id: &open.id, state },
            );
        }
        self.record_mut().updated_at = Some(self.now.wall);
        self.last_activity = self.now.instant;
        let outcome =
            TurnOutcome { result: result.map_err(Interruption::into_error), last_event_id: self.last_event_id() };
        self.effects.extend(report.map(|to| Effect::Report { to, outcome }));
        kind
    }

    fn record_completion(&mut self, open: &OpenPrompt, result: &RawJson, run: TurnFacts) -> &'static str {
        let result: RawObject = result.parse().unwrap_or_default();
        let stop_reason = &result.text("stopReason").unwrap_or_else(|| "end_turn".to_owned());
        let branch_point = result.get::<RawObject>("_meta").and_then(|meta| meta.get("qwen.branchPoint"));
        let (session_id, started, usage) =
            (self.id.clone(), matches!(run, TurnFacts::Unsent).then_some(false), run.usage());
        self.emit_for(
            open,
            Event::TurnComplete { session_id, prompt_id: &open.id, stop_reason, branch_point, usage, started },
        );
        if stop_reason == CANCELLED { CANCELLED } else { "completed" }
    }

    fn record_failure(&mut self, open: &OpenPrompt, cause: &Interruption, usage: Option<Usage>) -> &'static str {
        let error @ TurnError { message, code } = &cause.describe();
        let (session_id, started) = (self.id.clone(), open.started);
        self.emit_for(open, Event::TurnError { session_id, prompt_id: &open.id, message, code, started, usage });
        self.record_mut().turn_error = Some(error.clone());
        if let Interruption::Error(SessionError::Agent(AgentError::Refused { .. })) = cause {
            tracing::warn!(session = %self.id, "a turn failed: {message}");
        }
        "failed"
    }

    pub(super) fn prompt_deadlines(&self) -> impl Iterator<Item = Instant> {
        let give_up = self.durable.running.as_ref().and_then(|turn| turn.give_up_at);
        self.durable.prompts().filter_map(|prompt| prompt.deadline).chain(give_up)
    }

    pub(super) fn expire_prompts(&mut self) {
        let now = self.now.instant;
        let has_passed = |deadline: Option<Instant>| deadline.is_some_and(|deadline| deadline <= now);
        while let Some(at) = self.durable.queue.iter().position(|prompt| has_passed(prompt.deadline)) {
            let Some(prompt) = self.durable.queue.remove(at) else { break };
            self.end_prompt(&prompt.open, prompt.report, Ending::Failed(Interruption::Deadline));
        }
        let Some(turn) = &self.durable.running else {
            // The one that has expired may have held the others up.
            return if self.is_busy() {
                self.advance()
            };
        };
        if has_passed(turn.give_up_at) {
            self.end_turn(Ending::Cancelled);
            self.advance();
        } else if has_passed(turn.prompt.deadline) {
            let open = turn.prompt.open.clone();
            if open.started {
                self.send(ForAgent::Cancel);
            }
            self.end_turn(Ending::Failed(Interruption::Deadline));
            self.emit_for(&open, Event::PromptCancelled { session_id: self.id.clone() });
            self.advance();
        }
    }
}
