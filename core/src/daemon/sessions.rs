//! The sessions of all workspaces in a view. Nothing here starts an agent.

use std::{cmp::Reverse, collections::HashSet, sync::Arc};

use acpd_ports::{SessionId, SessionQuery, Timestamp};

use super::{
    DaemonError, Result,
    slot::{Need, Slot},
    view::View,
};
use crate::{
    access::Action,
    session::{Deletions, Fate, SessionError, SessionPage, SessionSummary, page_of, parse_cursor},
};

const DEFAULT_PAGE: usize = 100;
const MAX_PAGE: usize = 1000;

#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct SessionFilter {
    /// Only those that wait for a person.
    pub is_waiting: bool,
    /// 1 to 1000, and 100 by default.
    pub limit: Option<usize>,
    pub cursor: Option<String>,
}

impl SessionFilter {
    /// The query for one more than the page has, and the page's size.
    pub(crate) fn query(&self) -> std::result::Result<(SessionQuery, usize), SessionError> {
        let limit = self.limit.unwrap_or(DEFAULT_PAGE);
        if !(1..=MAX_PAGE).contains(&limit) {
            return Err(SessionError::Invalid { field: "limit", expected: "1 to 1000" });
        }
        let mut query = SessionQuery::first(limit + 1);
        query.after = self.cursor.as_deref().map(parse_cursor).transpose()?;
        Ok((query, limit))
    }
}

impl View {
    /// A page of what the journals have, the most recently active first. One that cannot be read is left out.
    pub async fn sessions(&self, filter: SessionFilter) -> Result<SessionPage> {
        let (query, limit) = filter.query()?;
        if !filter.is_waiting {
            return Ok(page_of(self.latest(&query).await, limit));
        }
        let mut waiting = self.live_sessions().await;
        waiting.retain(|session| {
            session.pending_interaction_count > 0 && query.admits(session.active_at(), &session.session_id, None)
        });
        Ok(page_of(waiting, limit))
    }

    /// All live sessions, and the closed ones among the `latest`; the most recently active first.
    pub async fn recent_sessions(&self, latest: usize) -> Vec<SessionSummary> {
        let mut all = self.live_sessions().await;
        let key = |session: &SessionSummary| (session.workspace_id.clone(), session.session_id.clone());
        let live: HashSet<_> = all.iter().map(key).collect();
        let stored = self.latest(&SessionQuery::first(latest + live.len())).await;
        all.extend(stored.into_iter().filter(|session| !live.contains(&key(session))).take(latest));
        page_of(all, usize::MAX).sessions
    }

    /// Each in whichever workspace has it. `force` also deletes those with unmerged work.
    pub async fn delete_sessions(&self, ids: Vec<SessionId>, force: bool) -> Result<Vec<(SessionId, Fate)>> {
        self.principal.may(Action::DeleteSessions)?;
        let kept = |error: &DaemonError| Fate::Kept(SessionError::Interrupted(error.to_string()));
        let (mut fates, mut groups) = (Vec::new(), Vec::<(Arc<Slot>, Vec<SessionId>)>::new());
        for id in Deletions::checked(ids)? {
            match self.slot_of(&id).await.and_then(|slot| slot.map_or_else(|| self.primary(), Ok)) {
                Ok(slot) => match groups.iter_mut().find(|(known, _)| known.id == slot.id) {
                    Some((_, ids)) => ids.push(id),
                    None => groups.push((slot, vec![id])),
                },
                Err(error) => fates.push((id, kept(&error))),
            }
        }
        let is_one_workspace = groups.len() == 1;
        for (slot, ids) in groups {
            match async { Ok(self.site_in(&slot, Need::Journal).await?.bridge.delete_with(ids.clone(), force).await?) }
                .await
            {
                Ok(more) => fates.extend(more),
                Err(error) if is_one_workspace => return Err(error),
                Err(error) => fates.extend(ids.into_iter().map(|id| (id, kept(&error)))),
            }
        }
        Ok(fates)
    }

    async fn live_sessions(&self) -> Vec<SessionSummary> {
        let mut all = Vec::new();
        for (_, open) in self.awake().await {
            all.extend(open.bridge.live_sessions().await.unwrap_or_default());
        }
        all
    }

    /// A resting workspace is woken only if its latest session may be on the page.
    async fn latest(&self, query: &SessionQuery) -> Vec<SessionSummary> {
        const UNKNOWN: Timestamp = Timestamp(i64::MAX);
        let with_latest = |slot: Arc<Slot>| Some((slot.digest().map_or(Some(UNKNOWN), |digest| digest.latest)?, slot));
        let mut slots = Vec::from_iter(self.slots().into_iter().filter_map(with_latest));
        slots.sort_by_key(|(latest, _)| Reverse(*latest));
        let mut sessions: Vec<SessionSummary> = Vec::new();
        for (latest, slot) in slots {
            if sessions.get(query.limit - 1).is_some_and(|last| last.active_at() > latest) {
                break;
            }
            if let Some(open) = self.registry.visit(&slot).await {
                sessions.extend(open.bridge.own_page(query).await.unwrap_or_default());
                sessions = page_of(sessions, query.limit).sessions;
            }
        }
        sessions
    }
}
