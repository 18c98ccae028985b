//! A small process that holds an agent's pipes, so that its turns outlive the daemon.
//!
//! The keeper (`process`) parses no ACP. It appends the agent's output to a `spool`, which the daemon reads (`output`),
//! and passes on the lines that the daemon sends it (`channel`). `protocol` is what the two say, and `folder` its files.

mod channel;
mod folder;
mod launching;
mod output;
mod process;
mod protocol;
mod spool;
mod taking_up;

pub use launching::KeepingLauncher;
pub use process::be_keeper;
pub use taking_up::Keepers;
