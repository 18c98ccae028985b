//! What has changed on a host since its hub was last told. While no hub is linked, nothing is noted.

use std::{
    sync::{Arc, Mutex},
    time::Duration,
};

use acpd_ports::{
    AuditDetails, AuditEntry, AuditKey, AuditLog, AuditRecord, AuditView, SessionId, StorageError, WorkspaceId,
};
use async_trait::async_trait;
use indexmap::IndexMap;
use tokio::sync::{Notify, watch};

use crate::locks::lock;

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Changed {
    Workspaces,
    Session(WorkspaceId, SessionId),
    Trail(WorkspaceId),
}

#[derive(Default)]
pub(crate) struct Unshipped {
    /// `None` while there is no link.
    notes: Mutex<Option<Notes>>,
    pub noted: Notify,
}

struct Notes {
    /// Each with the number of its earliest change, and in that order.
    subjects: IndexMap<Changed, u64>,
    count: u64,
    stored: watch::Receiver<Stored>,
}

/// How far the hub has come.
#[derive(Clone, Copy, Default)]
pub(crate) struct Stored {
    /// It knows of every change up to this number, though it may lack some of the events.
    pub changes: u64,
    pub has_backlog: bool,
}

impl Unshipped {
    /// Starts to take notes for a new link, which ends with the sender.
    pub(crate) fn begin(&self) -> watch::Sender<Stored> {
        let (sender, stored) = watch::channel(Stored { changes: 0, has_backlog: true });
        *lock(&self.notes) = Some(Notes { subjects: IndexMap::new(), count: 0, stored });
        self.note(Changed::Workspaces);
        sender
    }

    pub(crate) fn note(&self, subject: Changed) {
        let mut notes = lock(&self.notes);
        notes.take_if(|notes| notes.stored.has_changed().is_err());
        if let Some(notes) = &mut *notes {
            notes.count += 1;
            notes.subjects.entry(subject).or_insert(notes.count);
            self.noted.notify_one();
        }
    }

    /// Also gives the number of the latest change.
    pub(crate) fn take(&self) -> (IndexMap<Changed, u64>, u64) {
        lock(&self.notes).as_mut().map(|notes| (std::mem::take(&mut notes.subjects), notes.count)).unwrap_or_default()
    }

    /// Resolves once the hub knows of every change so far. False if the link ends first.
    pub(crate) async fn are_known(&self) -> bool {
        self.until(|stored, count| stored.changes >= count).await
    }

    /// Waits for the hub to have everything, if there is a link.
    pub(crate) async fn drain(&self, patience: Duration) {
        // What is left is shipped over the next link.
        drop(
            tokio::time::timeout(patience, self.until(|stored, count| stored.changes >= count && !stored.has_backlog))
                .await,
        );
    }

    async fn until(&self, is_enough: fn(&Stored, u64) -> bool) -> bool {
        let Some((mut stored, count)) = lock(&self.notes).as_ref().map(|notes| (notes.stored.clone(), notes.count))
        else {
            return false;
        };
        stored.wait_for(|stored| is_enough(stored, count)).await.is_ok()
    }
}

/// An audit trail that notes its own changes.
pub(crate) struct NotedTrail {
    pub trail: Arc<dyn AuditLog>,
    pub workspace: WorkspaceId,
    pub unshipped: Arc<Unshipped>,
}

impl NotedTrail {
    fn noted<T>(&self, outcome: T) -> T {
        self.unshipped.note(Changed::Trail(self.workspace.clone()));
        outcome
    }
}

#[async_trait]
impl AuditLog for NotedTrail {
    async fn append(&self, record: AuditRecord) -> Result<AuditKey, StorageError> {
        self.noted(self.trail.append(record).await)
    }

    async fn append_detailed(&self, record: AuditRecord, details: AuditDetails) -> Result<AuditKey, StorageError> {
        self.noted(self.trail.append_detailed(record, details).await)
    }

    async fn finish(&self, key: AuditKey, outcome: &str) -> Result<(), StorageError> {
        self.noted(self.trail.finish(key, outcome).await)
    }

    async fn read(&self, view: AuditView, after: u64, limit: usize) -> Result<Vec<AuditEntry>, StorageError> {
        self.trail.read(view, after, limit).await
    }

    async fn read_detailed(
        &self,
        view: AuditView,
        after: u64,
        limit: usize,
    ) -> Result<Vec<(AuditEntry, AuditDetails)>, StorageError> {
        self.trail.read_detailed(view, after, limit).await
    }
}
