//! The adapters that call the core. Each may use those before it in this list:
//!
//! 1. `wire`: requests, replies, streams and sockets, with no word of sessions.
//! 2. `render`, `export` and `metrics`: text for people and monitors.
//! 3. `api`: the catalog of operations.
//! 4. `rest`, `acp` and `console`: three ways to reach them.
//! 5. `http`: the server.

mod acp;
pub(crate) mod api;
mod console;
mod export;
pub(crate) mod http;
pub(crate) mod metrics;
pub(crate) mod render;
mod rest;
pub(crate) mod wire;
