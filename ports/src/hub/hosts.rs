//! Join keys, hosts and their links.

use std::time::Duration;

use async_trait::async_trait;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{HostId, LinkId, Role, StorageError, Timestamp};

#[async_trait]
pub trait HostStore: Send + Sync {
    async fn join_keys(&self) -> Result<Vec<JoinKey>, StorageError>;

    /// False if the name is taken.
    async fn add_join_key(&self, name: &str, hash: &str) -> Result<bool, StorageError>;

    /// Its hosts lose their links with it. False if there is no such key.
    async fn remove_join_key(&self, name: &str) -> Result<bool, StorageError>;

    async fn has_join_key(&self, hash: &str) -> Result<bool, StorageError>;

    /// All of them, or those with this id or name.
    async fn hosts(&self, selector: Option<&str>) -> Result<Vec<Host>, StorageError>;

    /// Makes the host online for `lease`. False if its key is gone, or it is online by another link than `replaced`.
    async fn begin_link(
        &self,
        arrival: &Arrival,
        replaced: Option<&LinkId>,
        lease: Duration,
    ) -> Result<bool, StorageError>;

    /// False if the tenure has ended, or the host's key is gone.
    async fn renew_link(&self, tenure: &Tenure, lease: Duration) -> Result<bool, StorageError>;

    /// It changes nothing if the host has another link by now.
    async fn end_link(&self, host: &HostId, link: &LinkId) -> Result<(), StorageError>;

    /// With its workspaces and their history. False if it is online, or unknown.
    async fn remove_host(&self, host: &HostId) -> Result<bool, StorageError>;
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct JoinKey {
    pub name: String,
    pub created_at: Timestamp,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Host {
    pub id: HostId,
    pub name: String,
    pub version: String,
    /// The most that it lets the hub's clients do.
    pub role: Role,
    /// The name of the key with which it last joined.
    pub join_key: String,
    pub last_seen_at: Timestamp,
    /// `None` while it is offline.
    pub route: Option<Route>,
}

/// The way to a host that is online.
#[derive(Clone, Debug, PartialEq)]
pub struct Route {
    pub link: LinkId,
    /// Of the hub that holds the link.
    pub hub_url: String,
    /// Tells the daemon's process from another with the same identity.
    pub process: String,
}

/// A daemon that asks for a link.
#[derive(Clone, Debug)]
pub struct Arrival {
    pub host: HostId,
    pub name: String,
    pub version: String,
    pub role: Role,
    pub key_hash: String,
    pub route: Route,
}

/// A link's right to write. It ends when the host has another link, or the store has gone back to an earlier state.
#[derive(Clone, Debug)]
pub struct Tenure {
    pub host: HostId,
    pub link: LinkId,
    /// How many shipments of this link the store has taken.
    pub shipments: u64,
}
