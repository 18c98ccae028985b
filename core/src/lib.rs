//! Every rule of acpd. This crate opens no file, socket or process, and knows no HTTP status.
//!
//! [`session::AcpSessionBridge`] owns what concerns one session, [`workspace::DaemonWorkspaceService`] what
//! concerns the workspace, and [`access::Access`] who may do what. [`daemon::Workspaces`] has one bridge
//! and one service for each workspace. Every change to a file passes [`Gate`].
//!
//! `shipping` is a host's part in copying its history to a hub, and `hub` is the hub. Both are for acpd's own crates.

pub mod access;
pub mod changes;
pub mod daemon;
#[doc(hidden)]
pub mod hub;
pub mod session;
#[doc(hidden)]
pub mod shipping;
pub mod workspace;

mod digest;
mod files;
mod gate;
mod locks;
mod pool;
mod settings;
mod tasks;
mod text;
mod trail;
mod trust;
mod unshipped;

pub use gate::{Gate, GateError, GatePorts, Trust};
pub use settings::SettingsError;
pub use trust::TrustError;
