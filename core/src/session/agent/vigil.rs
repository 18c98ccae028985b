//! Ends an agent that answers nothing any more, so that the next request starts a fresh one.

use std::time::Duration;

use acpd_ports::{RawJson, RawObject};

use super::{connection::Agent, tables::Dismissal};
use crate::locks::lock;

/// Any agent answers this, if only with "method not found".
const PROBE: &str = "_acpd/ping";
const PROBE_PATIENCE: Duration = Duration::from_secs(30);

pub(super) async fn keep(agent: &Agent) {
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
