use std::collections::{HashMap, HashSet};

use async_trait::async_trait;

use crate::{
    AgentName, AgentSessionId, AuditDetails, AuditRecord, Cursor, EventBatch, ListedSession, RawJson, SessionDetails,
    SessionId, SessionQuery, SessionRecord, StorageError, Timestamp,
};

/// The durable history of every session.
#[async_trait]
pub trait EventJournal: Send + Sync {
    /// Resolves once all of `commit` would survive `kill -9`; on failure none of it is stored.
    /// Fails with [`StorageError::Conflict`] unless its events follow the session's last one.
    async fn commit(&self, session: &SessionId, commit: &Commit) -> Result<(), StorageError>;

    /// The events that follow `after`, up to the end of the batch in which they were committed.
    async fn read_after(&self, session: &SessionId, after: u64) -> Result<Option<EventBatch>, StorageError>;

    async fn session(&self, session: &SessionId) -> Result<Option<StoredSession>, StorageError>;

    /// Leaves out a session whose record is damaged.
    async fn sessions(&self, which: Liveness) -> Result<Vec<(SessionId, SessionRecord)>, StorageError>;

    /// Drops a session, if it is stored, and gives its space back. `agent_session` joins the deleted ones.
    async fn delete(&self, session: &SessionId, agent_session: &AgentSessionId) -> Result<(), StorageError>;

    /// What the agent called the deleted sessions. It may still keep them, but they must not come back.
    async fn deleted(&self) -> Result<Vec<AgentSessionId>, StorageError>;

    /// As [`Self::commit`], for all of `step`. The default stores only its commit.
    async fn commit_step(&self, session: &SessionId, step: &Step) -> Result<(), StorageError> {
        self.commit(session, &step.commit).await
    }

    /// The details of the session's last step that had some. The default knows none.
    async fn details(&self, _session: &SessionId) -> Result<Option<SessionDetails>, StorageError> {
        Ok(None)
    }

    /// All that the session's steps have put in its stash, by name. The default keeps none.
    async fn stash(&self, _session: &SessionId) -> Result<HashMap<String, RawJson>, StorageError> {
        Ok(HashMap::new())
    }

    /// Consecutive events that include `event`, for reading from the end. The default starts at that event.
    async fn read_around(&self, session: &SessionId, event: u64) -> Result<Option<EventBatch>, StorageError> {
        self.read_after(session, event.saturating_sub(1)).await
    }

    /// A page of the listed sessions. The default reads them all.
    async fn page(&self, query: &SessionQuery) -> Result<Vec<ListedSession>, StorageError> {
        let mut page = Vec::new();
        for which in [Liveness::Live, Liveness::Closed] {
            for (id, record) in self.sessions(which).await? {
                if record.is_listed() && query.admits(record.active_at(), &id, None) {
                    page.push(ListedSession::sound(id, record, SessionDetails::default()));
                }
            }
        }
        page.sort_by(|one, other| other.active_at.cmp(&one.active_at).then(one.id.cmp(&other.id)));
        page.truncate(query.limit);
        Ok(page)
    }

    /// Where the events of each session end. One whose record is damaged is left out.
    async fn heads(&self) -> Result<HashMap<SessionId, Cursor>, StorageError> {
        let mut heads = HashMap::new();
        for which in [Liveness::Live, Liveness::Closed] {
            for (id, record) in self.sessions(which).await? {
                let last_event_id = self.session(&id).await?.map_or(0, |stored| stored.last_event_id);
                heads.insert(id, Cursor::new(record.epoch, last_event_id));
            }
        }
        Ok(heads)
    }

    /// The sessions that were closed before `time`.
    async fn closed_before(&self, time: Timestamp) -> Result<Vec<SessionId>, StorageError> {
        let mut closed = self.sessions(Liveness::Closed).await?;
        closed.retain(|(_, record)| record.closed_at.is_some_and(|closed_at| closed_at < time));
        Ok(closed.into_iter().map(|(id, _)| id).collect())
    }

    /// Those of `ids` that name a stored or a deleted session, to acpd or to its agent.
    async fn known_among(&self, ids: &[AgentSessionId]) -> Result<HashSet<AgentSessionId>, StorageError> {
        let known = self.known_ids().await?;
        Ok(ids.iter().filter(|id| known.contains(id)).cloned().collect())
    }

    /// All that [`Self::known_among`] would find.
    async fn known_ids(&self) -> Result<HashSet<AgentSessionId>, StorageError> {
        let mut known: HashSet<_> = self.deleted().await?.into_iter().collect();
        for which in [Liveness::Live, Liveness::Closed] {
            for (id, record) in self.sessions(which).await? {
                known.extend([id.as_str().into(), record.agent_session]);
            }
        }
        Ok(known)
    }

    /// The session to which `agent` last gave this id, even if it is deleted. The default cannot tell.
    async fn claimant(&self, _agent: &AgentName, _id: &AgentSessionId) -> Result<Option<SessionId>, StorageError> {
        Ok(None)
    }

    /// For a session that it lacks: whether it once had it. The default knows only those that have the agent's id.
    async fn was_deleted(&self, session: &SessionId) -> Result<bool, StorageError> {
        Ok(self.deleted().await?.iter().any(|id| id.as_str() == session.as_str()))
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Liveness {
    Live,
    Closed,
}

/// What one step of a session changes.
#[derive(Clone, Debug, Default)]
pub struct Commit {
    pub events: Vec<EventBatch>,
    /// Present when it changed, and in a session's first commit.
    pub record: Option<SessionRecord>,
    /// The agent's modes, models and options. They can be large, so they are stored apart from the record.
    pub agent_state: Option<RawJson>,
    /// Settled permissions. They join the audit trail together with their events, or not at all.
    pub decisions: Vec<AuditRecord>,
}

/// A commit, with all that is stored together with it.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Step {
    pub commit: Commit,
    /// Present whenever the commit has a record.
    pub details: Option<SessionDetails>,
    /// The agent has just given the record's `agent_session` to this session.
    pub claims_agent_session: bool,
    /// The agent that holds the session.
    pub agent: Option<AgentName>,
    /// One for each of the commit's decisions.
    pub decision_details: Vec<AuditDetails>,
    /// They apply in this order.
    pub stash: Vec<StashChange>,
}

/// A session's stash holds what the next daemon needs to go on with a kept agent. Each part is written on its own.
#[derive(Clone, Debug, PartialEq)]
pub enum StashChange {
    Put { name: String, value: RawJson },
    Remove { name: String },
    Clear,
}

#[derive(Clone, Debug)]
pub struct StoredSession {
    pub record: SessionRecord,
    pub agent_state: Option<RawJson>,
    pub last_event_id: u64,
}
