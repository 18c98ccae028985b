//! Finding a phrase. FTS5 names the pieces that have its trigrams, and their text tells whether they have the phrase.

use std::collections::{BTreeSet, HashMap};

use acpd_ports::{Phrase, SessionId};
use rusqlite::{Connection, Row};

use crate::driven::sqlite::damage;

/// The low bits of a position, which count within a session.
pub(super) const COUNT_BITS: u32 = 32;
const ASKED_TRIGRAMS: usize = 8;
const SAMPLED_PIECES: i64 = 32;

/// The first and the last position that a session's rows can have.
pub(super) fn positions_of(key: i64) -> [i64; 2] {
    [key << COUNT_BITS, ((key + 1) << COUNT_BITS) - 1]
}

pub(super) fn sessions_with(
    db: &mut Connection,
    phrase: &Phrase,
    limit: usize,
) -> rusqlite::Result<Vec<(SessionId, String)>> {
    let db = db.transaction()?;
    let mut candidates = trigram_query(&db, phrase)?.map(|query| candidates(&db, &query)).transpose()?;
    let mut select = db.prepare_cached("SELECT key, id FROM sessions ORDER BY active_at DESC, id")?;
    let (mut sessions, mut found) = (select.query([])?, Vec::new());
    while found.len() < limit && candidates.as_ref().is_none_or(|left| !left.is_empty()) {
        let Some(session) = sessions.next()? else { break };
        let key = session.get(0)?;
        let stretches = match &mut candidates {
            Some(left) => left.remove(&key).unwrap_or_default().into_iter().map(|piece| [piece, piece]).collect(),
            None => vec![positions_of(key)],
        };
        if let Some(snippet) = first_snippet(&db, &stretches, phrase)? {
            found.push((session.get::<_, String>(1)?.into(), snippet));
        }
    }
    Ok(found)
}

/// `None` if the phrase is too short to have a trigram. In quotes, no character is syntax.
///
/// A common trigram has a long list of pieces and rules out few, so only those that are rarest in a sample are asked for.
fn trigram_query(db: &Connection, phrase: &Phrase) -> rusqlite::Result<Option<String>> {
    let chars = Vec::from_iter(phrase.folded().chars());
    let mut trigrams = Vec::from_iter(BTreeSet::from_iter(chars.windows(3).map(String::from_iter)));
    if trigrams.len() > ASKED_TRIGRAMS {
        let mut select = db.prepare_cached("SELECT text FROM pieces ORDER BY position DESC LIMIT ?1")?;
        let sample = Phrase::fold(&select.query_map([SAMPLED_PIECES], text_in)?.collect::<Result<String, _>>()?);
        trigrams.sort_by_cached_key(|trigram| memchr::memmem::find_iter(sample.as_bytes(), trigram).count());
        trigrams.truncate(ASKED_TRIGRAMS);
    }
    let quoted = Vec::from_iter(trigrams.iter().map(|trigram| format!("\"{}\"", trigram.replace('"', "\"\""))));
    Ok((!quoted.is_empty()).then(|| quoted.join(" AND ")))
}

/// The positions of the pieces, in order, by their session's key.
fn candidates(db: &Connection, query: &str) -> rusqlite::Result<HashMap<i64, Vec<i64>>> {
    let mut select = db.prepare_cached("SELECT rowid FROM trigrams WHERE trigrams MATCH ?1 ORDER BY rowid")?;
    let mut candidates = HashMap::<_, Vec<_>>::new();
    for position in select.query_map([query], |row| row.get::<_, i64>(0))? {
        let position = position?;
        candidates.entry(position >> COUNT_BITS).or_default().push(position);
    }
    Ok(candidates)
}

fn first_snippet(db: &Connection, stretches: &[[i64; 2]], phrase: &Phrase) -> rusqlite::Result<Option<String>> {
    for stretch in stretches {
        let mut select = db.prepare_cached("SELECT text FROM pieces WHERE position BETWEEN ?1 AND ?2")?;
        for text in select.query_map(*stretch, text_in)? {
            if let Some(snippet) = phrase.snippet_in(&text?) {
                return Ok(Some(snippet));
            }
        }
    }
    Ok(None)
}

fn text_in(row: &Row<'_>) -> rusqlite::Result<String> {
    /// No piece comes near it, so a larger size is damage.
    const MAX_BYTES: usize = 1 << 20;
    let packed = row.get_ref(0)?.as_blob()?;
    let sized = lz4_flex::block::uncompressed_size(packed).ok().filter(|(size, _)| *size <= MAX_BYTES);
    let bytes = sized.and_then(|(size, rest)| lz4_flex::decompress(rest, size).ok());
    bytes.and_then(|bytes| String::from_utf8(bytes).ok()).ok_or_else(|| damage("a piece cannot be read".to_owned()))
}
