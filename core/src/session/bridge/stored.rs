//! Reading a session's history. It need not be live.

use acpd_ports::{AgentError, Epoch, PromptId, RawJson, RawObject, SessionId, StoredSession};

use super::{AcpSessionBridge, Result};
use crate::session::{
    Conversation, ConversationHeading, ItemPage, ItemReader, ItemTail, SessionError, Snapshot, TranscriptPage,
    TranscriptRequest, TurnStatus,
    history::{self, History, Source},
};

impl AcpSessionBridge {
    /// The latest compacted events up to `last_event_id`, or up to the last one.
    pub async fn snapshot(&self, id: &SessionId, last_event_id: Option<u64>) -> Result<Snapshot> {
        let stored = self.stored(id).await?.ok_or_else(|| SessionError::NotFound(id.clone()))?;
        let history = self.history(id, last_event_id.unwrap_or(u64::MAX).min(stored.last_event_id));
        Ok(history.snapshot(stored.record.epoch, self.0.limits.snapshot_bytes, self.turns_begun(id).await?).await?)
    }

    /// The last items that began before that event, or the last of all.
    pub async fn item_page(&self, id: &SessionId, before: Option<u64>) -> Result<ItemPage> {
        let stored = self.stored(id).await?.ok_or_else(|| SessionError::NotFound(id.clone()))?;
        Ok(self.history(id, stored.last_event_id).item_page(stored.record.epoch, before.unwrap_or(u64::MAX)).await?)
    }

    /// Goes on from a page's epoch and last event.
    pub async fn item_tail(&self, id: &SessionId, epoch: Epoch, seen: u64) -> Result<ItemTail> {
        let stored = self.stored(id).await?.ok_or_else(|| SessionError::NotFound(id.clone()))?;
        Ok(self.history(id, stored.last_event_id).item_tail(epoch, seen).await?)
    }

    /// The ACP update that an event holds.
    pub async fn update_at(&self, id: &SessionId, event: u64) -> Result<RawObject> {
        let stored = self.stored(id).await?.ok_or_else(|| SessionError::NotFound(id.clone()))?;
        let none = SessionError::Invalid { field: "eventId", expected: "the id of a session_update" };
        if !(1..=stored.last_event_id).contains(&event) {
            return Err(none);
        }
        self.history(id, event).update_at(event).await?.ok_or(none)
    }

    pub async fn transcript(&self, id: &SessionId, request: TranscriptRequest) -> Result<TranscriptPage> {
        request.check()?;
        match self.prompted(id).await? {
            Some(stored) => self.history(id, stored.last_event_id).transcript(&stored.record, request).await,
            None => self.agents_transcript(id, request).await,
        }
    }

    /// The whole conversation, in memory. [`Self::read_conversation`] gives it piece by piece.
    pub async fn conversation(&self, id: &SessionId) -> Result<Conversation> {
        Ok(Conversation::read(self.read_conversation(id).await?).await?)
    }

    pub async fn read_conversation(&self, id: &SessionId) -> Result<ItemReader> {
        let now = self.0.ports.clock.now();
        let mut heading = ConversationHeading {
            session_id: id.clone(),
            title: None,
            cwd: self.workspace_text(),
            start_time: now,
            export_time: now,
        };
        let source = if let Some(StoredSession { record, last_event_id, .. }) = self.prompted(id).await? {
            (heading.start_time, heading.title) = (record.created_at, record.display_name);
            Source::Journal { history: self.history(id, last_event_id), read: 0, turns: self.turns_begun(id).await? }
        } else {
            let mut whole = self.agents_transcript(id, TranscriptRequest::default()).await?;
            while let Some(cursor) = whole.next_cursor.take().filter(|_| whole.has_more) {
                let mut page = self.agents_transcript(id, TranscriptRequest::after(cursor)).await?;
                whole.events.append(&mut page.events);
                (whole.next_cursor, whole.has_more) = (page.next_cursor, page.has_more);
            }
            heading.start_time = whole.start_time;
            Source::of_transcript(whole.events, whole.last_updated)
        };
        Ok(ItemReader::new(heading, source, self.0.large_readers.clone()))
    }

    /// Of any prompt in the journal. Without one, of the running prompt, else of the last that ended.
    pub async fn turn_status(&self, id: &SessionId, prompt: Option<PromptId>) -> Result<TurnStatus> {
        let wanted = prompt.clone();
        match self.run(id, move |session| Ok(session.open_turn(wanted.as_ref()))).await {
            Ok(Some(open)) => return Ok(TurnStatus::open(id.clone(), open)),
            Ok(None) | Err(SessionError::NotFound(_)) => {}
            Err(error) => return Err(error),
        }
        let stored = self.stored(id).await?.ok_or_else(|| SessionError::NotFound(id.clone()))?;
        match (self.history(id, stored.last_event_id).ended_turn(prompt.clone()).await?, prompt) {
            (Some(ended), _) => Ok(ended),
            (None, Some(prompt)) => Err(SessionError::PromptNotFound(prompt)),
            (None, None) => Ok(TurnStatus::idle(id.clone())),
        }
    }

    pub(super) fn history(&self, session: &SessionId, until: u64) -> History {
        History { journal: self.0.ports.journal.clone(), session: session.clone(), until }
    }

    async fn agents_transcript(&self, id: &SessionId, request: TranscriptRequest) -> Result<TranscriptPage> {
        let (not_found, agents_id) = (|| SessionError::NotFound(id.clone()), id.as_str().into());
        let agent = self.keeper_of(id).await?.and_then(|keeper| keeper.host().running()).ok_or_else(not_found)?;
        let page: RawObject = RawJson::of(&request).parse().unwrap_or_default();
        match agent.transcript(&agents_id, page).await {
            Ok(page) => {
                Ok(page.parse().map_err(|_| AgentError::Malformed("the request for a transcript".to_owned()))?)
            }
            Err(AgentError::Refused { fault, .. })
                if fault.detail("errorKind").as_deref() == Some("invalid_transcript_cursor") =>
            {
                Err(history::BAD_CURSOR)
            }
            Err(AgentError::Refused { .. } | AgentError::Unsupported(_)) => Err(not_found()),
            Err(error) => Err(error.into()),
        }
    }

    /// `None` if the journal lacks the session. One that has had no prompt has no history to find.
    async fn prompted(&self, id: &SessionId) -> Result<Option<StoredSession>> {
        match self.stored(id).await? {
            Some(stored) if stored.record.first_prompt.is_none() => Err(SessionError::NotFound(id.clone())),
            stored => Ok(stored),
        }
    }

    /// The stored session, after a live one has settled what a crash left open.
    pub(super) async fn stored(&self, id: &SessionId) -> Result<Option<StoredSession>> {
        if let Some(handle) = self.find_live(id).await? {
            // It may have been closed just now.
            drop(handle.run(|_| Ok(())).await);
        }
        Ok(self.0.ports.journal.session(id).await?)
    }

    async fn turns_begun(&self, id: &SessionId) -> Result<Option<u64>> {
        Ok(self.0.ports.journal.details(id).await?.and_then(|details| details.turns_begun))
    }
}
