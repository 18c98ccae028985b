//! One stored session, ready to be read. A daemon reads its journal through this, and a hub its copy.

use std::sync::Arc;

use acpd_ports::{Epoch, EventJournal, PromptId, RawObject, SessionId, SessionRecord, Timestamp};
use serde::{Deserialize, Serialize};
use tokio::sync::Semaphore;

use super::{
    ConversationHeading, ItemPage, ItemReader, ItemTail, SessionError, SessionSummary, Snapshot, TranscriptPage,
    TranscriptRequest, TurnStatus,
    history::{History, ItemSource},
};

type Result<T> = std::result::Result<T, SessionError>;

/// All that a hub has of a session beside its events. Its JSON is part of the hub's storage format.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Description {
    pub summary: SessionSummary,
    pub record: SessionRecord,
    pub turns_begun: Option<u64>,
}

/// It ends with the event that was the last one when it was made.
#[doc(hidden)]
pub struct Archive {
    pub(crate) journal: Arc<dyn EventJournal>,
    pub(crate) session: SessionId,
    pub(crate) record: SessionRecord,
    pub(crate) last_event_id: u64,
    pub(crate) turns_begun: Option<u64>,
    pub(crate) cwd: String,
    pub(crate) now: Timestamp,
    pub(crate) snapshot_bytes: usize,
    pub(crate) large_readers: Arc<Semaphore>,
}

impl Archive {
    pub fn cwd(&self) -> &str {
        &self.cwd
    }

    /// The latest compacted events up to `last_event_id`, or up to the last one.
    pub async fn snapshot(self, last_event_id: Option<u64>) -> Result<Snapshot> {
        let history = self.history(last_event_id.unwrap_or(u64::MAX));
        Ok(history.snapshot(self.record.epoch, self.snapshot_bytes, self.turns_begun).await?)
    }

    /// The last items that began before that event, or the last of all.
    pub async fn item_page(self, before: Option<u64>) -> Result<ItemPage> {
        Ok(self.whole().item_page(self.record.epoch, before.unwrap_or(u64::MAX)).await?)
    }

    /// Goes on from a page's epoch and last event.
    pub async fn item_tail(self, epoch: Epoch, seen: u64) -> Result<ItemTail> {
        Ok(self.whole().item_tail(epoch, seen).await?)
    }

    /// The ACP update that an event holds.
    pub async fn update_at(self, event: u64) -> Result<RawObject> {
        let none = SessionError::Invalid { field: "eventId", expected: "the id of a session_update" };
        if !(1..=self.last_event_id).contains(&event) {
            return Err(none);
        }
        self.history(event).update_at(event).await?.ok_or(none)
    }

    pub async fn transcript(self, request: TranscriptRequest) -> Result<TranscriptPage> {
        self.require_prompt()?;
        self.whole().transcript(&self.record, request).await
    }

    pub fn read_conversation(self) -> Result<ItemReader> {
        self.require_prompt()?;
        let source = ItemSource::Journal { history: self.whole(), read: 0, turns: self.turns_begun };
        let heading = ConversationHeading {
            session_id: self.session,
            title: self.record.display_name,
            cwd: self.cwd,
            start_time: self.record.created_at,
            export_time: self.now,
        };
        Ok(ItemReader::new(heading, source, self.large_readers))
    }

    /// Of the ended prompt with this id, or without one of the last that ended.
    pub(crate) async fn ended_turn(&self, prompt: Option<PromptId>) -> Result<Option<TurnStatus>> {
        Ok(self.whole().ended_turn(prompt).await?)
    }

    /// A session that has had no prompt has no history to find.
    fn require_prompt(&self) -> Result<()> {
        self.record.first_prompt.as_ref().map(drop).ok_or_else(|| SessionError::NotFound(self.session.clone()))
    }

    fn whole(&self) -> History {
        self.history(u64::MAX)
    }

    fn history(&self, until: u64) -> History {
        History { journal: self.journal.clone(), session: self.session.clone(), until: until.min(self.last_event_id) }
    }
}
