//! The list of sessions, a page at a time.

use std::{cmp::Reverse, sync::Arc};

use acpd_ports::{AgentName, ListedSession, SessionId, SessionQuery, SessionSource, Timestamp};
use futures_util::future::join_all;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{AcpSessionBridge, Result};
use crate::{
    session::{
        SessionError, SessionSummary,
        agent::{Agent, AgentsSession},
        machine::MAX_NAME_CHARS,
        neighbours::Sought,
    },
    text::first_chars,
};

const DEFAULT_PAGE: i64 = 20;
const MAX_PAGE: i64 = 100;

/// A session that only this agent has stored.
pub(super) type AgentsOwn = (AgentName, AgentsSession);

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

impl ListRequest {
    /// The query for one more than the page has, and the page's size.
    pub(crate) fn query(self) -> Result<(SessionQuery, usize)> {
        let size = self.size.unwrap_or(DEFAULT_PAGE).clamp(1, MAX_PAGE) as usize;
        let mut query = SessionQuery::first(size + 1);
        (query.after, query.source) = (self.cursor.as_deref().map(parse_cursor).transpose()?, self.source);
        Ok((query, size))
    }
}

impl AcpSessionBridge {
    /// Live sessions and closed ones that were ever prompted, the most recently active first.
    pub async fn own_sessions(&self) -> Result<Vec<SessionSummary>> {
        self.own_page(&SessionQuery::first(usize::MAX)).await
    }

    pub(crate) async fn live_sessions(&self) -> Result<Vec<SessionSummary>> {
        let workspace = self.workspace_text();
        let all = self.ask_all(move |session| Some(session.summary(&workspace).for_list())).await?;
        Ok(all.into_iter().map(|summary| self.0.labelled(summary)).collect())
    }

    /// A page of [`Self::own_sessions`] together with those that only a running agent has stored.
    pub async fn list(&self, size: Option<i64>, cursor: Option<&str>) -> Result<SessionPage> {
        self.list_with(ListRequest { size, cursor: cursor.map(str::to_owned), source: None }).await
    }

    pub async fn list_with(&self, request: ListRequest) -> Result<SessionPage> {
        let (query, size) = request.query()?;
        let mut sessions = self.own_page(&query).await?;
        let agents_own = self.agents_own_sessions(sessions.get(size).map(SessionSummary::active_at)).await?;
        for summary in agents_own.into_iter().map(|(agent, session)| self.agents_summary(agent, session)) {
            if query.admits(summary.active_at(), &summary.session_id, None) {
                sessions.push(summary);
            }
        }
        Ok(page_of(sessions, size))
    }

    /// The sessions that a running agent has stored and the journal never had, back to `since` at least.
    pub(super) async fn agents_own_sessions(&self, since: Option<Timestamp>) -> Result<Vec<AgentsOwn>> {
        let list = async |(name, agent): (&AgentName, Arc<Agent>)| {
            Vec::from_iter(agent.list_sessions(since).await.into_iter().map(|session| (name.clone(), session)))
        };
        let mut listed: Vec<AgentsOwn> =
            join_all(self.0.agents.running().map(list)).await.into_iter().flatten().collect();
        if !listed.is_empty() {
            let ids = Vec::from_iter(listed.iter().map(|(_, session)| session.id.clone()));
            let mut known = self.0.ports.journal.known_among(&ids).await?;
            listed.retain(|(_, session)| known.insert(session.id.clone()));
        }
        let mut own = Vec::new();
        for (agent, session) in listed {
            if !self.is_elsewhere(&session.id.as_str().into(), Sought::AnyTrace).await {
                own.push((agent, session));
            }
        }
        Ok(own)
    }

    /// The bridge with the agent to ask for a session that the journal lacks. `None` if none may be asked, as acpd
    /// knows the id: some agents load any of their sessions in any folder.
    pub(super) async fn keeper_of(&self, id: &SessionId) -> Result<Option<Self>> {
        let is_known = !self.0.ports.journal.known_among(&[id.as_str().into()]).await?.is_empty();
        if is_known || self.is_elsewhere(id, Sought::AnyTrace).await {
            return Ok(None);
        }
        if self.0.agents.running().all(|(name, _)| *name == self.host().name) {
            return Ok(Some(self.clone()));
        }
        let listed = self.agents_own_sessions(None).await?;
        let lister = listed.iter().find(|(_, session)| session.id.as_str() == id.as_str());
        lister.map_or_else(|| Ok(self.clone()), |(agent, _)| self.for_agent(agent.as_str())).map(Some)
    }

    pub(crate) async fn own_page(&self, query: &SessionQuery) -> Result<Vec<SessionSummary>> {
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
        self.0.labelled(match stored {
            Ok((record, details)) => SessionSummary::recorded(id, &self.workspace_text(), &record, &details).for_list(),
            Err(damage) => SessionSummary {
                error: Some(damage.to_string()),
                ..SessionSummary::stored(id, &self.workspace_text(), active_at)
            },
        })
    }

    fn agents_summary(&self, agent: AgentName, session: AgentsSession) -> SessionSummary {
        self.0.labelled(SessionSummary {
            agent: Some(agent),
            updated_at: session.updated_at,
            display_name: session.title.map(|title| first_chars(&title, MAX_NAME_CHARS).to_owned()),
            ..SessionSummary::stored(session.id.as_str().into(), &self.workspace_text(), session.created_at)
        })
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

/// The first `size` of `sessions`, the most recently active first.
pub(crate) fn page_of(mut sessions: Vec<SessionSummary>, size: usize) -> SessionPage {
    sessions.sort_by_cached_key(|summary| (Reverse(summary.active_at()), summary.session_id.clone()));
    let has_more = sessions.len() > size;
    sessions.truncate(size);
    let last = sessions.last().filter(|_| has_more);
    SessionPage { next_cursor: last.map(|last| format!("{}.{}", last.active_at().0, last.session_id)), sessions }
}

pub(crate) fn parse_cursor(cursor: &str) -> Result<(Timestamp, SessionId)> {
    let parsed = cursor.split_once('.').and_then(|(time, id)| Some((Timestamp(time.parse().ok()?), id.into())));
    parsed.ok_or(SessionError::Invalid { field: "cursor", expected: "the nextCursor of an earlier page" })
}
