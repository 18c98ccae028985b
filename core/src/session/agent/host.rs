//! Starts the agent when something needs it, and never otherwise.

use std::{
    path::Path,
    sync::{
        Arc, Mutex,
        atomic::{AtomicU64, Ordering},
    },
    time::Duration,
};

use acpd_ports::{AgentError, AgentLauncher, AgentOutput, ChildChannel, Telemetry};
use futures_util::{
    FutureExt,
    future::{BoxFuture, Shared},
};
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use super::{connection::Agent, router, tables::Dismissal, vigil};
use crate::{
    locks::lock,
    session::{SessionError, SessionLimits, machine::Generation},
};

/// Between asking the agent to end and killing it.
const TERMINATION_GRACE: Duration = Duration::from_secs(3);

type Start = Shared<BoxFuture<'static, Result<Arc<Agent>, AgentError>>>;

pub(in crate::session) struct AgentHost {
    launcher: Arc<dyn AgentLauncher>,
    telemetry: Arc<dyn Telemetry>,
    workspace: Arc<Path>,
    limits: Arc<SessionLimits>,
    /// One permit for each session that the agent may hold. Closed at shutdown.
    slots: Arc<Semaphore>,
    /// The latest start. Callers that race share it, and its failure.
    start: Mutex<Option<Start>>,
    /// The latest process, also while its handshake runs.
    process: Arc<Mutex<Option<Arc<dyn ChildChannel>>>>,
    starts: AtomicU64,
    /// Of the last start that has ended.
    failure: Arc<Mutex<Option<AgentError>>>,
}

impl AgentHost {
    pub(in crate::session) fn new(
        launcher: Arc<dyn AgentLauncher>,
        telemetry: Arc<dyn Telemetry>,
        workspace: Arc<Path>,
        limits: Arc<SessionLimits>,
    ) -> Self {
        let slots = Arc::new(Semaphore::new(limits.max_sessions.unwrap_or(usize::MAX).min(Semaphore::MAX_PERMITS)));
        Self {
            launcher,
            telemetry,
            workspace,
            limits,
            slots,
            start: Mutex::default(),
            process: Arc::default(),
            starts: AtomicU64::new(0),
            failure: Arc::default(),
        }
    }

    pub(in crate::session) fn running(&self) -> Option<Arc<Agent>> {
        lock(&self.start).as_ref()?.peek()?.clone().ok().filter(|agent| agent.exit().is_none())
    }

    pub(in crate::session) fn start_failure(&self) -> Option<AgentError> {
        lock(&self.failure).clone()
    }

    pub(in crate::session) async fn ensure(&self) -> Result<Arc<Agent>, AgentError> {
        if self.slots.is_closed() {
            return Err(AgentError::CannotStart("the daemon is shutting down".to_owned()));
        }
        let is_usable =
            |start: &Start| start.peek().is_none_or(|ended| ended.as_ref().is_ok_and(|agent| agent.exit().is_none()));
        let start = {
            let mut latest = lock(&self.start);
            let start = latest.take().filter(is_usable).unwrap_or_else(|| self.launch());
            latest.insert(start).clone()
        };
        start.await
    }

    pub(in crate::session) fn reserve_slot(&self) -> Result<OwnedSemaphorePermit, SessionError> {
        self.slots.clone().try_acquire_owned().map_err(|_| match self.limits.max_sessions {
            Some(limit) if !self.slots.is_closed() => SessionError::TooManySessions { limit },
            _ => SessionError::ShuttingDown,
        })
    }

    /// No agent starts and no session opens after this.
    pub(in crate::session) fn stop_admitting(&self) {
        self.slots.close();
    }

    pub(in crate::session) async fn terminate(&self) {
        let process = lock(&self.process).take();
        if let Some(process) = process {
            process.terminate(TERMINATION_GRACE).await;
        }
    }

    /// Ends `agent` if it holds no session and owes no answer. The next request starts another.
    pub(super) fn dismiss_if_unneeded(&self, agent: &Arc<Agent>) {
        if !self.running().is_some_and(|running| Arc::ptr_eq(&running, agent)) {
            return;
        }
        let mut tables = lock(&agent.tables);
        if tables.routes.is_empty() && tables.calls.is_empty() {
            tables.dismissal = Some(Dismissal::Unneeded);
            drop(tables);
            *lock(&self.start) = None;
            let channel = agent.channel.clone();
            tokio::spawn(async move { channel.terminate(TERMINATION_GRACE).await });
        }
    }

    fn launch(&self) -> Start {
        let (launcher, latest, slots) = (self.launcher.clone(), self.process.clone(), self.slots.clone());
        let (workspace, timeout) = (self.workspace.clone(), self.limits.agent_timeout);
        let generation = Generation(self.starts.fetch_add(1, Ordering::Relaxed));
        self.telemetry.agent_started();
        let start = async move {
            // The end of a process takes all of its family along, so it must be over before the next begins.
            let former = lock(&latest).clone();
            if let Some(former) = former {
                former.terminate(TERMINATION_GRACE).await;
            }
            let process = launcher.launch().await.inspect_err(|error| tracing::warn!("{error}"))?;
            *lock(&latest) = Some(process.channel.clone());
            let agent = Arc::new(Agent::new(generation, process.channel.clone(), workspace, timeout));
            tokio::spawn(serve(agent.clone(), process.output, slots));
            if let Err(error) = agent.initialize().await {
                if agent.exit().is_none() {
                    tracing::warn!("{error}");
                    process.channel.terminate(Duration::ZERO).await;
                }
                return Err(error);
            }
            Ok(agent)
        };
        let failure = self.failure.clone();
        let start = start.inspect(move |outcome| *lock(&failure) = outcome.as_ref().err().cloned()).boxed().shared();
        // The start goes on even if everyone who waits for it leaves.
        tokio::spawn(start.clone());
        start
    }
}

/// Lasts as long as the process.
async fn serve(agent: Arc<Agent>, output: Box<dyn AgentOutput>, slots: Arc<Semaphore>) {
    let watched = agent.clone();
    let vigil = tokio::spawn(async move { vigil::keep(&watched).await });
    let exit = router::run(&agent, output).await;
    vigil.abort();
    if !slots.is_closed() && lock(&agent.tables).dismissal != Some(Dismissal::Unneeded) {
        tracing::warn!("{exit}");
    }
}
