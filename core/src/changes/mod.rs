//! Taking turns back: what a session's checkpoints say, and the plans of a rewind and a redo.

mod plan;
#[cfg(test)]
mod tests;
mod undo;

pub(crate) use undo::Undo;
pub use undo::{DiffStats, Restoration, Rewind, RewindPoint, RewindPoints};
