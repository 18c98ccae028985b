//! The list of a daemon's workspaces.

use std::{
    path::{Path, PathBuf},
    sync::{Arc, Mutex, Weak},
    time::Duration,
};

use acpd_ports::{AgentName, ClaimError, EntryKind, Registration, SessionId, WorkspaceFileSystem, WorkspaceId};
use async_trait::async_trait;
use futures_util::future::join_all;
use tokio::{sync::watch, time::Instant};

use super::{
    DaemonError, Result, folders,
    open::{Open, Site},
    plan::{DaemonPorts, Plan, WorkspaceSettings},
    slot::{Label, Need, Origin, Slot},
};
use crate::{
    Trust,
    locks::lock,
    session::{AcpSessionBridge, Activity, Farewell, Neighbours, SessionDirectory, SessionLimits, Sought},
    unshipped::Unshipped,
    workspace::DaemonWorkspaceService,
};

const MAX_WORKSPACES: usize = 256;
/// A search through all workspaces leaves no more than these open behind it.
const MAX_IDLE_OPEN: usize = 16;
/// For a hub to store what is left, and for that together with the end of the agents. A stop takes 15 s at most.
const SHIPPING_TIME_LIMIT: Duration = Duration::from_secs(5);
const ENDING_TIME_LIMIT: Duration = Duration::from_secs(12);

#[derive(Clone)]
pub struct Workspaces(pub(super) Arc<Registry>);

pub(super) struct Registry {
    /// In the order of their adding. Only a daemon that is still starting has none.
    slots: Mutex<Arc<[Arc<Slot>]>>,
    /// `None` if the list is fixed.
    pub plan: Option<Arc<Plan>>,
    pub host_files: Arc<dyn WorkspaceFileSystem>,
    pub agents: Vec<AgentName>,
    pub limits: Arc<SessionLimits>,
    pub changes: watch::Receiver<()>,
    /// Changes to the list take turns.
    changing: tokio::sync::Mutex<()>,
}

#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Addition {
    /// An absolute path.
    pub cwd: String,
    /// It returns at the next start.
    pub persist: bool,
    pub display_name: Option<String>,
}

#[derive(Debug)]
#[non_exhaustive]
pub struct Removal {
    pub id: WorkspaceId,
    pub root: Arc<Path>,
    pub was_persisted: bool,
    /// What it had going on.
    pub activity: Activity,
}

impl Addition {
    pub fn new(cwd: String, persist: bool, display_name: Option<String>) -> Self {
        Self { cwd, persist, display_name }
    }
}

impl Workspaces {
    /// Serves the real paths `fixed`, the first as the primary one, and then the registered workspaces. With no `fixed`
    /// ones, the oldest is primary. A workspace that cannot be used stops nothing.
    pub async fn start(ports: DaemonPorts, settings: WorkspaceSettings, fixed: &[PathBuf]) -> Result<Self> {
        let registrations = ports.registry.registrations().await?;
        let registry = Arc::new_cyclic(|registry: &Weak<Registry>| {
            let (changes, receiver) = watch::channel(());
            let neighbours = Neighbours::new(Some(registry.clone() as Weak<dyn SessionDirectory>));
            Registry {
                slots: Mutex::default(),
                host_files: ports.provider.host_files(),
                agents: settings.agents().map(|agent| agent.name.clone()).collect(),
                limits: settings.limits.clone(),
                changes: receiver,
                changing: Default::default(),
                plan: Some(Arc::new(Plan {
                    unshipped: settings.joins_hub.then(Arc::default),
                    ports,
                    settings,
                    neighbours,
                    changes,
                })),
            }
        });
        for (index, root) in fixed.iter().enumerate() {
            if registry.at(root).is_none() {
                registry.check_room(root, |_| true).await?;
                registry.push(registry.new_slot(root, if index == 0 { Origin::Primary } else { Origin::Flag }).await?);
            }
        }
        for Registration { root, display_name, .. } in registrations {
            if registry.at(&root).is_none() {
                registry.check_room(&root, |other| other.origin != Origin::Added).await?;
                registry.push(registry.new_slot(&root, Origin::Added).await?);
            }
            if let Some(slot) = registry.at(&root) {
                *lock(&slot.label) = Label { display_name, is_persisted: true };
            }
        }
        for slot in registry.slots().iter() {
            // The first request that needs it tries again, and reports the cause.
            drop(slot.claim().await);
        }
        Ok(Self(registry))
    }

    /// One workspace that is open already, and to which no other can be added.
    pub fn single(bridge: AcpSessionBridge, workspace: DaemonWorkspaceService, root: Arc<Path>) -> Self {
        let registry = Registry {
            slots: Mutex::default(),
            plan: None,
            host_files: workspace.gate().ports.filesystems.host(),
            agents: vec![AgentName::COMMAND.into()],
            limits: Arc::new(bridge.limits().clone()),
            changes: bridge.changes(),
            changing: Default::default(),
        };
        registry.push(Slot::always_open(root, Open { bridge, services: vec![Arc::new(workspace)] }));
        Self(Arc::new(registry))
    }

    /// For a hub, whose workspaces are all elsewhere.
    #[doc(hidden)]
    pub fn none(host_files: Arc<dyn WorkspaceFileSystem>) -> Self {
        Self(Arc::new(Registry {
            slots: Mutex::default(),
            plan: None,
            host_files,
            agents: Vec::new(),
            limits: Arc::default(),
            changes: watch::channel(()).1,
            changing: Default::default(),
        }))
    }

    pub(crate) fn unshipped(&self) -> Option<Arc<Unshipped>> {
        self.0.unshipped().cloned()
    }

    /// As a search through many does, so that few stay open. `None` if it is unavailable.
    pub(crate) async fn visit(&self, id: &WorkspaceId) -> Option<Site> {
        let slot = self.0.slots().iter().find(|slot| slot.id == *id)?.clone();
        Some(Site::new(slot.id.clone(), slot.root.clone(), self.0.visit(&slot).await?, false))
    }

    pub fn limits(&self) -> &SessionLimits {
        &self.0.limits
    }

    /// Whether workspaces can be added, renamed and removed.
    pub fn can_change(&self) -> bool {
        self.0.plan.is_some()
    }

    /// Marked as changed whenever the summary of some session may have.
    pub fn changes(&self) -> watch::Receiver<()> {
        self.0.changes.clone()
    }

    /// Ends every turn, stream and agent. Sessions stay live for the next start.
    pub async fn shutdown(&self) {
        self.end(Farewell::SHUTDOWN).await;
    }

    /// As [`Self::shutdown`], but an agent that has a keeper and a running turn works on for the next daemon.
    pub async fn hand_over(&self) {
        self.end(Farewell::HANDOVER).await;
    }

    async fn end(&self, ending: Farewell) {
        let _guard = self.0.changing.lock().await;
        self.0.ship_the_end(&self.0.slots(), ending).await;
        join_all(self.0.slots().iter().map(|slot| slot.end(ending))).await;
    }
}

impl Registry {
    pub(super) fn slots(&self) -> Arc<[Arc<Slot>]> {
        lock(&self.slots).clone()
    }

    /// Also tells whether it is new.
    pub(super) async fn add(&self, Addition { cwd, persist, display_name }: Addition) -> Result<(Arc<Slot>, bool)> {
        let (plan, display_name) = (self.plan()?, folders::display_name(display_name)?);
        let root = self.folder_at(&cwd).await?;
        if plan.settings.state_folder.as_ref().is_some_and(|state| root.starts_with(state)) {
            return Err(DaemonError::InvalidPath(format!("{cwd} lies in acpd's state folder")));
        }
        let _guard = self.changing.lock().await;
        if let Some(slot) = self.at(&root) {
            if !persist {
                return Err(DaemonError::Exists(slot.root_text()));
            }
            slot.claim().await.map_err(refusal_to_add)?;
            let display_name = display_name.or_else(|| lock(&slot.label).display_name.clone());
            self.relabel(&slot, Label { display_name, is_persisted: true }).await?;
            return Ok((slot, false));
        }
        self.check_room(&root, |_| true).await?;
        let slot = self.new_slot(&root, Origin::Added).await?;
        slot.claim().await.map_err(refusal_to_add)?;
        self.relabel(&slot, Label { display_name, is_persisted: persist }).await?;
        tracing::info!("workspace added: {}", root.display());
        Ok((self.push(slot), true))
    }

    pub(super) async fn rename(&self, slot: &Slot, display_name: Option<String>) -> Result<()> {
        let display_name = folders::display_name(display_name)?;
        let _guard = self.changing.lock().await;
        let is_persisted = lock(&slot.label).is_persisted;
        self.relabel(slot, Label { display_name, is_persisted }).await
    }

    pub(super) async fn remove(&self, slot: &Arc<Slot>, force: bool) -> Result<Removal> {
        let _guard = self.changing.lock().await;
        self.check_removable(slot)?;
        let activity = match slot.open(Need::Journal).await {
            Ok(open) => open.bridge.activity().await.unwrap_or_default(),
            Err(_) => Activity::default(),
        };
        if activity.sessions > 0 && !force {
            return Err(DaemonError::Busy { sessions: activity.sessions, active_prompts: activity.active_prompts });
        }
        let was_persisted = lock(&slot.label).is_persisted;
        self.relabel(slot, Label::default()).await?;
        self.ship_the_end(std::slice::from_ref(slot), Farewell::REMOVAL).await;
        let others = self.slots().iter().filter(|other| !Arc::ptr_eq(other, slot)).cloned().collect();
        *lock(&self.slots) = others;
        slot.end(Farewell::REMOVAL).await;
        self.plan()?.announce_list_change();
        tracing::info!("workspace removed: {}", slot.root.display());
        Ok(Removal { id: slot.id.clone(), root: slot.root.clone(), was_persisted, activity })
    }

    pub(super) fn check_removable(&self, slot: &Slot) -> Result<()> {
        match slot.origin {
            Origin::Added if self.slots().len() > 1 => Ok(()),
            Origin::Added | Origin::Primary => Err(DaemonError::Primary(slot.root_text())),
            Origin::Flag => Err(DaemonError::Static(slot.root_text())),
        }
    }

    /// Opens a workspace in the course of a search through many. `None` if it is unavailable.
    pub(super) async fn visit(&self, slot: &Slot) -> Option<Arc<Open>> {
        if slot.if_open().is_none() {
            let idle = self.idle_slots();
            for (_, oldest) in idle.iter().take((idle.len() + 1).saturating_sub(MAX_IDLE_OPEN)) {
                oldest.rest().await;
            }
        }
        slot.open(Need::Journal).await.ok()
    }

    /// Those that could rest, the longest unused first.
    pub(super) fn idle_slots(&self) -> Vec<(Instant, Arc<Slot>)> {
        let mut idle = Vec::from_iter(self.slots().iter().filter_map(|slot| Some((slot.idle_since()?, slot.clone()))));
        idle.sort_by_key(|(since, _)| *since);
        idle
    }

    /// False also if the workspace is unavailable, since it must harm no other.
    pub(super) async fn has(&self, slot: &Slot, id: &SessionId, sought: Sought) -> bool {
        if slot.digest().is_some_and(|digest| !digest.may_know(id)) {
            return false;
        }
        // Being asked is no use of a workspace, or one busy workspace would keep all others from resting.
        let Some(open) = (match slot.if_open() {
            Some(open) => Some(open),
            None => self.visit(slot).await,
        }) else {
            return false;
        };
        let has_trace = async || {
            let known = open.bridge.journal().known_among(&[id.as_str().into()]).await;
            known.is_ok_and(|known| !known.is_empty())
        };
        open.bridge.has_session(id).await == Ok(true) || (sought == Sought::AnyTrace && has_trace().await)
    }

    pub(super) fn unshipped(&self) -> Option<&Arc<Unshipped>> {
        self.plan.as_ref()?.unshipped.as_ref()
    }

    /// Ends the turns while their journals can still be read, so that a hub gets their last events.
    async fn ship_the_end(&self, slots: &[Arc<Slot>], ending: Farewell) {
        let Some(unshipped) = self.unshipped() else { return };
        let (began, open) = (Instant::now(), Vec::from_iter(slots.iter().filter_map(|slot| slot.if_open())));
        join_all(open.iter().map(|open| open.bridge.end(ending))).await;
        unshipped.drain(SHIPPING_TIME_LIMIT.min(ENDING_TIME_LIMIT.saturating_sub(began.elapsed()))).await;
    }

    fn plan(&self) -> Result<&Arc<Plan>> {
        self.plan.as_ref().ok_or(DaemonError::Fixed)
    }

    fn at(&self, root: &Path) -> Option<Arc<Slot>> {
        self.slots().iter().find(|slot| *slot.root == *root).cloned()
    }

    fn push(&self, slot: Slot) -> Arc<Slot> {
        let (slot, mut slots) = (Arc::new(slot), lock(&self.slots));
        *slots = slots.iter().chain([&slot]).cloned().collect();
        if let Some(plan) = &self.plan {
            plan.announce_list_change();
        }
        slot
    }

    async fn folder_at(&self, path: &str) -> Result<PathBuf> {
        match folders::real_path(&*self.host_files, path).await {
            Some(real) if folders::kind_of(&*self.host_files, &real).await == Some(EntryKind::Directory) => Ok(real),
            _ => {
                Err(DaemonError::InvalidPath(format!("cwd: expected the absolute path of a folder, and not {path:?}")))
            }
        }
    }

    /// `counts` picks the workspaces that `root` must lie apart from.
    async fn check_room(&self, root: &Path, counts: fn(&Slot) -> bool) -> Result<()> {
        let slots = self.slots();
        for other in slots.iter().filter(|other| counts(other)) {
            folders::check_apart(&*self.host_files, root, &other.root).await?;
        }
        if slots.len() >= MAX_WORKSPACES { Err(DaemonError::TooMany(MAX_WORKSPACES)) } else { Ok(()) }
    }

    async fn new_slot(&self, root: &Path, origin: Origin) -> Result<Slot> {
        let plan = self.plan()?;
        let trust = Trust::load(&*self.host_files, &plan.settings.default_agent.layout.user_folder, root).await;
        let trust = trust.map_err(|error| DaemonError::Unavailable(error.to_string()))?;
        Ok(Slot::new(root.into(), origin, trust, Some(plan.clone())))
    }

    /// What is to return at the next start is stored first.
    async fn relabel(&self, slot: &Slot, label: Label) -> Result<()> {
        let (registry, was_persisted) = (&self.plan()?.ports.registry, lock(&slot.label).is_persisted);
        if label.is_persisted {
            registry.register(Registration::new(slot.root.to_path_buf(), label.display_name.clone())).await?;
        } else if was_persisted {
            registry.unregister(&slot.root).await?;
        }
        *lock(&slot.label) = label;
        self.plan()?.announce_list_change();
        Ok(())
    }
}

#[async_trait]
impl SessionDirectory for Registry {
    async fn is_elsewhere(&self, asker: &Path, id: &SessionId, sought: Sought) -> bool {
        for slot in self.slots().iter().filter(|slot| *slot.root != *asker) {
            if self.has(slot, id, sought).await {
                return true;
            }
        }
        false
    }
}

fn refusal_to_add(error: ClaimError) -> DaemonError {
    match error {
        ClaimError::InUse(cause) => DaemonError::InUse(cause),
        ClaimError::Refused(cause) => DaemonError::InvalidPath(cause),
        other => DaemonError::Unavailable(other.to_string()),
    }
}
