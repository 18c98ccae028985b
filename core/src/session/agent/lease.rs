//! A session in a running agent.

use std::sync::Arc;

use acpd_ports::{AgentError, AgentSessionId, PromptId, Proof, RawJson, RawObject, ToAgent};
use tokio::sync::{OwnedSemaphorePermit, mpsc, watch};

use super::{
    connection::Agent,
    tables::{Call, Received, Route, Tables},
};
use crate::{locks::lock, session::machine::STEER_METHOD};

/// The way to a session in one process of the agent.
#[derive(Clone)]
pub(in crate::session) struct Held {
    pub agent: Arc<Agent>,
    pub id: AgentSessionId,
}

/// Dropping it frees the session in the agent, and its place under the session limit.
pub(in crate::session) struct Lease {
    pub held: Held,
    /// They end with the process, or when the agent gives the id to another session.
    pub arrivals: mpsc::Receiver<Received>,
    /// The call that opened the session.
    pub opened_by: u64,
    /// The position after which its arrivals are new.
    pub opened_at: u64,
    pub(super) slot: OwnedSemaphorePermit,
}

impl Held {
    pub(super) fn params(&self) -> RawObject {
        RawObject::default().with("sessionId", &self.id)
    }
}

impl Lease {
    /// The answer is among the arrivals. One that the agent still owes for an earlier prompt is forgotten.
    pub(in crate::session) fn prompt(
        &self,
        call: u64,
        prompt: PromptId,
        params: RawJson,
        proof: Option<Proof>,
    ) -> Result<(), AgentError> {
        let Held { agent, id } = &self.held;
        // The news that the route has ended is on its way, and ends the turn.
        if self.route(&mut lock(&agent.tables)).is_none() {
            return Ok(());
        }
        let request = ToAgent::Request { id: call, method: "session/prompt".to_owned(), params };
        agent.start_with(call, request, Call::Turn { session: id.clone(), prompt }, proof)?;
        let mut tables = lock(&agent.tables);
        let Some(route) = self.route(&mut tables) else { return Ok(()) };
        route.is_turn_cancelled = false;
        if let Some(abandoned) = route.turn.replace(call).filter(|former| *former != call) {
            tables.calls.remove(&abandoned);
        }
        Ok(())
    }

    /// The answer is among the arrivals.
    pub(in crate::session) fn steer(
        &self,
        call: u64,
        message: PromptId,
        params: RawJson,
        proof: Option<Proof>,
    ) -> Result<(), AgentError> {
        let Held { agent, id } = &self.held;
        if self.route(&mut lock(&agent.tables)).is_none() {
            return Ok(());
        }
        let request = ToAgent::Request { id: call, method: STEER_METHOD.to_owned(), params };
        agent.start_with(call, request, Call::Steer { session: id.clone(), message }, proof)
    }

    pub(in crate::session) fn cancel(&self, proof: Option<Proof>) {
        let mut tables = lock(&self.held.agent.tables);
        let Some(route) = self.route(&mut tables) else { return };
        route.is_turn_cancelled = true;
        drop(tables);
        self.held.agent.notify("session/cancel", &self.held.params(), proof);
    }

    /// `None` once the id is another session's.
    fn route<'a>(&self, tables: &'a mut Tables) -> Option<&'a mut Route> {
        tables.routes.get_mut(&self.held.id).filter(|route| route.opened_by == self.opened_by)
    }
}

impl Drop for Lease {
    fn drop(&mut self) {
        let Held { agent, id } = &self.held;
        agent.note_use();
        if let Some(keeper) = &agent.keeper {
            keeper.forget_route(self.opened_by);
        }
        let (owed, leaving) = watch::channel(());
        let owed = Arc::new(owed);
        {
            let mut tables = lock(&agent.tables);
            let Some(turn) = self.route(&mut tables).map(|route| route.turn) else { return };
            tables.routes.remove(id);
            tables.calls.retain(|_, call| !matches!(call, Call::Steer { session, .. } if session == id));
            if let Some(call) = turn {
                tables.calls.insert(call, Call::Leaving { _owed: owed.clone() });
            }
            tables.leaving.retain(|_, leaving| leaving.has_changed().is_ok());
            tables.leaving.insert(id.clone(), leaving);
        }
        let is_shutting_down = self.slot.semaphore().is_closed();
        if let Some(method) = agent.info().close_method().filter(|_| !is_shutting_down) {
            // An agent that cannot be told has nothing left to close.
            drop(agent.start(method, RawJson::of(&self.held.params()), Call::Leaving { _owed: owed }));
        }
    }
}
