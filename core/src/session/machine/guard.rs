//! The checkpoints around a turn: one before the agent gets its prompt, and one before its last event.

use acpd_ports::{Actor, ChangeError, PromptId, TurnMark};

use super::{Session, effect::Effect, ending::Ending, events::Event, prompt::Guard};

impl Session {
    /// `outcome` tells whether a checkpoint was made. False if that turn has ended meanwhile.
    pub(in crate::session) fn guard_opened(&mut self, prompt: &PromptId, outcome: &Result<bool, ChangeError>) -> bool {
        if !self.move_guard(prompt, Guard::Opening, if *outcome == Ok(true) { Guard::Open } else { Guard::Off }) {
            return false;
        }
        self.note_checkpoint(prompt, outcome.as_ref().err());
        self.advance();
        true
    }

    pub(in crate::session) fn guard_closed(&mut self, prompt: &PromptId, failure: Option<&ChangeError>) {
        self.note_checkpoint(prompt, failure);
        if self.move_guard(prompt, Guard::Closing, Guard::Off)
            && let Some(ending) = self.held_ending.take()
        {
            self.end_turn(ending);
            self.advance();
        }
    }

    /// Its driver makes that turn's second checkpoint before it commits the step.
    pub(in crate::session) fn take_unguarded_end(&mut self) -> Option<PromptId> {
        self.unguarded_end.take()
    }

    pub(in crate::session) fn note_checkpoint(&mut self, prompt: &PromptId, failure: Option<&ChangeError>) {
        if let Some(ChangeError { message: error, .. }) = failure {
            tracing::warn!(session = %self.id, "a turn has no checkpoint: {error}");
            let failed = Event::CheckpointFailed { session_id: self.id.clone(), prompt_id: prompt, error };
            self.emit(failed, Some(prompt), &Actor::default());
        }
    }

    /// For the agent, with the next prompt.
    pub(in crate::session) fn add_note(&mut self, note: String) {
        const MAX_NOTES: usize = 10;
        let notes = &mut self.details_mut().notes;
        notes.push(note);
        notes.drain(..notes.len().saturating_sub(MAX_NOTES));
    }

    pub(in crate::session) fn mark_worktree_discarded(&mut self) {
        if let Some(worktree) = &mut self.details_mut().worktree {
            worktree.is_discarded = true;
        }
    }

    /// Turns are known by their number, which a session of format 1 has yet to learn.
    pub(in crate::session) fn learn_turn_count(&mut self, count: u64) {
        self.details_mut().turns_begun.get_or_insert(count);
    }

    pub(super) fn open_guard(&mut self, prompt: PromptId) {
        self.move_guard(&prompt, Guard::Due, Guard::Opening);
        let ordinal = self.details().turns_begun.unwrap_or_default().saturating_sub(1);
        self.effects.push(Effect::OpenGuard(TurnMark::new(prompt, ordinal, self.now.wall)));
    }

    /// The agent has answered, so the turn can wait for its second checkpoint while the session goes on serving.
    pub(super) fn end_turn_guarded(&mut self, prompt: &PromptId, ending: Ending) {
        if !self.move_guard(prompt, Guard::Open, Guard::Closing) {
            return self.end_turn(ending);
        }
        self.held_ending = Some(ending);
        self.effects.push(Effect::CloseGuard(prompt.clone()));
    }

    fn move_guard(&mut self, id: &PromptId, from: Guard, to: Guard) -> bool {
        let running = self.durable.running.as_mut().map(|turn| &mut turn.prompt);
        let Some(prompt) = running.filter(|prompt| prompt.open.id == *id && prompt.guard == from) else { return false };
        prompt.guard = to;
        true
    }
}
