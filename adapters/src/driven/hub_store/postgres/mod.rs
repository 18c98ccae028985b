//! The store in PostgreSQL, which any number of hubs share.

mod address;
mod listener;

use std::{error::Error, sync::Arc, time::Duration};

use acpd_ports::{
    StorageError,
    hub::{HintListener, Hints},
};
use address::Address;
use async_trait::async_trait;
use deadpool_postgres::{Hook, HookError, Manager, Object, Pool};
use futures_util::future::try_join_all;
use listener::{CHANNEL, Listener, cause_of};
use tokio::{task::AbortHandle, time::timeout};
use tokio_postgres::types::{ToSql, Type};

use super::sql::{Database, FORMAT, Result, Row, Statement, Value, migrations};

/// With the listener's, that makes 16.
const POOLED_CONNECTIONS: usize = 15;
const START_TIME_LIMIT: Duration = Duration::from_secs(10);
const OLDEST_VERSION: i32 = 140_000;
const NOW: &str = "(extract(epoch FROM clock_timestamp()) * 1000)::bigint";
/// Any number that other programs are unlikely to lock: "acpd" in ASCII.
const MIGRATION_LOCK: i64 = 0x6163_7064;
/// A hub that is paused in a transaction must not keep its rows locked.
const SETTINGS: &str = "SET idle_in_transaction_session_timeout = '5s'";
/// NOTIFY carries under 8000 bytes, and a topic has under 200.
const TOPICS_IN_A_HINT: usize = 32;

type Outcome<T> = std::result::Result<T, Box<dyn Error + Send + Sync>>;

pub(super) struct Postgres {
    pool: Pool,
    listener: Arc<Listener>,
    listening: AbortHandle,
}

/// A connection is taken out of the pool if its work is given up because the database has gone silent.
struct Lent<'a> {
    client: Option<Object>,
    listener: &'a Listener,
}

impl Postgres {
    pub(super) async fn connect(url: &str) -> std::result::Result<Self, String> {
        let address = Address::parse(url)?;
        let unusable = |cause: String| format!("cannot use the database {address}: {cause}");
        let set_up = Hook::async_fn(|client: &mut deadpool_postgres::ClientWrapper, _| {
            Box::pin(async { client.batch_execute(SETTINGS).await.map_err(HookError::Backend) })
        });
        let manager = Manager::new(address.config.clone(), address.tls.clone());
        let pool = Pool::builder(manager).max_size(POOLED_CONNECTIONS).post_create(set_up).build();
        let pool = pool.map_err(|error| unusable(error.to_string()))?;
        let client =
            timeout(START_TIME_LIMIT, pool.get()).await.map_err(|_| unusable("it does not answer".to_owned()))?;
        let client = client.map_err(|error| unusable(cause_of(&error)))?;
        migrate(client).await.map_err(|error| unusable(cause_of(&*error)))?;
        let listener = Arc::new(Listener::new(address, pool.clone()));
        Ok(Self { pool, listening: tokio::spawn(listener.clone().run()).abort_handle(), listener })
    }

    /// No work waits for a database that has gone.
    async fn with<T>(&self, work: impl AsyncFnOnce(&mut Object) -> Outcome<T>) -> Result<T> {
        let attempt = async {
            let mut lent = Lent { client: None, listener: &self.listener };
            work(lent.client.insert(self.pool.get().await?)).await
        };
        let outcome = tokio::select! {
            biased;
            cause = self.listener.lost() => Err(cause),
            outcome = attempt => outcome.map_err(|error| cause_of(&*error)),
        };
        outcome.map_err(StorageError::DatabaseUnavailable)
    }
}

/// One lock is held over reading the format and migrating, since hubs may start at the same moment.
async fn migrate(mut client: Object) -> Outcome<()> {
    let version: i32 = client.query_one("SELECT current_setting('server_version_num')::int", &[]).await?.get(0);
    if version < OLDEST_VERSION {
        return Err("it is older than PostgreSQL 14".into());
    }
    let transaction = client.transaction().await?;
    transaction.execute("SELECT pg_advisory_xact_lock($1)", &[&MIGRATION_LOCK]).await?;
    let set_up = "CREATE TABLE IF NOT EXISTS acpd_schema (version INTEGER NOT NULL);
                  INSERT INTO acpd_schema SELECT 0 WHERE NOT EXISTS (SELECT 1 FROM acpd_schema)";
    transaction.batch_execute(set_up).await?;
    let format: i32 = transaction.query_one("SELECT version FROM acpd_schema", &[]).await?.try_get(0)?;
    if format != FORMAT {
        let steps = migrations(format, r#"TEXT COLLATE "C""#)?;
        transaction.batch_execute(&format!("{steps} UPDATE acpd_schema SET version = {FORMAT}")).await?;
    }
    Ok(transaction.commit().await?)
}

#[async_trait]
impl Database for Postgres {
    async fn query(&self, statement: Statement) -> Result<Vec<Row>> {
        let read = async move |client: &mut Object| {
            let prepared = prepare(client, &statement).await?;
            client.query(&prepared, &parameters(&statement)).await?.iter().map(row_of).collect()
        };
        self.with(read).await
    }

    async fn transact(&self, statements: Vec<Statement>) -> Result<bool> {
        let change = async move |client: &mut Object| {
            let mut prepared = Vec::new();
            for statement in &statements {
                prepared.push((prepare(client, statement).await?, parameters(statement)));
            }
            if let [(only, values)] = &prepared[..] {
                return Ok(client.execute(only, values).await? > 0 || !statements[0].is_guard);
            }
            let transaction = client.transaction().await?;
            // They are sent in their order, without a wait between them.
            let counts = try_join_all(prepared.iter().map(|(one, values)| transaction.execute(one, values))).await?;
            if statements.iter().zip(counts).any(|(statement, changed)| statement.is_guard && changed == 0) {
                return Ok(transaction.rollback().await.map(|()| false)?);
            }
            Ok(transaction.commit().await.map(|()| true)?)
        };
        self.with(change).await
    }
}

#[async_trait]
impl Hints for Postgres {
    /// It is sent after the commit, since a transaction that notifies holds a lock of the whole database to its end.
    async fn hint(&self, topics: &[String]) {
        for some in topics.chunks(TOPICS_IN_A_HINT) {
            let values = vec![CHANNEL.into(), self.listener.payload(some).as_str().into()];
            // Those who wait read again after a while anyway.
            drop(
                self.transact(vec![Statement { sql: "SELECT pg_notify($1, $2)".into(), values, is_guard: false }])
                    .await,
            );
        }
    }

    fn listen(&self, listener: HintListener) {
        self.listener.tell(listener);
    }

    async fn check(&self) -> Result<()> {
        self.with(async |client: &mut Object| Ok(client.batch_execute("").await?)).await
    }
}

impl Drop for Postgres {
    fn drop(&mut self) {
        self.listening.abort();
    }
}

impl Drop for Lent<'_> {
    fn drop(&mut self) {
        if let Some(client) = self.client.take().filter(|_| self.listener.has_lost()) {
            drop(Object::take(client));
        }
    }
}

async fn prepare(client: &Object, statement: &Statement) -> Outcome<tokio_postgres::Statement> {
    let type_of = |value: &Value| match value {
        Value::Number(_) => Type::INT8,
        Value::Text(_) => Type::TEXT,
        Value::Bytes(_) => Type::BYTEA,
    };
    let types = Vec::from_iter(statement.values.iter().map(type_of));
    Ok(client.prepare_typed_cached(&statement.sql.replace("{now}", NOW), &types).await?)
}

fn parameters(statement: &Statement) -> Vec<&(dyn ToSql + Sync)> {
    fn parameter(value: &Value) -> &(dyn ToSql + Sync) {
        match value {
            Value::Number(number) => number,
            Value::Text(text) => text,
            Value::Bytes(bytes) => bytes,
        }
    }
    statement.values.iter().map(parameter).collect()
}

fn row_of(row: &tokio_postgres::Row) -> Outcome<Row> {
    let mut values = Vec::with_capacity(row.len());
    for (index, column) in row.columns().iter().enumerate() {
        values.push(match *column.type_() {
            Type::INT8 => Value::Number(row.try_get(index)?),
            Type::BOOL => row.try_get::<_, bool>(index)?.into(),
            Type::BYTEA => Value::Bytes(row.try_get(index)?),
            _ => Value::Text(row.try_get(index)?),
        });
    }
    Ok(Row(values.into_iter()))
}
