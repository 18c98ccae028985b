//! One use of an operation: first at the daemon, and then in the workspace that it is for.

use std::sync::Arc;

use acpd_core::{
    access::{Caller, Principal},
    daemon::{Site, View},
};
use acpd_ports::{ClientId, SessionId, WorkspaceRequestContext};
use hyper::HeaderMap;

use super::services::DaemonServices;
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
    pub principal: Principal,
    pub headers: HeaderMap,
}

impl Visitor {
    pub(crate) fn new(daemon: Arc<DaemonServices>, options: Arc<HttpOptions>, principal: Principal) -> Self {
        Self { view: daemon.workspaces.view(&principal), daemon, options, principal, agent: None }
    }
}

impl DaemonCall {
    pub(crate) fn view(&self) -> &View {
        &self.visitor.view
    }

    pub(crate) fn at(self, site: Site) -> Call {
        let Self { visitor: Visitor { principal, .. }, client, session, route, headers } = self;
        let context = WorkspaceRequestContext {
            actor: principal.actor(client),
            session,
            route,
            workspace_root: site.root.clone(),
        };
        Call { site, caller: Caller { context, role: principal.role }, principal, headers }
    }
}

impl Call {
    pub(crate) fn context(&self) -> &WorkspaceRequestContext {
        &self.caller.context
    }
}
