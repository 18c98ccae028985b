//! One workspace in the list. It is claimed, opened when something needs it, and put to rest when nothing does.

use std::{
    hash::{BuildHasher, BuildHasherDefault, DefaultHasher},
    path::Path,
    sync::{Arc, Mutex},
};

use acpd_ports::{ClaimError, SessionId, SessionQuery, StorageError, Timestamp, WorkspaceClaim, WorkspaceId};
use tokio::time::Instant;

use super::{DaemonError, Result, open::Open, plan::Plan};
use crate::{Trust, digest::workspace_id, locks::lock, session::Farewell};

/// What a request needs of its workspace.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Need {
    /// Only what is stored, which outlasts the folder.
    Journal,
    Folder,
}

/// How a workspace came into the list.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Origin {
    /// The first that the daemon was started on. It keeps the tokens, and never rests.
    Primary,
    Flag,
    Added,
}

pub(super) struct Slot {
    pub id: WorkspaceId,
    pub root: Arc<Path>,
    pub origin: Origin,
    pub trust: Trust,
    pub label: Mutex<Label>,
    /// `None` for one that was open from the start.
    plan: Option<Arc<Plan>>,
    /// Claiming, opening and closing take turns.
    serial: tokio::sync::Mutex<()>,
    state: Mutex<State>,
}

#[derive(Clone, Default)]
pub(super) struct Label {
    pub display_name: Option<String>,
    pub is_persisted: bool,
}

#[derive(Default)]
struct State {
    claim: Option<Arc<dyn WorkspaceClaim>>,
    open: Option<Arc<Open>>,
    /// Present while it rests.
    digest: Option<Arc<Digest>>,
    used_at: Option<Instant>,
    /// Why it could not be opened, and why its folder could not be used, when that was last tried.
    failure: Option<String>,
    folder_failure: Option<String>,
    has_ended: bool,
}

/// What is remembered of a resting workspace, so that a search for a session need not wake it. Its claim keeps it true.
#[derive(Default)]
pub(super) struct Digest {
    /// Of every id that its journal knows, sorted.
    hashes: Box<[u32]>,
    /// The last activity of any session in its list.
    pub latest: Option<Timestamp>,
}

impl Slot {
    pub(super) fn new(root: Arc<Path>, origin: Origin, trust: Trust, plan: Option<Arc<Plan>>) -> Self {
        Self {
            id: workspace_id(&root),
            root,
            origin,
            trust,
            plan,
            label: Mutex::default(),
            serial: Default::default(),
            state: Mutex::default(),
        }
    }

    pub(super) fn always_open(root: Arc<Path>, open: Open) -> Self {
        let slot = Self::new(root, Origin::Primary, open.services[0].gate().trust(), None);
        lock(&slot.state).open = Some(Arc::new(open));
        slot
    }

    pub(super) fn root_text(&self) -> String {
        self.root.display().to_string()
    }

    pub(super) fn failure(&self) -> Option<String> {
        let state = lock(&self.state);
        state.failure.clone().or_else(|| state.folder_failure.clone())
    }

    pub(super) fn has_failed_to_open(&self) -> bool {
        lock(&self.state).failure.is_some()
    }

    /// Looking does not count as a use.
    pub(super) fn if_open(&self) -> Option<Arc<Open>> {
        lock(&self.state).open.clone()
    }

    pub(super) fn digest(&self) -> Option<Arc<Digest>> {
        lock(&self.state).digest.clone()
    }

    /// When it was last used, if it is open and could rest.
    pub(super) fn idle_since(&self) -> Option<Instant> {
        let state = lock(&self.state);
        let is_idle = state.open.as_ref().is_some_and(|open| Arc::strong_count(open) == 1 && open.is_at_rest());
        state.used_at.filter(|_| is_idle && self.origin != Origin::Primary)
    }

    pub(super) async fn claim(&self) -> std::result::Result<(), ClaimError> {
        let _guard = self.serial.lock().await;
        self.claim_locked().await.map(drop)
    }

    /// A failure is not remembered for the next call, which tries again.
    pub(super) async fn open(&self, need: Need) -> Result<Arc<Open>> {
        let open = match self.if_open() {
            Some(open) => open,
            None => {
                let opened = Box::pin(self.open_anew()).await;
                let former = std::mem::replace(&mut lock(&self.state).failure, opened.as_ref().err().cloned());
                if let (Err(cause), None) = (&opened, former) {
                    tracing::warn!("the workspace {} is unavailable: {cause}", self.root.display());
                }
                opened.map_err(DaemonError::Unavailable)?
            }
        };
        let mut state = lock(&self.state);
        state.used_at = Some(Instant::now());
        if need == Need::Folder || state.folder_failure.is_some() {
            state.folder_failure = state.claim.as_ref().and_then(|claim| claim.check_folder().err());
        }
        match &state.folder_failure {
            Some(cause) if need == Need::Folder => Err(DaemonError::Unavailable(cause.clone())),
            _ => Ok(open),
        }
    }

    /// Closes it, if it is still idle.
    pub(super) async fn rest(&self) {
        let _guard = self.serial.lock().await;
        let Some((open, claim)) = self.idle_since().and_then(|_| self.take_open()) else { return };
        // With no digest, the next search opens it again.
        let digest = Digest::of(&open).await.ok();
        drop(open);
        claim.close().await;
        lock(&self.state).digest = digest.map(Arc::new);
    }

    /// Ends its turns, streams and agents, and lets another daemon have it.
    pub(super) async fn end(&self, ending: Farewell) {
        let _guard = self.serial.lock().await;
        lock(&self.state).has_ended = true;
        if let Some(open) = self.if_open() {
            open.bridge.end(ending).await;
        }
        if let Some((_, claim)) = self.take_open() {
            claim.close().await;
        }
        if let Some(claim) = lock(&self.state).claim.take() {
            claim.release();
        }
    }

    fn take_open(&self) -> Option<(Arc<Open>, Arc<dyn WorkspaceClaim>)> {
        let mut state = lock(&self.state);
        let claim = state.claim.clone()?;
        Some((state.open.take()?, claim))
    }

    async fn open_anew(&self) -> std::result::Result<Arc<Open>, String> {
        let _guard = self.serial.lock().await;
        if let Some(open) = self.if_open() {
            return Ok(open);
        }
        let (claim, plan) = self.claim_locked().await.map_err(|error| error.to_string())?;
        let open = Arc::new(Open::build(plan, &self.root, self.trust, &*claim, claim.open().await?));
        {
            let mut state = lock(&self.state);
            (state.open, state.digest, state.used_at) = (Some(open.clone()), None, Some(Instant::now()));
        }
        // So that it counts its live sessions, and does not rest with them. Each use-case reports a failure.
        drop(open.bridge.recover().await);
        plan.changes.send_replace(());
        Ok(open)
    }

    async fn claim_locked(&self) -> std::result::Result<(Arc<dyn WorkspaceClaim>, &Plan), ClaimError> {
        let has_ended = lock(&self.state).has_ended;
        let plan = self.plan.as_deref().filter(|_| !has_ended);
        let plan = plan.ok_or_else(|| ClaimError::Unusable("it is not served any more".to_owned()))?;
        if let Some(claim) = lock(&self.state).claim.clone() {
            return Ok((claim, plan));
        }
        let claim = plan.ports.provider.claim(&self.root).await?;
        let mut state = lock(&self.state);
        state.digest = claim.is_blank().then(Arc::default);
        (state.claim, state.failure) = (Some(claim.clone()), None);
        Ok((claim, plan))
    }
}

impl Digest {
    async fn of(open: &Open) -> std::result::Result<Self, StorageError> {
        let journal = open.bridge.journal();
        let latest = journal.page(&SessionQuery::first(1)).await?.first().map(|session| session.active_at);
        let ids = journal.known_ids().await?;
        let sorted = move || {
            let mut hashes: Box<[u32]> = ids.iter().map(|id| hash_of(id.as_str())).collect();
            hashes.sort_unstable();
            hashes
        };
        Ok(Self { hashes: crate::pool::on_pool(sorted).await, latest })
    }

    /// False is certain.
    pub(super) fn may_know(&self, id: &SessionId) -> bool {
        self.hashes.binary_search(&hash_of(id.as_str())).is_ok()
    }
}

fn hash_of(id: &str) -> u32 {
    BuildHasherDefault::<DefaultHasher>::default().hash_one(id) as u32
}
