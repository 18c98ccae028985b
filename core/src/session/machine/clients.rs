//! The clients of a session.

use acpd_ports::{Actor, ClientId};

use super::Session;
use crate::session::SessionError;

/// Clients that never detach would otherwise grow the record for as long as the session lives.
const MAX_CLIENTS: usize = 1024;

/// How long a client belongs to a session.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Membership {
    /// Until it detaches, across restarts.
    Registered,
    /// Until its connection ends, which a restart does too.
    Connection,
}

impl Session {
    /// Registers a client. It keeps the id that it `claimed` only if this session already knows it.
    pub(in crate::session) fn register(
        &mut self,
        claimed: Option<ClientId>,
        minted: ClientId,
        membership: Membership,
    ) -> ClientId {
        self.last_activity = self.now.instant;
        self.durable.abandoned = false;
        // A session that is not stored yet must be, before any client hears of it.
        if self.record().closed_at.is_some() || self.durable.record_changes > 0 {
            self.record_mut().closed_at = None;
        }
        if membership == Membership::Connection {
            self.durable.connections.push(minted.clone());
            return minted;
        }
        let clients = &mut self.record_mut().clients;
        let client = claimed.filter(|client| clients.contains_key(client)).unwrap_or(minted);
        if clients.len() >= MAX_CLIENTS && !clients.contains_key(&client) {
            // The SDK registers again when it is told that its id is unknown.
            clients.pop_first();
        }
        *clients.entry(client.clone()).or_default() += 1;
        client
    }

    pub(in crate::session) fn unregister(&mut self, client: &ClientId) {
        if !self.has_client(client) {
            return;
        }
        self.durable.connections.retain(|connection| connection != client);
        match self.record().clients.get(client).copied() {
            Some(1) => {
                self.record_mut().clients.remove(client);
            }
            Some(count) => {
                self.record_mut().clients.insert(client.clone(), count - 1);
            }
            None => {}
        }
        self.durable.abandoned = self.client_count() == 0;
        self.close_if_abandoned();
    }

    pub(in crate::session) fn has_client(&self, client: &ClientId) -> bool {
        self.record().clients.contains_key(client) || self.durable.connections.contains(client)
    }

    /// Anonymous callers pass. A caller that passes counts as activity.
    pub(in crate::session) fn check_client(&mut self, actor: &Actor) -> Result<(), SessionError> {
        if let Some(client) = actor.client.as_ref().filter(|client| !self.has_client(client)) {
            return Err(SessionError::UnknownClient { session: self.id.clone(), client: client.clone() });
        }
        self.last_activity = self.now.instant;
        Ok(())
    }

    pub(in crate::session) fn share(&mut self) {
        self.record_mut().shared = true;
    }

    pub(in crate::session) fn client_count(&self) -> usize {
        self.record().clients.len() + self.durable.connections.len()
    }
}
