//! Giving up all open work: at a shutdown, after a crash, and when the journal refuses a step.

use std::mem;

use acpd_ports::{DecidedBy, OpenPrompt, OpenRequest, StorageError};

use super::{
    Durable, Session,
    effect::{Effect, ForAgent},
    ending::{Ending, Interruption},
    permissions::Decision,
};

impl Session {
    /// Ends everything that is open.
    pub(in crate::session) fn interrupt(&mut self, cause: &Interruption) {
        self.withdraw_requests(|_| true);
        self.end_turn(Ending::Failed(cause.clone()));
        for prompt in mem::take(&mut self.durable.queue) {
            self.end_prompt(&prompt.open, prompt.report, Ending::Failed(cause.clone()));
        }
    }

    pub(super) fn settle_after_crash(&mut self, prompts: &[OpenPrompt], requests: &[OpenRequest]) {
        let mut paths = mem::take(&mut self.durable.details.request_paths);
        for request in requests {
            let paths = paths.remove(&request.id).unwrap_or_default();
            self.record_decision(request, &[], paths, &Decision::cancelled(DecidedBy::Withdrawal));
        }
        for prompt in prompts {
            self.end_prompt(prompt, None, Ending::Failed(Interruption::Shutdown));
        }
    }

    /// Undoes a step that the journal refused, and gives up all work, which could not be recorded either.
    /// The events that say so wait for the next commit. The effects that are left are safe to run unrecorded.
    pub(in crate::session) fn roll_back(&mut self, checkpoint: Durable, error: &StorageError) {
        let undone = mem::replace(&mut self.durable, checkpoint);
        let mut unanswered: Vec<_> =
            undone.requests.into_iter().map(|request| (request.call, request.tool.cancellation())).collect();
        let mut kept = Vec::new();
        for effect in self.take_effects() {
            match effect {
                Effect::Send { message: ForAgent::Answer { call, answer }, .. } => {
                    unanswered.push((call, answer.withheld()))
                }
                Effect::Send { message: ForAgent::Prompt { .. }, .. } => self.attachment.take_back_prompt(),
                Effect::Send { message: ForAgent::Restore(_), .. }
                | Effect::Reopen(_)
                | Effect::Release
                | Effect::Signal { .. } => {
                    kept.push(effect);
                }
                _ => {}
            }
        }
        // It describes the agent, not the journal.
        self.durable.agent_state_changed |= self.durable.agent_state != undone.agent_state;
        self.durable.agent_state = undone.agent_state;
        // The agent may be in the mode that a client chose, so that choice must not be undone behind its back.
        self.durable.details.choices = undone.details.choices;
        self.settled.clear();

        let was_running = self.running_prompt().is_some_and(|prompt| prompt.started);
        let last_stored = self.last_event_id();
        self.interrupt(&Interruption::Error(error.clone().into()));
        for effect in self.take_effects() {
            match effect {
                Effect::Report { to, mut outcome } => {
                    outcome.last_event_id = last_stored;
                    kept.push(Effect::Report { to, outcome });
                }
                Effect::TurnEnded { .. } => kept.push(effect),
                _ => {}
            }
        }
        if was_running {
            self.send(ForAgent::Cancel);
        }
        for (call, answer) in unanswered {
            self.send(ForAgent::Answer { call, answer });
        }
        self.effects.extend(kept);
        // Nothing on record says that the agent lost its memory, so its fresh session is not used.
        if undone.claims != self.durable.claims {
            self.release();
        }
    }
}
