#[derive(Clone, Debug, PartialEq, thiserror::Error)]
#[non_exhaustive]
pub enum StorageError {
    #[error("the state folder is unavailable: {0}")]
    Unavailable(String),
    #[error("the journal holds other events than expected")]
    Conflict,
    /// Something that was stored cannot be read back. All else still can.
    #[error("the stored history is damaged: {0}")]
    Damaged(String),
    #[error("the hub's database is unavailable: {0}")]
    DatabaseUnavailable(String),
}
