//! A hub's end of the links: the door at which hosts join, and calls to them through this hub or another.

mod calls;
mod door;
mod relay;

pub use calls::Links;
pub(crate) use calls::{HostCall, read_whole};
pub(crate) use door::admit;
pub(crate) use relay::relay;

pub(crate) use self::calls::RELAY;
