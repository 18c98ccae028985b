//! The hub: a copy of what its hosts have, and the way to each of them.
//!
//! - `link` admits a daemon, and stores what it ships once `intake` has checked that.
//! - `view` is the hub as one caller sees it, and finds the host that a request is for.
//! - `hosts` and `sessions` answer from the store, and `tail` follows one session there.

mod error;
mod hosts;
mod intake;
mod journal;
mod link;
mod sessions;
mod state;
mod tail;
mod topics;
mod view;

pub use error::HubError;
pub use hosts::HostEntry;
pub use link::Link;
pub use state::{HostLines, Hub, HubPorts, LineError};
pub use view::{Destination, HubView};

type Result<T> = std::result::Result<T, HubError>;
