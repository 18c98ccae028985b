//! Takes up the sessions that were live when the daemon last stopped, and the agents that have outlived it.

use std::sync::Arc;

use acpd_ports::{KeptAgent, Liveness, RawObject, SessionDetails, SessionId, StorageError, StoredSession};
use futures_util::future::join_all;

use super::AcpSessionBridge;
use crate::session::{
    agent::{Lease, TakenUp},
    driver::Stashed,
    feed::Feed,
    machine::Session,
    shared::Handle,
};

/// A live session as the journal has it.
struct Found {
    id: SessionId,
    stored: StoredSession,
    details: Option<SessionDetails>,
    has_stash: bool,
}

impl AcpSessionBridge {
    /// Every use-case waits for this. A session goes on if a kept agent still holds it, and is parked otherwise.
    pub async fn recover(&self) -> Result<(), StorageError> {
        if self.0.recovered.initialized() {
            return Ok(());
        }
        // An agent cannot be taken up twice, so the work goes on even if its caller leaves.
        let (bridge, recovering) = (self.clone(), self.0.recovering.clone().lock_owned().await);
        let recovery = tokio::spawn(async move {
            let _recovering = recovering;
            bridge.0.recovered.get_or_try_init(|| Box::pin(bridge.recover_all())).await.copied()
        });
        recovery.await.unwrap_or_else(|error| Err(StorageError::Unavailable(error.to_string())))
    }

    async fn recover_all(&self) -> Result<(), StorageError> {
        if self.0.is_shutting_down() {
            return Ok(());
        }
        self.0.followers.start(Arc::new(Arc::downgrade(&self.0)), self.0.ports.clock.now()).await;
        let (mut tethered, mut others) = (Vec::new(), Vec::new());
        for (id, _) in self.0.ports.journal.sessions(Liveness::Live).await? {
            match self.read_live(&id).await {
                Ok(Some((found, Some(stashed)))) => tethered.push((found, stashed)),
                Ok(found) => others.extend(found.map(|(found, _)| found)),
                Err(error @ StorageError::Damaged(_)) => tracing::warn!(session = %id, "{error}"),
                Err(error) => return Err(error),
            }
        }
        let kept = match &self.0.kept_agents {
            Some(agents) => agents.take_up().await,
            None => Vec::new(),
        };
        let with_its_sessions = |agent: KeptAgent| {
            let keeper = agent.process.channel.keeper();
            let is_its = |stashed: &Stashed| keeper.as_ref().is_some_and(|keeper| keeper.id() == stashed.keeper());
            self.take_up(agent, tethered.extract_if(.., |(_, stashed)| is_its(stashed)).collect())
        };
        join_all(Vec::from_iter(kept.into_iter().map(with_its_sessions))).await;
        for found in others.into_iter().chain(tethered.into_iter().map(|(found, _)| found)) {
            self.settle(found).await;
        }
        if let Some(store) = self.0.roots.checkpoints.clone() {
            // It may take long, and each use of the store waits for it and reports its failure.
            tokio::spawn(async move { store.recover().await });
        }
        Ok(())
    }

    async fn read_live(&self, id: &SessionId) -> Result<Option<(Found, Option<Stashed>)>, StorageError> {
        let journal = &self.0.ports.journal;
        let Some(stored) = journal.session(id).await? else { return Ok(None) };
        let (details, stash) = (journal.details(id).await?, journal.stash(id).await?);
        let stashed = Stashed::read(&stash, &stored.record);
        Ok(Some((Found { id: id.clone(), stored, details, has_stash: !stash.is_empty() }, stashed)))
    }

    /// Parks the session, and records the end of what it had open.
    async fn settle(&self, Found { id, stored, details, has_stash }: Found) {
        let had_open_work = !stored.record.open_prompts.is_empty() || !stored.record.open_requests.is_empty();
        let feed = Arc::new(Feed::new(stored.last_event_id, self.0.limits.cached_events));
        let session = Session::restore(id, stored, details, self.0.limits.clone(), self.0.moment(&feed));
        let handle = self.start(session, feed, RawObject::default(), |driver| driver.has_stash = has_stash);
        if had_open_work {
            take_a_step(&handle).await;
        }
    }

    async fn take_up(&self, kept: KeptAgent, sessions: Vec<(Found, Stashed)>) {
        let seats = sessions.iter().map(|(found, stashed)| stashed.seat(&found.stored.record)).collect();
        let TakenUp { agent, leases } = self.0.agents.take_up(kept, seats).await;
        let mut handles = Vec::new();
        for ((found, stashed), (lease, delivered)) in sessions.into_iter().zip(leases) {
            handles.push(self.go_on(found, stashed, lease, delivered).await);
        }
        if agent.is_left_over() {
            agent.routed().await;
            for handle in &handles {
                while handle.run(|session| Ok(session.is_settled())).await == Ok(true) {}
            }
        }
    }

    async fn go_on(&self, found: Found, stashed: Stashed, lease: Lease, delivered: u64) -> Handle {
        let Found { id, stored, details, .. } = found;
        let mut tool_calls = Vec::new();
        if stashed.work.is_busy() && !lease.held.agent.is_left_over() {
            match self.history(&id, stored.last_event_id).latest_tool_calls().await {
                Ok(latest) => tool_calls = latest,
                Err(error) => tracing::warn!(session = %id, "{error}"),
            }
            if let Some((store, prompt)) = self.0.roots.checkpoints.as_ref().zip(stashed.work.guarded_prompt())
                && let Err(error) = store.resume_turn(&id, prompt).await
            {
                tracing::warn!(session = %id, "the rest of a turn has no checkpoint: {error}");
            }
        }
        let feed = Arc::new(Feed::new(stored.last_event_id, self.0.limits.cached_events));
        let session = Session::restore_unsettled(id, stored, details, self.0.limits.clone(), self.0.moment(&feed));
        let handle = self.start(session, feed, RawObject::default(), |driver| {
            driver.has_stash = true;
            driver.go_on(lease, stashed, delivered, &tool_calls);
        });
        take_a_step(&handle).await;
        handle
    }
}

/// Has the driver store and do what the restoring has left for it. It tries again by itself after a failure.
async fn take_a_step(handle: &Handle) {
    drop(handle.run(|_| Ok(())).await);
}
