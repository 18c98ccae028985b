//! The port `NoticeQueue`.

use std::{collections::HashMap, path::PathBuf, sync::Arc};

use acpd_ports::{
    Cursor, CursorStore, Listening, NoticeQueue, QueuedNotice, RawJson, SessionId, StorageError, Timestamp,
};
use async_trait::async_trait;
use rusqlite::{Connection, Row};

use super::{all_cursors, cursor_of, side_file::SideFile};

/// What was left for a receiver that is gone is kept this long, in case it comes back.
const KEPT_MS: i64 = 24 * 60 * 60 * 1000;

pub struct SqliteNotices(Arc<SideFile>);

impl SqliteNotices {
    /// The file is created with the first receiver.
    pub fn new(file: PathBuf) -> Self {
        Self(SideFile::new(file, include_str!("notices.sql")))
    }
}

#[async_trait]
impl CursorStore for SqliteNotices {
    async fn cursors(&self) -> Result<HashMap<SessionId, Cursor>, StorageError> {
        self.0.read_what_is_left(all_cursors).await
    }

    async fn cursor(&self, session: &SessionId) -> Result<Option<Cursor>, StorageError> {
        let session = session.clone();
        self.0.run_if_stored(move |db| cursor_of(db, &session)).await
    }

    /// Its queued notices are still delivered.
    async fn forget(&self, session: &SessionId) -> Result<(), StorageError> {
        let session = session.clone();
        self.0
            .run_if_stored(move |db| db.execute("DELETE FROM sessions WHERE id = ?1", [session.as_str()]).map(drop))
            .await
    }

    fn take_loss(&self) -> bool {
        self.0.take_loss()
    }

    /// It stays open, since the next notice should be prompt.
    async fn rest(&self) {}
}

#[async_trait]
impl NoticeQueue for SqliteNotices {
    async fn enrol(&self, receivers: Vec<String>, now: Timestamp) -> Result<Vec<Listening>, StorageError> {
        if !receivers.is_empty() {
            return self.0.run(move |db| enrol(db, &receivers, now)).await;
        }
        let spans = self.0.run_if_stored(move |db| enrol(db, &[], now)).await;
        self.0.close().await;
        spans
    }

    async fn push(&self, session: &SessionId, notices: Vec<QueuedNotice>, cursor: Cursor) -> Result<(), StorageError> {
        let session = session.clone();
        let push = move |db: &mut Connection| {
            let db = db.transaction()?;
            for QueuedNotice { receiver, id, time, json, .. } in &notices {
                let sql = "INSERT OR IGNORE INTO notices VALUES (NULL, ?1, ?2, ?3, ?4, ?5)";
                db.prepare_cached(sql)?.execute((receiver, session.as_str(), id, time.0, json))?;
            }
            let row = (session.as_str(), cursor.epoch.as_str(), cursor.event as i64);
            db.prepare_cached("REPLACE INTO sessions VALUES (?1, ?2, ?3)")?.execute(row)?;
            db.commit()
        };
        self.0.run(push).await
    }

    async fn firsts(&self, receiver: &str) -> Result<Vec<(SessionId, QueuedNotice)>, StorageError> {
        let sql = "SELECT session, receiver, id, time, json FROM notices
                   WHERE seq IN (SELECT min(seq) FROM notices WHERE receiver = ?1 GROUP BY session) ORDER BY seq";
        let of_row = |row: &Row<'_>| {
            let notice = QueuedNotice::new(row.get(1)?, row.get(2)?, Timestamp(row.get(3)?), row.get(4)?);
            Ok((row.get::<_, String>(0)?.into(), notice))
        };
        let receiver = receiver.to_owned();
        self.0.run_if_stored(move |db| db.prepare_cached(sql)?.query_map([receiver], of_row)?.collect()).await
    }

    async fn remove(&self, notice: &QueuedNotice) -> Result<(), StorageError> {
        let (sql, key) =
            ("DELETE FROM notices WHERE receiver = ?1 AND id = ?2", (notice.receiver.clone(), notice.id.clone()));
        self.0.run_if_stored(move |db| db.prepare_cached(sql)?.execute(key).map(drop)).await
    }
}

fn enrol(db: &mut Connection, receivers: &[String], now: Timestamp) -> rusqlite::Result<Vec<Listening>> {
    const IS_ABSENT: &str = "receiver NOT IN (SELECT value FROM json_each(?1))";
    let (db, receivers) = (db.transaction()?, RawJson::of(&receivers));
    let (receivers, long_ago) = (receivers.as_str(), now.0 - KEPT_MS);
    db.execute(&format!("UPDATE spans SET until = ?2 WHERE until IS NULL AND {IS_ABSENT}"), (receivers, now.0))?;
    db.execute(
        "INSERT INTO spans SELECT DISTINCT value, ?2, NULL FROM json_each(?1)
         WHERE value NOT IN (SELECT receiver FROM spans WHERE until IS NULL)",
        (receivers, now.0),
    )?;
    db.execute("DELETE FROM spans WHERE until < ?1", [long_ago])?;
    db.execute(&format!("DELETE FROM notices WHERE time < ?2 AND {IS_ABSENT}"), (receivers, long_ago))?;
    let of_row = |row: &Row<'_>| {
        Ok(Listening::new(row.get(0)?, Timestamp(row.get(1)?), row.get::<_, Option<i64>>(2)?.map(Timestamp)))
    };
    let spans = db.prepare("SELECT receiver, since, until FROM spans")?.query_map([], of_row)?.collect();
    db.commit().and(spans)
}
