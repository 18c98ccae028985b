//! The copies of workspaces, sessions and audit trails.

use acpd_ports::{
    AuditView, Epoch, EventBatch, RawJson, RequestId, SessionId, SessionSource, WorkspaceId,
    hub::{
        Busyness, CopyChange, CopyQuery, CopyStore, HeldSession, HeldTrail, Holdings, Progress, Reading,
        SessionAddress, SessionCopy, Tenure, WorkspaceCopy,
    },
};
use async_trait::async_trait;

use super::{
    changes::{self, drop_events, of_session, path_digest},
    hosts::{HISTORY_TABLES, HOST_COLUMNS, ROUTE_COLUMNS, host_of, route_of},
    sql::{Result, Row, Statement, misfit, sql},
    store::SqlHubStore,
};

const WORKSPACE_COLUMNS: &str = "w.id, w.own_id, w.cwd, w.entry, w.is_served";
const SESSIONS: &str = "sessions s JOIN workspaces w ON w.id = s.workspace JOIN hosts h ON h.id = w.host";
const IS_REACHABLE: &str = "s.is_on_host = 1 AND w.is_served = 1 AND h.online_until > {now}";
/// One reading of events ends with the batch that reaches this size.
const READING_BYTES: i64 = 256 << 10;
const MAX_UNFINISHED_ENTRIES: i64 = 32;

#[async_trait]
impl CopyStore for SqlHubStore {
    async fn apply(&self, tenure: &Tenure, changes: Vec<CopyChange>) -> Result<bool> {
        self.database.transact(changes::statements(tenure, changes)).await
    }

    async fn holdings(&self, workspace: &WorkspaceId) -> Result<Holdings> {
        let (workspace, mut holdings) = (workspace.as_str(), Holdings::default());
        let sessions =
            "SELECT id, epoch, last_event, event_digest, description_digest FROM sessions WHERE workspace = $1";
        for mut row in self.database.query(sql!(sessions, workspace)).await? {
            let (id, epoch, last_event) = (row.text()?, row.text()?, row.number()?);
            let held = HeldSession { epoch, last_event, event_digest: row.text()?, description_digest: row.text()? };
            holdings.sessions.push((id, held));
        }
        let last = sql!("SELECT seq, digest FROM audit WHERE workspace = $1 ORDER BY seq DESC LIMIT 1", workspace);
        if let Some(mut row) = self.database.query(last).await?.pop() {
            let unfinished =
                "SELECT seq FROM audit WHERE workspace = $1 AND is_finished = 0 ORDER BY seq DESC LIMIT $2";
            let mut rows = self.database.query(sql!(unfinished, workspace, MAX_UNFINISHED_ENTRIES)).await?;
            let unfinished = rows.iter_mut().rev().map(Row::number).collect::<Result<_>>()?;
            holdings.trail = HeldTrail { last_seq: row.number()?, last_digest: row.text()?, unfinished };
        }
        Ok(holdings)
    }

    async fn workspaces(&self, selector: Option<&str>) -> Result<Vec<WorkspaceCopy>> {
        let select = |filter| {
            format!(
                "SELECT {WORKSPACE_COLUMNS}, {HOST_COLUMNS} FROM workspaces w JOIN hosts h ON h.id = w.host {filter}
                 ORDER BY h.name, h.id, w.cwd"
            )
        };
        let statement = match selector {
            Some(path) if path.starts_with('/') => sql!(select("WHERE w.cwd_digest = $1"), path_digest(path).as_str()),
            Some(id) => sql!(select("WHERE w.id = $1"), id),
            None => sql!(select("")),
        };
        self.database.query(statement).await?.iter_mut().map(workspace_of).collect()
    }

    async fn remove_workspace(&self, workspace: &WorkspaceId) -> Result<bool> {
        let id = workspace.as_str();
        let mut statements = vec![sql!("DELETE FROM workspaces WHERE id = $1 AND is_served = 0", id).guarding()];
        statements.extend(HISTORY_TABLES.map(|table| sql!(format!("DELETE FROM {table} WHERE workspace = $1"), id)));
        self.database.transact(statements).await
    }

    async fn sessions_named(&self, session: &SessionId) -> Result<Vec<SessionCopy>> {
        self.sessions(sql!("WHERE s.id = $1", session.as_str())).await
    }

    async fn sessions_asking(&self, request: &RequestId) -> Result<Vec<SessionCopy>> {
        let asking = "JOIN requests r ON r.workspace = s.workspace AND r.session = s.id WHERE r.id = $1";
        self.sessions(sql!(asking, request.as_str())).await
    }

    async fn session_page(&self, query: &CopyQuery) -> Result<Vec<SessionCopy>> {
        if query.workspaces.as_ref().is_some_and(Vec::is_empty) {
            return Ok(Vec::new());
        }
        self.sessions(page(query)).await
    }

    async fn loads(&self) -> Result<Vec<(WorkspaceId, usize, usize)>> {
        let count = format!(
            "SELECT s.workspace, count(*), count(*) FILTER (WHERE s.busyness = 3) FROM {SESSIONS}
             WHERE s.busyness > 0 AND {IS_REACHABLE} GROUP BY s.workspace"
        );
        let load = |row: &mut Row| Ok((row.text()?, row.number()?, row.number()?));
        self.database.query(sql!(count)).await?.iter_mut().map(load).collect()
    }

    async fn progress(&self, session: &SessionAddress) -> Result<Option<Progress>> {
        let select = format!(
            "SELECT s.epoch, s.last_event, s.host_head, s.busyness, s.is_on_host * w.is_served, {ROUTE_COLUMNS}
             FROM {SESSIONS} WHERE s.workspace = $1 AND s.id = $2"
        );
        let Some(mut row) = self.database.query(of_session(select, session)).await?.pop() else { return Ok(None) };
        let (epoch, last_event, host_head, is_live) = (row.text()?, row.number()?, row.number()?, row.flag()?);
        let is_there = row.flag()?;
        Ok(Some(Progress { epoch, last_event, host_head, is_live, route: route_of(&mut row)?.filter(|_| is_there) }))
    }

    async fn events(
        &self,
        session: &SessionAddress,
        epoch: &Epoch,
        event: u64,
        reading: Reading,
    ) -> Result<Option<EventBatch>> {
        const OWN: &str = "workspace = $1 AND session = $2";
        let (start, order) = match reading {
            Reading::Forward => ("last_id >= $4".to_owned(), "ASC"),
            Reading::Backward => {
                (format!("last_id <= (SELECT min(last_id) FROM events WHERE {OWN} AND last_id >= $4)"), "DESC")
            }
        };
        // The sizes choose the rows, so that no lines are read beyond the limit.
        let select = format!(
            "SELECT first_id, last_id, size, lines FROM events WHERE {OWN} AND epoch = $3 AND last_id IN (
               SELECT last_id FROM (
                 SELECT last_id, sum(size) OVER (ORDER BY last_id {order}) - size AS before_it FROM (
                   SELECT last_id, size FROM events WHERE {OWN} AND {start} ORDER BY last_id {order} LIMIT 256
                 ) AS near
               ) AS sized WHERE before_it < {READING_BYTES}
             ) ORDER BY last_id"
        );
        let statement = sql!(select, session.workspace.as_str(), session.id.as_str(), epoch.as_str(), event);
        joined(self.database.query(statement).await?)
    }

    async fn remove_session(&self, session: &SessionAddress) -> Result<bool> {
        let remove = of_session("DELETE FROM sessions WHERE workspace = $1 AND id = $2 AND is_on_host = 0", session);
        self.database.transact(vec![remove.guarding(), drop_events(session)]).await
    }

    async fn audit(
        &self,
        workspace: &WorkspaceId,
        view: AuditView,
        after: u64,
        limit: usize,
    ) -> Result<Vec<(u64, RawJson)>> {
        let number = match view {
            AuditView::Changes => "change_seq",
            AuditView::ChangesAndPermissions => "seq",
        };
        let select = format!(
            "SELECT {number}, entry FROM audit WHERE workspace = $1 AND {number} > $2 ORDER BY {number} LIMIT $3"
        );
        let mut rows = self.database.query(sql!(select, workspace.as_str(), after, limit)).await?;
        rows.iter_mut().map(|row| Ok((row.number()?, row.json()?))).collect()
    }
}

impl SqlHubStore {
    /// `rest` is the statement after its tables.
    async fn sessions(&self, rest: Statement) -> Result<Vec<SessionCopy>> {
        let columns = "s.id, s.description, s.epoch, s.last_event, s.is_on_host";
        let sql = format!("SELECT {WORKSPACE_COLUMNS}, {HOST_COLUMNS}, {columns} FROM {SESSIONS} {}", rest.sql);
        let session_of = |row: &mut Row| {
            Ok(SessionCopy {
                workspace: workspace_of(row)?,
                id: row.text()?,
                description: row.json()?,
                epoch: row.text()?,
                last_event: row.number()?,
                is_on_host: row.flag()?,
            })
        };
        self.database.query(Statement { sql: sql.into(), ..rest }).await?.iter_mut().map(session_of).collect()
    }
}

fn page(CopyQuery { page, after_workspace, workspaces, host, only }: &CopyQuery) -> Statement {
    let (mut statement, mut filters) = (sql!(""), vec!["TRUE".to_owned()]);
    if let Some((time, id)) = &page.after {
        let (time, id) = (statement.bind(time.0), statement.bind(id.as_str()));
        let workspace = statement.bind(after_workspace.as_str());
        let is_later_namesake = format!("s.id = {id} AND {workspace} <> '' AND s.workspace > {workspace}");
        filters
            .push(format!("s.active_at <= {time} AND (s.active_at < {time} OR s.id > {id} OR ({is_later_namesake}))"));
    }
    if let Some(SessionSource { kind, id, .. }) = &page.source {
        let takes_untagged = kind == SessionSource::DEFAULT_KIND && id.is_none();
        filters.push(format!(
            "s.source_kind IN ({}{})",
            statement.bind(kind.as_str()),
            if takes_untagged { ", ''" } else { "" }
        ));
        filters.extend(id.as_deref().map(|id| format!("s.source_id = {}", statement.bind(id))));
    }
    if let Some(ids) = workspaces {
        let ids = Vec::from_iter(ids.iter().map(|id| statement.bind(id.as_str())));
        filters.push(format!("s.workspace IN ({})", ids.join(", ")));
    }
    filters.extend(host.as_ref().map(|host| format!("h.id = {}", statement.bind(host.as_str()))));
    filters.extend(only.map(|least| format!("s.busyness >= {} AND {IS_REACHABLE}", least as i64)));
    // SQLite uses the index of those at work only for a query that repeats its condition.
    filters.extend((*only == Some(Busyness::Waiting)).then(|| "s.busyness >= 2".to_owned()));
    let limit = statement.bind(page.limit);
    statement.sql =
        format!("WHERE {} ORDER BY s.active_at DESC, s.id, s.workspace LIMIT {limit}", filters.join(" AND ")).into();
    statement
}

fn workspace_of(row: &mut Row) -> Result<WorkspaceCopy> {
    let (id, own_id, cwd, entry, is_served) = (row.text()?, row.text()?, row.text()?, row.json()?, row.flag()?);
    Ok(WorkspaceCopy { id, own_id, cwd, entry, is_served, host: host_of(row)? })
}

/// Consecutive batches as one.
fn joined(rows: Vec<Row>) -> Result<Option<EventBatch>> {
    let (mut span, mut lines) = (None::<(u64, u64)>, Vec::new());
    for mut row in rows {
        let (first_id, last_id, size) = (row.number()?, row.number()?, row.number()?);
        if span.is_some_and(|(_, last)| last + 1 != first_id) {
            return Err(misfit());
        }
        lines.extend(lz4_flex::decompress(&row.bytes()?, size).map_err(|_| misfit())?);
        span = Some((span.map_or(first_id, |(first, _)| first), last_id));
    }
    Ok(span.map(|(first_id, last_id)| EventBatch::new(first_id, last_id, lines)))
}
