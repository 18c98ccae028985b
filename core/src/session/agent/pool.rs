//! The agents of a workspace, by name.

use std::{path::Path, sync::Arc};

use acpd_ports::{AgentLauncher, AgentName, Telemetry};
use futures_util::future::join_all;
use tokio::sync::Semaphore;

use super::{
    connection::Agent,
    host::{AgentHost, Premises},
};
use crate::session::{SessionError, SessionLimits};

pub(in crate::session) struct AgentPool {
    /// The default agent first. It is never empty.
    hosts: Vec<AgentHost>,
    pub(super) premises: Arc<Premises>,
}

/// The agent in which a session is opened.
pub(in crate::session) struct Placement<'a> {
    pub host: &'a AgentHost,
    /// The session's own agent is not known, so the default one is tried.
    pub is_stand_in: bool,
}

impl AgentPool {
    pub(in crate::session) fn new(
        launchers: Vec<(AgentName, Arc<dyn AgentLauncher>)>,
        telemetry: Arc<dyn Telemetry>,
        workspace: Arc<Path>,
        limits: Arc<SessionLimits>,
    ) -> Self {
        let slots = Arc::new(Semaphore::new(limits.max_sessions.unwrap_or(usize::MAX).min(Semaphore::MAX_PERMITS)));
        let premises = Arc::new(Premises { telemetry, workspace, limits, slots, starts: Default::default() });
        let host = |(name, launcher)| AgentHost::new(name, launcher, premises.clone());
        Self { hosts: launchers.into_iter().map(host).collect(), premises }
    }

    pub(in crate::session) fn all(&self) -> &[AgentHost] {
        &self.hosts
    }

    pub(in crate::session) fn index_of(&self, name: &str) -> Result<usize, SessionError> {
        self.hosts.iter().position(|host| host.name.as_str() == name).ok_or_else(|| SessionError::UnknownAgent {
            name: crate::text::first_chars(name, 64).to_owned(),
            allowed: self.hosts.iter().map(|host| host.name.to_string()).collect(),
        })
    }

    /// `stored` is the agent in a session's details.
    pub(in crate::session) fn place(&self, stored: Option<&AgentName>) -> Result<Placement<'_>, SessionError> {
        let Some(name) = self.shown_name(stored) else {
            return Ok(Placement { host: &self.hosts[0], is_stand_in: true });
        };
        let index = self.index_of(name.as_str()).map_err(|_| SessionError::AgentUnavailable(name))?;
        Ok(Placement { host: &self.hosts[index], is_stand_in: false })
    }

    /// A bare command's name says nothing once the daemon has none.
    pub(in crate::session) fn shown_name(&self, stored: Option<&AgentName>) -> Option<AgentName> {
        stored.filter(|name| name.as_str() != AgentName::COMMAND || self.index_of(name.as_str()).is_ok()).cloned()
    }

    pub(in crate::session) fn running(&self) -> impl Iterator<Item = (&AgentName, Arc<Agent>)> {
        self.hosts.iter().filter_map(|host| Some((&host.name, host.running()?)))
    }

    /// No agent starts and no session opens after this.
    pub(in crate::session) fn stop_admitting(&self) {
        self.premises.slots.close();
    }

    pub(in crate::session) async fn terminate(&self) {
        join_all(self.hosts.iter().map(AgentHost::terminate)).await;
    }
}
