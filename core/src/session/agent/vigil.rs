//! Ends an agent that answers nothing any more, or that nobody needs. The next request starts a fresh one.

use std::time::Duration;

use acpd_ports::{RawJson, RawObject};
use tokio::time::{Instant, sleep};

use super::{
    connection::Agent,
    tables::{Call, Dismissal},
};
use crate::locks::lock;

/// Any agent answers this, if only with "method not found".
const PROBE: &str = "_acpd/ping";
const PROBE_PATIENCE: Duration = Duration::from_secs(30);

/// Between asking the agent to end and killing it.
pub(super) const TERMINATION_GRACE: Duration = Duration::from_secs(3);

impl Agent {
    pub(super) fn note_use(&self) {
        lock(&self.tables).used_at = Some(Instant::now());
    }

    /// Ends the process if it holds no session, and owes no answer that somebody waits for.
    pub(super) fn dismiss_if_unneeded(&self) -> bool {
        let mut tables = lock(&self.tables);
        if !tables.routes.is_empty() || tables.calls.values().any(|call| !matches!(call, Call::Leaving { .. })) {
            return false;
        }
        tables.dismissal = Some(Dismissal::Unneeded);
        let channel = self.channel.clone();
        tokio::spawn(async move { channel.terminate(TERMINATION_GRACE).await });
        true
    }
}

pub(super) async fn keep(agent: &Agent, idle_limit: Option<Duration>) {
    match idle_limit {
        Some(limit) => tokio::select! { () = end_if_hung(agent) => {}, () = end_if_idle(agent, limit) => {} },
        None => end_if_hung(agent).await,
    }
}

async fn end_if_idle(agent: &Agent, limit: Duration) {
    let mut pause = limit;
    loop {
        sleep(pause).await;
        let unused_for = lock(&agent.tables).used_at.map_or(Duration::ZERO, |used_at| used_at.elapsed());
        if unused_for >= limit && agent.dismiss_if_unneeded() {
            return;
        }
        pause = limit.checked_sub(unused_for).filter(|rest| !rest.is_zero()).unwrap_or(limit);
    }
}

async fn end_if_hung(agent: &Agent) {
    loop {
        agent.suspicion.notified().await;
        if agent.info.get().is_some() && is_hung(agent).await {
            lock(&agent.tables).dismissal = Some(Dismissal::Hung);
            return agent.channel.terminate(Duration::ZERO).await;
        }
    }
}

async fn is_hung(agent: &Agent) -> bool {
    let heard = lock(&agent.tables).heard;
    // Whatever the agent says meanwhile is a sign of life, so the answer itself does not matter.
    drop(agent.request(PROBE, RawJson::of(&RawObject::default()), Some(agent.timeout.min(PROBE_PATIENCE))).await);
    let tables = lock(&agent.tables);
    tables.exit.is_none() && tables.heard == heard
}
