//! A session's name.

use acpd_ports::{Actor, RawJson};
use serde_json::json;

use super::{
    Session,
    events::{Event, TitleSource},
};
use crate::text::first_chars;

pub(in crate::session) const MAX_NAME_CHARS: usize = 256;
/// Of the first prompt, as the name of a session that has no other.
const FIRST_PROMPT_CHARS: usize = 80;

impl Session {
    pub(in crate::session) fn rename(&mut self, name: &str, by: &Actor) {
        if self.set_name(name, TitleSource::Manual, by) {
            self.tell_editors_of_name();
        }
    }

    /// A title that the agent made up does not replace a person's. True if the name has changed.
    pub(super) fn agent_named(&mut self, title: &str, source: TitleSource) -> bool {
        let is_outranked = source == TitleSource::Auto && self.details().is_named_by_person;
        !is_outranked
            && !title.trim().is_empty()
            && self.set_name(&title.replace(char::is_control, " "), source, &Actor::default())
    }

    pub(super) fn tell_editors_of_name(&mut self) {
        self.tell_editors(RawJson::of(
            &json!({ "sessionUpdate": "session_info_update", "title": self.record().display_name }),
        ));
    }

    /// True if the name has changed.
    fn set_name(&mut self, name: &str, title_source: TitleSource, by: &Actor) -> bool {
        if title_source == TitleSource::Manual && !self.details().is_named_by_person {
            self.details_mut().is_named_by_person = true;
        }
        let display_name = first_chars(name, MAX_NAME_CHARS);
        if self.record().display_name.as_deref() == Some(display_name) {
            return false;
        }
        self.emit(Event::SessionMetadataUpdated { session_id: self.id.clone(), display_name, title_source }, None, by);
        self.record_mut().display_name = Some(display_name.to_owned());
        true
    }
}

pub(super) fn as_name(prompt: &str) -> String {
    first_chars(prompt.trim(), FIRST_PROMPT_CHARS).replace(char::is_control, " ")
}
