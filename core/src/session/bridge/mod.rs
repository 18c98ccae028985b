//! [`AcpSessionBridge`]: the table of live sessions, and every use-case that concerns one of them.

mod commands;
mod controls;
mod creating;
mod deleting;
mod extensions;
mod joining;
mod listing;
mod opening;
mod overview;
mod ports;
mod prompts;
mod reading;
mod recovery;
mod reopening;
mod searching;
mod shipping;
mod steering;
mod stored;
mod subject;
mod undoing;
mod worktrees;

use std::{
    path::{Path, PathBuf},
    sync::{Arc, Mutex, OnceLock},
};

use acpd_ports::{AgentLauncher, AgentName, EventJournal, KeptAgents, LastLink, RawObject, SessionId, StorageError};
pub use controls::{Heartbeat, Metadata, ModeSet, Recap, SetMode};
pub use deleting::{Deletions, FailedDeletion, Fate};
use futures_util::future::join_all;
pub use joining::{CreateSession, JoinedSession, Joining, OpenOptions, Scope};
pub use listing::{ListRequest, SessionPage, parse_source};
pub(crate) use listing::{page_of, parse_cursor};
pub use overview::SessionOverview;
pub use prompts::{PendingTurn, PromptRequest};
pub use reading::{Activity, SupportedCommands};
pub use searching::{SearchHit, SearchResults};
pub use steering::MidTurnMessage;
use tokio::sync::{OnceCell, Semaphore, watch};

use super::{
    PermissionRules, SessionError, SessionLimits,
    agent::{AgentHost, AgentPool, Held},
    driver::Driver,
    feed::Feed,
    followers::{FollowerPorts, Followers},
    history::LARGE_READERS,
    machine::Session,
    mailbox::{Mail, Mailbox},
    neighbours::{Neighbours, Sought},
    roots::Roots,
    shared::{Farewell, Handle, SessionPorts, Shared},
};
use crate::{
    Gate,
    digest::workspace_id,
    locks::{KeyedLock, lock},
    unshipped::Unshipped,
};

type Result<T> = std::result::Result<T, SessionError>;

/// Its second part is the agent that new sessions get, and that calls without a session go to.
#[derive(Clone)]
pub struct AcpSessionBridge(Arc<Shared>, usize);

/// What a bridge has in common with the others of its daemon, and its agents.
pub(crate) struct Surroundings {
    /// The default one first.
    pub agents: Vec<(AgentName, Arc<dyn AgentLauncher>)>,
    /// One for each agent.
    pub default_modes: Vec<Option<String>>,
    pub kept_agents: Option<Arc<dyn KeptAgents>>,
    pub followers: FollowerPorts,
    pub limits: Arc<SessionLimits>,
    pub rules: Arc<PermissionRules>,
    pub neighbours: Neighbours,
    pub roots: Roots,
    pub changes: watch::Sender<()>,
    pub unshipped: Option<Arc<Unshipped>>,
}

impl AcpSessionBridge {
    /// `workspace` is a real path.
    pub fn new(
        ports: SessionPorts,
        gate: Gate,
        workspace: Arc<Path>,
        limits: SessionLimits,
        rules: PermissionRules,
    ) -> Self {
        let surroundings = Surroundings {
            agents: vec![(AgentName::COMMAND.into(), ports.launcher.clone())],
            default_modes: vec![None],
            kept_agents: None,
            followers: FollowerPorts::default(),
            limits: Arc::new(limits),
            rules: Arc::new(rules),
            neighbours: Neighbours::new(None),
            roots: Roots::new(workspace.clone(), None, None),
            changes: watch::Sender::new(()),
            unshipped: None,
        };
        Self::among(surroundings, ports, gate, workspace)
    }

    pub(crate) fn among(surroundings: Surroundings, ports: SessionPorts, gate: Gate, workspace: Arc<Path>) -> Self {
        let Surroundings {
            agents,
            default_modes,
            kept_agents,
            followers,
            limits,
            rules,
            neighbours,
            roots,
            changes,
            unshipped,
        } = surroundings;
        let shared = Shared {
            agents: AgentPool::new(agents, ports.telemetry.clone(), workspace.clone(), limits.clone()),
            workspace_id: workspace_id(&workspace),
            followers: Followers::new(followers, &ports.journal, &ports.clock, workspace.display().to_string()),
            default_modes,
            ports,
            gate,
            workspace,
            rules,
            neighbours,
            roots,
            limits,
            live: Mutex::default(),
            kept_agents,
            recovered: OnceCell::new(),
            recovering: Arc::default(),
            opening: KeyedLock::new(),
            sharing: KeyedLock::new(),
            changes,
            unshipped,
            large_readers: Arc::new(Semaphore::new(LARGE_READERS)),
            ending: OnceLock::new(),
        };
        Self(Arc::new(shared), 0)
    }

    /// The same bridge, with another agent for new sessions.
    pub fn for_agent(&self, name: &str) -> Result<Self> {
        Ok(Self(self.0.clone(), self.0.agents.index_of(name)?))
    }

    pub(crate) fn agent_index(&self) -> usize {
        self.1
    }

    /// Whether it has neither a live session nor a process.
    pub(crate) fn is_at_rest(&self) -> bool {
        self.0.recovering.try_lock().is_ok()
            && self.0.followers.are_idle()
            && lock(&self.0.live).is_empty()
            && !self.0.agents.all().iter().any(AgentHost::is_active)
    }

    pub(crate) fn journal(&self) -> &dyn EventJournal {
        &*self.0.ports.journal
    }

    /// Whether the journal has the session, even a damaged one, or it is live.
    pub(crate) async fn has_session(&self, id: &SessionId) -> std::result::Result<bool, StorageError> {
        if lock(&self.0.live).contains_key(id) {
            return Ok(true);
        }
        match self.0.ports.journal.session(id).await {
            Err(StorageError::Damaged(_)) => Ok(true),
            stored => Ok(stored?.is_some()),
        }
    }

    pub fn limits(&self) -> &SessionLimits {
        &self.0.limits
    }

    /// Ends every turn and stream, then the agent. Sessions stay live for the next start.
    pub async fn shutdown(&self) {
        self.end(Farewell::SHUTDOWN).await;
    }

    pub(crate) async fn end(&self, ending: Farewell) {
        let recovering = self.0.recovering.lock().await;
        self.0.ending.get_or_init(|| ending);
        drop(recovering);
        self.0.agents.stop_admitting();
        if ending.keeps_agents {
            let leave_if_busy = |session: &mut Session, held: Option<&Held>| {
                if let Some(held) = held.filter(|_| session.is_busy()) {
                    held.agent.leave();
                }
                Ok(())
            };
            join_all(self.handles().iter().map(|handle| handle.run_with_agent(leave_if_busy))).await;
        }
        join_all(self.handles().iter().map(|handle| handle.mailbox.stop(Mail::Shutdown))).await;
        self.0.agents.terminate().await;
        self.0.followers.stop();
    }

    /// Marked as changed whenever the summary of some session may have.
    pub fn changes(&self) -> watch::Receiver<()> {
        self.0.changes.subscribe()
    }

    /// Refuses a path that a client takes for the workspace, unless it leads there.
    pub async fn check_workspace(&self, path: &str) -> Result<()> {
        if !path.starts_with('/') {
            return Err(SessionError::Invalid { field: "cwd", expected: "an absolute path" });
        }
        if Path::new(path) == &*self.0.workspace
            || self.real_path(path).await.is_some_and(|real| real == *self.0.workspace)
        {
            return Ok(());
        }
        Err(SessionError::WorkspaceMismatch { bound: self.workspace_text(), requested: path.to_owned() })
    }

    async fn real_path(&self, path: &str) -> Option<PathBuf> {
        let host = self.0.gate.ports.filesystems.host();
        Some(host.root().join(host.resolve(path, LastLink::Follow).await.ok()?.as_str()))
    }

    async fn live(&self, id: &SessionId) -> Result<Handle> {
        if let Some(handle) = self.find_live(id).await? {
            return Ok(handle);
        }
        match self.0.ports.journal.session(id).await {
            Err(error @ StorageError::Damaged(_)) => Err(error.into()),
            _ => Err(SessionError::NotFound(id.clone())),
        }
    }

    async fn find_live(&self, id: &SessionId) -> Result<Option<Handle>> {
        self.recover().await?;
        if self.0.is_shutting_down() {
            return Err(SessionError::ShuttingDown);
        }
        Ok(lock(&self.0.live).get(id).cloned())
    }

    async fn run<T: Send + 'static>(
        &self,
        id: &SessionId,
        command: impl FnOnce(&mut Session) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        self.live(id).await?.run(command).await
    }

    /// The answers of all live sessions that give one.
    async fn ask_all<T: Send + 'static>(
        &self,
        question: impl FnOnce(&mut Session) -> Option<T> + Clone + Send + 'static,
    ) -> Result<Vec<T>> {
        self.recover().await?;
        let ask = async |handle: Handle| {
            let question = question.clone();
            handle.run(move |session| Ok(question(session))).await.ok()?
        };
        let mut answers = Vec::new();
        for handle in self.handles() {
            answers.extend(ask(handle).await);
        }
        Ok(answers)
    }

    fn host(&self) -> &AgentHost {
        &self.0.agents.all()[self.1]
    }

    async fn is_elsewhere(&self, id: &SessionId, sought: Sought) -> bool {
        self.0.neighbours.have(&self.0.workspace, id, sought).await
    }

    fn handles(&self) -> Vec<Handle> {
        lock(&self.0.live).values().cloned().collect()
    }

    /// Makes a stored session live, with no agent. `None` if there is no such session.
    async fn park(&self, id: &SessionId) -> std::result::Result<Option<Handle>, StorageError> {
        let journal = &self.0.ports.journal;
        let Some(stored) = journal.session(id).await? else { return Ok(None) };
        let details = journal.details(id).await?;
        if let Some(handle) = lock(&self.0.live).get(id) {
            return Ok(Some(handle.clone()));
        }
        let feed = Arc::new(Feed::new(stored.last_event_id, self.0.limits.cached_events));
        let session = Session::restore(id.clone(), stored, details, self.0.limits.clone(), self.0.moment(&feed));
        Ok(Some(self.start(session, feed, RawObject::default(), |_| {})))
    }

    fn start(&self, session: Session, feed: Arc<Feed>, params: RawObject, prepare: impl FnOnce(&mut Driver)) -> Handle {
        let (mailbox, inbox) = Mailbox::new();
        let handle = Handle { id: session.id().clone(), mailbox: mailbox.clone(), feed: feed.clone() };
        let mut driver = Driver::new(session, self.0.clone(), feed, mailbox, params);
        prepare(&mut driver);
        lock(&self.0.live).insert(handle.id.clone(), handle.clone());
        tokio::spawn(driver.run(inbox));
        handle
    }

    fn workspace_text(&self) -> String {
        self.0.workspace.display().to_string()
    }
}
