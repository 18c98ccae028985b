//! Messages for the running turn. Each waits in the queue until the agent takes it, or else runs as the next prompt.

use acpd_ports::{AgentError, OpenPrompt, PromptId, RawJson, RawObject};
use serde_json::json;
use tokio::time::Instant;

use super::{
    Session,
    attachment::Phase,
    effect::{Answer, ForAgent},
    ending::{Ending, Interruption},
    events::{Event, QueueExit, UserChunk},
    prompt::{NewPrompt, Prompt, Steering},
};
use crate::session::SessionError;

const REMEMBERED_MESSAGES: usize = 100;
pub(in crate::session) const STEER_METHOD: &str = "_session/steering";

impl Session {
    /// False if no prompt is pending. A message that was accepted before is accepted again, and has no effect.
    pub(in crate::session) fn steer(&mut self, message: NewPrompt) -> Result<bool, SessionError> {
        self.check_client(&message.by)?;
        let id = message.id.clone();
        if self.details().message_ids.contains(&id) || self.durable.prompts().any(|prompt| prompt.open.id == id) {
            return Ok(true);
        }
        if !self.is_busy() {
            return Ok(false);
        }
        self.enqueue(message, Some(Steering::Waiting))?;
        let ids = &mut self.details_mut().message_ids;
        ids.push(id);
        ids.drain(..ids.len().saturating_sub(REMEMBERED_MESSAGES));
        Ok(true)
    }

    /// One at a time, so that they reach the agent in their order.
    pub(super) fn offer_next_message(&mut self) {
        let Some(turn) = self.steerable_turn().filter(|_| self.agent_takes_messages) else { return };
        let give_up_at = self.offer_deadline();
        let first = self.durable.queue.front_mut().filter(|prompt| prompt.steering == Some(Steering::Waiting));
        let Some(message) = first else { return };
        (message.steering, message.open.started) = (Some(Steering::Offered { turn }), true);
        self.offer_ends_at = give_up_at;
        // Without it, Claude takes a message that comes too late for a turn of its own, which nobody waits for.
        let meta = json!({ "steering": { "idleBehavior": "promptRequired" } });
        let params = RawObject::default()
            .with("sessionId", &self.durable.record.agent_session)
            .with("prompt", &message.content.blocks)
            .with("_meta", &meta);
        let id = message.open.id.clone();
        self.mark_record_changed();
        self.send(ForAgent::Steer { id, params: RawJson::of(&params) });
    }

    /// The agent's answer to [`ForAgent::Steer`].
    pub(in crate::session) fn steered(&mut self, id: &PromptId, answer: Result<RawJson, AgentError>) {
        if self.offered_message().is_none_or(|message| message.open.id != *id) {
            return;
        }
        let outcome = answer.map(|result| result.parse::<RawObject>().ok().and_then(|result| result.text("outcome")));
        let Some(mut message) = self.durable.queue.pop_front() else { return };
        match message.steering.replace(Steering::Declined) {
            Some(Steering::Offered { turn })
                if outcome.is_ok_and(|outcome| outcome.as_deref() != Some("promptRequired")) =>
            {
                self.record_injection(&turn, vec![message]);
            }
            _ => {
                message.open.started = false;
                self.durable.queue.push_front(message);
            }
        }
        self.mark_record_changed();
        self.advance();
    }

    /// The agent asks for all that waits. `call` is the id of its request.
    pub(in crate::session) fn hand_over_messages(&mut self, call: RawJson) {
        let turn = self.steerable_turn().filter(|_| self.offered_message().is_none());
        let count = self.durable.queue.iter().take_while(|prompt| turn.is_some() && prompt.steering.is_some()).count();
        let messages = Vec::from_iter(self.durable.queue.drain(..count));
        let items = messages.iter().map(|Prompt { content, .. }| {
            RawObject::default().with("content", &content.blocks).with("displayText", &content.text)
        });
        let result = RawObject::default()
            .with("messages", &Vec::from_iter(messages.iter().map(|message| &message.content.text)))
            .with("items", &Vec::from_iter(items))
            .with("hasQueuedPrompt", &!self.durable.queue.is_empty());
        if let Some(turn) = turn.filter(|_| count > 0) {
            self.record_injection(&turn, messages);
        }
        self.send(ForAgent::Answer { call, answer: Answer::Messages(RawJson::of(&result)) });
    }

    /// The queue waits for the answer to it, even if the turn has ended.
    pub(super) fn offered_message(&self) -> Option<&Prompt> {
        self.durable.queue.front().filter(|prompt| matches!(prompt.steering, Some(Steering::Offered { .. })))
    }

    /// Of an offer that is made now.
    pub(super) fn offer_deadline(&self) -> Option<Instant> {
        self.now.instant.checked_add(self.limits.agent_timeout)
    }

    pub(super) fn steering_deadline(&self) -> Option<Instant> {
        self.offered_message().and(self.offer_ends_at)
    }

    /// The agent may have the message, so it is not sent again.
    pub(super) fn expire_offer(&mut self) {
        if self.steering_deadline().is_some_and(|deadline| deadline <= self.now.instant)
            && let Some(message) = self.durable.queue.pop_front()
        {
            let (method, limit) = (STEER_METHOD.to_owned(), self.limits.agent_timeout);
            let error = AgentError::Timeout { method, limit, stderr_tail: String::new() };
            self.end_prompt(&message.open, None, Ending::Failed(Interruption::Error(error.into())));
            self.advance();
        }
    }

    /// The turn that the agent is at work on, unless it is being cancelled.
    fn steerable_turn(&self) -> Option<OpenPrompt> {
        let is_working = matches!(self.attachment.phase(), Some(Phase::Working(_)));
        let turn = self.durable.running.as_ref().filter(|turn| is_working && turn.give_up_at.is_none())?;
        Some(turn.prompt.open.clone())
    }

    fn record_injection(&mut self, turn: &OpenPrompt, messages: Vec<Prompt>) {
        for Prompt { open, content, .. } in messages {
            let injected = Event::MidTurnMessageInjected {
                session_id: self.id.clone(),
                messages: [&content.text],
                message_ids: [&open.id],
            };
            self.emit(injected, Some(&turn.id), &open.by);
            for block in &content.blocks {
                let update = UserChunk { content: block, message_id: Some(&open.id) };
                self.emit(Event::SessionUpdate { session_id: self.id.clone(), update }, Some(&turn.id), &open.by);
            }
            let state = QueueExit::Completed;
            self.emit_for(
                &open,
                Event::PendingPromptCompleted { session_id: self.id.clone(), prompt_id: &open.id, state },
            );
            if let Some(running) = &mut self.durable.running {
                running.latest_messages.push(content);
                running.latest_messages.drain(..running.latest_messages.len().saturating_sub(REMEMBERED_MESSAGES));
            }
        }
        self.mark_record_changed();
    }
}
