//! The traits through which the acpd core reaches the world, and the values that cross them.
//!
//! Each port states its guarantee, so that any adapter can be tested against it. The feature
//! `mocks` exports a [mockall](https://docs.rs/mockall) mock of every port.
//!
//! A port grows by provided methods, whose defaults are built on the required ones. So an adapter that
//! was written for an earlier release still works, and each default says what it cannot do.

mod agent;
mod audit;
mod changes;
mod checkpoints;
mod context;
mod details;
mod event;
mod following;
mod fs;
mod git;
#[doc(hidden)]
pub mod hub;
mod ids;
mod journal;
mod json;
mod kept;
mod listing;
#[cfg(feature = "mocks")]
mod mocks;
mod oauth;
mod phrase;
mod record;
mod sessions;
mod storage_error;
mod system;
mod time;
mod tokens;
mod usage;
mod workspaces;
mod worktrees;

pub use agent::*;
pub use audit::*;
pub use changes::*;
pub use checkpoints::*;
pub use context::*;
pub use details::*;
pub use event::*;
pub use following::*;
pub use fs::*;
pub use git::*;
pub use ids::*;
pub use journal::*;
pub use json::*;
pub use kept::*;
pub use listing::*;
#[cfg(feature = "mocks")]
pub use mocks::*;
pub use oauth::*;
pub use phrase::*;
pub use record::*;
pub use sessions::*;
pub use storage_error::*;
pub use system::*;
pub use time::*;
pub use tokens::*;
pub use usage::*;
pub use workspaces::*;
pub use worktrees::*;
