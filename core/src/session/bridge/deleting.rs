//! Deleting sessions for good.

use std::{collections::HashSet, time::Duration};

use acpd_ports::{AgentSessionId, SessionId, StorageError, Timestamp};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use tokio::sync::OnceCell;

use super::{AcpSessionBridge, Result, listing::AgentsOwn};
use crate::session::{SessionError, agent::Placement, mailbox::Input};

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

impl Deletions {
    /// The ids of one request, each once.
    pub(crate) fn checked(mut ids: Vec<SessionId>) -> Result<Vec<SessionId>> {
        if ids.is_empty() || ids.len() > MAX_DELETIONS {
            return Err(SessionError::Invalid { field: "sessionIds", expected: "1 to 1000 session ids" });
        }
        let mut seen = HashSet::new();
        ids.retain(|id| seen.insert(id.clone()));
        Ok(ids)
    }
}

impl AcpSessionBridge {
    /// Closes sessions that are live, and removes their history for good.
    pub async fn delete(&self, ids: Vec<SessionId>) -> Result<Deletions> {
        let ids = Deletions::checked(ids)?;
        self.recover().await?;
        let (mut deletions, agents_own) = (Deletions::default(), OnceCell::new());
        for id in ids {
            let _guard = self.0.opening.lock(id.clone()).await;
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
            let _guard = self.0.opening.lock(id.clone()).await;
            // It may have been reopened since.
            let stored = journal.session(&id).await.ok().flatten();
            if stored.is_some_and(|stored| stored.record.closed_at.is_some_and(|closed_at| closed_at < limit)) {
                self.delete_one(&id, &OnceCell::new()).await?;
            }
        }
        Ok(())
    }

    /// False if there is no such session. `agents_own` is filled when it is first needed.
    async fn delete_one(&self, id: &SessionId, agents_own: &OnceCell<Vec<AgentsOwn>>) -> Result<bool> {
        if let Some(handle) = self.find_live(id).await? {
            handle.mailbox.stop(Input::Discard).await;
        }
        let journal = &self.0.ports.journal;
        let (agent, agents_id): (_, AgentSessionId) = match journal.session(id).await {
            Ok(Some(stored)) => {
                let details = journal.details(id).await.ok().flatten();
                (details.and_then(|details| details.agent), stored.record.agent_session)
            }
            Err(StorageError::Damaged(_)) => (None, id.as_str().into()),
            Err(error) => return Err(error.into()),
            Ok(None) => {
                let listed = agents_own.get_or_try_init(|| self.agents_own_sessions(None)).await?;
                let Some((agent, session)) = listed.iter().find(|(_, own)| own.id.as_str() == id.as_str()) else {
                    return Ok(false);
                };
                (Some(agent.clone()), session.id.clone())
            }
        };
        let mut keeper = None;
        if let Ok(Placement { host, .. }) = self.0.agents.place(agent.as_ref()) {
            // If the agent has given that id out again, what it keeps under it is another session's memory.
            let is_agents_copy = journal.claimant(&host.name, &agents_id).await?.is_none_or(|claimant| claimant == *id);
            keeper = host.running().filter(|_| is_agents_copy);
        }
        journal.delete(id, &agents_id).await?;
        self.0.announce_change();
        if let Some(keeper) = keeper {
            keeper.delete_session(&agents_id).await;
        }
        tracing::info!(session = %id, "session deleted");
        Ok(true)
    }
}
