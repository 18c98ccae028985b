//! A hub's copy of one session as a journal, so that the code which reads a daemon's history reads this too.

use std::sync::Arc;

use acpd_ports::{
    AgentSessionId, Commit, EventBatch, EventJournal, Liveness, SessionId, SessionRecord, StorageError, StoredSession,
    hub::{HubStore, Reading, SessionAddress},
};
use async_trait::async_trait;

/// It has the events of the record's epoch alone, so a copy that is replaced is never spliced with the new one.
pub(super) struct CopyJournal {
    pub store: Arc<dyn HubStore>,
    pub session: SessionAddress,
    pub record: SessionRecord,
}

#[async_trait]
impl EventJournal for CopyJournal {
    async fn read_after(&self, _: &SessionId, after: u64) -> Result<Option<EventBatch>, StorageError> {
        let batch = self.store.events(&self.session, &self.record.epoch, after + 1, Reading::Forward).await?;
        Ok(batch.map(|batch| batch.after(after)))
    }

    async fn read_around(&self, _: &SessionId, event: u64) -> Result<Option<EventBatch>, StorageError> {
        self.store.events(&self.session, &self.record.epoch, event, Reading::Backward).await
    }

    async fn session(&self, _: &SessionId) -> Result<Option<StoredSession>, StorageError> {
        Ok(self.store.progress(&self.session).await?.map(|progress| StoredSession {
            record: SessionRecord { epoch: progress.epoch, ..self.record.clone() },
            agent_state: None,
            last_event_id: progress.last_event,
        }))
    }

    async fn commit(&self, _: &SessionId, _: &Commit) -> Result<(), StorageError> {
        Err(only_reads())
    }

    async fn sessions(&self, _: Liveness) -> Result<Vec<(SessionId, SessionRecord)>, StorageError> {
        Err(only_reads())
    }

    async fn delete(&self, _: &SessionId, _: &AgentSessionId) -> Result<(), StorageError> {
        Err(only_reads())
    }

    async fn deleted(&self) -> Result<Vec<AgentSessionId>, StorageError> {
        Err(only_reads())
    }
}

fn only_reads() -> StorageError {
    StorageError::Unavailable("a hub's copy only reads one session".to_owned())
}
