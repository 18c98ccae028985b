//! Deleting sessions for good.

use std::{collections::HashSet, time::Duration};

use acpd_ports::{AgentSessionId, SessionId, SessionRecord, StorageError, Timestamp};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use tokio::sync::OnceCell;

use super::{AcpSessionBridge, Result, listing::AgentsOwn};
use crate::session::{SessionError, agent::Placement, mailbox::Mail};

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

/// What has become of a session that was to be deleted.
#[derive(Debug)]
#[non_exhaustive]
pub enum Fate {
    Removed,
    NotFound,
    Kept(SessionError),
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
        let mut deletions = Deletions::default();
        for (id, fate) in self.delete_with(ids, false).await? {
            match fate {
                Fate::Removed => deletions.removed.push(id),
                Fate::NotFound => deletions.not_found.push(id),
                Fate::Kept(error) => deletions.errors.push(FailedDeletion { session_id: id, error: error.to_string() }),
            }
        }
        Ok(deletions)
    }

    /// Their worktrees go too. A session with unmerged work stays whole, unless there is `force`.
    pub async fn delete_with(&self, ids: Vec<SessionId>, force: bool) -> Result<Vec<(SessionId, Fate)>> {
        let ids = Deletions::checked(ids)?;
        self.recover().await?;
        let (mut fates, agents_own) = (Vec::new(), OnceCell::new());
        for id in ids {
            let fate = match self.delete_if(&id, force, |_| true, &agents_own).await {
                Ok(true) => Fate::Removed,
                Ok(false) => Fate::NotFound,
                Err(error) => Fate::Kept(error),
            };
            fates.push((id, fate));
        }
        Ok(fates)
    }

    /// Deletes the sessions that have been closed for longer than `retention`, but none with unmerged work.
    pub async fn delete_expired(&self, retention: Duration) -> Result<()> {
        let limit = Timestamp(self.0.ports.clock.now().0.saturating_sub(Timestamp(0).plus(retention).0));
        // It may have been reopened since.
        let has_expired =
            |record: Option<&SessionRecord>| record.and_then(|record| record.closed_at).is_some_and(|at| at < limit);
        for id in self.0.ports.journal.closed_before(limit).await? {
            match self.delete_if(&id, false, has_expired, &OnceCell::new()).await {
                Ok(_) | Err(SessionError::Change(_) | SessionError::Untrusted(_)) => {}
                Err(error) => return Err(error),
            }
        }
        Ok(())
    }

    /// False if there is no such session, or `is_due` spares it.
    async fn delete_if(
        &self,
        id: &SessionId,
        force: bool,
        is_due: impl Fn(Option<&SessionRecord>) -> bool,
        agents_own: &OnceCell<Vec<AgentsOwn>>,
    ) -> Result<bool> {
        let journal = &self.0.ports.journal;
        let details = journal.details(id).await.ok().flatten();
        let worktree = details.and_then(|details| details.worktree).filter(|worktree| !worktree.is_discarded);
        let _exclusive = if worktree.is_some() { Some(self.exclusive().await) } else { None };
        let _guard = self.0.opening.lock(id.clone()).await;
        if !is_due(journal.session(id).await.ok().flatten().as_ref().map(|stored| &stored.record)) {
            return Ok(false);
        }
        if let Some(worktree) = worktree {
            self.0.gate.require_trust().map_err(SessionError::Untrusted)?;
            // Its agent may write until it is stopped, so the work is looked at both before and after that.
            if !force {
                self.require_merged(&worktree).await?;
            }
            if let Some(handle) = self.find_live(id).await? {
                handle.mailbox.stop(Mail::Discard).await;
            }
            if !force {
                self.require_merged(&worktree).await?;
            }
            self.0.roots.worktrees()?.remove(&worktree).await?;
        }
        let is_deleted = self.delete_one(id, agents_own).await?;
        self.forget_checkpoints(id).await;
        self.0.followers.forget(id).await;
        Ok(is_deleted)
    }

    /// False if there is no such session. `agents_own` is filled when it is first needed.
    async fn delete_one(&self, id: &SessionId, agents_own: &OnceCell<Vec<AgentsOwn>>) -> Result<bool> {
        if let Some(handle) = self.find_live(id).await? {
            handle.mailbox.stop(Mail::Discard).await;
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
        self.0.note_for_hub(id);
        if let Some(keeper) = keeper {
            keeper.delete_session(&agents_id).await;
        }
        tracing::info!(session = %id, "session deleted");
        Ok(true)
    }
}
