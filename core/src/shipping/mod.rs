//! A host's part in copying its history to a hub.
//!
//! The hub asks for one shipment at a time, and asks for the next once it has stored the last. So a daemon never waits
//! for a hub, and little is ever unacknowledged. Nothing is stored for this: each link starts from what the hub holds.

mod messages;
mod session;
mod shipper;
mod trail;
mod watcher;

pub use messages::{Delegation, Hello, Order, PROTOCOL, Shipment, Sign};
pub(crate) use messages::{Parcel, SessionParcel, TrailItem, event_digest};
pub use shipper::Shipper;
pub use watcher::signs;
