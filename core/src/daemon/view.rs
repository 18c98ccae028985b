//! The workspaces as one caller sees them. This is the only way to a workspace, so a token's limits cannot be forgotten.

use std::{path::Path, sync::Arc};

use acpd_ports::{RequestId, SessionId, WorkspaceId};

use super::{
    DaemonError, Result, folders,
    open::{Open, Site},
    registry::{Registry, Workspaces},
    slot::{Need, Origin, Slot},
};
use crate::{
    access::Principal,
    session::{SessionError, Sought},
    text::first_chars,
};

#[derive(Clone)]
pub struct View {
    pub(super) registry: Arc<Registry>,
    pub(super) principal: Principal,
    /// `None` for all.
    reach: Option<Arc<[WorkspaceId]>>,
    /// `None` for the daemon's own primary workspace.
    primary: Option<WorkspaceId>,
}

impl Workspaces {
    pub fn view(&self, principal: &Principal) -> View {
        let reach = principal.workspaces.clone();
        let primary = reach.as_ref().and_then(|reach| reach.first().cloned());
        View { registry: self.0.clone(), principal: principal.clone(), reach, primary }
    }
}

impl View {
    /// The id of the workspace that `selector` names: an id, or a path that leads to its root.
    pub async fn id_of(&self, selector: &str) -> Result<WorkspaceId> {
        let slots = self.slots();
        let named = slots.iter().find(|slot| slot.id.as_str() == selector || *slot.root == *Path::new(selector));
        if let Some(slot) = named {
            return Ok(slot.id.clone());
        }
        let real = folders::real_path(&*self.registry.host_files, selector).await;
        let found = real.and_then(|real| slots.iter().find(|slot| *slot.root == *real));
        found.map(|slot| slot.id.clone()).ok_or_else(|| self.mismatch(selector))
    }

    /// The id of the workspace at `cwd`.
    pub async fn id_at(&self, cwd: &str) -> Result<WorkspaceId> {
        require_absolute(cwd)?;
        self.id_of(cwd).await
    }

    /// The id of the nearest workspace at or above `cwd`, since an editor may have opened a folder inside one.
    pub async fn id_around(&self, cwd: &str) -> Result<WorkspaceId> {
        require_absolute(cwd)?;
        let real = folders::real_path(&*self.registry.host_files, cwd).await;
        let around =
            self.slots().into_iter().filter(|slot| real.as_ref().is_some_and(|real| real.starts_with(&slot.root)));
        let nearest = around.max_by_key(|slot| slot.root.as_os_str().len());
        nearest.map(|slot| slot.id.clone()).ok_or_else(|| self.mismatch(cwd))
    }

    /// A view of that workspace alone, or of none if this view lacks it.
    pub fn only(&self, id: &WorkspaceId) -> Self {
        let reach = Vec::from_iter(self.reaches(id).then(|| id.clone()));
        Self { reach: Some(reach.into()), ..self.preferring(id) }
    }

    /// The same workspaces, with that one as the primary.
    pub fn preferring(&self, id: &WorkspaceId) -> Self {
        Self { primary: Some(id.clone()), ..self.clone() }
    }

    pub fn primary_root(&self) -> Option<Arc<Path>> {
        self.find_primary().map(|slot| slot.root.clone())
    }

    /// Refuses a name that no agent has.
    pub fn check_agent(&self, name: &str) -> Result<()> {
        let agents = &self.registry.agents;
        if agents.iter().any(|agent| agent.as_str() == name) {
            return Ok(());
        }
        let allowed = agents.iter().map(ToString::to_string).collect();
        Err(SessionError::UnknownAgent { name: first_chars(name, 64).to_owned(), allowed }.into())
    }

    /// The primary workspace.
    pub async fn site(&self, need: Need) -> Result<Site> {
        self.site_in(&*self.primary()?, need).await
    }

    /// The workspace that has the session. If none does, an agent may still know it: that of `expected`, which the
    /// caller takes for its workspace, or else that of the primary one.
    pub async fn site_of(&self, session: &SessionId, expected: Option<&WorkspaceId>, need: Need) -> Result<Site> {
        match (self.slot_of(session).await?, expected) {
            (Some(slot), Some(expected)) if slot.id != *expected => Err(DaemonError::SessionElsewhere(session.clone())),
            (Some(slot), _) => self.site_in(&slot, need).await,
            (None, Some(expected)) => self.only(expected).site(need).await,
            (None, None) => self.site(need).await,
        }
    }

    /// Whether `cwd` is the root of the session's own worktree, which names its workspace as well as that one's path.
    pub async fn is_root_of(&self, session: &SessionId, cwd: &str) -> bool {
        let Ok(site) = self.site_of(session, None, Need::Journal).await else { return false };
        site.bridge.root_of(session).await.is_ok_and(|root| *root == *Path::new(cwd))
    }

    /// The workspace and the session in which a request is open, or was settled not long ago.
    pub async fn site_of_request(&self, request: &RequestId) -> Result<(Site, SessionId)> {
        for (slot, open) in self.awake().await {
            match open.bridge.session_of(request).await {
                Ok(session) => return Ok((self.site_in(&slot, Need::Journal).await?, session)),
                Err(SessionError::NotPending(_)) => {}
                Err(error) if self.slots().len() == 1 => return Err(error.into()),
                // It harms no other workspace.
                Err(_) => {}
            }
        }
        Err(SessionError::NotPending(request.clone()).into())
    }

    /// In the order of their adding.
    pub(super) fn slots(&self) -> Vec<Arc<Slot>> {
        self.registry.slots().iter().filter(|slot| self.reaches(&slot.id)).cloned().collect()
    }

    pub(super) fn primary(&self) -> Result<Arc<Slot>> {
        self.find_primary().ok_or_else(|| self.mismatch(self.primary.as_ref().map_or("", WorkspaceId::as_str)))
    }

    /// Those that may have a live session.
    pub(super) async fn awake(&self) -> Vec<(Arc<Slot>, Arc<Open>)> {
        let mut awake = Vec::new();
        for slot in self.slots() {
            let open = match slot.if_open() {
                None if slot.digest().is_none() => self.registry.visit(&slot).await,
                open => open,
            };
            awake.extend(
                open.filter(|open| slot.origin == Origin::Primary || !open.bridge.is_at_rest())
                    .map(|open| (slot, open)),
            );
        }
        awake
    }

    /// `None` if no workspace has it. If there is only one, that is not asked.
    pub(super) async fn slot_of(&self, session: &SessionId) -> Result<Option<Arc<Slot>>> {
        let slots = self.slots();
        if let [only] = &slots[..] {
            return Ok(Some(only.clone()));
        }
        // One that failed to open is tried again only for a session that no other has.
        let (failed, sound): (Vec<_>, Vec<_>) = slots.into_iter().partition(|slot| slot.has_failed_to_open());
        let mut found = Vec::new();
        for candidates in [sound, failed] {
            for slot in candidates {
                if self.registry.has(&slot, session, Sought::Session).await {
                    found.push(slot);
                }
            }
            match found.len() {
                0 => {}
                1 => break,
                _ => return Err(DaemonError::AmbiguousSession(session.clone())),
            }
        }
        Ok(found.pop())
    }

    pub(super) async fn site_in(&self, slot: &Slot, need: Need) -> Result<Site> {
        let is_for_guest = self.principal.workspaces.is_some();
        Ok(Site::new(slot.id.clone(), slot.root.clone(), slot.open(need).await?, is_for_guest))
    }

    pub(super) fn find_primary(&self) -> Option<Arc<Slot>> {
        let is_it = |slot: &&Arc<Slot>| self.primary.as_ref().is_none_or(|primary| slot.id == *primary);
        self.registry.slots().iter().find(is_it).filter(|slot| self.reaches(&slot.id)).cloned()
    }

    fn reaches(&self, id: &WorkspaceId) -> bool {
        self.reach.as_ref().is_none_or(|reach| reach.contains(id))
    }

    fn mismatch(&self, requested: &str) -> DaemonError {
        const PATH_MAX: usize = 4096;
        let bound = self.find_primary().map(|slot| slot.root_text()).unwrap_or_default();
        DaemonError::Mismatch { bound, requested: first_chars(requested, PATH_MAX).to_owned() }
    }
}

fn require_absolute(cwd: &str) -> Result<()> {
    if cwd.starts_with('/') {
        return Ok(());
    }
    Err(SessionError::Invalid { field: "cwd", expected: "an absolute path" }.into())
}
