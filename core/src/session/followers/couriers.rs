//! Delivers the queued notices, at least once and in order within a session. Each receiver has a task of its own.

use std::{
    collections::HashMap,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
    time::Duration,
};

use acpd_ports::{Clock, NoticeQueue, NoticeReceiver, QueuedNotice, SessionId, StorageError};
use tokio::{
    sync::Notify,
    time::{Instant, timeout, timeout_at},
};

use crate::tasks::Tasks;

const ATTEMPT_LIMIT: Duration = Duration::from_secs(15);
const FIRST_WAIT: Duration = Duration::from_secs(1);
const LONGEST_WAIT: Duration = Duration::from_secs(5 * 60);
const GIVE_UP_AFTER: Duration = Duration::from_secs(24 * 60 * 60);

pub(super) struct Couriers {
    all: Vec<Arc<Courier>>,
    tasks: Tasks,
}

struct Courier {
    receiver: Arc<dyn NoticeReceiver>,
    queue: Arc<dyn NoticeQueue>,
    clock: Arc<dyn Clock>,
    news: Notify,
    is_idle: AtomicBool,
}

/// The next attempt at a session's first notice.
#[derive(Clone, Copy)]
struct Retry {
    at: Instant,
    waited: Duration,
}

impl Couriers {
    pub(super) fn new(
        queue: &Arc<dyn NoticeQueue>,
        receivers: &[Arc<dyn NoticeReceiver>],
        clock: &Arc<dyn Clock>,
    ) -> Self {
        let courier = |receiver: &Arc<dyn NoticeReceiver>| {
            let (receiver, queue, clock) = (receiver.clone(), queue.clone(), clock.clone());
            Arc::new(Courier { receiver, queue, clock, news: Notify::new(), is_idle: AtomicBool::new(false) })
        };
        Self { all: receivers.iter().map(courier).collect(), tasks: Tasks::default() }
    }

    pub(super) fn start(&self) {
        self.all.iter().for_each(|courier| self.tasks.spawn(courier.clone().run()));
    }

    pub(super) fn stop(&self) {
        self.tasks.abort();
    }

    pub(super) fn wake(&self) {
        for courier in &self.all {
            courier.is_idle.store(false, Ordering::Relaxed);
            courier.news.notify_one();
        }
    }

    pub(super) fn are_idle(&self) -> bool {
        self.all.iter().all(|courier| courier.is_idle.load(Ordering::Relaxed))
    }
}

impl Courier {
    async fn run(self: Arc<Self>) {
        let mut retries = HashMap::new();
        loop {
            let next = self.round(&mut retries).await.unwrap_or_else(|error| {
                tracing::warn!("notices to {} wait: {error}", self.receiver.name());
                Some(Instant::now() + ATTEMPT_LIMIT)
            });
            self.is_idle.store(next.is_none(), Ordering::Relaxed);
            match next {
                // News and the time both start the next round.
                Some(next) => drop(timeout_at(next, self.news.notified()).await),
                None => self.news.notified().await,
            }
            self.is_idle.store(false, Ordering::Relaxed);
        }
    }

    /// One attempt for each session that is due. Gives the time of the next round, or `None` if nothing waits.
    async fn round(&self, retries: &mut HashMap<SessionId, Retry>) -> Result<Option<Instant>, StorageError> {
        let mut times = Vec::new();
        for (session, notice) in self.queue.firsts(&self.receiver.key()).await? {
            let former = retries.get(&session).copied();
            if let Some(retry) = former.filter(|retry| retry.at > Instant::now()) {
                times.push(retry.at);
            } else if self.attempt(&notice, former.is_none()).await {
                self.queue.remove(&notice).await?;
                retries.remove(&session);
                times.push(Instant::now());
            } else {
                let waited = former.map_or(FIRST_WAIT, |retry| (retry.waited * 2).min(LONGEST_WAIT));
                let retry = Retry { at: Instant::now() + waited, waited };
                retries.insert(session, retry);
                times.push(retry.at);
            }
        }
        Ok(times.into_iter().min())
    }

    /// Whether the notice is done with.
    async fn attempt(&self, notice: &QueuedNotice, is_first: bool) -> bool {
        let outcome = timeout(ATTEMPT_LIMIT, self.receiver.deliver(&notice.id, &notice.json)).await;
        let Err(cause) = outcome.unwrap_or_else(|_| Err("it took more than 15 s".to_owned())) else { return true };
        let is_stale = notice.time.plus(GIVE_UP_AFTER) <= self.clock.now();
        if is_stale {
            tracing::warn!(id = notice.id, "a notice to {} is dropped after 24 hours: {cause}", self.receiver.name());
        } else if is_first {
            tracing::warn!(id = notice.id, "a notice to {} will be tried again: {cause}", self.receiver.name());
        }
        is_stale
    }
}
