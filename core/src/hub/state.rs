//! What all parts of a hub have in common.

use std::{sync::Arc, time::Duration};

use acpd_ports::{
    Clock, HostId, IdSource, SessionId, StorageError, WorkspaceId,
    hub::{HubStore, Route},
};
use async_trait::async_trait;
use futures_util::stream::BoxStream;
use tokio::{
    sync::{Semaphore, watch},
    time::sleep,
};

use super::topics::{self, Topics};
use crate::{
    access::Access,
    digest::short_digest,
    session::{LARGE_READERS, Subscriber},
    shipping::{Order, Shipment, Sign},
};

/// Whoever waits for a hint also reads this often, since hints can be lost and leases run out without one.
pub(super) const POLL_INTERVAL: Duration = Duration::from_secs(2);

/// Reaches a host, through whichever hub holds its link.
#[async_trait]
pub trait HostLines: Send + Sync {
    /// Resolves once the host has something to ship.
    async fn order(&self, route: &Route, order: Order) -> Result<Shipment, LineError>;

    async fn ping(&self, route: &Route) -> Result<(), LineError>;

    /// They end with the session or the link. `workspace` is the host's id for it.
    async fn signs(
        &self,
        route: &Route,
        workspace: &WorkspaceId,
        session: &SessionId,
        kind: Subscriber,
    ) -> Result<BoxStream<'static, Sign>, LineError>;
}

#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum LineError {
    /// Nothing was sent.
    #[error("the link has ended")]
    Gone,
    /// Nothing was sent, but the link may still live.
    #[error("the hub that holds the link cannot be reached")]
    Unreachable,
    /// The host may have got the call.
    #[error("{0}")]
    Broken(String),
}

pub struct HubPorts {
    pub store: Arc<dyn HubStore>,
    pub lines: Arc<dyn HostLines>,
    pub clock: Arc<dyn Clock>,
    pub ids: Arc<dyn IdSource>,
}

#[derive(Clone)]
pub struct Hub(pub(super) Arc<State>);

pub(super) struct State {
    pub ports: HubPorts,
    /// Where other hubs reach this one.
    pub url: String,
    pub host_timeout: Duration,
    pub topics: Arc<Topics>,
    pub large_readers: Arc<Semaphore>,
}

impl Hub {
    pub fn new(ports: HubPorts, url: String, host_timeout: Duration) -> Self {
        let topics = Arc::<Topics>::default();
        let to_wake = topics.clone();
        ports.store.listen(Box::new(move |topic| to_wake.wake(topic)));
        Self(Arc::new(State {
            ports,
            url,
            host_timeout,
            topics,
            large_readers: Arc::new(Semaphore::new(LARGE_READERS)),
        }))
    }

    /// This much silence ends a link.
    pub fn host_timeout(&self) -> Duration {
        self.0.host_timeout
    }

    pub async fn check_store(&self) -> Result<(), StorageError> {
        self.store().check().await
    }

    /// Marked as changed whenever a list may have. A host whose hub has died goes offline without it.
    pub fn list_changes(&self) -> watch::Receiver<()> {
        self.0.topics.watch(topics::LISTS.to_owned())
    }

    /// Ends what a token keeps open here once another hub has revoked it. It never ends.
    pub async fn follow_tokens(&self, access: &Access) {
        loop {
            sleep(POLL_INTERVAL).await;
            // While the store is away, no token can be revoked either.
            drop(access.reload().await);
        }
    }

    pub(super) fn store(&self) -> &dyn HubStore {
        &*self.0.ports.store
    }

    /// To this hub and to the others.
    pub(super) async fn hint(&self, topics: &[String]) {
        topics.iter().for_each(|topic| self.0.topics.wake(Some(topic)));
        self.store().hint(topics).await;
    }
}

/// No host can choose an id that another's workspace has.
pub(super) fn workspace_id(host: &HostId, own_id: &WorkspaceId) -> WorkspaceId {
    short_digest(format!("{host}/{own_id}").as_bytes()).into()
}
