//! When a session is closed.

use acpd_ports::Actor;
use tokio::time::Instant;

use super::{
    Session,
    effect::Effect,
    ending::{Ending, Interruption},
};
use crate::session::Notice;

impl Session {
    pub(in crate::session) fn close(&mut self, by: &Actor, reason: &'static str) {
        self.ask_to_cancel(by);
        self.end_turn(Ending::Cancelled);
        self.interrupt(&Interruption::Closed);
        self.durable.connections.clear();
        let now = self.now.wall;
        let record = self.record_mut();
        record.clients.clear();
        (record.closed_at, record.shared) = (Some(now), false);
        let closed = Notice::SessionClosed { session_id: self.id.clone(), reason, closed_by: by.client.clone() };
        self.effects.push(Effect::Finish(closed));
    }

    pub(in crate::session) fn is_finishing(&self) -> bool {
        matches!(self.effects.last(), Some(Effect::Finish(_)))
    }

    pub(super) fn close_if_abandoned(&mut self) {
        if self.durable.abandoned && !self.is_busy() && self.now.unwatched_since.is_some() {
            self.close(&Actor::default(), "last_client_detached");
        }
    }

    /// When to check for idleness next. A busy or watched session never expires.
    pub(super) fn idle_deadline(&self) -> Option<Instant> {
        let unwatched_since = self.now.unwatched_since.filter(|_| !self.is_busy()).unwrap_or(self.now.instant);
        unwatched_since.max(self.last_activity).checked_add(self.limits.idle_timeout?)
    }

    pub(super) fn expire_if_idle(&mut self) {
        if !self.is_finishing() && self.idle_deadline().is_some_and(|deadline| deadline <= self.now.instant) {
            self.close(&Actor::default(), "idle_timeout");
        }
    }
}
