//! Keeps one follower up with the journal.

use std::{
    sync::{Arc, Mutex, OnceLock},
    time::Duration,
};

use acpd_ports::{Cursor, CursorStore, EventJournal, SessionId, SessionRecord, StorageError};
use async_trait::async_trait;
use indexmap::IndexSet;
use tokio::{
    sync::{Notify, watch},
    time::{Instant, sleep, timeout_at},
};

use crate::{locks::lock, session::history::History, tasks::Tasks};

/// On a busy workspace a follower that waits for quiet waits no longer than this.
const MAX_LAG: Duration = Duration::from_secs(60);
const RETRY_PAUSE: Duration = Duration::from_secs(10);

#[async_trait]
pub(super) trait Follower: Send + Sync {
    fn store(&self) -> &dyn CursorStore;

    /// How long the workspace must be quiet before it starts unasked.
    fn waits_for_quiet(&self) -> Duration;

    /// Whether it leaves a running turn alone until that has ended.
    fn takes_whole_turns(&self) -> bool;

    /// Stores what it makes of these events together with its cursor, which is then at their end.
    async fn take(&self, stretch: Stretch) -> Result<(), StorageError>;
}

/// The events of one session after `after`, as far as `history` goes.
pub(super) struct Stretch {
    pub history: History,
    pub after: u64,
    pub record: SessionRecord,
}

/// Tells where a running turn begins.
#[async_trait]
pub(in crate::session) trait Horizon: Send + Sync {
    /// The last event before it. `None` if the session is not live.
    async fn before_running_turn(&self, session: &SessionId) -> Option<u64>;
}

pub(in crate::session) struct Following {
    inner: Arc<Inner>,
    task: Tasks,
}

struct Inner {
    follower: Arc<dyn Follower>,
    journal: Arc<dyn EventJournal>,
    /// Set at the start.
    horizon: OnceLock<Arc<dyn Horizon>>,
    backlog: Mutex<Backlog>,
    changed: Notify,
    /// Somebody waits for the backlog to be done.
    urged: Notify,
    /// The outcome of the latest pass through the backlog.
    passes: watch::Sender<Result<(), StorageError>>,
    /// Sessions are followed one at a time.
    serial: tokio::sync::Mutex<()>,
}

struct Backlog {
    /// Only a comparison of all cursors with the journal tells what happened before the start.
    needs_survey: bool,
    sessions: IndexSet<SessionId>,
    is_at_work: bool,
}

impl Stretch {
    pub(super) fn end(&self) -> Cursor {
        Cursor::new(self.record.epoch.clone(), self.history.until)
    }
}

impl Following {
    pub(super) fn new(follower: Arc<dyn Follower>, journal: Arc<dyn EventJournal>) -> Self {
        let inner = Inner {
            follower,
            journal,
            horizon: OnceLock::new(),
            backlog: Mutex::new(Backlog { needs_survey: true, sessions: IndexSet::new(), is_at_work: false }),
            changed: Notify::new(),
            urged: Notify::new(),
            passes: watch::Sender::new(Ok(())),
            serial: tokio::sync::Mutex::default(),
        };
        Self { inner: Arc::new(inner), task: Tasks::default() }
    }

    pub(super) fn start(&self, horizon: Arc<dyn Horizon>) {
        if self.inner.horizon.set(horizon).is_ok() {
            self.task.spawn(self.inner.clone().run());
        }
    }

    pub(super) fn stop(&self) {
        self.task.abort();
    }

    pub(super) fn note_change(&self, session: &SessionId) {
        if self.inner.horizon.get().is_some() {
            lock(&self.inner.backlog).sessions.insert(session.clone());
            self.inner.changed.notify_one();
        }
    }

    pub(super) async fn follow_now(&self, session: &SessionId) {
        if self.inner.horizon.get().is_some() && self.inner.follow(session).await.is_err() {
            self.note_change(session);
        }
    }

    /// False if it has not caught up within `patience`. It goes on all the same.
    pub(in crate::session) async fn catch_up(&self, patience: Duration) -> Result<bool, StorageError> {
        let mut passes = self.inner.passes.subscribe();
        if !self.inner.has_work() && !lock(&self.inner.backlog).is_at_work {
            return Ok(true);
        }
        // A pass that is under way may have begun before the latest change.
        let needed = if lock(&self.inner.backlog).is_at_work { 2 } else { 1 };
        let deadline = Instant::now() + patience;
        for _ in 0..needed {
            self.inner.urged.notify_one();
            if timeout_at(deadline, passes.changed()).await.is_err() {
                return Ok(false);
            }
        }
        passes.borrow().clone().map(|()| true)
    }

    /// A follower that fails keeps no workspace awake, and neither does a survey that has not begun.
    pub(super) fn is_idle(&self) -> bool {
        let backlog = lock(&self.inner.backlog);
        !backlog.is_at_work && (backlog.sessions.is_empty() || self.inner.passes.borrow().is_err())
    }
}

impl Inner {
    async fn run(self: Arc<Self>) {
        loop {
            tokio::select! { () = self.until_due() => {}, () = self.urged.notified() => {} }
            lock(&self.backlog).is_at_work = true;
            let outcome = Box::pin(self.pass()).await;
            self.follower.store().rest().await;
            lock(&self.backlog).is_at_work = false;
            if let (Err(error), Ok(())) = (&outcome, &self.passes.send_replace(outcome.clone())) {
                tracing::warn!("search, usage or notices are behind until this is mended: {error}");
            }
        }
    }

    async fn until_due(&self) {
        if self.passes.borrow().is_err() {
            return sleep(RETRY_PAUSE).await;
        }
        while !self.has_work() {
            self.changed.notified().await;
        }
        let (quiet, at_the_latest) = (self.follower.waits_for_quiet(), Instant::now() + MAX_LAG);
        while !quiet.is_zero() && Instant::now() < at_the_latest {
            sleep(quiet).await;
            if futures_util::FutureExt::now_or_never(self.changed.notified()).is_none() {
                return;
            }
        }
    }

    fn has_work(&self) -> bool {
        let mut backlog = lock(&self.backlog);
        backlog.needs_survey |= self.follower.store().take_loss();
        backlog.needs_survey || !backlog.sessions.is_empty()
    }

    /// Through what is due now. What changes meanwhile is for the next one.
    async fn pass(&self) -> Result<(), StorageError> {
        if self.has_work() && lock(&self.backlog).needs_survey {
            self.survey().await?;
        }
        let mut due = std::mem::take(&mut lock(&self.backlog).sessions);
        while let Some(session) = due.last() {
            match self.follow(session).await {
                Err(error @ StorageError::Damaged(_)) => tracing::warn!(session = %session, "{error}"),
                Err(error) => {
                    lock(&self.backlog).sessions.extend(due);
                    return Err(error);
                }
                Ok(()) => {}
            }
            due.pop();
        }
        Ok(())
    }

    async fn survey(&self) -> Result<(), StorageError> {
        let (mut cursors, heads) = (self.follower.store().cursors().await?, self.journal.heads().await?);
        let behind = move || {
            let is_behind =
                |(id, head): &(SessionId, Cursor)| cursors.remove(id).map_or(head.event > 0, |own| own != *head);
            let mut behind: IndexSet<_> = heads.into_iter().filter(is_behind).map(|(id, _)| id).collect();
            behind.extend(cursors.into_keys());
            behind
        };
        let mut behind = crate::pool::on_pool(behind).await;
        let mut backlog = lock(&self.backlog);
        behind.append(&mut backlog.sessions);
        (backlog.sessions, backlog.needs_survey) = (behind, false);
        Ok(())
    }

    async fn follow(&self, session: &SessionId) -> Result<(), StorageError> {
        let (_guard, store) = (self.serial.lock().await, self.follower.store());
        let Some(stored) = self.journal.session(session).await? else { return store.forget(session).await };
        let mut until = stored.last_event_id;
        if let Some(horizon) = self.horizon.get().filter(|_| self.follower.takes_whole_turns()) {
            until = until.min(horizon.before_running_turn(session).await.unwrap_or(u64::MAX));
        }
        let after = match store.cursor(session).await? {
            // The journal has been restored from a backup, or has lost its end in a power cut.
            Some(own) if own.epoch != stored.record.epoch || own.event > stored.last_event_id => {
                store.forget(session).await.map(|()| 0)?
            }
            own => own.map_or(0, |own| own.event),
        };
        if until <= after {
            return Ok(());
        }
        let history = History { journal: self.journal.clone(), session: session.clone(), until };
        self.follower.take(Stretch { history, after, record: stored.record }).await
    }
}
