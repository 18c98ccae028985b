//! The stores of those who follow the journal behind the commit. Each keeps its cursors with what it has made of the events.

use std::collections::HashMap;

use async_trait::async_trait;

use crate::{Epoch, Phrase, SessionId, StorageError, Timestamp, Usage, UsageSum};

/// A place in a session's events.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Cursor {
    pub epoch: Epoch,
    /// The last event before it.
    pub event: u64,
}

#[async_trait]
pub trait CursorStore: Send + Sync {
    async fn cursors(&self) -> Result<HashMap<SessionId, Cursor>, StorageError>;

    async fn cursor(&self, session: &SessionId) -> Result<Option<Cursor>, StorageError>;

    /// Drops the session's cursor, and whatever must not outlast the session.
    async fn forget(&self, session: &SessionId) -> Result<(), StorageError>;

    /// Whether it has lost its content since the last call.
    fn take_loss(&self) -> bool;

    /// It may give back what it holds, until the next call.
    async fn rest(&self);
}

/// The text and the usage of a workspace's history. It can be rebuilt from the journal.
#[async_trait]
pub trait HistoryIndex: CursorStore {
    /// Drops what was added to the session after its cursor was last set.
    async fn drop_unfinished(&self, session: &SessionId) -> Result<(), StorageError>;

    async fn add(&self, session: &SessionId, entries: IndexEntries) -> Result<(), StorageError>;

    /// Up to `limit` sessions that have the phrase, the most recently active first, each with its first snippet.
    async fn search(&self, phrase: &Phrase, limit: usize) -> Result<Vec<(SessionId, String)>, StorageError>;

    /// Of the turns that ended at `since` or later.
    async fn usage(&self, since: Timestamp) -> Result<Vec<DailyUsage>, StorageError>;
}

#[derive(Debug, Default)]
#[non_exhaustive]
pub struct IndexEntries {
    /// Parts of messages, of a few kilobytes. A phrase is found only within one.
    pub pieces: Vec<String>,
    /// Each with the time of its end.
    pub turns: Vec<(Timestamp, Usage)>,
    /// With the last entries of a stretch: the new cursor, and the session's place in the list.
    pub finish: Option<(Cursor, Timestamp)>,
}

/// Of one session on one day in UTC.
#[derive(Debug)]
#[non_exhaustive]
pub struct DailyUsage {
    pub session: SessionId,
    /// The end of the last of these turns.
    pub latest: Timestamp,
    pub sum: UsageSum,
}

/// The notices that receivers have yet to take. A receiver is known by its key.
#[async_trait]
pub trait NoticeQueue: CursorStore {
    /// From `now` on, exactly these listen. Gives every span in which somebody has listened.
    async fn enrol(&self, receivers: Vec<String>, now: Timestamp) -> Result<Vec<Listening>, StorageError>;

    /// Stores all of it or nothing.
    async fn push(&self, session: &SessionId, notices: Vec<QueuedNotice>, cursor: Cursor) -> Result<(), StorageError>;

    /// The oldest notice of each session that has some for this receiver.
    async fn firsts(&self, receiver: &str) -> Result<Vec<(SessionId, QueuedNotice)>, StorageError>;

    async fn remove(&self, notice: &QueuedNotice) -> Result<(), StorageError>;
}

#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Listening {
    pub receiver: String,
    pub since: Timestamp,
    /// `None` while it lasts.
    pub until: Option<Timestamp>,
}

#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct QueuedNotice {
    pub receiver: String,
    pub id: String,
    pub time: Timestamp,
    pub json: String,
}

/// Somebody who wants to be told when a session waits or a turn ends.
#[cfg_attr(feature = "mocks", mockall::automock)]
#[async_trait]
pub trait NoticeReceiver: Send + Sync {
    /// The same at every start. It holds no secret.
    fn key(&self) -> String;

    /// For the log.
    fn name(&self) -> String;

    /// An error is the cause, with no secret in it. Dropping the future ends the attempt.
    async fn deliver(&self, id: &str, json: &str) -> Result<(), String>;
}

impl Cursor {
    pub fn new(epoch: Epoch, event: u64) -> Self {
        Self { epoch, event }
    }
}

impl DailyUsage {
    pub fn new(session: SessionId, latest: Timestamp, sum: UsageSum) -> Self {
        Self { session, latest, sum }
    }
}

impl Listening {
    pub fn new(receiver: String, since: Timestamp, until: Option<Timestamp>) -> Self {
        Self { receiver, since, until }
    }
}

impl QueuedNotice {
    pub fn new(receiver: String, id: String, time: Timestamp, json: String) -> Self {
        Self { receiver, id, time, json }
    }
}
