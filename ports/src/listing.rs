use crate::{SessionDetails, SessionId, SessionRecord, SessionSource, StorageError, Timestamp};

/// A page of the list: the most recently active session first, and by id on a tie.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct SessionQuery {
    /// The last session of the page before.
    pub after: Option<(Timestamp, SessionId)>,
    pub limit: usize,
    pub source: Option<SessionSource>,
}

#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct ListedSession {
    pub id: SessionId,
    pub active_at: Timestamp,
    /// An error if the record is damaged.
    pub stored: Result<(SessionRecord, SessionDetails), StorageError>,
}

impl SessionQuery {
    pub fn first(limit: usize) -> Self {
        Self { after: None, limit, source: None }
    }

    /// Whether a session passes the filters, and lies behind the page before.
    pub fn admits(&self, active_at: Timestamp, id: &SessionId, source: Option<&SessionSource>) -> bool {
        let is_behind = |(time, last): &(Timestamp, SessionId)| active_at < *time || (active_at == *time && id > last);
        self.after.as_ref().is_none_or(is_behind) && self.source.as_ref().is_none_or(|filter| filter.covers(source))
    }
}

impl ListedSession {
    pub fn sound(id: SessionId, record: SessionRecord, details: SessionDetails) -> Self {
        Self { id, active_at: record.active_at(), stored: Ok((record, details)) }
    }

    pub fn damaged(id: SessionId, active_at: Timestamp, cause: StorageError) -> Self {
        Self { id, active_at, stored: Err(cause) }
    }
}
