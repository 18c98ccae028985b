//! A subscriber's cursor in a session's events, with the notices that frame a replay.

use std::collections::VecDeque;

use acpd_ports::{Epoch, SessionId, StorageError};
use async_trait::async_trait;
use serde::{Deserialize, Serialize};

use super::{Delivery, Notice, Signal, WaitingRequest, feed::FeedTail};

/// A session as it stood at one event.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Standing {
    pub session: SessionId,
    pub epoch: Epoch,
    pub last_event_id: u64,
    pub waiting: Vec<WaitingRequest>,
}

pub struct Subscription {
    pub began: Standing,
    source: Supply,
    cursor: u64,
    opening: VecDeque<Notice>,
    /// Where the replay started, until its end has been announced.
    replay_from: Option<u64>,
    /// Why it cannot go on, once it has said so.
    failure: Option<StorageError>,
}

enum Supply {
    Feed(FeedTail),
    Copy(Box<dyn Tail>),
}

/// The end of a session that runs elsewhere.
#[async_trait]
pub(crate) trait Tail: Send + Sync {
    /// What follows the event `cursor`. Dropping the future loses nothing.
    async fn after(&mut self, cursor: u64) -> Result<Option<Advance>, StorageError>;

    /// False while the session may have gone further than anyone here knows.
    fn knows_the_end(&self) -> bool;
}

pub(crate) enum Advance {
    Deliver(Delivery),
    /// The cursor is no position among the session's events, which now stand like this.
    StartOver {
        epoch: Epoch,
        last_event_id: u64,
    },
}

impl Subscription {
    /// Starts with the events that follow `began`.
    pub(super) fn of_feed(tail: FeedTail, began: Standing) -> Self {
        Self::new(Supply::Feed(tail), began)
    }

    pub(crate) fn of_copy(tail: impl Tail + 'static, began: Standing) -> Self {
        Self::new(Supply::Copy(Box::new(tail)), began)
    }

    fn new(source: Supply, began: Standing) -> Self {
        Self { cursor: began.last_event_id, began, source, opening: VecDeque::new(), replay_from: None, failure: None }
    }

    /// Goes on after the event that a client last saw, and announces the end of the replay.
    /// A position that this numbering never had asks for a resync, and replays from the start.
    pub fn resume(&mut self, last_seen: u64, epoch: Option<&str>) {
        let is_foreign = epoch.is_some_and(|epoch| epoch != self.began.epoch.as_str());
        let knows_the_end = match &self.source {
            Supply::Feed(_) => true,
            Supply::Copy(tail) => tail.knows_the_end(),
        };
        self.cursor = last_seen;
        self.replay_from = Some(last_seen);
        if is_foreign || (last_seen > self.began.last_event_id && knows_the_end) {
            let notice = self.start_over(is_foreign);
            self.opening.push_front(notice);
        }
    }

    /// Goes back to the first event, with no notice.
    pub fn rewind(&mut self) {
        self.cursor = 0;
    }

    /// Puts `notice` before the first event.
    pub fn open_with(&mut self, notice: Notice) {
        self.opening.push_back(notice);
    }

    /// The last event that [`Self::next`] has given.
    pub fn position(&self) -> u64 {
        self.cursor
    }

    /// Why the events ended before the session did.
    pub fn failure(&self) -> Option<&StorageError> {
        self.failure.as_ref()
    }

    /// `None` once the session has ended and all is read, or after a notice that the rest cannot be.
    /// Dropping the future loses nothing.
    pub async fn next(&mut self) -> Option<Delivery> {
        if self.failure.is_some() {
            return None;
        }
        if let Some(notice) = self.opening.pop_front().or_else(|| self.end_of_replay()) {
            return Some(Delivery::Signal(Signal::Notice(notice)));
        }
        let step = match &mut self.source {
            Supply::Feed(tail) => tail.after(self.cursor).await.map(|next| next.map(Advance::Deliver)),
            Supply::Copy(tail) => tail.after(self.cursor).await,
        };
        let notice = match step.transpose()? {
            Ok(Advance::Deliver(delivery)) => return Some(self.advanced_by(delivery)),
            Ok(Advance::StartOver { epoch, last_event_id }) => {
                let is_foreign = epoch != self.began.epoch;
                (self.began.epoch, self.began.last_event_id) = (epoch, last_event_id);
                self.start_over(is_foreign)
            }
            Err(error) => self.fail(error),
        };
        Some(Delivery::Signal(Signal::Notice(notice)))
    }

    fn advanced_by(&mut self, delivery: Delivery) -> Delivery {
        match &delivery {
            Delivery::Events(batch) => self.cursor = batch.last_id(),
            // There is no more to replay until the host is back.
            Delivery::Signal(Signal::Notice(Notice::HostOffline { .. })) => {
                self.began.last_event_id = self.began.last_event_id.min(self.cursor);
            }
            Delivery::Signal(_) => {}
        }
        delivery
    }

    fn start_over(&mut self, is_foreign: bool) -> Notice {
        self.replay_from = Some(0);
        Notice::StateResyncRequired {
            reason: "epoch_reset",
            last_delivered_id: std::mem::take(&mut self.cursor),
            earliest_available_id: 1,
            detail: is_foreign.then_some("epoch_mismatch"),
        }
    }

    fn fail(&mut self, error: StorageError) -> Notice {
        tracing::warn!(session = %self.began.session, %error, "a stream ends because its events cannot be read");
        let error_kind =
            if matches!(error, StorageError::Damaged(_)) { "session_damaged" } else { "state_unavailable" };
        let error = self.failure.insert(error).to_string();
        Notice::StreamError { session_id: self.began.session.clone(), error, error_kind }
    }

    fn end_of_replay(&mut self) -> Option<Notice> {
        let from = self.replay_from.take_if(|_| self.cursor >= self.began.last_event_id)?;
        let last = (self.cursor > from).then_some(self.cursor);
        Some(Notice::ReplayComplete {
            replayed_count: self.cursor - from,
            last_replayed_event_id: last,
            last_event_id: last,
        })
    }
}
