//! The agent's updates, a page at a time.

use std::ops::ControlFlow;

use acpd_ports::{EventLine, RawJson, SessionId, SessionRecord, Timestamp};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::walk::{History, Visitor, update_of};
use crate::session::SessionError;

/// A page ends early once it holds this much.
const PAGE_BYTES: usize = 4 << 20;

pub(in crate::session) const BAD_CURSOR: SessionError =
    SessionError::Invalid { field: "cursor", expected: "the nextCursor of an earlier page" };

#[derive(Debug, Default, Serialize, Deserialize, JsonSchema)]
pub struct TranscriptRequest {
    /// Records on a page; 100 by default. A record that is no update gives no event.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(range(min = 1, max = 500))]
    pub limit: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cursor: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub direction: Option<Direction>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Direction {
    Forward,
    /// The pages go from the end to the start. Within one, events stay in order.
    Backward,
}

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct TranscriptPage {
    pub session_id: SessionId,
    pub events: Vec<TranscriptEvent>,
    pub has_more: bool,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub next_cursor: Option<String>,
    #[serde(default)]
    pub start_time: Timestamp,
    #[serde(default)]
    pub last_updated: Timestamp,
}

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct TranscriptEvent {
    pub v: u8,
    pub r#type: String,
    pub data: RawJson,
}

impl TranscriptRequest {
    pub const MAX_LIMIT: u64 = 500;

    pub(in crate::session) fn after(cursor: String) -> Self {
        Self { cursor: Some(cursor), ..Default::default() }
    }

    pub(in crate::session) fn check(&self) -> Result<u64, SessionError> {
        let limit = Some(self.limit.unwrap_or(100)).filter(|limit| (1..=Self::MAX_LIMIT).contains(limit));
        limit.ok_or(SessionError::Invalid { field: "limit", expected: "1 to 500" })
    }
}

impl History {
    pub(in crate::session) async fn transcript(
        &self,
        record: &SessionRecord,
        request: TranscriptRequest,
    ) -> Result<TranscriptPage, SessionError> {
        let collector = Collector { records_left: request.check()?, ..Collector::default() };
        let (direction, edge) = match (&request.cursor, request.direction) {
            (Some(cursor), _) => parse_cursor(cursor).filter(|(_, edge)| *edge <= self.until).ok_or(BAD_CURSOR)?,
            (None, Some(Direction::Backward)) => (Direction::Backward, self.until),
            (None, _) => (Direction::Forward, 0),
        };
        let (events, next_cursor) = match direction {
            Direction::Forward => {
                let Collector { events, last_seen, .. } = self.forward(edge + 1, self.until, collector).await?;
                (events, last_seen.filter(|id| *id < self.until).map(|id| format!("after-{id}")))
            }
            Direction::Backward => {
                let Collector { mut events, last_seen, .. } = self.backward(edge, collector).await?;
                events.reverse();
                (events, last_seen.filter(|id| *id > 1).map(|id| format!("until-{}", id - 1)))
            }
        };
        Ok(TranscriptPage {
            session_id: self.session.clone(),
            events,
            has_more: next_cursor.is_some(),
            next_cursor,
            start_time: record.created_at,
            last_updated: record.active_at(),
        })
    }
}

#[derive(Default)]
struct Collector {
    records_left: u64,
    events: Vec<TranscriptEvent>,
    bytes: usize,
    last_seen: Option<u64>,
}

impl Visitor for Collector {
    fn visit(&mut self, line: EventLine<'_>) -> ControlFlow<()> {
        if let Some(data) = update_of(line) {
            self.bytes += data.as_str().len();
            self.events.push(TranscriptEvent { v: 1, r#type: "session_update".to_owned(), data });
        }
        (self.last_seen, self.records_left) = (Some(line.id), self.records_left - 1);
        if self.records_left == 0 || self.bytes >= PAGE_BYTES {
            ControlFlow::Break(())
        } else {
            ControlFlow::Continue(())
        }
    }
}

fn parse_cursor(cursor: &str) -> Option<(Direction, u64)> {
    match cursor.split_once('-')? {
        ("after", id) => Some((Direction::Forward, id.parse().ok()?)),
        ("until", id) => Some((Direction::Backward, id.parse().ok()?)),
        _ => None,
    }
}
