//! The adapters that call the core. Each may use those before it in this list:
//!
//! 1. `wire`: requests, replies, streams and sockets, with no word of sessions.
//! 2. `render`, `export` and `metrics`: text for people and monitors. `links`: a hub's way to its hosts.
//! 3. `api`: the catalog of operations.
//! 4. `rest`, `acp` and `console`: three ways to reach them.
//! 5. `uplink`: a host's way to its hub, whose calls it takes to `rest` and `acp`.
//! 6. `http`: the server.

mod acp;
pub(crate) mod api;
mod console;
mod export;
pub(crate) mod http;
pub(crate) mod links;
pub(crate) mod metrics;
pub(crate) mod render;
mod rest;
pub(crate) mod uplink;
pub(crate) mod wire;
