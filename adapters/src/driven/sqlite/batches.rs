//! A row of `events` is one batch, compressed.

use acpd_ports::EventBatch;
use rusqlite::{Connection, OptionalExtension, params};

use super::database::damage;

/// A batch's position is its session's key above these bits and its last id in them, so the table needs no index.
const ID_BITS: u32 = 40;
const MAX_ID: i64 = (1 << ID_BITS) - 1;
/// LZ4 cannot compress more than this, so a larger size is damage.
const MAX_RATIO: usize = 256;

/// The number of a session's row.
#[derive(Clone, Copy)]
pub(super) struct Key(pub i64);

pub(super) struct Packed {
    first_id: u64,
    last_id: u64,
    pub bytes: Vec<u8>,
    checksum: u32,
}

pub(super) enum Found {
    Batch(EventBatch),
    TooLarge,
    Nothing,
}

impl Packed {
    pub(super) fn of(batch: &EventBatch) -> Self {
        let bytes = lz4_flex::compress_prepend_size(batch.bytes());
        Self { first_id: batch.first_id(), last_id: batch.last_id(), checksum: crc32fast::hash(&bytes), bytes }
    }
}

impl Key {
    pub(super) fn position(self, event: u64) -> i64 {
        self.0 << ID_BITS | event.min(MAX_ID as u64) as i64
    }

    /// The first and the last position that this session's batches can have.
    pub(super) fn span(self) -> [i64; 2] {
        [self.position(0), self.position(u64::MAX)]
    }

    pub(super) fn append(self, db: &Connection, batch: &Packed) -> rusqlite::Result<()> {
        let sql = "INSERT INTO events (position, first_id, lines, checksum) VALUES (?1, ?2, ?3, ?4)";
        let row = params![self.position(batch.last_id), batch.first_id as i64, batch.bytes, batch.checksum];
        db.prepare_cached(sql)?.execute(row).map(drop)
    }

    pub(super) fn last_event_id(self, db: &Connection) -> rusqlite::Result<u64> {
        let mut select = db.prepare_cached("SELECT max(position) FROM events WHERE position BETWEEN ?1 AND ?2")?;
        let last: Option<i64> = select.query_row(self.span(), |row| row.get(0))?;
        Ok((last.unwrap_or(0) & MAX_ID) as u64)
    }

    /// The batch that holds `event`, unless it has more than `max_bytes`, packed or not.
    pub(super) fn read(self, db: &Connection, event: u64, max_bytes: usize) -> rusqlite::Result<Found> {
        let sql = "SELECT position, first_id, iif(length(lines) <= ?3, lines), iif(length(lines) <= ?3, checksum)
                   FROM events WHERE position BETWEEN ?1 AND ?2 ORDER BY position LIMIT 1";
        let bounds = [self.position(event), self.position(u64::MAX), max_bytes.try_into().unwrap_or(i64::MAX)];
        let unpack = |row: &rusqlite::Row<'_>| {
            let (first_id, last_id) = (row.get::<_, i64>(1)? as u64, (row.get::<_, i64>(0)? & MAX_ID) as u64);
            let Some(packed) = row.get_ref(2)?.as_blob_or_null()? else { return Ok(Found::TooLarge) };
            let size = lz4_flex::block::uncompressed_size(packed).map_or(0, |(size, _)| size);
            if size > max_bytes {
                return Ok(Found::TooLarge);
            }
            let unreadable = || damage(format!("event {event} cannot be read"));
            if first_id > event || size > packed.len() * MAX_RATIO {
                return Err(unreadable());
            }
            let lines = lz4_flex::decompress_size_prepended(packed).map_err(|_| unreadable())?;
            let is_sound = match row.get::<_, Option<u32>>(3)? {
                Some(checksum) => checksum == crc32fast::hash(packed),
                None => looks_whole(&lines, last_id + 1 - first_id),
            };
            if is_sound { Ok(Found::Batch(EventBatch::new(first_id, last_id, lines))) } else { Err(unreadable()) }
        };
        Ok(db.prepare_cached(sql)?.query_row(bounds, unpack).optional()?.unwrap_or(Found::Nothing))
    }
}

/// For a batch of format 1, which has no checksum.
fn looks_whole(lines: &[u8], count: u64) -> bool {
    memchr::memchr_iter(b'\n', lines).count() as u64 == count && !lines.contains(&0) && str::from_utf8(lines).is_ok()
}
