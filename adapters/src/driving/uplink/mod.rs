//! A host's end of its link: it dials a hub for ever, and answers that hub's calls.

mod answering;
mod dialling;

pub use dialling::Uplink;
