//! Reads a session's journal back. Nothing here holds more than a bounded part of it.

mod compactor;
mod conversation;
mod items;
mod pages;
mod snapshot;
mod tool_calls;
mod transcript;
mod turns;
mod walk;

pub use conversation::{Conversation, Message, MessageBody, TextMessage, TextPart};
pub(super) use items::ItemSource;
pub(crate) use items::LARGE_READERS;
pub use items::{ConversationHeading, ItemReader};
pub use pages::{ItemPage, ItemTail};
pub use snapshot::Snapshot;
pub(super) use transcript::BAD_CURSOR;
pub use transcript::{Direction, TranscriptEvent, TranscriptPage, TranscriptRequest};
pub use turns::{TurnState, TurnStatus};
pub(super) use walk::{History, Visitor, is_turn_end, is_user_chunk};
