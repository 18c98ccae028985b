//! What the hub lacks of one session.

use acpd_ports::{EventBatch, RawJson, SessionId, StorageError, hub::HeldSession, nests_too_deep};

use super::messages::{Parcel, SessionParcel, event_digest};
use crate::{
    digest::short_digest,
    session::{AcpSessionBridge, Description, SessionError},
};

/// A larger one is shipped with its texts cut, and without the diffs of its open requests. Their events have it all.
const MAX_DESCRIPTION_BYTES: usize = 4 << 20;
const MAX_TEXT_BYTES: usize = 1000;

/// What the hub has, or will have once the shipment under way is stored.
pub(super) struct Shipped {
    pub held: HeldSession,
    /// Its events are known to be those of the host.
    pub is_verified: bool,
}

#[derive(Default)]
pub(super) struct Packed {
    pub parcel: Option<Parcel>,
    pub bytes: usize,
    pub has_more: bool,
}

/// Packs events up to about `room` bytes, and brings `shipped` up to date.
pub(super) async fn pack(
    bridge: &AcpSessionBridge,
    id: &SessionId,
    shipped: &mut Option<Shipped>,
    room: usize,
) -> Result<Packed, SessionError> {
    let described = bridge.describe(id).await?;
    let is_unlisted = described.as_ref().is_some_and(|(description, _)| !description.record.is_listed());
    let Some((description, head)) = described.filter(|_| !is_unlisted) else {
        if shipped.is_none() {
            return Ok(Packed::default());
        }
        let is_deleted = is_unlisted || bridge.journal().was_deleted(id).await?;
        *shipped = None;
        let parcel = if is_deleted { Parcel::Deleted(id.clone()) } else { Parcel::Lacking(id.clone()) };
        return Ok(Packed { parcel: Some(parcel), ..Packed::default() });
    };
    let epoch = description.record.epoch.clone();
    if let Some(unverified) = shipped.as_mut().filter(|shipped| !shipped.is_verified) {
        // Another epoch is renewed too, since a backup that is restored twice brings back one that clients have seen.
        let is_same = unverified.held.epoch == epoch && has_same_event(bridge, id, &unverified.held, head).await?;
        if !is_same {
            bridge.renumber(id).await?;
        }
        unverified.is_verified = true;
        if !is_same {
            return Box::pin(pack(bridge, id, shipped, room)).await;
        }
    }
    let known = shipped.as_ref().filter(|shipped| shipped.held.epoch == epoch);
    let after = known.as_ref().map_or(0, |shipped| shipped.held.last_event);
    let description = bounded(description);
    let description_digest = short_digest(description.as_str().as_bytes());
    let is_described = known.is_some_and(|shipped| shipped.held.description_digest == description_digest);
    if is_described && after == head {
        return Ok(Packed::default());
    }
    let (lines, last_event) = read(bridge, id, after, head, room).await?;
    let held = HeldSession { epoch: epoch.clone(), last_event, event_digest: String::new(), description_digest };
    *shipped = Some(Shipped { held, is_verified: true });
    let description = (!is_described).then_some(description);
    let bytes = lines.len() + description.as_ref().map_or(0, |json| json.as_str().len());
    let has_more = after < last_event && last_event < head;
    let parcel = SessionParcel { id: id.clone(), epoch, after, lines, head, description };
    Ok(Packed { parcel: Some(Parcel::Session(parcel)), bytes, has_more })
}

/// Equal ids prove nothing, as a restored host may have written past the hub's position.
async fn has_same_event(
    bridge: &AcpSessionBridge,
    id: &SessionId,
    held: &HeldSession,
    head: u64,
) -> Result<bool, StorageError> {
    if held.last_event == 0 || held.last_event > head {
        return Ok(held.last_event == 0);
    }
    let batch = bridge.journal().read_after(id, held.last_event - 1).await?;
    let line = batch.as_ref().and_then(|batch| batch.events().next());
    Ok(line.is_some_and(|line| event_digest(line.json) == held.event_digest))
}

/// Gives the lines and the last id. They end before an event that cannot be read.
async fn read(
    bridge: &AcpSessionBridge,
    id: &SessionId,
    after: u64,
    head: u64,
    room: usize,
) -> Result<(String, u64), StorageError> {
    let (mut lines, mut last) = (String::new(), after);
    while last < head && lines.len() < room {
        let follows = |batch: &EventBatch| batch.first_id() == last + 1;
        let batch = match bridge.journal().read_after(id, last).await {
            Err(error @ StorageError::Damaged(_)) => {
                tracing::warn!(session = %id, "the hub lacks the events after {last}: {error}");
                None
            }
            batch => batch?.filter(follows),
        };
        let Some(batch) = batch else { break };
        for event in batch.events().take_while(|event| event.id <= head) {
            if lines.len() >= room {
                break;
            }
            lines.extend([&String::from_utf8_lossy(event.json), "\n"]);
            last = event.id;
        }
    }
    Ok((lines, last))
}

fn bounded(mut description: Description) -> RawJson {
    let whole = RawJson::of(&description);
    if whole.as_str().len() <= MAX_DESCRIPTION_BYTES && !nests_too_deep(whole.as_str().as_bytes()) {
        return whole;
    }
    let Description { summary, record, .. } = &mut description;
    let errors = summary.turn_error.iter_mut().chain(&mut record.turn_error).map(|error| &mut error.message);
    let titles = summary.pending_interactions.iter_mut().filter_map(|request| request.title.as_mut());
    for text in errors.chain(titles) {
        text.truncate(text.floor_char_boundary(MAX_TEXT_BYTES));
    }
    record.open_requests.clear();
    for request in &mut description.summary.pending_interactions {
        // With no options it cannot be approved from a list, where its content would not show.
        (request.action, request.questions, request.options) = (None, None, Vec::new());
    }
    RawJson::of(&description)
}
