//! The agents of a workspace. Each has one process, which all of its sessions share.

mod calls;
mod connection;
mod dialect;
mod host;
mod info;
mod lease;
mod opening;
mod pool;
mod receipts;
mod router;
mod tables;
mod taking_up;
mod update_group;
mod vigil;

pub(super) use calls::{AgentsSession, ModeChange};
pub(super) use connection::Agent;
pub use dialect::REQUESTED_ID_KEY;
pub(super) use dialect::{Extra, hint_in};
pub(super) use host::AgentHost;
pub use info::AgentInfo;
pub(super) use info::Recall;
pub(super) use lease::{Held, Lease};
pub(super) use opening::{Opened, Reopening};
pub(super) use pool::{AgentPool, Placement};
pub(super) use receipts::Receipt;
pub(super) use tables::{AgentMessage, Arrival, Received};
pub(super) use taking_up::{Seat, TakenUp};
