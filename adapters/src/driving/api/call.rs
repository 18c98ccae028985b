//! One use of an operation: first at the daemon, and then in the workspace that it is for.

use std::sync::Arc;

use acpd_core::{
    access::{Caller, Principal},
    daemon::{Need, Site, View},
    hub::HubView,
};
use acpd_ports::{ClientId, SessionId, WorkspaceId, WorkspaceRequestContext};
use hyper::HeaderMap;

use super::{
    failure::Failure,
    forwarding::Forwarder,
    services::{DaemonServices, HubServices},
    source::Source,
};
use crate::driving::wire::HttpOptions;

/// Who has come, and which workspaces they can reach by the way that they came.
#[derive(Clone)]
pub(crate) struct Visitor {
    pub daemon: Arc<DaemonServices>,
    pub options: Arc<HttpOptions>,
    pub principal: Principal,
    pub view: View,
    /// The agent that the URL has chosen.
    pub agent: Option<String>,
    /// On a hub, this stands for `view`.
    pub hub: Option<HubVisit>,
}

#[derive(Clone)]
pub(crate) struct HubVisit {
    pub view: HubView,
    pub forwarder: Forwarder,
}

pub(crate) struct DaemonCall {
    pub visitor: Visitor,
    pub client: Option<ClientId>,
    pub session: Option<SessionId>,
    /// The operation as it was called.
    pub route: Arc<str>,
    /// Empty on `/acp`.
    pub headers: HeaderMap,
}

pub(crate) struct Call {
    pub site: Site,
    pub caller: Caller,
}

/// On a hub. Its view has only the workspace and the host that the request names, if it names any.
pub(crate) struct HubCall {
    pub view: HubView,
    pub forwarder: Forwarder,
    pub call: DaemonCall,
}

/// For what a daemon reads from its journal, and a hub from its store.
pub(crate) struct ReadCall {
    pub source: Source,
    pub call: DaemonCall,
}

impl Visitor {
    pub(crate) fn new(daemon: Arc<DaemonServices>, options: Arc<HttpOptions>, principal: Principal) -> Self {
        let visit = |HubServices { hub, links }: &HubServices| HubVisit {
            view: hub.view(&principal),
            forwarder: Forwarder(links.clone()),
        };
        let hub = daemon.hub.as_ref().map(visit);
        Self { view: daemon.workspaces.view(&principal), daemon, options, principal, agent: None, hub }
    }

    /// The id of the workspace with this id or path.
    pub(crate) async fn id_of(&self, selector: &str) -> Result<WorkspaceId, Failure> {
        Ok(match &self.hub {
            Some(hub) => hub.view.workspace(selector).await?.id,
            None => self.view.id_of(selector).await?,
        })
    }

    /// Leaves only that workspace in view.
    pub(crate) async fn narrow(&mut self, selector: &str) -> Result<(), Failure> {
        let id = self.id_of(selector).await?;
        match &mut self.hub {
            Some(hub) => hub.view = hub.view.only(&id),
            None => self.view = self.view.only(&id),
        }
        Ok(())
    }

    /// Makes it the workspace of calls that name none.
    pub(crate) async fn prefer(&mut self, selector: &str) -> Result<(), Failure> {
        let id = self.id_of(selector).await?;
        match &mut self.hub {
            Some(hub) => hub.view = hub.view.preferring(&id),
            None => self.view = self.view.preferring(&id),
        }
        Ok(())
    }

    /// On a hub, leaves only the host with this name or id in view.
    pub(crate) async fn choose_host(&mut self, selector: Option<&str>) -> Result<(), Failure> {
        if let (Some(hub), Some(selector)) = (&mut self.hub, selector) {
            hub.view = hub.view.on_host(selector).await?;
        }
        Ok(())
    }

    /// Where the history of that session is read.
    pub(crate) async fn source_of(&self, session: &SessionId) -> Result<Source, Failure> {
        Ok(match &self.hub {
            Some(hub) => Source::Hub(hub.view.clone()),
            None => Source::Here(self.view.site_of(session, None, Need::Journal).await?),
        })
    }
}

impl DaemonCall {
    pub(crate) fn view(&self) -> &View {
        &self.visitor.view
    }

    pub(crate) fn at(self, site: Site) -> Call {
        let Self { visitor: Visitor { principal, .. }, client, session, route, .. } = self;
        let context = WorkspaceRequestContext {
            actor: principal.actor(client),
            session,
            route,
            workspace_root: site.root.clone(),
        };
        Call { site, caller: Caller { context, role: principal.role } }
    }
}

impl Call {
    pub(crate) fn context(&self) -> &WorkspaceRequestContext {
        &self.caller.context
    }
}
