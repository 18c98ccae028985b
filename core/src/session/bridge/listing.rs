//! The list of sessions, a page at a time.

use std::{cmp::Reverse, collections::HashSet};

use acpd_ports::{ListedSession, SessionId, SessionQuery, SessionSource, Timestamp};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{AcpSessionBridge, Result};
use crate::{
    session::{SessionError, SessionSummary, agent::AgentsSession, machine::MAX_NAME_CHARS},
    text::first_chars,
};

const DEFAULT_PAGE: i64 = 20;
const MAX_PAGE: i64 = 100;

#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct ListRequest {
    /// 20 by default, and held to 1 to 100.
    pub size: Option<i64>,
    pub cursor: Option<String>,
    pub source: Option<SessionSource>,
}

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct SessionPage {
    pub sessions: Vec<SessionSummary>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub next_cursor: Option<String>,
}

impl AcpSessionBridge {
    /// Live sessions and closed ones that were ever prompted, the most recently active first.
    pub async fn own_sessions(&self) -> Result<Vec<SessionSummary>> {
        self.own_page(&SessionQuery::first(usize::MAX)).await
    }

    /// All live sessions, and the closed ones among the `latest`; the most recently active first.
    pub async fn recent_sessions(&self, latest: usize) -> Result<Vec<SessionSummary>> {
        let workspace = self.workspace_text();
        let mut all = self.ask_all(move |session| Some(session.summary(&workspace).for_list())).await?;
        let live: HashSet<SessionId> = all.iter().map(|summary| summary.session_id.clone()).collect();
        let page = self.0.ports.journal.page(&SessionQuery::first(latest + live.len())).await?;
        all.extend(
            page.into_iter()
                .filter(|listed| !live.contains(&listed.id))
                .take(latest)
                .map(|listed| self.stored_summary(listed)),
        );
        all.sort_by_cached_key(position);
        Ok(all)
    }

    /// A page of [`Self::own_sessions`] together with those that only a running agent has stored.
    pub async fn list(&self, size: Option<i64>, cursor: Option<&str>) -> Result<SessionPage> {
        self.list_with(ListRequest { size, cursor: cursor.map(str::to_owned), source: None }).await
    }

    pub async fn list_with(&self, ListRequest { size, cursor, source }: ListRequest) -> Result<SessionPage> {
        let size = size.unwrap_or(DEFAULT_PAGE).clamp(1, MAX_PAGE) as usize;
        let mut query = SessionQuery::first(size + 1);
        (query.after, query.source) = (cursor.as_deref().map(parse_cursor).transpose()?, source);
        let mut sessions = self.own_page(&query).await?;
        let agents_own = self.agents_own_sessions(sessions.get(size).map(SessionSummary::active_at)).await?;
        for summary in agents_own.into_iter().map(|session| self.agents_summary(session)) {
            if query.admits(summary.active_at(), &summary.session_id, None) {
                sessions.push(summary);
            }
        }
        sessions.sort_by_cached_key(position);
        let next_cursor = (sessions.len() > size)
            .then(|| format!("{}.{}", sessions[size - 1].active_at().0, sessions[size - 1].session_id));
        sessions.truncate(size);
        Ok(SessionPage { sessions, next_cursor })
    }

    /// The sessions that a running agent has stored and the journal never had, back to `since` at least.
    pub(super) async fn agents_own_sessions(&self, since: Option<Timestamp>) -> Result<Vec<AgentsSession>> {
        let Some(agent) = self.0.host.running() else { return Ok(Vec::new()) };
        let mut listed = agent.list_sessions(since).await;
        if !listed.is_empty() {
            let mut known = self
                .0
                .ports
                .journal
                .known_among(&Vec::from_iter(listed.iter().map(|session| session.id.clone())))
                .await?;
            listed.retain(|session| known.insert(session.id.clone()));
        }
        Ok(listed)
    }

    /// Whether `id` names a stored or a deleted session, to acpd or to the agent.
    pub(super) async fn is_known_to_journal(&self, id: &SessionId) -> Result<bool> {
        Ok(!self.0.ports.journal.known_among(&[id.as_str().into()]).await?.is_empty())
    }

    async fn own_page(&self, query: &SessionQuery) -> Result<Vec<SessionSummary>> {
        self.recover().await?;
        let mut summaries = Vec::new();
        for listed in self.0.ports.journal.page(query).await? {
            let is_open = listed.stored.as_ref().is_ok_and(|(record, _)| record.closed_at.is_none());
            let status = if is_open { Some(self.status(&listed.id).await) } else { None };
            summaries.push(match status {
                Some(Ok(summary)) => summary.for_list(),
                Some(Err(SessionError::Storage(damage))) => {
                    SessionSummary { error: Some(damage.to_string()), ..self.stored_summary(listed) }
                }
                _ => self.stored_summary(listed),
            });
        }
        Ok(summaries)
    }

    fn stored_summary(&self, ListedSession { id, active_at, stored, .. }: ListedSession) -> SessionSummary {
        match stored {
            Ok((record, details)) => SessionSummary::recorded(id, &self.workspace_text(), &record, &details).for_list(),
            Err(damage) => SessionSummary {
                error: Some(damage.to_string()),
                ..SessionSummary::stored(id, &self.workspace_text(), active_at)
            },
        }
    }

    fn agents_summary(&self, session: AgentsSession) -> SessionSummary {
        SessionSummary {
            updated_at: session.updated_at,
            display_name: session.title.map(|title| first_chars(&title, MAX_NAME_CHARS).to_owned()),
            ..SessionSummary::stored(session.id.as_str().into(), &self.workspace_text(), session.created_at)
        }
    }
}

/// A source as a client spells it, for a new session or as a filter.
pub fn parse_source(kind: Option<String>, id: Option<String>) -> Result<Option<SessionSource>> {
    let is_kind = |kind: &str| {
        let is_allowed = |byte: u8| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'_' | b'-');
        kind.len() <= 64 && kind.starts_with(|c: char| c.is_ascii_lowercase()) && kind.bytes().all(is_allowed)
    };
    let is_id = |id: &String| (1..=256).contains(&id.chars().count()) && !id.contains(char::is_control);
    match kind {
        None if id.is_none() => Ok(None),
        Some(kind) if is_kind(&kind) && id.as_ref().is_none_or(is_id) => Ok(Some(SessionSource::new(kind, id))),
        Some(kind) if is_kind(&kind) => {
            Err(SessionError::Invalid { field: "sourceId", expected: "1 to 256 characters, and no control character" })
        }
        _ => Err(SessionError::Invalid {
            field: "sourceType",
            expected: "a lowercase letter, then up to 63 of these, digits, _ or -",
        }),
    }
}

fn position(summary: &SessionSummary) -> (Reverse<Timestamp>, SessionId) {
    (Reverse(summary.active_at()), summary.session_id.clone())
}

fn parse_cursor(cursor: &str) -> Result<(Timestamp, SessionId)> {
    let parsed = cursor.split_once('.').and_then(|(time, id)| Some((Timestamp(time.parse().ok()?), id.into())));
    parsed.ok_or(SessionError::Invalid { field: "cursor", expected: "the nextCursor of an earlier page" })
}
