//! The hub as one caller sees it. This is the only way to a host or a copy, so a token's limits cannot be forgotten.

use acpd_ports::{
    HostId, RequestId, SessionId, WorkspaceId,
    hub::{Host, Route, SessionCopy, WorkspaceCopy},
};
use tokio::time::sleep;

use super::{
    HubError, Result,
    state::{Hub, LineError, POLL_INTERVAL, workspace_id},
};
use crate::{
    access::{Action, Principal},
    session::SessionError,
    shipping::Delegation,
    text::first_chars,
};

const MAX_QUOTED_CHARS: usize = 4096;

#[derive(Clone)]
pub struct HubView {
    pub(super) hub: Hub,
    pub(super) principal: Principal,
    pub(super) host: Option<HostId>,
    /// The workspace of calls that name none.
    home: Option<WorkspaceId>,
    /// It has no other than `home`.
    is_narrow: bool,
}

/// A host that is online, and may be asked for something.
pub struct Destination {
    hub: Hub,
    pub host: Host,
    pub route: Route,
    pub workspace: Option<WorkspaceCopy>,
    pub delegation: Delegation,
}

impl Hub {
    pub fn view(&self, principal: &Principal) -> HubView {
        HubView { hub: self.clone(), principal: principal.clone(), host: None, home: None, is_narrow: false }
    }
}

impl HubView {
    pub fn hub(&self) -> &Hub {
        &self.hub
    }

    /// A view of the host with this name or id alone.
    pub async fn on_host(&self, selector: &str) -> Result<Self> {
        Ok(Self { host: Some(self.host_named(selector).await?.id), ..self.clone() })
    }

    /// A view of the workspace with this id or path alone.
    pub async fn within(&self, selector: &str) -> Result<Self> {
        Ok(self.only(&self.workspace(selector).await?.id))
    }

    /// `id` is that of a workspace in this view.
    pub fn only(&self, id: &WorkspaceId) -> Self {
        Self { is_narrow: true, ..self.preferring(id) }
    }

    pub fn preferring(&self, id: &WorkspaceId) -> Self {
        Self { home: Some(id.clone()), ..self.clone() }
    }

    pub fn has_home(&self) -> bool {
        self.home.is_some()
    }

    /// The one with this id or path. That a host is away does not make its path mean another's.
    pub async fn workspace(&self, selector: &str) -> Result<WorkspaceCopy> {
        let mut found = self.hub.store().workspaces(Some(selector)).await?;
        found.retain(|workspace| self.sees(workspace));
        let path = first_chars(selector, MAX_QUOTED_CHARS).to_owned();
        if found.len() > 1 {
            return Err(HubError::AmbiguousWorkspace { path, ids: found.into_iter().map(|found| found.id).collect() });
        }
        found.pop().ok_or(HubError::UnknownWorkspace(path))
    }

    pub async fn home(&self) -> Result<WorkspaceCopy> {
        self.workspace(self.home.as_ref().ok_or(HubError::WorkspaceRequired)?.as_str()).await
    }

    pub async fn to_home(&self, action: Action) -> Result<Destination> {
        self.to_workspace(self.home().await?, action)
    }

    /// Its own workspace. In a view of one workspace the hub need not know the session, since the agent there may.
    pub async fn to_session(&self, session: &SessionId, action: Action) -> Result<Destination> {
        match self.session(session).await {
            Ok(copy) => self.to_copy(copy, action),
            Err(HubError::Session(SessionError::NotFound(_))) if self.is_narrow => self.to_home(action).await,
            Err(error) => Err(error),
        }
    }

    /// For a load or a resume. Its `cwd` tells namesakes apart, and the agent there may know a session that the hub does not.
    pub async fn to_session_at(&self, session: &SessionId, cwd: Option<String>, action: Action) -> Result<Destination> {
        match (self.to_session(session, action).await, cwd) {
            (
                Err(first @ (HubError::AmbiguousSession { .. } | HubError::Session(SessionError::NotFound(_)))),
                Some(cwd),
            ) => self.within(&cwd).await.map_err(|_| first)?.to_session(session, action).await,
            (found, _) => found,
        }
    }

    /// Also gives the session in which it is open.
    pub async fn to_request(&self, request: &RequestId, action: Action) -> Result<(Destination, SessionId)> {
        let copy = self.the_one(self.hub.store().sessions_asking(request).await?)?;
        let copy = copy.ok_or_else(|| SessionError::NotPending(request.clone()))?;
        let session = copy.id.clone();
        Ok((self.to_copy(copy, action)?, session))
    }

    /// For what is about a whole daemon.
    pub async fn to_host(&self, action: Action) -> Result<Destination> {
        let host = self.host_named(self.host.as_ref().ok_or(HubError::HostRequired)?.as_str()).await?;
        let reach = match self.principal.workspaces {
            Some(_) => Some(self.copies().await?.into_iter().map(|workspace| workspace.own_id).collect()),
            None => None,
        };
        self.destination(host, None, reach, action)
    }

    /// Refuses an id that any workspace of the hub has.
    pub async fn require_unused(&self, session: &SessionId) -> Result<()> {
        let id = SessionId::from(session.as_str().to_ascii_lowercase());
        let is_unused = self.hub.store().sessions_named(&id).await?.is_empty();
        if is_unused { Ok(()) } else { Err(SessionError::IdTaken(id).into()) }
    }

    pub(super) async fn session(&self, session: &SessionId) -> Result<SessionCopy> {
        let copy = self.the_one(self.hub.store().sessions_named(session).await?)?;
        Ok(copy.ok_or_else(|| SessionError::NotFound(session.clone()))?)
    }

    pub(super) async fn copies(&self) -> Result<Vec<WorkspaceCopy>> {
        let mut all = self.hub.store().workspaces(None).await?;
        all.retain(|workspace| self.sees(workspace));
        Ok(all)
    }

    /// All that it sees, or those with this id or name.
    pub(super) async fn visible_hosts(&self, selector: Option<&str>) -> Result<Vec<Host>> {
        let mut hosts = self.hub.store().hosts(selector).await?;
        hosts.retain(|host| self.host.as_ref().is_none_or(|only| *only == host.id));
        if self.reach().is_some() {
            let workspaces = self.copies().await?;
            hosts.retain(|host| workspaces.iter().any(|workspace| workspace.host.id == host.id));
        }
        Ok(hosts)
    }

    /// An id outranks a name, so that no host can take another's place by its name.
    pub(super) async fn host_named(&self, selector: &str) -> Result<Host> {
        let mut hosts = self.visible_hosts(Some(selector)).await?;
        if hosts.iter().any(|host| host.id.as_str() == selector) {
            hosts.retain(|host| host.id.as_str() == selector);
        }
        let selector = first_chars(selector, MAX_QUOTED_CHARS).to_owned();
        if hosts.len() > 1 {
            return Err(HubError::AmbiguousHost(selector));
        }
        hosts.pop().ok_or(HubError::UnknownHost(selector))
    }

    /// `None` for all.
    pub(super) fn reach(&self) -> Option<Vec<WorkspaceId>> {
        match self.home.as_ref().filter(|_| self.is_narrow) {
            Some(only) => Some(Vec::from_iter(self.may_reach(only).then(|| only.clone()))),
            None => self.principal.workspaces.as_deref().map(<[_]>::to_vec),
        }
    }

    pub(super) fn to_copy(&self, copy: SessionCopy, action: Action) -> Result<Destination> {
        self.to_workspace(
            WorkspaceCopy { is_served: copy.workspace.is_served && copy.is_on_host, ..copy.workspace },
            action,
        )
    }

    fn to_workspace(&self, workspace: WorkspaceCopy, action: Action) -> Result<Destination> {
        let reach = self.principal.workspaces.as_ref().map(|_| vec![workspace.own_id.clone()]);
        self.destination(workspace.host.clone(), Some(workspace), reach, action)
    }

    fn destination(
        &self,
        host: Host,
        workspace: Option<WorkspaceCopy>,
        reach: Option<Vec<WorkspaceId>>,
        action: Action,
    ) -> Result<Destination> {
        self.principal.may(action)?;
        // The host enforces its limit itself. This only gives the same answer while it is away.
        Principal::anonymous(host.role).may(action)?;
        let is_served = workspace.as_ref().is_none_or(|workspace| workspace.is_served);
        let route = host.route.clone().filter(|_| is_served).ok_or_else(|| offline(&host, &LineError::Gone))?;
        let (role, name) = (self.principal.role, self.principal.name.clone());
        let delegation = Delegation { role, name, reach, workspace: workspace.as_ref().map(|own| own.own_id.clone()) };
        Ok(Destination { hub: self.hub.clone(), host, route, workspace, delegation })
    }

    fn the_one(&self, mut copies: Vec<SessionCopy>) -> Result<Option<SessionCopy>> {
        copies.retain(|copy| self.sees(&copy.workspace));
        if let [first, _, ..] = &copies[..] {
            let ids = copies.iter().map(|copy| copy.workspace.id.clone()).collect();
            return Err(HubError::AmbiguousSession { session: first.id.clone(), ids });
        }
        Ok(copies.pop())
    }

    fn sees(&self, workspace: &WorkspaceCopy) -> bool {
        self.may_reach(&workspace.id)
            && self.host.as_ref().is_none_or(|host| *host == workspace.host.id)
            && (!self.is_narrow || self.home.as_ref() == Some(&workspace.id))
    }

    fn may_reach(&self, id: &WorkspaceId) -> bool {
        self.principal.workspaces.as_ref().is_none_or(|reach| reach.contains(id))
    }
}

impl Destination {
    /// The hub's id for a workspace of this host.
    pub fn workspace_id(&self, own_id: &WorkspaceId) -> WorkspaceId {
        workspace_id(&self.host.id, own_id)
    }

    /// Waits for a call to the host, but only as long as the link lasts, since the hub that holds it may hang.
    pub async fn attend<T>(&self, call: impl Future<Output = std::result::Result<T, LineError>>) -> Result<T> {
        let link_lost = async {
            let is_this = |host: &Host| host.route.as_ref() == Some(&self.route);
            loop {
                sleep(POLL_INTERVAL).await;
                if !self
                    .hub
                    .store()
                    .hosts(Some(self.host.id.as_str()))
                    .await
                    .is_ok_and(|hosts| hosts.iter().any(is_this))
                {
                    return LineError::Broken("the link was given up".to_owned());
                }
            }
        };
        let outcome = tokio::select! { outcome = call => outcome, error = link_lost => Err(error) };
        outcome.map_err(|error| offline(&self.host, &error))
    }
}

fn offline(host: &Host, error: &LineError) -> HubError {
    HubError::HostOffline {
        id: host.id.clone(),
        name: host.name.clone(),
        maybe_delivered: matches!(error, LineError::Broken(_)),
    }
}
