//! The adapters that the core calls, through its ports.

pub(crate) mod checkpoints;
pub(crate) mod child;
pub(crate) mod following;
pub(crate) mod fs;
pub(crate) mod git;
pub(crate) mod hub_store;
pub(crate) mod keeper;
pub(crate) mod oauth;
mod porcelain;
pub(crate) mod programs;
pub(crate) mod receivers;
pub(crate) mod sandbox;
pub(crate) mod sqlite;
pub(crate) mod system;
pub(crate) mod worktrees;
