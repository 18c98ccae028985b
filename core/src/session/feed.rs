//! A subscriber is a cursor into the journal. The feed only caches what its subscribers have yet to read.

use std::{
    collections::{BTreeMap, VecDeque},
    sync::{Arc, Mutex},
};

use acpd_ports::{EventBatch, StorageError};
use tokio::{sync::Notify, time::Instant};

use super::{Notice, SessionError, Signal, Subscriber, history::History};
use crate::locks::lock;

const RECENT_BYTES: usize = 512 << 10;
/// About as far as subscribers that read at one pace drift apart, since that much waits in their sockets.
const REREAD_BYTES: usize = 4 << 20;
const MAX_SUBSCRIBERS: usize = 256;
/// Signals are not journaled, so a subscriber that stops reading loses those beyond this.
const SIGNAL_BYTES: usize = 1 << 20;

pub(super) struct Feed {
    state: Mutex<State>,
    changed: Notify,
}

struct State {
    /// The last committed event.
    head: u64,
    /// The latest batches.
    recent: Cache,
    /// Batches that one subscriber has read from the journal, and others behind it will need.
    reread: Cache,
    max_cached_events: u64,
    readers: BTreeMap<u64, Reader>,
    last_key: u64,
    last_left: Instant,
    has_ended: bool,
    /// What was announced since the last commit. It still holds for whoever subscribes now.
    standing_notice: Option<Notice>,
}

/// Batches by their first id.
#[derive(Default)]
struct Cache {
    batches: BTreeMap<u64, Arc<EventBatch>>,
    bytes: usize,
}

struct Reader {
    kind: Subscriber,
    cursor: u64,
    /// Each with the id of the event that it follows.
    signals: VecDeque<(u64, Signal)>,
    signal_bytes: usize,
}

#[derive(Debug)]
pub enum Delivery {
    Events(Arc<EventBatch>),
    Signal(Signal),
}

/// One subscriber's place in a feed.
pub(super) struct FeedTail {
    feed: Arc<Feed>,
    key: u64,
    history: History,
}

enum Next {
    Ready(Delivery),
    InJournal,
    Later,
    End,
}

impl Feed {
    pub(super) fn new(head: u64, max_cached_events: u64) -> Self {
        let state = State {
            head,
            recent: Cache::default(),
            reread: Cache::default(),
            max_cached_events,
            readers: BTreeMap::new(),
            last_key: 0,
            last_left: Instant::now(),
            has_ended: false,
            standing_notice: None,
        };
        Self { state: Mutex::new(state), changed: Notify::new() }
    }

    /// Only ever called with events that have been committed.
    pub(super) fn publish(&self, batches: Vec<EventBatch>) {
        let mut state = lock(&self.state);
        state.standing_notice = None;
        for batch in batches {
            state.head = batch.last_id();
            state.recent.add(Arc::new(batch));
        }
        state.trim();
        self.changed.notify_waiters();
    }

    /// Follows all events so far.
    pub(super) fn announce(&self, notice: Notice) {
        lock(&self.state).standing_notice = Some(notice.clone());
        self.signal_after(u64::MAX, &Signal::Notice(notice));
    }

    pub(super) fn signal_after(&self, event: u64, signal: &Signal) {
        let (audience, size) = (signal.audience(), signal.size());
        let state = &mut *lock(&self.state);
        for reader in state.readers.values_mut().filter(|reader| reader.kind >= audience) {
            // Notices are small and matter more, so extensions cannot crowd them out.
            let room = if audience == Subscriber::Stream { usize::MAX } else { SIGNAL_BYTES };
            let repeats = matches!((reader.signals.back(), signal), (Some((after, Signal::Notice(a))), Signal::Notice(b)) if a == b && *after == event.min(state.head));
            if reader.signal_bytes < room && !repeats {
                reader.signal_bytes += size;
                reader.signals.push_back((event.min(state.head), signal.clone()));
            }
        }
        self.changed.notify_waiters();
    }

    /// Subscribers end once they have read all there is.
    pub(super) fn end(&self) {
        lock(&self.state).has_ended = true;
        self.changed.notify_waiters();
    }

    pub(super) fn is_degraded(&self) -> bool {
        matches!(lock(&self.state).standing_notice, Some(Notice::SessionRecordingDegraded { .. }))
    }

    fn has_ended(&self) -> bool {
        lock(&self.state).has_ended
    }

    pub(super) fn head(&self) -> u64 {
        lock(&self.state).head
    }

    pub(super) fn unwatched_since(&self) -> Option<Instant> {
        let state = lock(&self.state);
        state.readers.is_empty().then_some(state.last_left)
    }

    /// For each subscriber, the number of events that it has yet to read.
    pub(super) fn lags(&self) -> Vec<u64> {
        let state = lock(&self.state);
        state.readers.values().map(|reader| state.head.saturating_sub(reader.cursor)).collect()
    }

    fn share(&self, batch: EventBatch) -> Arc<EventBatch> {
        let batch = Arc::new(batch);
        lock(&self.state).reread.add(batch.clone());
        batch
    }

    fn next_for(&self, key: u64, cursor: u64) -> Next {
        let mut state = lock(&self.state);
        let Some(reader) = state.readers.get_mut(&key) else { return Next::End };
        reader.cursor = cursor;
        if let Some((_, signal)) = reader.signals.pop_front_if(|(after, _)| *after <= cursor) {
            reader.signal_bytes -= signal.size();
            return Next::Ready(Delivery::Signal(signal));
        }
        state.trim();
        match [&state.recent, &state.reread].into_iter().find_map(|cache| cache.batches.get(&(cursor + 1))) {
            Some(batch) => Next::Ready(Delivery::Events(batch.clone())),
            _ if cursor < state.head => Next::InJournal,
            _ if state.has_ended => Next::End,
            _ => Next::Later,
        }
    }
}

impl State {
    fn trim(&mut self) {
        let slowest = self.readers.values().map(|reader| reader.cursor).min().unwrap_or(self.head);
        self.recent.trim(slowest.max(self.head.saturating_sub(self.max_cached_events)), RECENT_BYTES);
        self.reread.trim(slowest, REREAD_BYTES);
    }
}

impl Cache {
    fn add(&mut self, batch: Arc<EventBatch>) {
        self.bytes += batch.bytes().len();
        self.bytes -= self.batches.insert(batch.first_id(), batch).map_or(0, |replaced| replaced.bytes().len());
    }

    /// Drops the events up to `unneeded`, and the oldest ones beyond `max_bytes`.
    fn trim(&mut self, unneeded: u64, max_bytes: usize) {
        while let Some(oldest) =
            self.batches.first_entry().filter(|oldest| oldest.get().last_id() <= unneeded || self.bytes > max_bytes)
        {
            self.bytes -= oldest.remove().bytes().len();
        }
    }
}

impl FeedTail {
    /// It starts with the events that follow `cursor`.
    pub(super) fn new(feed: Arc<Feed>, history: History, kind: Subscriber, cursor: u64) -> Result<Self, SessionError> {
        let mut state = lock(&feed.state);
        if state.readers.len() >= MAX_SUBSCRIBERS {
            return Err(SessionError::TooManySubscribers { limit: MAX_SUBSCRIBERS });
        }
        let key = state.last_key + 1;
        state.last_key = key;
        let signals =
            VecDeque::from_iter(state.standing_notice.clone().map(|notice| (state.head, Signal::Notice(notice))));
        let signal_bytes = signals.iter().map(|(_, signal)| signal.size()).sum();
        state.readers.insert(key, Reader { kind, cursor, signals, signal_bytes });
        drop(state);
        Ok(Self { feed, key, history })
    }

    /// What follows the event `cursor`; `None` once the session has ended and all is read.
    pub(super) async fn after(&self, cursor: u64) -> Result<Option<Delivery>, StorageError> {
        loop {
            let changed = self.feed.changed.notified();
            match self.feed.next_for(self.key, cursor) {
                Next::Ready(delivery) => return Ok(Some(delivery)),
                Next::Later => changed.await,
                Next::End => return Ok(None),
                Next::InJournal => {
                    return match self.history.batch_after(cursor).await {
                        Ok(batch) => Ok(Some(Delivery::Events(self.feed.share(batch)))),
                        Err(_) if self.is_deleted().await => Ok(None),
                        Err(error) => Err(error),
                    };
                }
            }
        }
    }

    async fn is_deleted(&self) -> bool {
        self.feed.has_ended() && matches!(self.history.journal.session(&self.history.session).await, Ok(None))
    }
}

impl Drop for FeedTail {
    fn drop(&mut self) {
        let mut state = lock(&self.feed.state);
        state.readers.remove(&self.key);
        state.last_left = Instant::now();
        state.trim();
    }
}
