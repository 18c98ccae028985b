//! Records what the agent says.

use acpd_ports::{Actor, RawJson, RawObject};
use serde_json::Value;

use super::{
    Session,
    agent_state::{MODE, MODEL},
    attachment::Replay,
    events::{Event, TitleSource},
    naming::as_name,
    outbox::Stamp,
    update::{Hint, Update, UpdateKind, addressed_to},
};

impl Session {
    pub(in crate::session) fn agent_updates(&mut self, mut updates: Vec<Update>) {
        // An agent may work on after its turn.
        self.last_activity = self.now.instant;
        if updates.iter().any(|update| update.kind.is_history())
            && self.attachment.prolong_replay(self.now.instant) == Some(Replay::Drop)
        {
            updates.retain(|update| !update.kind.is_history());
        }
        let speaker = self.answering_prompt();
        let by = speaker.map(|prompt| prompt.by.clone()).unwrap_or_default();
        let stamp = Stamp::new(speaker.map(|prompt| &prompt.id), &by, self.now.wall);
        let has_other_id = self.record().agent_session.as_str() != self.id.as_str();
        for mut update in updates {
            if update.kind == UpdateKind::UserMessage && self.is_echo(&update) {
                continue;
            }
            if has_other_id {
                update.params = addressed_to(update.params, &self.id);
            }
            self.durable.outbox.push_update(&update.params, &stamp);
            self.take_note_of(&update);
            self.meter(&update);
        }
    }

    pub(in crate::session) fn agent_hint(&mut self, hint: Hint) {
        match hint {
            Hint::Mode(mode) => self.change_state(|state| state.select(MODE, &mode)),
            Hint::Model(model) => self.change_state(|state| state.select(MODEL, &model)),
            Hint::Title { title, is_manual } => {
                if self.agent_named(&title, if is_manual { TitleSource::Manual } else { TitleSource::Auto }) {
                    self.tell_editors_of_name();
                }
            }
            Hint::Suggestion { suggestion, prompt_id } => {
                let event = Event::FollowupSuggestion { session_id: self.id.clone(), suggestion, prompt_id };
                self.emit(event, None, &Actor::default());
            }
        }
    }

    /// Records an event that was made elsewhere, an object `{"type":…,"data":…}`.
    pub(in crate::session) fn publish(&mut self, event: &RawJson, by: &Actor) {
        self.durable.outbox.push(event, &Stamp::new(None, by, self.now.wall));
    }

    /// Whether the agent only repeats a block that it was sent in this turn, which the journal has already.
    fn is_echo(&self, update: &Update) -> bool {
        let (Some(turn), Some(content)) = (&self.durable.running, update.body().get::<RawJson>("content")) else {
            return false;
        };
        let text_of = |block: &RawJson| block.parse::<RawObject>().ok()?.text("text");
        let (text, value) = (text_of(&content), content.parse::<Value>().ok());
        let offered = self.offered_message().map(|message| &message.content);
        let sent = [&turn.prompt.content].into_iter().chain(&turn.latest_messages).chain(offered);
        sent.flat_map(|content| &content.blocks).any(|block| match &text {
            Some(_) => text_of(block) == text,
            None => value.is_some() && block.parse().ok() == value,
        })
    }

    fn take_note_of(&mut self, update: &Update) {
        match update.kind {
            UpdateKind::Commands => self.record_mut().commands_event = Some(self.last_event_id()),
            UpdateKind::Mode => {
                let Some(mode) = update.body().text("currentModeId") else { return };
                self.told_editors.mode = Some(mode.clone());
                self.change_state(|state| state.select(MODE, &mode));
            }
            UpdateKind::Options => {
                let Some(options) = update.body().get::<Vec<RawObject>>("configOptions") else { return };
                self.told_editors.options = Some(options.clone());
                self.change_state(|state| state.set_options(options));
            }
            UpdateKind::Info => {
                let body = update.body();
                let source =
                    if body.get("titleSource") == Some("manual") { TitleSource::Manual } else { TitleSource::Auto };
                let Some(title) = body.text("title") else { return };
                self.agent_named(&title, source);
                // Editors have just been given the agent's title.
                if self.details().is_named_by_person && self.record().display_name != Some(title) {
                    self.tell_editors_of_name();
                }
            }
            // Mostly the history of a session that acpd takes over from the agent.
            UpdateKind::UserMessage if self.answering_prompt().is_none() => {
                self.details_mut().turns_begun = None;
                let text = update.body().get::<RawObject>("content").and_then(|content| content.text("text"));
                self.record_mut().first_prompt.get_or_insert_with(|| as_name(&text.unwrap_or_default()));
            }
            UpdateKind::Conversation | UpdateKind::UserMessage | UpdateKind::ToolCall => {}
        }
    }
}
