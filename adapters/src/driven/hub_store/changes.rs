//! The statements that store what a host has shipped.

use acpd_ports::{
    HostId, WorkspaceId,
    hub::{CopyChange, ServedWorkspace, SessionAddress, SessionChange, SessionRow, Tenure, TrailEntry},
};

use super::sql::{Statement, sql};

/// The first one locks the host's row, so a link that has been replaced can write nothing.
pub(super) fn statements(Tenure { host, link, shipments }: &Tenure, changes: Vec<CopyChange>) -> Vec<Statement> {
    let fence = "UPDATE hosts SET seen_at = {now}, shipments = $3 + 1 WHERE id = $1 AND link = $2 AND shipments >= $3";
    let fence = sql!(fence, host.as_str(), link.as_str(), *shipments);
    let mut all = vec![fence.guarding()];
    for change in changes {
        match change {
            CopyChange::Workspaces(served) => {
                all.push(sql!("UPDATE workspaces SET is_served = 0 WHERE host = $1", host.as_str()));
                all.extend(served.into_iter().map(|workspace| serve(host, workspace)));
            }
            CopyChange::Session(change) => all.extend(update(*change)),
            CopyChange::Deleted(session) => {
                all.push(of_session("DELETE FROM sessions WHERE workspace = $1 AND id = $2", &session));
                all.extend([drop_requests(&session), drop_events(&session)]);
            }
            CopyChange::Lacking(session) => {
                let lack =
                    "UPDATE sessions SET is_on_host = 0, description_digest = '' WHERE workspace = $1 AND id = $2";
                all.extend([of_session(lack, &session), drop_requests(&session)]);
            }
            CopyChange::Trail { workspace, starts_over, entries } => {
                all.extend(starts_over.then(|| sql!("DELETE FROM audit WHERE workspace = $1", workspace.as_str())));
                all.extend(entries.into_iter().map(|entry| record(&workspace, entry)));
            }
        }
    }
    all
}

/// `sql` has the workspace as `$1`, and the session as `$2`.
pub(super) fn of_session(sql: impl Into<std::borrow::Cow<'static, str>>, session: &SessionAddress) -> Statement {
    sql!(sql, session.workspace.as_str(), session.id.as_str())
}

pub(super) fn drop_events(session: &SessionAddress) -> Statement {
    of_session("DELETE FROM events WHERE workspace = $1 AND session = $2", session)
}

/// A path can be too long for an index of PostgreSQL.
pub(super) fn path_digest(path: &str) -> String {
    blake3::hash(path.as_bytes()).to_string()
}

fn drop_requests(session: &SessionAddress) -> Statement {
    of_session("DELETE FROM requests WHERE workspace = $1 AND session = $2", session)
}

fn serve(host: &HostId, ServedWorkspace { id, own_id, cwd, entry }: ServedWorkspace) -> Statement {
    sql!(
        "INSERT INTO workspaces VALUES ($1, $2, $3, $4, $5, $6, 1) ON CONFLICT (id) DO UPDATE SET entry = excluded.entry, is_served = 1",
        id.as_str(),
        host.as_str(),
        own_id.as_str(),
        cwd.as_str(),
        path_digest(&cwd).as_str(),
        entry,
    )
}

fn update(SessionChange { session, epoch, after, events, host_head, row }: SessionChange) -> Vec<Statement> {
    let (workspace, id) = (session.workspace.as_str(), session.id.as_str());
    let mut all = row.map(|row| describe(&session, row)).unwrap_or_default();
    all.extend((after == 0).then(|| drop_events(&session)));
    let (last_event, digest) = events.as_ref().map_or((after, ""), |(batch, digest)| (batch.last_id(), digest));
    let advance = sql!(
        "UPDATE sessions SET epoch = $3, last_event = $5, host_head = $7, is_on_host = 1,
           event_digest = CASE WHEN $6 = '' THEN event_digest ELSE $6 END
         WHERE workspace = $1 AND id = $2 AND ($4 = 0 OR (epoch = $3 AND last_event = $4))",
        workspace,
        id,
        epoch.as_str(),
        after,
        last_event,
        digest,
        host_head,
    );
    all.push(advance.guarding());
    if let Some((batch, _)) = events {
        all.push(sql!(
            "INSERT INTO events VALUES ($1, $2, $3, $4, $5, $6, $7) ON CONFLICT DO NOTHING",
            workspace,
            id,
            batch.last_id(),
            batch.first_id(),
            epoch.as_str(),
            batch.bytes().len(),
            lz4_flex::compress(batch.bytes()),
        ));
    }
    all
}

fn describe(session: &SessionAddress, row: SessionRow) -> Vec<Statement> {
    let (workspace, id) = (session.workspace.as_str(), session.id.as_str());
    let upsert = sql!(
        "INSERT INTO sessions VALUES ($1, $2, '', 0, '', 0, 1, $3, $4, $5, $6, $7, $8)
         ON CONFLICT (workspace, id) DO UPDATE SET
           active_at = $3, busyness = $4, source_kind = $5, source_id = $6, description_digest = $7, description = $8",
        workspace,
        id,
        row.active_at.0,
        row.busyness.map_or(0, |busyness| busyness as i64),
        row.source.as_ref().map_or("", |source| &source.kind),
        row.source.as_ref().and_then(|source| source.id.as_deref()).unwrap_or_default(),
        row.digest.as_str(),
        row.description,
    );
    let open = |request: &acpd_ports::RequestId| {
        sql!("INSERT INTO requests VALUES ($1, $2, $3) ON CONFLICT DO NOTHING", workspace, id, request.as_str())
    };
    [upsert].into_iter().chain(row.open_requests.iter().map(open)).collect()
}

fn record(workspace: &WorkspaceId, TrailEntry { seq, is_change, is_finished, digest, json }: TrailEntry) -> Statement {
    let insert = sql!(
        "INSERT INTO audit SELECT $1, $2, $3 * (SELECT coalesce(max(change_seq), 0) + 1 FROM audit WHERE workspace = $1), $4, $5, $6
         WHERE $2 <= (SELECT coalesce(max(seq), 0) + 1 FROM audit WHERE workspace = $1)
         ON CONFLICT (workspace, seq) DO UPDATE SET is_finished = $4, entry = $6",
        workspace.as_str(),
        seq,
        is_change,
        is_finished,
        digest.as_str(),
        json,
    );
    insert.guarding()
}
