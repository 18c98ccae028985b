//! The store in a SQLite file, which one hub has to itself.

use std::{
    error::Error,
    fs::{File, OpenOptions},
    os::unix::fs::OpenOptionsExt,
    path::Path,
    sync::{Arc, Mutex},
};

use acpd_ports::{
    StorageError,
    hub::{HintListener, Hints},
};
use async_trait::async_trait;
use rusqlite::{
    Connection, ToSql, TransactionBehavior,
    config::DbConfig,
    params_from_iter,
    types::{Assign, ValueRef},
};

use super::sql::{Database, FORMAT, Result, Row, Statement, Value, migrations};
use crate::{pool::on_pool, sync::lock};

const NOW: &str = "CAST(unixepoch('subsec') * 1000 AS INTEGER)";

pub(super) struct Embedded {
    connection: Arc<Mutex<Connection>>,
    /// Calls wait here, and not in the pool's few threads.
    serial: tokio::sync::Mutex<()>,
    _lock: File,
}

impl Embedded {
    pub(super) fn open(file: &Path) -> std::result::Result<Self, Box<dyn Error>> {
        let create = |path: &Path| OpenOptions::new().append(true).create(true).mode(0o600).open(path);
        let held = create(&file.with_extension("lock"))?;
        held.try_lock().map_err(|_| "it is already in use by another hub")?;
        // SQLite gives its other files the mode of this one.
        create(file)?;
        let mut db = Connection::open(file)?;
        db.set_db_config(DbConfig::SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, true)?;
        let steps = migrations(db.pragma_query_value(None, "user_version", |row| row.get(0))?, "TEXT")?;
        db.set_db_config(DbConfig::SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, false)?;
        db.execute_batch("PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL; PRAGMA secure_delete = FAST")?;
        db.set_prepared_statement_cache_capacity(64);
        let transaction = db.transaction()?;
        // The links have ended with the hub that held them.
        transaction
            .execute_batch(&format!("{steps} PRAGMA user_version = {FORMAT}; UPDATE hosts SET online_until = 0"))?;
        transaction.commit()?;
        Ok(Self { connection: Arc::new(Mutex::new(db)), serial: Default::default(), _lock: held })
    }

    async fn with<T: Send + 'static>(
        &self,
        work: impl FnOnce(&mut Connection) -> rusqlite::Result<T> + Send + 'static,
    ) -> Result<T> {
        let (_guard, connection) = (self.serial.lock().await, self.connection.clone());
        let outcome = on_pool(move || work(&mut lock(&connection))).await;
        outcome.map_err(|error| StorageError::DatabaseUnavailable(error.to_string()))
    }
}

#[async_trait]
impl Database for Embedded {
    async fn query(&self, statement: Statement) -> Result<Vec<Row>> {
        let read = move |db: &mut Connection| {
            let mut select = db.prepare_cached(&spelled(&statement))?;
            let columns = select.column_count();
            let row = |row: &rusqlite::Row<'_>| {
                let values: rusqlite::Result<Vec<_>> =
                    (0..columns).map(|index| value_of(row.get_ref(index)?)).collect();
                Ok(Row(values?.into_iter()))
            };
            select.query_map(params_from_iter(&statement.values), row)?.collect()
        };
        self.with(read).await
    }

    async fn transact(&self, statements: Vec<Statement>) -> Result<bool> {
        let change = move |db: &mut Connection| {
            let transaction = db.transaction_with_behavior(TransactionBehavior::Immediate)?;
            for statement in statements {
                let changed =
                    transaction.prepare_cached(&spelled(&statement))?.execute(params_from_iter(&statement.values))?;
                if statement.is_guard && changed == 0 {
                    return Ok(false);
                }
            }
            transaction.commit().map(|()| true)
        };
        self.with(change).await
    }
}

/// There is no other hub to tell.
#[async_trait]
impl Hints for Embedded {
    async fn hint(&self, _: &[String]) {}

    fn listen(&self, _: HintListener) {}

    async fn check(&self) -> Result<()> {
        self.with(|db| db.prepare("SELECT 1 FROM hosts")?.exists([]).map(drop)).await
    }
}

/// SQLite would number `$` placeholders in the order in which they appear.
fn spelled(statement: &Statement) -> String {
    statement.sql.replace('$', "?").replace("{now}", NOW)
}

fn value_of(value: ValueRef<'_>) -> rusqlite::Result<Value> {
    Ok(match value {
        ValueRef::Integer(number) => Value::Number(number),
        ValueRef::Blob(bytes) => Value::Bytes(bytes.to_owned()),
        other => Value::Text(other.as_str()?.to_owned()),
    })
}

impl ToSql for Value {
    fn to_sql(&self, place: Assign<'_>) -> rusqlite::Result<()> {
        match self {
            Self::Number(number) => number.to_sql(place),
            Self::Text(text) => text.to_sql(place),
            Self::Bytes(bytes) => bytes.to_sql(place),
        }
    }
}
