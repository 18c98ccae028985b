//! What is known of one root. A scan stores what has changed there, and adds it to the list of each turn that is open.

use std::{
    ffi::OsStr,
    os::{fd::OwnedFd, unix::ffi::OsStrExt},
    path::{Path, PathBuf},
    sync::Mutex,
    time::Instant,
};

use acpd_ports::FileState;
use anyhow::{Context, Result, ensure};
use rusqlite::{Connection, params};

use super::{
    coverage::Coverage,
    database::{self, columns, state_at},
    disk::{self, NO_STAMP},
    lists,
    walk::{Known, Manifest, Suspect, Walk},
};
use crate::sync::lock;

/// Of one transaction, so that other roots get their turn, and memory stays flat. Each rewrites most pages of the
/// indexes by hash, so they must be few.
const BATCH_BYTES: usize = 16 << 20;
const BATCH_FILES: usize = 20_000;
const LARGE_BATCH_FILES: usize = 2000;
/// Above it, the log is not left to take the space a second time.
const LARGE_BYTES: usize = 1 << 20;
/// A tree this many times larger than the store is not even tried.
const BEST_COMPRESSION: u64 = 4;

pub(super) struct Tree {
    pub id: i64,
    path: PathBuf,
    manifest: Manifest,
    coverage: Coverage,
}

pub(super) struct Terms<'a> {
    /// Real paths of folders that are never covered.
    pub excluded: &'a [PathBuf],
    /// Both are `None` before a rewind, which must store all that it replaces.
    pub max_bytes: Option<u64>,
    pub deadline: Option<Instant>,
}

struct Update {
    path: Box<[u8]>,
    stamp: u64,
    old: FileState,
    new: FileState,
    /// A folder that is uncovered now holds it, so it has no row of its own.
    is_dropped: bool,
    packed: Option<Vec<u8>>,
}

impl Tree {
    pub(super) fn load(db: &Connection, path: &Path) -> Result<Self> {
        let id = database::root_id(db, path)?;
        let mut select = db.prepare("SELECT path, stamp, state, hash FROM files WHERE root = ?1")?;
        let rows = select.query_map([id], |row| {
            let known = Known { stamp: row.get::<_, i64>(1)? as u64, state: state_at(row, 2)?, is_seen: false.into() };
            Ok((row.get::<_, Vec<u8>>(0)?.into(), known))
        })?;
        Ok(Self { id, path: path.to_owned(), manifest: rows.collect::<Result<_, _>>()?, coverage: Coverage::default() })
    }

    /// As of the last scan. Only the disk knows what lies in a folder that is uncovered.
    pub(super) fn state_of(&self, root: &OwnedFd, path: &Path) -> FileState {
        let unlisted = || if disk::has_file(root, path) { FileState::Uncovered } else { FileState::Absent };
        self.manifest.get(path.as_os_str().as_bytes()).map_or_else(unlisted, |known| known.state)
    }

    pub(super) fn scan(&mut self, db: &Mutex<Connection>, terms: &Terms<'_>) -> Result<()> {
        let root = disk::open_root(&self.path).with_context(|| format!("{} cannot be read", self.path.display()))?;
        let mut suspects = self.suspects(&root, terms)?;
        // In this order the tables grow at their ends.
        suspects.sort_unstable_by(|one, other| one.path.cmp(&other.path));
        let gone = Vec::from_iter(
            self.manifest.iter_mut().filter_map(|(path, known)| (!*known.is_seen.get_mut()).then(|| path.clone())),
        );

        let (mut batch, mut bytes) = (Vec::new(), 0);
        for suspect in suspects {
            ensure!(terms.deadline.is_none_or(|deadline| deadline > Instant::now()), "it takes more than 30 s");
            let update = self.examine(&root, suspect)?;
            bytes += update.packed.as_ref().map_or(0, Vec::len);
            batch.push(update);
            if bytes > BATCH_BYTES || batch.len() >= BATCH_FILES {
                self.store(&lock(db), std::mem::take(&mut batch), terms.max_bytes)?;
                bytes = 0;
            }
        }
        // These come last, since a folder's row says how the files in it were until now.
        for path in gone {
            let is_hidden = !path.ends_with(b"/") && disk::has_file(&root, as_path(&path));
            let new = if is_hidden { FileState::Uncovered } else { FileState::Absent };
            batch.push(Update {
                old: self.manifest[&path].state,
                new,
                path,
                stamp: NO_STAMP,
                is_dropped: true,
                packed: None,
            });
        }
        self.store(&lock(db), batch, terms.max_bytes)
    }

    fn suspects(&mut self, root: &OwnedFd, terms: &Terms<'_>) -> Result<Vec<Suspect>> {
        self.coverage.refresh(&self.path)?;
        self.manifest.values_mut().for_each(|known| known.is_seen = false.into());
        let excluded =
            Vec::from_iter(terms.excluded.iter().filter_map(|own| Some(own.strip_prefix(&self.path).ok()?.to_owned())));
        let (manifest, coverage, deadline) = (&self.manifest, &self.coverage, terms.deadline);
        let walk = Walk { root, manifest, coverage, excluded: &excluded, deadline, bytes: 0.into() };
        let (rules, is_ignored) = coverage.outer_rules(&self.path);
        let suspects = walk.run(rules, is_ignored).context("the files cannot be listed")?;
        let bytes = walk.bytes.into_inner();
        ensure!(terms.max_bytes.is_none_or(|max| bytes / BEST_COMPRESSION <= max), lists::NO_ROOM);
        Ok(suspects)
    }

    fn examine(&self, root: &OwnedFd, Suspect { path, stamp, state }: Suspect) -> Result<Update> {
        let (new, content) = match state {
            Some(state) => (state, Vec::new()),
            None => disk::read(root, as_path(&path))
                .with_context(|| format!("{} cannot be read", as_path(&path).display()))?,
        };
        let was_hidden = || (0..path.len() - 1).any(|at| path[at] == b'/' && self.manifest.contains_key(&path[..=at]));
        let unlisted = || if was_hidden() { FileState::Uncovered } else { FileState::Absent };
        let old = self.manifest.get(&path).map_or_else(unlisted, |known| known.state);
        let is_new_content = new.content().is_some() && new.content() != old.content();
        let packed = is_new_content.then(|| lz4_flex::compress_prepend_size(&content));
        Ok(Update { path, stamp, old, new, is_dropped: new == FileState::Absent, packed })
    }

    /// Content and the rows that refer to it share one transaction.
    fn store(&mut self, db: &Connection, updates: Vec<Update>, max_bytes: Option<u64>) -> Result<()> {
        if updates.is_empty() {
            return Ok(());
        }
        let _cache = (updates.len() > LARGE_BATCH_FILES).then(|| database::LargeCache::on(db));
        let transaction = db.unchecked_transaction()?;
        let open_turns = lists::open_turns(&transaction, self.id)?;
        for update in &updates {
            self.store_one(&transaction, update, &open_turns)?;
        }
        let has_evicted = max_bytes.map(|max| lists::make_room(&transaction, max)).transpose();
        let bytes: usize = updates.iter().filter_map(|update| update.packed.as_ref()).map(Vec::len).sum();
        let ended = if has_evicted.is_ok() { transaction.commit() } else { transaction.rollback() };
        if bytes > LARGE_BYTES || matches!(has_evicted, Ok(Some(true))) {
            // The commit stands even if this fails, and a later one moves the log.
            drop(database::settle(db));
        }
        has_evicted?;
        ended?;
        for Update { path, stamp, new, is_dropped, .. } in updates {
            if is_dropped {
                self.manifest.remove(&path);
            } else {
                self.manifest.insert(path, Known { stamp, state: new, is_seen: true.into() });
            }
        }
        Ok(())
    }

    fn store_one(&self, db: &Connection, update: &Update, open_turns: &[i64]) -> Result<()> {
        let Update { path, stamp, old, new, is_dropped, packed } = update;
        let (state, hash) = columns(*new);
        if let Some(packed) = packed {
            db.prepare_cached("INSERT OR IGNORE INTO blobs VALUES (?1, ?2)")?.execute(params![hash, packed])?;
        }
        if old != new && !path.ends_with(b"/") {
            for turn in open_turns {
                lists::add_change(db, *turn, as_path(path), (*old, *new), open_turns.len() > 1)?;
            }
            if !old.is_covered() && new.is_covered() {
                let sql = "INSERT OR REPLACE INTO lifted SELECT ?1, ?2, max(id) FROM lists HAVING max(id) IS NOT NULL";
                db.prepare_cached(sql)?.execute(params![self.id, path])?;
            }
        }
        if *is_dropped {
            db.prepare_cached("DELETE FROM files WHERE root = ?1 AND path = ?2")?.execute(params![self.id, path])?;
        } else {
            let sql = "INSERT INTO files VALUES (?1, ?2, ?3, ?4, ?5) ON CONFLICT DO UPDATE SET stamp = ?3, state = ?4, hash = ?5";
            db.prepare_cached(sql)?.execute(params![self.id, path, *stamp as i64, state, hash])?;
        }
        Ok(())
    }
}

fn as_path(bytes: &[u8]) -> &Path {
    Path::new(OsStr::from_bytes(bytes))
}
