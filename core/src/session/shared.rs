//! What the bridge and the drivers of its sessions have in common.

use std::{
    collections::HashMap,
    path::Path,
    sync::{Arc, Mutex, OnceLock, Weak},
};

use acpd_ports::{
    AgentLauncher, AgentName, Clock, EventJournal, IdSource, KeptAgents, SessionDetails, SessionId, Telemetry,
    WorkspaceId, WorkspaceRequestContext,
};
use async_trait::async_trait;
use tokio::{
    sync::{OnceCell, Semaphore, watch},
    time::Instant,
};

use super::{
    PermissionRules, SessionError, SessionLimits,
    agent::{AgentPool, Held, Recall},
    feed::Feed,
    followers::{Followers, Horizon},
    machine::{ContextLoss, Moment, Session, SessionSummary},
    mailbox::{AttachWish, Mailbox},
    neighbours::Neighbours,
    roots::Roots,
};
use crate::{
    Gate,
    locks::{KeyedLock, lock},
    unshipped::{Changed, Unshipped},
};

type Result<T> = std::result::Result<T, SessionError>;

#[derive(Clone)]
pub struct SessionPorts {
    pub launcher: Arc<dyn AgentLauncher>,
    pub journal: Arc<dyn EventJournal>,
    pub clock: Arc<dyn Clock>,
    pub ids: Arc<dyn IdSource>,
    pub telemetry: Arc<dyn Telemetry>,
}

pub(super) struct Shared {
    pub ports: SessionPorts,
    pub gate: Gate,
    pub workspace: Arc<Path>,
    pub workspace_id: WorkspaceId,
    pub rules: Arc<PermissionRules>,
    pub agents: AgentPool,
    pub kept_agents: Option<Arc<dyn KeptAgents>>,
    /// The mode of each agent's new sessions, by the agent's place in the pool.
    pub default_modes: Vec<Option<String>>,
    pub followers: Followers,
    pub neighbours: Neighbours,
    pub roots: Roots,
    pub limits: Arc<SessionLimits>,
    pub live: Mutex<HashMap<SessionId, Handle>>,
    /// Set once the sessions that were live before a restart are in `live`.
    pub recovered: OnceCell<()>,
    /// Held while they are put there.
    pub recovering: Arc<tokio::sync::Mutex<()>>,
    /// Opening, reopening and deleting one id take turns.
    pub opening: KeyedLock<SessionId>,
    /// So do those who join or create the shared session of one agent.
    pub sharing: KeyedLock<AgentName>,
    pub changes: watch::Sender<()>,
    /// `None` unless the daemon joins a hub.
    pub unshipped: Option<Arc<Unshipped>>,
    pub large_readers: Arc<Semaphore>,
    /// Set at a shutdown.
    pub ending: OnceLock<Farewell>,
}

/// Why a bridge has shut down, as streams are told.
#[derive(Clone, Copy)]
pub(crate) struct Farewell {
    pub(super) reason: &'static str,
    pub(super) message: &'static str,
    /// A kept agent with a running turn is left to the next daemon.
    pub(super) keeps_agents: bool,
}

impl Farewell {
    pub(crate) const SHUTDOWN: Self =
        Self { reason: "daemon_shutdown", message: "the daemon is shutting down", keeps_agents: false };
    pub(crate) const HANDOVER: Self = Self { keeps_agents: true, ..Self::SHUTDOWN };
    pub(crate) const REMOVAL: Self =
        Self { reason: "workspace_removed", message: "the workspace was removed", keeps_agents: false };
}

/// A live session.
#[derive(Clone)]
pub(super) struct Handle {
    pub id: SessionId,
    pub mailbox: Mailbox,
    pub feed: Arc<Feed>,
}

impl Handle {
    pub(super) async fn run<T: Send + 'static>(
        &self,
        command: impl FnOnce(&mut Session) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        self.run_with_agent(|session, _| command(session)).await
    }

    /// `command` is also given the agent, if that holds the session.
    pub(super) async fn run_with_agent<T: Send + 'static>(
        &self,
        command: impl FnOnce(&mut Session, Option<&Held>) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        self.or_gone(self.mailbox.run(command).await)
    }

    /// Has the agent hold the session.
    pub(super) async fn held(&self) -> Result<Held> {
        let wish = AttachWish { recall: Recall::Resume, params: None, context_loss: ContextLoss::Refused, agent: None };
        self.or_gone(self.mailbox.attach(wish).await)
    }

    pub(super) fn or_gone<T>(&self, answer: Option<Result<T>>) -> Result<T> {
        answer.unwrap_or_else(|| Err(SessionError::NotFound(self.id.clone())))
    }
}

impl Shared {
    pub(super) fn moment(&self, feed: &Feed) -> Moment {
        Moment { instant: Instant::now(), wall: self.ports.clock.now(), unwatched_since: feed.unwatched_since() }
    }

    /// For what the daemon reads on its own behalf, in a session's root.
    pub(super) fn own_context(&self, details: &SessionDetails) -> WorkspaceRequestContext {
        WorkspaceRequestContext {
            actor: Default::default(),
            session: None,
            route: "acpd".into(),
            workspace_root: self.roots.of(details),
        }
    }

    /// With what only the workspace knows of a session.
    pub(super) fn labelled(&self, mut summary: SessionSummary) -> SessionSummary {
        summary.workspace_id = Some(self.workspace_id.clone());
        summary.agent = self.agents.shown_name(summary.agent.as_ref());
        summary
    }

    pub(super) fn announce_change(&self) {
        self.changes.send_replace(());
    }

    pub(super) fn note_for_hub(&self, session: &SessionId) {
        if let Some(unshipped) = &self.unshipped {
            unshipped.note(Changed::Session(self.workspace_id.clone(), session.clone()));
        }
    }

    pub(super) fn note_trail_for_hub(&self) {
        if let Some(unshipped) = &self.unshipped {
            unshipped.note(Changed::Trail(self.workspace_id.clone()));
        }
    }

    pub(super) fn forget(&self, id: &SessionId) {
        lock(&self.live).remove(id);
        self.announce_change();
    }

    pub(super) fn is_shutting_down(&self) -> bool {
        self.ending.get().is_some()
    }
}

#[async_trait]
impl Horizon for Weak<Shared> {
    async fn before_running_turn(&self, session: &SessionId) -> Option<u64> {
        let handle = lock(&self.upgrade()?.live).get(session).cloned()?;
        handle.run(|session| Ok(session.last_event_before_turn())).await.ok()
    }
}
