//! Chooses what goes into the next shipment: first what has just changed, and then the backlog, in turns.

use std::{
    collections::{HashMap, VecDeque},
    sync::Arc,
    time::Duration,
};

use acpd_ports::{
    Role, SessionId, WorkspaceId,
    hub::{HeldTrail, Holdings},
};
use indexmap::IndexMap;
use tokio::{
    sync::{Mutex, watch},
    time::{Instant, sleep_until},
};

use super::{
    messages::{Order, Shipment},
    session::{self, Packed, Shipped},
    trail,
};
use crate::{
    access::Principal,
    daemon::Workspaces,
    session::SessionError,
    unshipped::{Changed, Stored, Unshipped},
};

/// Of one shipment, which is all that is ever unacknowledged. One event may be larger.
const SHIPMENT_BYTES: usize = 256 << 10;
/// Looked at for one shipment, so that a long survey lets fresh changes through.
const SUBJECTS_AT_ONCE: usize = 200;
/// For a workspace or a session that could not be read.
const RETRY_PAUSE: Duration = Duration::from_secs(10);

/// It lasts as long as one link.
pub struct Shipper {
    unshipped: Arc<Unshipped>,
    work: Mutex<Work>,
    /// Is closed when the link ends.
    link: watch::Receiver<()>,
}

struct Work {
    workspaces: Workspaces,
    stored: watch::Sender<Stored>,
    /// What `stored` becomes once the shipment under way is.
    promised: Stored,
    /// The workspaces whose holdings the hub has told.
    surveyed: HashMap<WorkspaceId, Survey>,
    unsurveyed: VecDeque<WorkspaceId>,
    /// Each with the number of its earliest change.
    fresh: IndexMap<Changed, u64>,
    backlog: Backlog,
    failed: Vec<Changed>,
    retry_at: Option<Instant>,
}

struct Survey {
    sessions: HashMap<SessionId, Shipped>,
    trail: HeldTrail,
    /// The sessions that the host has are in the backlog.
    is_listed: bool,
}

/// A queue that has each subject once.
#[derive(Default)]
struct Backlog {
    order: VecDeque<Changed>,
    members: std::collections::HashSet<Changed>,
}

/// A shipment that is being filled.
#[derive(Default)]
struct Load {
    shipment: Shipment,
    bytes: usize,
    subjects: usize,
}

impl Shipper {
    /// `None` for a daemon that was not set up to join a hub. The link lasts as long as the sender of `link`.
    pub fn begin(workspaces: &Workspaces, link: watch::Receiver<()>) -> Option<Self> {
        let unshipped = workspaces.unshipped()?;
        let work = Work {
            workspaces: workspaces.clone(),
            stored: unshipped.begin(),
            promised: Stored { changes: 0, has_backlog: true },
            surveyed: HashMap::new(),
            unsurveyed: VecDeque::new(),
            fresh: IndexMap::new(),
            backlog: Backlog::default(),
            failed: Vec::new(),
            retry_at: None,
        };
        Some(Self { unshipped, work: Mutex::new(work), link })
    }

    /// Waits until there is something to ship, or the link ends. If its shipment is lost, the link must end.
    pub async fn next(&self, order: Order) -> Option<Shipment> {
        let mut link = self.link.clone();
        tokio::select! { biased; _ = link.changed() => None, shipment = self.pack(order) => Some(shipment) }
    }

    async fn pack(&self, order: Order) -> Shipment {
        let mut work = self.work.lock().await;
        if let Some((workspace, holdings)) = order.holdings {
            work.learn(workspace, holdings);
        }
        loop {
            work.stored.send_replace(work.promised);
            let shipment = work.fill(self.unshipped.take()).await;
            if !shipment.is_empty() {
                return shipment;
            }
            work.stored.send_replace(work.promised);
            if work.promised.has_backlog {
                tokio::task::yield_now().await;
            } else if let Some(retry_at) = work.retry_at {
                tokio::select! { () = self.unshipped.noted.notified() => {}, () = sleep_until(retry_at) => {} }
            } else {
                self.unshipped.noted.notified().await;
            }
        }
    }

    /// Resolves once the hub knows of every change so far. False if the link ends first.
    pub async fn has_told(&self) -> bool {
        let mut link = self.link.clone();
        tokio::select! { is_known = self.unshipped.are_known() => is_known, _ = link.changed() => false }
    }
}

impl Work {
    fn learn(&mut self, workspace: WorkspaceId, Holdings { sessions, trail }: Holdings) {
        self.unsurveyed.retain(|other| *other != workspace);
        self.backlog.push(Changed::Trail(workspace.clone()));
        let sessions = sessions.into_iter().map(|(id, held)| (id, Shipped { held, is_verified: false })).collect();
        self.surveyed.insert(workspace, Survey { sessions, trail, is_listed: false });
    }

    async fn fill(&mut self, (noted, latest): (IndexMap<Changed, u64>, u64)) -> Shipment {
        for (subject, number) in noted {
            self.fresh.entry(subject).or_insert(number);
        }
        if self.retry_at.take_if(|time| *time <= Instant::now()).is_some() {
            self.failed.drain(..).for_each(|subject| self.backlog.push(subject));
        }
        let mut load = Load::default();
        if self.fresh.shift_remove(&Changed::Workspaces).is_some() {
            self.list_workspaces(&mut load.shipment);
        }
        for (subject, number) in std::mem::take(&mut self.fresh) {
            let unsurveyed = workspace_of(&subject).filter(|id| self.unsurveyed.contains(id)).cloned();
            if unsurveyed.is_some() || load.is_full() {
                load.shipment.asks_about = load.shipment.asks_about.or(unsurveyed);
                self.fresh.insert(subject, number);
            } else {
                self.load(subject, &mut load).await;
            }
        }
        while !load.is_full()
            && let Some(subject) = self.backlog.pop()
        {
            self.load(subject, &mut load).await;
        }
        load.shipment.asks_about = load.shipment.asks_about.or_else(|| self.unsurveyed.front().cloned());
        self.promised = Stored {
            changes: self.fresh.values().min().map_or(latest, |earliest| earliest - 1),
            has_backlog: !(self.backlog.order.is_empty() && self.unsurveyed.is_empty() && self.fresh.is_empty()),
        };
        load.shipment
    }

    fn list_workspaces(&mut self, shipment: &mut Shipment) {
        let entries = self.workspaces.view(&Principal::anonymous(Role::Admin)).workspaces();
        self.surveyed.retain(|id, _| entries.iter().any(|entry| entry.id == *id));
        let ids = entries.iter().map(|entry| entry.id.clone());
        self.unsurveyed = ids.filter(|id| !self.surveyed.contains_key(id)).collect();
        shipment.workspaces = Some(entries);
    }

    async fn load(&mut self, subject: Changed, load: &mut Load) {
        let Some(workspace) = workspace_of(&subject).cloned() else { return };
        load.subjects += 1;
        match self.pack(&workspace, &subject, SHIPMENT_BYTES - load.bytes).await {
            Ok(Packed { parcel, bytes, has_more }) => {
                load.shipment.parcels.extend(parcel.map(|parcel| (workspace, parcel)));
                load.bytes += bytes;
                if has_more {
                    self.backlog.push(subject);
                }
            }
            Err(error) => {
                tracing::debug!(%error, ?subject, "it cannot be shipped now");
                if !self.failed.contains(&subject) {
                    self.failed.push(subject);
                }
                self.retry_at.get_or_insert_with(|| Instant::now() + RETRY_PAUSE);
            }
        }
    }

    async fn pack(&mut self, workspace: &WorkspaceId, subject: &Changed, room: usize) -> Result<Packed, SessionError> {
        // A workspace that is not served any more has nothing to ship.
        let Some(survey) = self.surveyed.get_mut(workspace) else { return Ok(Packed::default()) };
        let unavailable = || SessionError::Interrupted("the workspace is unavailable".to_owned());
        let site = self.workspaces.visit(workspace).await.ok_or_else(unavailable)?;
        if !survey.is_listed {
            for id in site.bridge.journal().heads().await?.into_keys().chain(survey.sessions.keys().cloned()) {
                self.backlog.push(Changed::Session(workspace.clone(), id));
            }
            survey.is_listed = true;
        }
        let Changed::Session(_, id) = subject else {
            return Ok(trail::pack(&*site.audit_log(), &mut survey.trail, room).await?);
        };
        let mut shipped = survey.sessions.remove(id);
        let packed = session::pack(&site.bridge, id, &mut shipped, room).await;
        survey.sessions.extend(shipped.map(|shipped| (id.clone(), shipped)));
        packed
    }
}

impl Backlog {
    fn push(&mut self, subject: Changed) {
        if self.members.insert(subject.clone()) {
            self.order.push_back(subject);
        }
    }

    fn pop(&mut self) -> Option<Changed> {
        let subject = self.order.pop_front()?;
        self.members.remove(&subject);
        Some(subject)
    }
}

impl Load {
    fn is_full(&self) -> bool {
        self.bytes >= SHIPMENT_BYTES || self.subjects >= SUBJECTS_AT_ONCE
    }
}

fn workspace_of(subject: &Changed) -> Option<&WorkspaceId> {
    match subject {
        Changed::Workspaces => None,
        Changed::Session(workspace, _) | Changed::Trail(workspace) => Some(workspace),
    }
}
