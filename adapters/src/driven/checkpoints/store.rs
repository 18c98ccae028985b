//! The checkpoints of one workspace. Every call blocks.

use std::{
    collections::HashMap,
    os::unix::ffi::OsStrExt,
    path::{Path, PathBuf},
    sync::{Arc, Mutex},
    time::{Duration, Instant},
};

use acpd_ports::{ChangeReport, FileState, FileTransition, Observation, PromptId, SessionId, TurnMark};
use anyhow::Result;
use rusqlite::{Connection, params};

use super::{
    database, disk, lists,
    patch::{self, Version},
    tree::{Terms, Tree},
};
use crate::{driven::fs::repository, sync::lock};

const TIME_LIMIT: Duration = Duration::from_secs(30);
/// What is known of more roots than these is read from the file when it is needed.
const MAX_TREES_IN_MEMORY: usize = 8;

pub(super) struct Store {
    pub db: Mutex<Connection>,
    max_bytes: u64,
    excluded: Vec<PathBuf>,
    /// Scans of one root take turns.
    trees: Mutex<HashMap<PathBuf, Arc<Mutex<Option<Tree>>>>>,
}

impl Store {
    /// It ends all that was open when the last daemon died.
    pub(super) fn open(file: &Path, max_bytes: u64, excluded: Vec<PathBuf>) -> Result<Self> {
        let store = Self { db: Mutex::new(database::open(file)?), max_bytes, excluded, trees: Mutex::default() };
        let interrupted = lists::still_open(&lock(&store.db), None)?;
        for lists::Open { id, root, .. } in interrupted.iter().filter(|list| !list.is_turn) {
            let mut db = lock(&store.db);
            if let Ok(root) = disk::open_root(root) {
                lists::changes(&db, *id)?.iter().for_each(|change| disk::remove_draft(&root, &change.path));
            }
            lists::close(&mut db, *id, false)?;
        }
        for turn in interrupted.iter().filter(|list| list.is_turn) {
            if let Err(error) = store.close_turn(turn, true) {
                tracing::warn!("a turn that was cut short has no checkpoint: {error:#}");
            }
        }
        Ok(store)
    }

    pub(super) fn begin_turn(&self, session: &SessionId, root: &Path, turn: &TurnMark) -> Result<()> {
        self.with_tree(root, |tree| {
            tree.scan(&self.db, &self.limited())?;
            let db = lock(&self.db);
            // The last daemon may have died between this checkpoint and its prompt.
            if !lists::reopen(&db, session, &turn.prompt)? {
                lists::open(&db, session, tree.id, Some(turn))?;
            }
            Ok(())
        })
    }

    pub(super) fn end_turn(&self, session: &SessionId, prompt: &PromptId) -> Result<()> {
        let open = lists::still_open(&lock(&self.db), Some((session, prompt)))?;
        open.iter().try_for_each(|turn| self.close_turn(turn, false))
    }

    pub(super) fn observe(&self, root: &Path, paths: &[PathBuf], since: i64) -> Result<Vec<Observation>> {
        self.with_tree(root, |tree| {
            tree.scan(&self.db, &Terms { excluded: &self.excluded, max_bytes: None, deadline: None })?;
            let (folder, db) = (disk::open_root(root)?, lock(&self.db));
            let mut lifted = db.prepare("SELECT 1 FROM lifted WHERE root = ?1 AND path = ?2 AND list >= ?3")?;
            let observe = |path: &PathBuf| {
                let was_uncovered = lifted.exists(params![tree.id, path.as_os_str().as_bytes(), since])?;
                Ok(Observation::new(tree.state_of(&folder, path), was_uncovered))
            };
            paths.iter().map(observe).collect()
        })
    }

    pub(super) fn begin_rewind(&self, session: &SessionId, root: &Path, changes: &[FileTransition]) -> Result<i64> {
        let mut db = lock(&self.db);
        let transaction = db.transaction()?;
        let list = lists::open(&transaction, session, database::root_id(&transaction, root)?, None)?;
        for FileTransition { path, before, after, .. } in changes {
            // Nothing is replaced that could not be brought back.
            database::content_of(&transaction, *before)?;
            lists::add_change(&transaction, list, path, (*before, *after), false)?;
        }
        transaction.commit()?;
        database::settle(&db).map(|()| list)
    }

    pub(super) fn restore(&self, root: &Path, list: i64, mut changes: Vec<FileTransition>) -> Result<Vec<PathBuf>> {
        let (folder, mut left) = (disk::open_root(root)?, Vec::new());
        let mark_open =
            |is_open| lock(&self.db).execute("UPDATE lists SET is_open = ?2 WHERE id = ?1", params![list, is_open]);
        mark_open(true)?;
        // Removals come first, since a file may have to go where a folder is, or the reverse.
        changes.sort_by_key(|change| change.after != FileState::Absent);
        for FileTransition { path, before, after, .. } in changes {
            let content = database::content_of(&lock(&self.db), after);
            if let Err(error) = content.and_then(|content| Ok(disk::replace(&folder, &path, before, after, &content)?))
            {
                tracing::info!("{:?} is left as it is: {error}", root.join(&path));
                left.push(path);
            }
        }
        mark_open(false)?;
        Ok(left)
    }

    /// They are worked out once.
    pub(super) fn line_counts(&self, list: i64) -> Result<(u64, u64)> {
        let sql = "SELECT added, removed FROM lists WHERE id = ?1";
        let known: (Option<i64>, Option<i64>) = lock(&self.db).query_row(sql, [list], |row| row.try_into())?;
        if let (Some(added), Some(removed)) = known {
            return Ok((added as u64, removed as u64));
        }
        let mut changes = lists::changes(&lock(&self.db), list)?;
        changes.retain(|change| change.before.is_covered() && change.after.is_covered());
        let files = self.report(Path::new(""), changes, None)?.files;
        let (added, removed): (u64, u64) =
            (files.iter().map(|file| file.added).sum(), files.iter().map(|file| file.removed).sum());
        lock(&self.db)
            .execute("UPDATE lists SET added = ?2, removed = ?3 WHERE id = ?1", [list, added as i64, removed as i64])?;
        Ok((added, removed))
    }

    pub(super) fn report(
        &self,
        root: &Path,
        mut changes: Vec<FileTransition>,
        only: Option<&str>,
    ) -> Result<ChangeReport> {
        let lead = repository::top_of(root).and_then(|top| root.strip_prefix(top).ok()).unwrap_or(Path::new(""));
        let version = |state| database::content_of(&lock(&self.db), state).map(|content| Version { state, content });
        let mut report = ChangeReport::default();
        changes.sort_by(|one, other| one.path.as_os_str().cmp(other.path.as_os_str()));
        for FileTransition { path, before, after, .. } in changes {
            let path = lead.join(path);
            if only.is_some_and(|only| path != Path::new(only)) {
                continue;
            }
            let (file, patch) = patch::describe(&path, &version(before)?, &version(after)?);
            report.files.push(file);
            report.truncated |= report.patch.len() + patch.len() > ChangeReport::MAX_PATCH_BYTES;
            if !report.truncated {
                report.patch += &patch;
            }
        }
        Ok(report)
    }

    /// What is known of a root goes with the last of its lists.
    pub(super) fn forget(&self, session: &SessionId) -> Result<()> {
        let roots = {
            let db = lock(&self.db);
            db.execute("DELETE FROM lists WHERE session = ?1", [session.as_str()])?;
            db.execute("DELETE FROM rewound WHERE session = ?1", [session.as_str()])?;
            let mut unused = db.prepare("SELECT path FROM roots WHERE id NOT IN (SELECT root FROM lists)")?;
            unused.query_map([], |row| database::path_at(row, 0))?.collect::<Result<Vec<_>, _>>()?
        };
        for root in roots {
            let slot = self.slot_of(&root);
            // One that is being scanned is about to get a list.
            let Ok(mut tree) = slot.try_lock() else { continue };
            let mut db = lock(&self.db);
            let (id, db) = (database::root_id(&db, &root)?, db.transaction()?);
            if db.execute("DELETE FROM roots WHERE id = ?1 AND id NOT IN (SELECT root FROM lists)", [id])? > 0 {
                *tree = None;
                db.execute("DELETE FROM files WHERE root = ?1", [id])?;
                db.execute("DELETE FROM lifted WHERE root = ?1", [id])?;
            }
            db.commit()?;
        }
        database::settle(&lock(&self.db))
    }

    fn close_turn(&self, turn: &lists::Open, was_cut_short: bool) -> Result<()> {
        self.with_tree(&turn.root, |tree| {
            // Another call may have ended it while this one waited.
            if !lists::open_turns(&lock(&self.db), tree.id)?.contains(&turn.id) {
                return Ok(());
            }
            let closed = tree
                .scan(&self.db, &self.limited())
                .and_then(|()| lists::close(&mut lock(&self.db), turn.id, was_cut_short));
            closed.or_else(|error| lists::delete(&lock(&self.db), turn.id).and(Err(error)))
        })
    }

    fn limited(&self) -> Terms<'_> {
        Terms { excluded: &self.excluded, max_bytes: Some(self.max_bytes), deadline: Some(Instant::now() + TIME_LIMIT) }
    }

    fn with_tree<T>(&self, root: &Path, work: impl FnOnce(&mut Tree) -> Result<T>) -> Result<T> {
        let slot = self.slot_of(root);
        let mut slot = lock(&slot);
        let tree = match slot.take() {
            Some(tree) => tree,
            None => Tree::load(&lock(&self.db), root)?,
        };
        work(slot.insert(tree))
    }

    fn slot_of(&self, root: &Path) -> Arc<Mutex<Option<Tree>>> {
        let mut trees = lock(&self.trees);
        if trees.len() >= MAX_TREES_IN_MEMORY && !trees.contains_key(root) {
            trees.retain(|_, tree| Arc::strong_count(tree) > 1);
        }
        trees.entry(root.to_owned()).or_default().clone()
    }
}
