//! All that differs between Linux and macOS. Both files have the same names, and `linux.rs` says what each is for.

#[cfg_attr(target_os = "linux", path = "linux.rs")]
#[cfg_attr(not(target_os = "linux"), path = "macos.rs")]
mod system;

pub use system::*;
