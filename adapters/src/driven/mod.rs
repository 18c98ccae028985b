//! The adapters that the core calls, through its ports.

pub(crate) mod child;
pub(crate) mod fs;
pub(crate) mod git;
pub(crate) mod oauth;
pub(crate) mod sqlite;
pub(crate) mod system;
