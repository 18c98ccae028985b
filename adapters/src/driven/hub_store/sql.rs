//! The little that the store needs of a database. In a statement, `$1` is a value and `{now}` the database's time.

use std::{borrow::Cow, time::Duration, vec};

use acpd_ports::{RawJson, StorageError, hub::Hints};
use async_trait::async_trait;
use serde::de::DeserializeOwned;

/// Each leads from the format before it to the next.
const MIGRATIONS: [&str; 1] = [include_str!("formats/1.sql")];
pub(super) const FORMAT: i32 = MIGRATIONS.len() as i32;

pub(super) type Result<T> = std::result::Result<T, StorageError>;

#[async_trait]
pub(super) trait Database: Hints {
    async fn query(&self, statement: Statement) -> Result<Vec<Row>>;

    /// One transaction. False, with nothing changed, if a guard among them has changed no row.
    async fn transact(&self, statements: Vec<Statement>) -> Result<bool>;
}

pub(super) struct Statement {
    pub sql: Cow<'static, str>,
    pub values: Vec<Value>,
    pub is_guard: bool,
}

pub(super) enum Value {
    Number(i64),
    Text(String),
    Bytes(Vec<u8>),
}

/// Its columns are taken in their order.
pub(super) struct Row(pub vec::IntoIter<Value>);

/// A statement with its values.
macro_rules! sql {
    ($sql:expr $(, $value:expr)* $(,)?) => {
        super::sql::Statement { sql: $sql.into(), values: vec![$($value.into()),*], is_guard: false }
    };
}
pub(super) use sql;

/// The steps from the format `from`. `key_text` is the database's type for text that sorts by its bytes.
pub(super) fn migrations(from: i32, key_text: &str) -> std::result::Result<String, String> {
    let steps = usize::try_from(from).ok().and_then(|from| MIGRATIONS.get(from..));
    let newer = || format!("it has the format {from}, which is newer than this acpd's {FORMAT}; upgrade acpd");
    Ok(steps.ok_or_else(newer)?.concat().replace("KEYTEXT", key_text))
}

impl Statement {
    pub(super) fn guarding(self) -> Self {
        Self { is_guard: true, ..self }
    }

    /// Adds a value, and gives its placeholder.
    pub(super) fn bind(&mut self, value: impl Into<Value>) -> String {
        self.values.push(value.into());
        format!("${}", self.values.len())
    }
}

impl Row {
    pub(super) fn number<T: TryFrom<i64>>(&mut self) -> Result<T> {
        let Some(Value::Number(number)) = self.0.next() else { return Err(misfit()) };
        number.try_into().map_err(|_| misfit())
    }

    pub(super) fn flag(&mut self) -> Result<bool> {
        Ok(self.number::<i64>()? != 0)
    }

    pub(super) fn text<T: From<String>>(&mut self) -> Result<T> {
        let Some(Value::Text(text)) = self.0.next() else { return Err(misfit()) };
        Ok(text.into())
    }

    pub(super) fn json<T: DeserializeOwned>(&mut self) -> Result<T> {
        serde_json::from_str(&self.text::<String>()?).map_err(|_| misfit())
    }

    pub(super) fn bytes(&mut self) -> Result<Vec<u8>> {
        let Some(Value::Bytes(bytes)) = self.0.next() else { return Err(misfit()) };
        Ok(bytes)
    }
}

pub(super) fn misfit() -> StorageError {
    StorageError::Damaged("a row of the hub's store is not as its format has it".to_owned())
}

impl From<&str> for Value {
    /// PostgreSQL refuses NUL. Only what is looked for can have one, since all that is stored is JSON or checked.
    fn from(text: &str) -> Self {
        Self::Text(text.replace('\0', "\u{fffd}"))
    }
}

impl From<RawJson> for Value {
    fn from(json: RawJson) -> Self {
        Self::Text(json.into())
    }
}

impl From<i64> for Value {
    fn from(number: i64) -> Self {
        Self::Number(number)
    }
}

impl From<u64> for Value {
    fn from(number: u64) -> Self {
        Self::Number(number.try_into().unwrap_or(i64::MAX))
    }
}

impl From<usize> for Value {
    fn from(number: usize) -> Self {
        (number as u64).into()
    }
}

impl From<bool> for Value {
    fn from(flag: bool) -> Self {
        Self::Number(flag.into())
    }
}

impl From<Duration> for Value {
    fn from(span: Duration) -> Self {
        // A longer one could overflow a time.
        Self::Number(span.as_millis().min(1 << 50) as i64)
    }
}

impl From<Vec<u8>> for Value {
    fn from(bytes: Vec<u8>) -> Self {
        Self::Bytes(bytes)
    }
}
