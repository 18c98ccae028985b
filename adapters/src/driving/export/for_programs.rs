//! The formats `json` and `jsonl`.

use acpd_core::session::{ConversationHeading, Item, ItemBody, Message, Speaker};
use acpd_ports::{RawJson, RawObject};

use super::Writer;

/// What follows the last character of a message's text.
const TEXT_END: &str = r#""}]}}"#;

pub(super) struct Records {
    heading: ConversationHeading,
    layout: Layout,
    messages: usize,
    prompts: u64,
    /// The last message is written up to the end of its text, which the next item may continue.
    is_inside_text: bool,
    /// Approvals, errors and notes. They are no messages, and follow those.
    happenings: Vec<RawJson>,
}

#[derive(Clone, Copy)]
pub(super) enum Layout {
    OneObject,
    /// Its metadata come first, so the count must be known by then.
    Lines {
        prompt_count: u64,
    },
}

impl Records {
    pub(super) fn new(heading: ConversationHeading, layout: Layout) -> Self {
        Self { heading, layout, messages: 0, prompts: 0, is_inside_text: false, happenings: Vec::new() }
    }

    fn metadata(&self, start: RawObject, prompt_count: u64) -> RawJson {
        let ConversationHeading { session_id, start_time, export_time, cwd, .. } = &self.heading;
        let metadata =
            start.with("sessionId", session_id).with("startTime", start_time).with("exportTime", export_time);
        RawJson::of(&metadata.with("cwd", cwd).with("promptCount", &prompt_count))
    }

    fn end_text(&mut self, out: &mut String) {
        if std::mem::take(&mut self.is_inside_text) {
            out.push_str(TEXT_END);
        }
    }
}

impl Writer for Records {
    fn begin(&mut self, out: &mut String) {
        match self.layout {
            Layout::OneObject => {
                let (id, start) = (RawJson::of(&self.heading.session_id), RawJson::of(&self.heading.start_time));
                out.extend([r#"{"sessionId":"#, id.as_str(), r#","startTime":"#, start.as_str(), r#","messages":["#]);
            }
            Layout::Lines { prompt_count } => {
                out.push_str(
                    self.metadata(RawObject::default().with("type", "session_metadata"), prompt_count).as_str(),
                );
            }
        }
    }

    fn item(&mut self, item: Item, out: &mut String) {
        if let ItemBody::Text { text, continues_last: true, .. } = &item.body
            && self.is_inside_text
        {
            let quoted = RawJson::of(text);
            return out.push_str(&quoted.as_str()[1..quoted.as_str().len() - 1]);
        }
        self.end_text(out);
        let is_text = matches!(item.body, ItemBody::Text { .. });
        self.prompts += u64::from(matches!(item.body, ItemBody::Text { speaker: Speaker::User, .. }));
        if let (Layout::OneObject, Some(happening)) = (self.layout, happening_of(&item)) {
            self.happenings.push(RawJson::of(&happening.with("afterMessages", &self.messages)));
        }
        let Some(message) = Message::of(item, &self.heading.session_id, self.messages + 1) else { return };
        match self.layout {
            Layout::OneObject if self.messages == 0 => {}
            Layout::OneObject => out.push(','),
            Layout::Lines { .. } => out.push('\n'),
        }
        (self.messages, self.is_inside_text) = (self.messages + 1, is_text);
        let json = RawJson::of(&message);
        out.push_str(if is_text {
            json.as_str().strip_suffix(TEXT_END).expect("a message ends with its text")
        } else {
            json.as_str()
        });
    }

    fn end(&mut self, out: &mut String) {
        self.end_text(out);
        match self.layout {
            Layout::OneObject => {
                let metadata = self.metadata(RawObject::default(), self.prompts);
                out.extend([
                    r#"],"events":"#,
                    RawJson::of(&self.happenings).as_str(),
                    r#","metadata":"#,
                    metadata.as_str(),
                    "}",
                ]);
            }
            Layout::Lines { .. } => out.push('\n'),
        }
    }
}

/// What the reference's messages have no place for: who prompted, who approved, and what failed.
fn happening_of(Item { body, by, time, .. }: &Item) -> Option<RawObject> {
    let of = |kind| RawObject::default().with("type", kind).with("timestamp", time).with_optional("by", by.as_ref());
    Some(match body {
        ItemBody::Text { speaker: Speaker::User, continues_last: false, .. } if by.is_some() => of("prompt"),
        ItemBody::Decision { title, choice_kind, decided_by, rule, .. } => of("permission")
            .with("title", title)
            .with("outcome", choice_kind.as_deref().unwrap_or("cancelled"))
            .with("decidedBy", decided_by)
            .with_optional("rule", rule.as_ref()),
        ItemBody::TurnEnded { stop_reason, .. } if stop_reason != "end_turn" => {
            of("turn_ended").with("stopReason", stop_reason)
        }
        ItemBody::TurnFailed { error, .. } => of("turn_failed").with("error", error),
        ItemBody::PromptDropped { text, error } => of("prompt_dropped").with("text", text).with("error", error),
        ItemBody::ContextLost { reason } => of("context_lost").with("reason", reason),
        ItemBody::Note(text) => of("note").with("text", text),
        _ => return None,
    })
}
