//! Starts the agent when something needs it, and never otherwise.

use std::{
    path::Path,
    sync::{
        Arc, Mutex,
        atomic::{AtomicU64, Ordering},
    },
    time::Duration,
};

use acpd_ports::{AgentError, AgentLauncher, AgentName, AgentOutput, Telemetry};
use futures_util::{
    FutureExt,
    future::{BoxFuture, Shared},
};
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use super::{
    connection::Agent,
    router,
    tables::Dismissal,
    vigil::{self, TERMINATION_GRACE},
};
use crate::{
    locks::lock,
    session::{SessionError, SessionLimits, machine::Generation},
};

type Start = Shared<BoxFuture<'static, Result<Arc<Agent>, AgentError>>>;

/// What the agents of one workspace share.
pub(super) struct Premises {
    pub telemetry: Arc<dyn Telemetry>,
    pub workspace: Arc<Path>,
    pub limits: Arc<SessionLimits>,
    /// One permit for each session that the agents may hold. Closed at shutdown.
    pub slots: Arc<Semaphore>,
    pub starts: AtomicU64,
}

pub(in crate::session) struct AgentHost {
    pub name: AgentName,
    pub launcher: Arc<dyn AgentLauncher>,
    premises: Arc<Premises>,
    /// The latest start. Callers that race share it, and its failure.
    start: Mutex<Option<Start>>,
    /// The latest process, also while its handshake runs.
    process: Arc<Mutex<Option<Arc<Agent>>>>,
    /// Of the last start that has ended.
    failure: Arc<Mutex<Option<AgentError>>>,
}

impl AgentHost {
    pub(super) fn new(name: AgentName, launcher: Arc<dyn AgentLauncher>, premises: Arc<Premises>) -> Self {
        Self { name, launcher, premises, start: Mutex::default(), process: Arc::default(), failure: Arc::default() }
    }

    pub(in crate::session) fn running(&self) -> Option<Arc<Agent>> {
        lock(&self.start).as_ref()?.peek()?.clone().ok().filter(|agent| agent.is_serving())
    }

    /// Whether it has a process, or is getting one.
    pub(in crate::session) fn is_active(&self) -> bool {
        let is_alive = |ended: &Result<Arc<Agent>, _>| ended.as_ref().is_ok_and(|agent| agent.exit().is_none());
        lock(&self.start).as_ref().is_some_and(|start| start.peek().is_none_or(is_alive))
    }

    pub(in crate::session) fn start_failure(&self) -> Option<AgentError> {
        lock(&self.failure).clone()
    }

    pub(in crate::session) async fn ensure(&self) -> Result<Arc<Agent>, AgentError> {
        if self.premises.slots.is_closed() {
            return Err(shutting_down());
        }
        let is_usable =
            |start: &Start| start.peek().is_none_or(|ended| ended.as_ref().is_ok_and(|agent| agent.is_serving()));
        let start = {
            let mut latest = lock(&self.start);
            let start = latest.take().filter(is_usable).unwrap_or_else(|| self.launch());
            latest.insert(start).clone()
        };
        start.await.inspect(|agent| agent.note_use())
    }

    pub(in crate::session) fn reserve_slot(&self) -> Result<OwnedSemaphorePermit, SessionError> {
        let Premises { slots, limits, .. } = &*self.premises;
        slots.clone().try_acquire_owned().map_err(|_| match limits.max_sessions {
            Some(limit) if !slots.is_closed() => SessionError::TooManySessions { limit },
            _ => SessionError::ShuttingDown,
        })
    }

    pub(in crate::session) async fn terminate(&self) {
        let process = lock(&self.process).take();
        let Some(agent) = process.filter(|agent| !agent.is_left()) else { return };
        agent.channel.terminate(TERMINATION_GRACE).await;
        if agent.keeper.is_some() {
            // Its keeper's files go with the last of its output. The next daemon removes what stays.
            drop(tokio::time::timeout(TERMINATION_GRACE, agent.routed()).await);
        }
    }

    /// For a process that an earlier daemon has started.
    pub(super) fn adopt(&self, agent: Arc<Agent>) {
        agent.note_use();
        *lock(&self.process) = Some(agent.clone());
        let start = std::future::ready(Ok(agent)).boxed().shared();
        // Only a start that was polled can be peeked at.
        start.clone().now_or_never();
        *lock(&self.start) = Some(start);
    }

    fn launch(&self) -> Start {
        let (launcher, latest, premises) = (self.launcher.clone(), self.process.clone(), self.premises.clone());
        let (workspace, timeout) = (premises.workspace.clone(), premises.limits.agent_timeout);
        let generation = Generation(premises.starts.fetch_add(1, Ordering::Relaxed));
        premises.telemetry.agent_started();
        let start = async move {
            // The end of a process takes all of its family along, so it must be over before the next begins.
            let former = lock(&latest).clone();
            if let Some(former) = former {
                former.channel.terminate(TERMINATION_GRACE).await;
            }
            let process = launcher.launch().await.inspect_err(|error| tracing::warn!("{error}"))?;
            let agent = Arc::new(Agent::new(generation, process.channel.clone(), workspace, timeout));
            *lock(&latest) = Some(agent.clone());
            let is_shutting_down = premises.slots.is_closed();
            tokio::spawn(serve(agent.clone(), process.output, premises));
            if let Err(error) = if is_shutting_down { Err(shutting_down()) } else { agent.initialize().await } {
                if agent.exit().is_none() {
                    tracing::warn!("{error}");
                    process.channel.terminate(Duration::ZERO).await;
                }
                return Err(match (error, launcher.advice()) {
                    (AgentError::Exited(exit), Some(advice)) => AgentError::CannotStart(format!("{exit}\n{advice}")),
                    (error, _) => error,
                });
            }
            agent.note_use();
            Ok(agent)
        };
        let failure = self.failure.clone();
        let start = start.inspect(move |outcome| *lock(&failure) = outcome.as_ref().err().cloned()).boxed().shared();
        // The start goes on even if everyone who waits for it leaves.
        tokio::spawn(start.clone());
        start
    }
}

fn shutting_down() -> AgentError {
    AgentError::CannotStart("the daemon is shutting down".to_owned())
}

/// Lasts as long as the process.
pub(super) async fn serve(agent: Arc<Agent>, output: Box<dyn AgentOutput>, premises: Arc<Premises>) {
    let (watched, idle_limit) = (agent.clone(), premises.limits.agent_idle_timeout);
    let vigil = tokio::spawn(async move { vigil::keep(&watched, idle_limit).await });
    let exit = router::run(&agent, output).await;
    vigil.abort();
    agent.is_routed.send_replace(true);
    let was_meant = agent.was_given_up() || lock(&agent.tables).dismissal == Some(Dismissal::Unneeded);
    if !premises.slots.is_closed() && !was_meant {
        tracing::warn!("{exit}");
    }
}
