//! What a hub keeps. It is for acpd's own crates, and no part of the released API.

mod copies;
mod hosts;

use std::time::Duration;

use async_trait::async_trait;
pub use copies::*;
pub use hosts::*;

use crate::{Role, StorageError, TokenName, TokenStore};

/// All of a hub's state. Every hub of one store sees a change once its call has resolved, and all times are the store's.
pub trait HubStore: HostStore + CopyStore + TokenStore + CodeStore + Hints {}

impl<T: HostStore + CopyStore + TokenStore + CodeStore + Hints> HubStore for T {}

/// The codes for signing in, by their hashes.
#[async_trait]
pub trait CodeStore: Send + Sync {
    /// The code ends after `life`, or when the token `maker` is removed.
    async fn put_code(
        &self,
        hash: &str,
        role: Role,
        life: Duration,
        maker: Option<&TokenName>,
    ) -> Result<(), StorageError>;

    /// Only one caller gets a code.
    async fn take_code(&self, hash: &str) -> Result<Option<Role>, StorageError>;
}

/// Is given a topic, or `None` when hints may have been lost.
pub type HintListener = Box<dyn Fn(Option<&str>) + Send + Sync>;

/// Tells the other hubs when to read again. A hint may be lost, so it never stands for the change itself.
#[async_trait]
pub trait Hints: Send + Sync {
    async fn hint(&self, topics: &[String]);

    /// Only the first listener is kept.
    fn listen(&self, listener: HintListener);

    /// Whether the store can be reached now.
    async fn check(&self) -> Result<(), StorageError>;
}
