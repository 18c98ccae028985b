//! The sessions that a hub has copies of. All of this works while their hosts are offline.

use std::{collections::HashSet, sync::Arc};

use acpd_ports::{
    PromptId, SessionId, SessionQuery, SessionRecord,
    hub::{Busyness, CopyQuery, SessionAddress, SessionCopy},
};
use tokio::time::timeout;

use super::{
    HubError, Result,
    hosts::damaged,
    journal::CopyJournal,
    state::POLL_INTERVAL,
    tail::CopyTail,
    topics,
    view::{Destination, HubView},
};
use crate::{
    access::Action,
    daemon::SessionFilter,
    session::{
        Archive, Deletions, Description, ListRequest, SessionError, SessionLimits, SessionPage, SessionSummary,
        Subscriber, Subscription, TurnStatus, page_of,
    },
};

/// Of the running and waiting sessions in one list of recent ones.
const MAX_BUSY_SESSIONS: usize = 1000;

impl HubView {
    /// The most recently active first.
    pub async fn sessions(&self, mut filter: SessionFilter) -> Result<SessionPage> {
        // Copies of one state folder are equal in all but their workspace, so a cursor names that too.
        let cursor = filter.cursor.take().unwrap_or_default();
        let (position, workspace) = cursor.split_once('/').unwrap_or((&cursor, ""));
        filter.cursor = Some(position.to_owned()).filter(|position| !position.is_empty());
        let (query, size) = filter.query()?;
        let query = CopyQuery {
            after_workspace: workspace.into(),
            ..self.query(query, filter.is_waiting.then_some(Busyness::Waiting))
        };
        let mut page = page_of(self.page(query).await?, size);
        let last = page.sessions.last().and_then(|session| session.workspace_id.as_ref());
        page.next_cursor = page.next_cursor.zip(last).map(|(position, workspace)| format!("{position}/{workspace}"));
        Ok(page)
    }

    /// Of the view's workspace.
    pub async fn list(&self, request: ListRequest) -> Result<SessionPage> {
        let (query, size) = request.query()?;
        Ok(page_of(self.page(self.query(query, None)).await?, size))
    }

    /// Those that run or wait, and the `latest` of the others.
    pub async fn recent_sessions(&self, latest: usize) -> Result<Vec<SessionSummary>> {
        let mut all = self.page(self.query(SessionQuery::first(MAX_BUSY_SESSIONS), Some(Busyness::Running))).await?;
        all.extend(self.page(self.query(SessionQuery::first(latest), None)).await?);
        let mut seen = HashSet::new();
        all.retain(|session| seen.insert((session.workspace_id.clone(), session.session_id.clone())));
        Ok(page_of(all, usize::MAX).sessions)
    }

    /// Of a live session, as it was last shipped.
    pub async fn status(&self, id: &SessionId) -> Result<SessionSummary> {
        let summary = summary(self.session(id).await?)?;
        if summary.is_live { Ok(summary) } else { Err(SessionError::NotFound(id.clone()).into()) }
    }

    pub async fn archive(&self, id: &SessionId) -> Result<Archive> {
        let copy = self.session(id).await?;
        let Description { record, turns_begun, .. } = copy.description.parse().map_err(damaged)?;
        let (ports, session) = (&self.hub.0.ports, address(&copy));
        let record = SessionRecord { epoch: copy.epoch, ..record };
        Ok(Archive {
            journal: Arc::new(CopyJournal { store: ports.store.clone(), session, record: record.clone() }),
            session: copy.id,
            record,
            last_event_id: copy.last_event,
            turns_begun,
            cwd: copy.workspace.cwd,
            now: ports.clock.now(),
            snapshot_bytes: SessionLimits::default().snapshot_bytes,
            large_readers: self.hub.0.large_readers.clone(),
        })
    }

    /// Follows a live session from its last event on. Each event that it gives is in the store.
    pub async fn subscribe(&self, id: &SessionId, kind: Subscriber) -> Result<Subscription> {
        let (tail, began) = CopyTail::open(self.hub.clone(), self.session(id).await?, kind).await?;
        Ok(Subscription::of_copy(tail, began))
    }

    /// Waits until the store has this event, or its host has gone.
    pub async fn await_event(&self, id: &SessionId, event: u64) -> Result<()> {
        let mut copy = self.session(id).await?;
        let mut changes = self.hub.0.topics.watch(topics::of_session(&address(&copy)));
        changes.mark_changed();
        while copy.last_event < event {
            if let Err(HubError::HostOffline { id, name, .. }) = self.to_copy(copy, Action::Read) {
                return Err(HubError::HostOffline { id, name, maybe_delivered: true });
            }
            // It is read again either way.
            drop(timeout(POLL_INTERVAL, changes.changed()).await);
            copy = self.session(id).await?;
        }
        Ok(())
    }

    /// Waits for a turn's end across any outage. Also gives an event that is no earlier than that end.
    pub async fn end_of_turn(&self, id: &SessionId, prompt: &PromptId) -> Result<(TurnStatus, u64)> {
        loop {
            match self.ended_turn(id, prompt).await {
                Ok(Some(ended)) => return Ok(ended),
                Ok(None) | Err(HubError::Session(SessionError::Storage(_))) => tokio::time::sleep(POLL_INTERVAL).await,
                Err(error) => return Err(error),
            }
        }
    }

    /// The ids of one request to delete, each once.
    pub fn to_delete(&self, ids: Vec<SessionId>) -> Result<Vec<SessionId>> {
        self.principal.may(Action::DeleteSessions)?;
        Ok(Deletions::checked(ids)?)
    }

    /// Gives the host that must delete it. One that only the hub has is deleted here.
    pub async fn delete(&self, id: &SessionId) -> Result<Option<Destination>> {
        self.principal.may(Action::DeleteSessions)?;
        let copy = self.session(id).await?;
        if copy.is_on_host || !self.hub.store().remove_session(&address(&copy)).await? {
            return self.to_copy(copy, Action::DeleteSessions).map(Some);
        }
        self.hub.hint(&[topics::of_session(&address(&copy)), topics::LISTS.to_owned()]).await;
        Ok(None)
    }

    async fn ended_turn(&self, id: &SessionId, prompt: &PromptId) -> Result<Option<(TurnStatus, u64)>> {
        let archive = self.archive(id).await?;
        let progress = self.hub.store().progress(&address(&self.session(id).await?)).await?;
        let is_behind = progress.is_none_or(|progress| archive.last_event_id < progress.host_head);
        if is_behind || archive.record.open_prompts.iter().any(|open| open.id == *prompt) {
            return Ok(None);
        }
        let ended = archive.ended_turn(Some(prompt.clone())).await?;
        Ok(Some((ended.ok_or_else(|| SessionError::PromptNotFound(prompt.clone()))?, archive.last_event_id)))
    }

    fn query(&self, page: SessionQuery, only: Option<Busyness>) -> CopyQuery {
        CopyQuery { page, after_workspace: "".into(), workspaces: self.reach(), host: self.host.clone(), only }
    }

    async fn page(&self, query: CopyQuery) -> Result<Vec<SessionSummary>> {
        let copies = self.hub.store().session_page(&query).await?;
        copies.into_iter().map(|copy| Ok(summary(copy)?.for_list())).collect()
    }
}

/// Where a session lies is the hub's knowledge, whatever its host says.
fn summary(SessionCopy { workspace, description, is_on_host, .. }: SessionCopy) -> Result<SessionSummary> {
    #[derive(serde::Deserialize)]
    struct Described {
        summary: SessionSummary,
    }
    let Described { summary } = description.parse().map_err(damaged)?;
    Ok(SessionSummary {
        online: Some(is_on_host && workspace.is_served && workspace.host.route.is_some()),
        workspace_id: Some(workspace.id),
        workspace_cwd: workspace.cwd,
        host: Some(workspace.host.name),
        host_id: Some(workspace.host.id),
        ..summary
    })
}

fn address(copy: &SessionCopy) -> SessionAddress {
    SessionAddress { workspace: copy.workspace.id.clone(), id: copy.id.clone() }
}
