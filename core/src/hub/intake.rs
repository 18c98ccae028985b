//! A shipment is input like any other. What passes here can be stored, listed and streamed without harm to others.

use acpd_ports::{
    ClientId, EventBatch, HostId, RawJson, SessionId, SessionSource, WorkspaceId,
    hub::{Busyness, CopyChange, ServedWorkspace, SessionAddress, SessionChange, SessionRow, TrailEntry},
    nests_too_deep,
};
use serde::de::IgnoredAny;

use super::{HubError, Result, state::workspace_id};
use crate::{
    daemon::WorkspaceEntry,
    digest::short_digest,
    session::{Description, parse_source},
    shipping::{Parcel, SessionParcel, Shipment, TrailItem, event_digest},
};

// Each is a daemon's own limit, with room to spare.
const MAX_WORKSPACES: usize = 256;
const MAX_PARCELS: usize = 1000;
const MAX_ENTRIES: usize = 1000;
const MAX_OPEN_REQUESTS: usize = 256;
const MAX_ENTRY_BYTES: usize = 16 << 10;
const MAX_DESCRIPTION_BYTES: usize = 5 << 20;
const MAX_EVENT_BYTES: usize = 17 << 20;
/// The stores count in signed 64 bits.
const MAX_NUMBER: u64 = 1 << 53;

/// About what checking it has to read.
pub(super) fn size_of(shipment: &Shipment) -> usize {
    let size = |(_, parcel): &(_, Parcel)| if let Parcel::Session(session) = parcel { session.lines.len() } else { 0 };
    shipment.parcels.iter().map(size).sum()
}

pub(super) fn check(host: &HostId, shipment: Shipment) -> Result<Vec<CopyChange>> {
    require(shipment.parcels.len() <= MAX_PARCELS, "too many parcels")?;
    let mut changes = Vec::new();
    if let Some(entries) = shipment.workspaces {
        require(entries.len() <= MAX_WORKSPACES, "too many workspaces")?;
        let served = entries.into_iter().map(|entry| workspace(host, entry));
        changes.push(CopyChange::Workspaces(served.collect::<Result<_>>()?));
    }
    for (own_id, parcel) in shipment.parcels {
        let workspace = workspace_id(host, &own_id);
        changes.push(match parcel {
            Parcel::Session(parcel) => CopyChange::Session(Box::new(session(workspace, parcel)?)),
            Parcel::Deleted(id) => CopyChange::Deleted(address(workspace, id)?),
            Parcel::Lacking(id) => CopyChange::Lacking(address(workspace, id)?),
            Parcel::Trail { starts_over, items } => {
                require(items.len() <= MAX_ENTRIES, "too many entries of an audit trail")?;
                let entries = items.into_iter().map(trail_entry).collect::<Result<_>>()?;
                CopyChange::Trail { workspace, starts_over, entries }
            }
        });
    }
    Ok(changes)
}

fn workspace(host: &HostId, entry: WorkspaceEntry) -> Result<ServedWorkspace> {
    let json = RawJson::of(&entry);
    let is_sound = is_id(entry.id.as_str()) && entry.cwd.starts_with('/') && json.as_str().len() <= MAX_ENTRY_BYTES;
    require(is_sound, "a workspace")?;
    Ok(ServedWorkspace { id: workspace_id(host, &entry.id), own_id: entry.id, cwd: entry.cwd, entry: json })
}

fn address(workspace: WorkspaceId, id: SessionId) -> Result<SessionAddress> {
    require(is_id(id.as_str()), "the id of a session")?;
    Ok(SessionAddress { workspace, id })
}

fn session(workspace: WorkspaceId, parcel: SessionParcel) -> Result<SessionChange> {
    let SessionParcel { id, epoch, after, lines, head, description } = parcel;
    require(is_id(epoch.as_str()) && after <= head && head <= MAX_NUMBER, "the position of a session")?;
    let row = description.map(|json| row(&id, json)).transpose()?;
    Ok(SessionChange {
        session: address(workspace, id)?,
        epoch,
        after,
        events: events(after, lines)?,
        host_head: head,
        row,
    })
}

fn row(id: &SessionId, json: RawJson) -> Result<SessionRow> {
    let flaw = || HubError::Malformed(format!("the description of the session {id}"));
    let is_bounded = json.as_str().len() <= MAX_DESCRIPTION_BYTES && !nests_too_deep(json.as_str().as_bytes());
    let Description { summary, .. } = json.parse().ok().filter(|_| is_bounded).ok_or_else(flaw)?;
    let open_requests = Vec::from_iter(summary.pending_interactions.iter().map(|request| request.request_id.clone()));
    let are_requests_sound =
        open_requests.len() <= MAX_OPEN_REQUESTS && open_requests.iter().all(|id| is_id(id.as_str()));
    if summary.session_id != *id || !are_requests_sound {
        return Err(flaw());
    }
    let busyness = match &summary {
        summary if !summary.is_live => None,
        summary if summary.pending_interaction_count > 0 => Some(Busyness::Waiting),
        summary if summary.has_active_prompt => Some(Busyness::Running),
        _ => Some(Busyness::Live),
    };
    let active_at = summary.active_at();
    let source: Option<SessionSource> = parse_source(summary.source_type, summary.source_id).map_err(|_| flaw())?;
    let digest = short_digest(json.as_str().as_bytes());
    Ok(SessionRow { description: json, digest, active_at, busyness, source, open_requests })
}

/// With the digest of the last one.
fn events(after: u64, lines: String) -> Result<Option<(EventBatch, String)>> {
    let (mut last, mut start) = (None, Vec::new());
    for (line, id) in lines.split_inclusive('\n').zip(after + 1..) {
        start.clear();
        EventBatch::begin_line(&mut start, id);
        let json = line.strip_suffix('\n').filter(|json| is_event(json, &start));
        last = Some((id, json.ok_or_else(|| HubError::Malformed(format!("its event {id}")))?));
    }
    let Some((last_id, digest)) = last.map(|(id, json)| (id, event_digest(json.as_bytes()))) else { return Ok(None) };
    Ok(Some((EventBatch::new(after + 1, last_id, lines), digest)))
}

/// A stream puts the line and its kind into frames as they are, so neither may hold the end of one.
fn is_event(json: &str, start: &[u8]) -> bool {
    let kind = json.as_bytes().strip_prefix(start).and_then(|rest| rest.strip_prefix(br#""type":""#));
    let after_kind = kind.and_then(|kind| kind.iter().find(|byte| !matches!(byte, b'a'..=b'z' | b'_')));
    after_kind == Some(&b'"')
        && json.len() <= MAX_EVENT_BYTES
        && !json.contains('\r')
        && serde_json::from_str::<IgnoredAny>(json).is_ok()
}

fn trail_entry((seq, item): (u64, TrailItem)) -> Result<TrailEntry> {
    require((1..=MAX_NUMBER).contains(&seq), "the number of an audit entry")?;
    let (is_change, is_finished) = (item.record.permission.is_none(), item.is_finished());
    Ok(TrailEntry { seq, is_change, is_finished, digest: item.digest(), json: RawJson::of(&item) })
}

/// Every id that a daemon hands out has the form of a client's.
fn is_id(text: &str) -> bool {
    ClientId::parse(text).is_some()
}

fn require(is_sound: bool, what: &str) -> Result<()> {
    if is_sound { Ok(()) } else { Err(HubError::Malformed(what.to_owned())) }
}

#[cfg(test)]
mod tests {
    use super::*;

    const FIRST: &str = r#"{"id":8,"v":1,"type":"session_update","data":"half \ud83d, \u0000"}"#;

    #[test]
    fn events_are_taken_as_they_are() {
        let lines = format!("{FIRST}\n{}\n", FIRST.replace(":8,", ":9,"));
        let (batch, _) = events(7, lines.clone()).unwrap().unwrap();
        assert_eq!((batch.first_id(), batch.last_id(), &batch.bytes()[..]), (8, 9, lines.as_bytes()));
    }

    #[test]
    fn a_line_that_would_break_a_stream_is_refused() {
        for line in [
            FIRST.replace(":8,", ":9,") + "\n",
            FIRST.replace("session_update", "a b") + "\n",
            FIRST.replace(r#""data""#, "\r\"data\"") + "\n",
            FIRST.replace('}', "\n"),
            FIRST.to_owned(),
        ] {
            assert_eq!(events(7, line).unwrap_err(), HubError::Malformed("its event 8".to_owned()));
        }
    }
}
