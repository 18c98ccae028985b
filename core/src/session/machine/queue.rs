//! The prompt queue. One turn runs at a time.

use std::{mem, sync::Arc};

use acpd_ports::{Actor, OpenPrompt, PromptId, RawJson};
use serde_json::json;
use tokio::time::Instant;

use super::{
    Session,
    attachment::Phase,
    effect::ForAgent,
    ending::Ending,
    events::{Event, QueueExit, UserChunk},
    naming::as_name,
    prompt::{AcceptedPrompt, Content, Guard, NewPrompt, Prompt, Steering, Turn, listed_text},
};
use crate::session::SessionError;

impl Session {
    pub(in crate::session) fn submit(&mut self, new: NewPrompt) -> Result<AcceptedPrompt, SessionError> {
        self.check_client(&new.by)?;
        self.enqueue(new, None)
    }

    /// A message for the running turn goes ahead of the ordinary prompts.
    pub(super) fn enqueue(
        &mut self,
        new: NewPrompt,
        steering: Option<Steering>,
    ) -> Result<AcceptedPrompt, SessionError> {
        let replaces = new.report.is_some();
        let staying = self.listed_prompts().filter(|prompt| !replaces || prompt.open.by != new.by).count();
        if let Some(limit) = self.limits.max_pending_prompts.filter(|limit| staying >= *limit) {
            return Err(SessionError::QueueFull { session: self.id.clone(), limit });
        }
        if replaces {
            self.withdraw_prompts_of(&new.by)?;
        }
        let accepted = AcceptedPrompt {
            prompt_id: new.id.clone(),
            last_event_id: self.last_event_id(),
            event_epoch: self.record().epoch.clone(),
        };
        let text = listed_text(&new.blocks);
        let content = Arc::new(Content { text, blocks: new.blocks, extra: new.extra, time_limit: new.deadline });
        let prompt = Prompt {
            open: OpenPrompt {
                id: new.id,
                by: new.by,
                announced: self.is_busy() || self.attachment.is_draining(),
                started: false,
            },
            queued_at: self.now.wall,
            deadline: self.deadline_for(&content),
            content,
            context_loss: new.context_loss,
            guard: if new.is_guarded { Guard::Due } else { Guard::Off },
            steering,
            report: new.report,
        };
        self.record_mut().first_prompt.get_or_insert_with(|| as_name(&prompt.content.text));
        if prompt.open.announced {
            let (prompt_id, text) = (&prompt.open.id, &prompt.content.text);
            let added =
                Event::PendingPromptAdded { session_id: self.id.clone(), prompt_id, text, queued_at: self.now.wall.0 };
            self.emit_for(&prompt.open, added);
        }
        let queue = &mut self.durable.queue;
        let ahead = queue.iter().take_while(|other| prompt.steering.is_none() || other.steering.is_some()).count();
        queue.insert(ahead, prompt);
        self.advance();
        Ok(accepted)
    }

    pub(super) fn deadline_for(&self, content: &Content) -> Option<Instant> {
        let time_limit = content.time_limit.into_iter().chain(self.limits.prompt_deadline).min()?;
        self.now.instant.checked_add(time_limit)
    }

    /// Cancels the running turn, whoever started it.
    pub(in crate::session) fn cancel(&mut self, by: &Actor) -> Result<(), SessionError> {
        self.check_client(by)?;
        self.ask_to_cancel(by);
        self.end_if_unsent();
        Ok(())
    }

    /// False if the prompt is not pending, or is a message that the agent has been sent.
    pub(in crate::session) fn remove_prompt(&mut self, id: &PromptId, by: &Actor) -> Result<bool, SessionError> {
        self.check_client(by)?;
        let is_it = |prompt: &Prompt| prompt.open.id == *id;
        if !self.listed_prompts().any(is_it) || self.offered_message().is_some_and(is_it) {
            return Ok(false);
        }
        let mut queued = self.durable.queue.iter().position(is_it).and_then(|at| self.durable.queue.remove(at));
        if queued.is_none() {
            self.ask_to_cancel(by);
        }
        let removal =
            Event::PendingPromptCompleted { session_id: self.id.clone(), prompt_id: id, state: QueueExit::Removed };
        self.emit(removal, Some(id), by);
        self.mark_record_changed();
        if let Some(prompt) = &mut queued {
            prompt.open.announced = false;
            self.end_prompt(&prompt.open, prompt.report.take(), Ending::Cancelled);
            self.offer_next_message();
        } else if let Some(turn) = &mut self.durable.running {
            (turn.removed, turn.prompt.open.announced) = (true, false);
            self.end_if_unsent();
        }
        Ok(true)
    }

    /// An editor's new prompt replaces the one that it still waits for.
    fn withdraw_prompts_of(&mut self, by: &Actor) -> Result<(), SessionError> {
        let queued = self.durable.queue.iter().filter(|prompt| prompt.open.by == *by && prompt.steering.is_none());
        for id in queued.map(|prompt| prompt.open.id.clone()).collect::<Vec<_>>() {
            self.remove_prompt(&id, by)?;
        }
        if self.durable.running.as_ref().is_some_and(|turn| turn.prompt.open.by == *by) {
            self.cancel(by)?;
        }
        Ok(())
    }

    pub(in crate::session) fn is_busy(&self) -> bool {
        self.durable.running.is_some() || !self.durable.queue.is_empty()
    }

    /// The last event that is no part of a running turn.
    pub(in crate::session) fn last_event_before_turn(&self) -> u64 {
        self.durable.running.as_ref().map_or(self.last_event_id(), |turn| turn.follows_event)
    }

    /// The sender of the prompt on whose behalf the agent acts.
    pub(in crate::session) fn acting_for(&self) -> Actor {
        self.answering_prompt().map(|prompt| prompt.by.clone()).unwrap_or_default()
    }

    /// The prompt that the agent is at work on, even if its turn has ended.
    pub(super) fn answering_prompt(&self) -> Option<&OpenPrompt> {
        self.attachment.abandoned_prompt().or(self.running_prompt().filter(|prompt| prompt.started))
    }

    pub(super) fn running_prompt(&self) -> Option<&OpenPrompt> {
        self.durable.running.as_ref().map(|turn| &turn.prompt.open)
    }

    pub(super) fn listed_prompts(&self) -> impl Iterator<Item = &Prompt> {
        self.durable.prompts().skip(usize::from(self.durable.running.as_ref().is_some_and(|turn| turn.removed)))
    }

    /// Starts the next prompt if none runs, and sends it once the agent is ready for it.
    pub(super) fn advance(&mut self) {
        if !self.is_busy() {
            return self.close_if_abandoned();
        }
        if self.attachment.is_draining() || self.is_winding_up {
            return;
        }
        if self.durable.running.is_none()
            && self.offered_message().is_none()
            && let Some(prompt) = self.durable.queue.pop_front()
        {
            self.begin_turn(prompt);
        }
        let Some(turn) = &self.durable.running else { return };
        match self.attachment.phase() {
            _ if matches!(turn.prompt.guard, Guard::Opening | Guard::Closing) => {}
            None => self.wake(turn.prompt.context_loss),
            Some(Phase::Ready) if self.lapsed_mode().is_some() => self.restore_choices(self.agent_state()),
            Some(Phase::Ready) if turn.prompt.guard == Guard::Due => self.open_guard(turn.prompt.open.id.clone()),
            Some(Phase::Ready) => self.send_prompt(),
            Some(_) => {}
        }
        self.offer_next_message();
    }

    fn send_prompt(&mut self) {
        let Some(Turn { prompt, .. }) = &mut self.durable.running else { return };
        prompt.open.started = true;
        let Content { blocks, extra, .. } = &*prompt.content;
        let notes = mem::take(&mut self.durable.details.notes).join("\n\n");
        let note = (!notes.is_empty()).then(|| RawJson::of(&json!({ "type": "text", "text": notes })));
        let blocks = &Vec::from_iter(blocks.iter().chain(&note));
        let params = extra.clone().with("sessionId", &self.durable.record.agent_session).with("prompt", blocks);
        let id = prompt.open.id.clone();
        self.details_mut().is_agent_blank = false;
        self.attachment.enter(Phase::Working(id.clone()));
        self.send(ForAgent::Prompt { id, params: RawJson::of(&params) });
    }

    fn begin_turn(&mut self, prompt: Prompt) {
        let follows_event = self.last_event_id();
        self.record_mut().turn_error = None;
        if let Some(count) = &mut self.details_mut().turns_begun {
            *count += 1;
        }
        if prompt.open.announced {
            let (prompt_id, text) = (&prompt.open.id, &prompt.content.text);
            self.emit_for(&prompt.open, Event::PendingPromptStarted { session_id: self.id.clone(), prompt_id, text });
        }
        for content in &prompt.content.blocks {
            self.emit_for(
                &prompt.open,
                Event::SessionUpdate { session_id: self.id.clone(), update: UserChunk { content, message_id: None } },
            );
        }
        self.durable.running = Some(Turn::new(prompt, self.now.instant, self.now.wall, follows_event));
    }

    pub(super) fn emit_for(&mut self, prompt: &OpenPrompt, event: Event<'_>) {
        self.emit(event, Some(&prompt.id), &prompt.by);
    }
}
