//! Deleting sessions for good.

use std::{collections::HashSet, time::Duration};

use acpd_ports::{AgentSessionId, SessionId, StorageError, Timestamp};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use tokio::sync::OnceCell;

use super::{AcpSessionBridge, Result};
use crate::session::{SessionError, agent::AgentsSession, mailbox::Input};

const MAX_DELETIONS: usize = 1000;

#[derive(Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Deletions {
    pub removed: Vec<SessionId>,
    pub not_found: Vec<SessionId>,
    pub errors: Vec<FailedDeletion>,
}

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct FailedDeletion {
    pub session_id: SessionId,
    pub error: String,
}

impl AcpSessionBridge {
    /// Closes sessions that are live, and removes their history for good.
    pub async fn delete(&self, mut ids: Vec<SessionId>) -> Result<Deletions> {
        if ids.is_empty() || ids.len() > MAX_DELETIONS {
            return Err(SessionError::Invalid { field: "sessionIds", expected: "1 to 1000 session ids" });
        }
        let mut seen = HashSet::new();
        ids.retain(|id| seen.insert(id.clone()));
        self.recover().await?;
        let (mut deletions, agents_own) = (Deletions::default(), OnceCell::new());
        for id in ids {
            let _guard = self.0.opening.lock(Some(id.clone())).await;
            match self.delete_one(&id, &agents_own).await {
                Ok(true) => deletions.removed.push(id),
                Ok(false) => deletions.not_found.push(id),
                Err(error) => deletions.errors.push(FailedDeletion { session_id: id, error: error.to_string() }),
            }
        }
        Ok(deletions)
    }

    /// Deletes the sessions that have been closed for longer than `retention`.
    pub async fn delete_expired(&self, retention: Duration) -> Result<()> {
        let journal = &self.0.ports.journal;
        let limit = Timestamp(self.0.ports.clock.now().0.saturating_sub(Timestamp(0).plus(retention).0));
        for id in journal.closed_before(limit).await? {
            let _guard = self.0.opening.lock(Some(id.clone())).await;
            // It may have been reopened since.
            let stored = journal.session(&id).await.ok().flatten();
            if stored.is_some_and(|stored| stored.record.closed_at.is_some_and(|closed_at| closed_at < limit)) {
                self.delete_one(&id, &OnceCell::new()).await?;
            }
        }
        Ok(())
    }

    /// False if there is no such session. `agents_own` is filled when it is first needed.
    async fn delete_one(&self, id: &SessionId, agents_own: &OnceCell<Vec<AgentsSession>>) -> Result<bool> {
        if let Some(handle) = self.find_live(id).await? {
            handle.mailbox.stop(Input::Discard).await;
        }
        let journal = &self.0.ports.journal;
        let agents_id: AgentSessionId = match journal.session(id).await {
            Ok(Some(stored)) => stored.record.agent_session,
            Err(StorageError::Damaged(_)) => id.as_str().into(),
            Err(error) => return Err(error.into()),
            Ok(None) => {
                let listed = agents_own.get_or_try_init(|| self.agents_own_sessions(None)).await?;
                let Some(session) = listed.iter().find(|session| session.id.as_str() == id.as_str()) else {
                    return Ok(false);
                };
                session.id.clone()
            }
        };
        // If the agent has given that id out again, what it keeps under it is another session's memory.
        let is_agents_copy = journal.claimant(&agents_id).await?.is_none_or(|claimant| claimant == *id);
        journal.delete(id, &agents_id).await?;
        self.0.announce_change();
        if let Some(agent) = self.0.host.running().filter(|_| is_agents_copy) {
            agent.delete_session(&agents_id).await;
        }
        tracing::info!(session = %id, "session deleted");
        Ok(true)
    }
}
