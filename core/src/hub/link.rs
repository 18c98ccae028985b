//! One link of a host, from its admission to its end.

use std::{
    collections::HashSet,
    sync::atomic::{AtomicU64, Ordering},
    time::Duration,
};

use acpd_ports::{
    HostId, LinkId,
    hub::{Arrival, CopyChange, Route, Tenure},
};
use tokio::time::timeout;

use super::{
    HubError, Result, intake,
    state::{Hub, LineError, workspace_id},
    topics,
};
use crate::{
    access::is_token_name,
    digest::{sha256_label, short_digest},
    pool::on_pool_if_large,
    shipping::{Hello, Order},
};

/// For an old link to show that it lives.
const PING_TIME_LIMIT: Duration = Duration::from_secs(3);
const LONGEST_RENEWAL_PAUSE: Duration = Duration::from_secs(10);
/// Shorter ones could be guessed.
const MIN_IDENTITY_BYTES: usize = 32;
const MAX_LABEL_BYTES: usize = 128;

pub struct Link {
    hub: Hub,
    host: HostId,
    name: String,
    route: Route,
    shipments: AtomicU64,
}

impl Hub {
    pub fn new_link_id(&self) -> LinkId {
        short_digest(&self.0.ports.ids.secret()).into()
    }

    /// The host is online from here on, so `link` must already lead to it.
    pub async fn admit(&self, key: &[u8], hello: Hello, link: LinkId) -> Result<Link> {
        let key_hash = sha256_label(key);
        if !self.store().has_join_key(&key_hash).await? {
            return Err(HubError::KeyRefused);
        }
        let Hello { identity, process, name, version, role } = hello;
        let is_label = |text: &str| text.len() <= MAX_LABEL_BYTES && text.bytes().all(|byte| byte.is_ascii_graphic());
        if identity.len() < MIN_IDENTITY_BYTES || !is_token_name(&name) || !is_label(&version) || !is_label(&process) {
            return Err(HubError::Malformed("its identity, name or version".to_owned()));
        }
        let host = HostId::from(short_digest(identity.as_bytes()));
        let replaced = self.link_to_replace(&host, &process).await?;
        let route = Route { link, hub_url: self.0.url.clone(), process };
        let arrival = Arrival { host, name, version, role, key_hash, route };
        if !self.store().begin_link(&arrival, replaced.as_ref(), self.0.host_timeout).await? {
            return Err(HubError::LinkLingers);
        }
        Ok(Link {
            hub: self.clone(),
            host: arrival.host,
            name: arrival.name,
            route: arrival.route,
            shipments: AtomicU64::new(0),
        })
    }

    /// If the newest link always won, two clones would throw each other out for ever. If the oldest did, a restarted
    /// daemon would be locked out. So the old link is asked whether it lives.
    async fn link_to_replace(&self, host: &HostId, process: &str) -> Result<Option<LinkId>> {
        let known = self.store().hosts(Some(host.as_str())).await?.into_iter().find(|known| known.id == *host);
        let Some(old) = known.and_then(|known| known.route) else { return Ok(None) };
        if old.process == process {
            return Ok(Some(old.link));
        }
        match timeout(PING_TIME_LIMIT, self.0.ports.lines.ping(&old)).await {
            Ok(Ok(())) => Err(HubError::SameIdentity),
            Ok(Err(LineError::Gone)) => Ok(Some(old.link)),
            Ok(Err(LineError::Broken(_) | LineError::Unreachable)) | Err(_) => Err(HubError::LinkLingers),
        }
    }
}

impl Link {
    /// Stores what the host ships, until `connection` resolves or the link must end.
    pub async fn serve(self, connection: impl Future<Output = ()>) {
        tracing::info!(host = self.name, "a host is online");
        let outcome = tokio::select! {
            () = connection => Ok(()),
            outcome = self.take_shipments() => outcome,
            outcome = self.keep_lease() => outcome,
        };
        match outcome {
            Ok(()) => tracing::info!(host = self.name, "a link has ended"),
            Err(error) => tracing::warn!(host = self.name, "a link is given up: {error}"),
        }
        // Without the store, the lease runs out by itself.
        drop(self.hub.store().end_link(&self.host, &self.route.link).await);
        self.hub.hint(&[topics::of_host(&self.host), topics::LISTS.to_owned()]).await;
    }

    async fn keep_lease(&self) -> Result<()> {
        let lease = self.hub.0.host_timeout;
        let mut keys = self.hub.0.topics.watch(topics::KEYS.to_owned());
        loop {
            // A key may have been revoked, or else it is time.
            drop(timeout(LONGEST_RENEWAL_PAUSE.min(lease / 3), keys.changed()).await);
            if !self.hub.store().renew_link(&self.tenure(), lease).await? {
                return Ok(());
            }
        }
    }

    async fn take_shipments(&self) -> Result<()> {
        let (mut order, mut served) = (Order::default(), HashSet::new());
        loop {
            let mut shipment = match self.hub.0.ports.lines.order(&self.route, order).await {
                Ok(shipment) => shipment,
                Err(LineError::Gone | LineError::Unreachable) => return Ok(()),
                Err(LineError::Broken(cause)) => return Err(HubError::Malformed(cause)),
            };
            if let Some(entries) = &shipment.workspaces {
                served = entries.iter().map(|entry| entry.id.clone()).collect();
            }
            if !shipment.parcels.iter().all(|(workspace, _)| served.contains(workspace)) {
                return Err(HubError::Malformed("the history of a workspace that it does not serve".to_owned()));
            }
            let (host, asked) = (self.host.clone(), shipment.asks_about.take());
            let changes = on_pool_if_large(intake::size_of(&shipment), move || intake::check(&host, shipment)).await?;
            if !changes.is_empty() {
                let topics = self.topics_of(&changes);
                if !self.hub.store().apply(&self.tenure(), changes).await? {
                    return Ok(());
                }
                self.shipments.fetch_add(1, Ordering::Relaxed);
                self.hub.hint(&topics).await;
            }
            order = Order::default();
            if let Some(own_id) = asked {
                let holdings = self.hub.store().holdings(&workspace_id(&self.host, &own_id)).await?;
                order.holdings = Some((own_id, holdings));
            }
        }
    }

    fn tenure(&self) -> Tenure {
        Tenure {
            host: self.host.clone(),
            link: self.route.link.clone(),
            shipments: self.shipments.load(Ordering::Relaxed),
        }
    }

    fn topics_of(&self, changes: &[CopyChange]) -> Vec<String> {
        let (mut topics, mut changes_lists) = (Vec::new(), false);
        for change in changes {
            changes_lists |= !matches!(change, CopyChange::Session(change) if change.row.is_none());
            match change {
                CopyChange::Workspaces(_) => topics.push(topics::of_host(&self.host)),
                CopyChange::Session(change) => topics.push(topics::of_session(&change.session)),
                CopyChange::Deleted(session) | CopyChange::Lacking(session) => topics.push(topics::of_session(session)),
                CopyChange::Trail { .. } => {}
            }
        }
        topics.extend(changes_lists.then(|| topics::LISTS.to_owned()));
        topics
    }
}
