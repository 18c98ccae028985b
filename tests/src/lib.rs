//! Runs the real `acpd` binary on a scratch workspace and a scratch home, and talks to it.

mod client;
mod daemon;
mod editor;
mod hub;

use std::time::Duration;

pub use client::{Client, Events, Reply, said};
pub use daemon::{Daemon, Setup, binary};
pub use editor::Editor;
pub use hub::new_database;

/// Far above what any step takes, even on a busy machine.
const PATIENCE: Duration = Duration::from_secs(60);

pub async fn within_patience<T>(what: &str, work: impl Future<Output = T>) -> T {
    tokio::time::timeout(PATIENCE, work).await.unwrap_or_else(|_| panic!("timed out waiting for {what}"))
}

/// Polls until `probe` gives a value.
pub async fn until<T>(what: &str, mut probe: impl AsyncFnMut() -> Option<T>) -> T {
    let poll = async {
        let mut ticks = tokio::time::interval(Duration::from_millis(10));
        loop {
            ticks.tick().await;
            if let Some(value) = probe().await {
                return value;
            }
        }
    };
    within_patience(what, poll).await
}

/// False for a zombie too.
pub fn is_running(pid: &str) -> bool {
    std::fs::read_to_string(format!("/proc/{pid}/stat")).is_ok_and(|stat| !stat.contains(") Z "))
}
