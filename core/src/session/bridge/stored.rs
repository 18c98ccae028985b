//! Reading a session's history. It need not be live.

use acpd_ports::{AgentError, PromptId, RawJson, RawObject, SessionId, StoredSession};

use super::{AcpSessionBridge, Result};
use crate::session::{
    Archive, Conversation, ConversationHeading, ItemReader, SessionError, Snapshot, TranscriptPage, TranscriptRequest,
    TurnStatus,
    history::{self, History, ItemSource},
};

impl AcpSessionBridge {
    #[doc(hidden)]
    pub async fn archive(&self, id: &SessionId) -> Result<Archive> {
        self.find_archive(id).await?.ok_or_else(|| SessionError::NotFound(id.clone()))
    }

    /// The latest compacted events up to `last_event_id`, or up to the last one.
    pub async fn snapshot(&self, id: &SessionId, last_event_id: Option<u64>) -> Result<Snapshot> {
        self.archive(id).await?.snapshot(last_event_id).await
    }

    pub async fn transcript(&self, id: &SessionId, request: TranscriptRequest) -> Result<TranscriptPage> {
        request.check()?;
        match self.find_archive(id).await? {
            Some(archive) => archive.transcript(request).await,
            None => self.agents_transcript(id, request).await,
        }
    }

    /// The whole conversation, in memory. [`Self::read_conversation`] gives it piece by piece.
    pub async fn conversation(&self, id: &SessionId) -> Result<Conversation> {
        Ok(Conversation::read(self.read_conversation(id).await?).await?)
    }

    pub async fn read_conversation(&self, id: &SessionId) -> Result<ItemReader> {
        if let Some(archive) = self.find_archive(id).await? {
            return archive.read_conversation();
        }
        let mut whole = self.agents_transcript(id, TranscriptRequest::default()).await?;
        while let Some(cursor) = whole.next_cursor.take().filter(|_| whole.has_more) {
            let mut page = self.agents_transcript(id, TranscriptRequest::after(cursor)).await?;
            whole.events.append(&mut page.events);
            (whole.next_cursor, whole.has_more) = (page.next_cursor, page.has_more);
        }
        let heading = ConversationHeading {
            session_id: id.clone(),
            title: None,
            cwd: self.workspace_text(),
            start_time: whole.start_time,
            export_time: self.0.ports.clock.now(),
        };
        let source = ItemSource::of_transcript(whole.events, whole.last_updated);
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
        match (self.archive(id).await?.ended_turn(prompt.clone()).await?, prompt) {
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

    async fn find_archive(&self, id: &SessionId) -> Result<Option<Archive>> {
        let Some(StoredSession { record, last_event_id, .. }) = self.stored(id).await? else { return Ok(None) };
        let journal = self.0.ports.journal.clone();
        Ok(Some(Archive {
            turns_begun: journal.details(id).await?.and_then(|details| details.turns_begun),
            journal,
            session: id.clone(),
            record,
            last_event_id,
            cwd: self.workspace_text(),
            now: self.0.ports.clock.now(),
            snapshot_bytes: self.0.limits.snapshot_bytes,
            large_readers: self.0.large_readers.clone(),
        }))
    }

    /// The stored session, after a live one has settled what a crash left open.
    pub(super) async fn stored(&self, id: &SessionId) -> Result<Option<StoredSession>> {
        if let Some(handle) = self.find_live(id).await? {
            // It may have been closed just now.
            drop(handle.run(|_| Ok(())).await);
        }
        Ok(self.0.ports.journal.session(id).await?)
    }
}
