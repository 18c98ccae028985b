//! What the hub lacks of a workspace's audit trail.

use acpd_ports::{AuditLog, AuditView, RawJson, StorageError, hub::HeldTrail};

use super::{
    messages::{Parcel, TrailItem},
    session::Packed,
};

const ENTRIES_AT_ONCE: usize = 200;
/// A crash leaves an entry unfinished for good, so only the latest are looked at again.
const MAX_UNFINISHED: usize = 32;

/// Packs entries up to about `room` bytes, and brings `held` up to date.
pub(super) async fn pack(trail: &dyn AuditLog, held: &mut HeldTrail, room: usize) -> Result<Packed, StorageError> {
    let mut next = held.clone();
    let starts_over = next.last_seq > 0
        && read(trail, next.last_seq - 1, 1).await?.first().is_none_or(|(_, item)| item.digest() != next.last_digest);
    if starts_over {
        next = HeldTrail::default();
    }
    let mut items = Vec::new();
    for seq in std::mem::take(&mut next.unfinished) {
        match read(trail, seq.saturating_sub(1), 1).await?.pop() {
            Some((seq, item)) if item.is_finished() => items.push((seq, item)),
            _ => next.unfinished.push(seq),
        }
    }
    let (news, mut bytes) = (read(trail, next.last_seq, ENTRIES_AT_ONCE).await?, 0);
    let mut has_more = news.len() == ENTRIES_AT_ONCE;
    for (seq, item) in news {
        if bytes >= room {
            has_more = true;
            break;
        }
        bytes += RawJson::of(&item).as_str().len();
        (next.last_seq, next.last_digest) = (seq, item.digest());
        if !item.is_finished() {
            next.unfinished.push(seq);
        }
        items.push((seq, item));
    }
    next.unfinished.drain(..next.unfinished.len().saturating_sub(MAX_UNFINISHED));
    *held = next;
    let parcel = (starts_over || !items.is_empty()).then_some(Parcel::Trail { starts_over, items });
    Ok(Packed { parcel, bytes, has_more })
}

async fn read(trail: &dyn AuditLog, after: u64, limit: usize) -> Result<Vec<(u64, TrailItem)>, StorageError> {
    let entries = trail.read_detailed(AuditView::ChangesAndPermissions, after, limit).await?;
    Ok(entries.into_iter().map(|(entry, details)| (entry.seq, TrailItem { record: entry.record, details })).collect())
}
