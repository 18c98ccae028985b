//! Wakes those who wait for something in the store to change.

use std::{collections::HashMap, sync::Mutex};

use acpd_ports::{HostId, hub::SessionAddress};
use tokio::sync::watch;

use crate::locks::lock;

/// The lists of hosts, workspaces and sessions.
pub(super) const LISTS: &str = "lists";
pub(super) const KEYS: &str = "keys";

#[derive(Default)]
pub(super) struct Topics(Mutex<HashMap<String, watch::Sender<()>>>);

impl Topics {
    pub(super) fn watch(&self, topic: String) -> watch::Receiver<()> {
        let mut topics = lock(&self.0);
        if topics.len() == topics.capacity() {
            topics.retain(|_, sender| !sender.is_closed());
        }
        topics.entry(topic).or_insert_with(|| watch::Sender::new(())).subscribe()
    }

    /// `None` for all of them.
    pub(super) fn wake(&self, topic: Option<&str>) {
        let topics = lock(&self.0);
        match topic {
            Some(topic) => topics.get(topic).into_iter().for_each(|sender| sender.send_replace(())),
            None => topics.values().for_each(|sender| sender.send_replace(())),
        }
    }
}

/// Whether it is online, and which workspaces it serves.
pub(super) fn of_host(host: &HostId) -> String {
    host.to_string()
}

pub(super) fn of_session(SessionAddress { workspace, id }: &SessionAddress) -> String {
    format!("{workspace}/{id}")
}
