//! A conversation as the messages of the JSON export.

use acpd_ports::{RawObject, SessionId, StorageError, Timestamp};
use serde::Serialize;

use super::items::{ConversationHeading, ItemReader};
use crate::session::fold::{Item, ItemBody, Speaker};

#[derive(Debug)]
#[non_exhaustive]
pub struct Conversation {
    pub session_id: SessionId,
    pub title: Option<String>,
    pub cwd: String,
    pub start_time: Timestamp,
    pub export_time: Timestamp,
    pub messages: Vec<Message>,
}

#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Message {
    pub uuid: String,
    pub session_id: SessionId,
    pub timestamp: Timestamp,
    #[serde(flatten)]
    pub body: MessageBody,
}

#[derive(Debug, Serialize)]
#[serde(tag = "type", rename_all = "snake_case", rename_all_fields = "camelCase")]
pub enum MessageBody {
    User { message: TextMessage },
    Assistant { message: TextMessage },
    ToolCall { tool_call: RawObject },
}

#[derive(Debug, Serialize)]
pub struct TextMessage {
    pub role: &'static str,
    pub parts: [TextPart; 1],
}

#[derive(Debug, Serialize)]
pub struct TextPart {
    pub text: String,
}

impl Conversation {
    pub(in crate::session) async fn read(mut reader: ItemReader) -> Result<Self, StorageError> {
        let ConversationHeading { session_id, title, cwd, start_time, export_time } = reader.heading.clone();
        let mut conversation = Self { session_id, title, cwd, start_time, export_time, messages: Vec::new() };
        loop {
            let items = reader.next().await?;
            if items.is_empty() {
                return Ok(conversation);
            }
            items.into_iter().for_each(|item| conversation.add(item));
        }
    }

    pub fn prompt_count(&self) -> usize {
        self.messages.iter().filter(|message| matches!(message.body, MessageBody::User { .. })).count()
    }

    fn add(&mut self, item: Item) {
        match (&item.body, self.messages.last_mut().map(|last| &mut last.body)) {
            (
                ItemBody::Text { speaker: Speaker::User | Speaker::Agent, text, continues_last: true },
                Some(MessageBody::User { message } | MessageBody::Assistant { message }),
            ) => message.parts[0].text.push_str(text),
            _ => self.messages.extend(Message::of(item, &self.session_id, self.messages.len() + 1)),
        }
    }
}

impl Message {
    /// `None` for an item that is no message. `number` counts the messages from 1.
    pub fn of(item: Item, session_id: &SessionId, number: usize) -> Option<Self> {
        let said = |role, text| TextMessage { role, parts: [TextPart { text }] };
        let body = match item.body {
            ItemBody::Text { speaker: Speaker::User, text, .. } => MessageBody::User { message: said("user", text) },
            ItemBody::Text { speaker: Speaker::Agent, text, .. } => {
                MessageBody::Assistant { message: said("assistant", text) }
            }
            ItemBody::ToolCall(tool_call) => MessageBody::ToolCall { tool_call },
            _ => return None,
        };
        Some(Self {
            uuid: format!("{session_id}-{number}"),
            session_id: session_id.clone(),
            timestamp: item.time,
            body,
        })
    }
}
