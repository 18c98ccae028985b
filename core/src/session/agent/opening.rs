//! Has the agent open a session, or take one up again.

use std::{sync::Arc, time::Duration};

use acpd_ports::{AgentError, AgentSessionId, RawJson, RawObject};
use tokio::sync::{OwnedSemaphorePermit, oneshot};

use super::{
    connection::Agent,
    host::AgentHost,
    info::Recall,
    lease::{Held, Lease},
    tables::{Call, NewRoute, PendingOpen},
};
use crate::{
    locks::lock,
    session::{
        SessionError, SessionLimits,
        machine::{ContextLoss, Memory, Opening, Replay, Update},
    },
};

/// How long a reload waits for the agent to end the same session's last turn, and to close it.
const LEAVING_PATIENCE: Duration = Duration::from_secs(10);
const GIVEN_AWAY: &str = "the agent has given the id of this session to another";

pub(in crate::session) struct Opened {
    pub lease: Lease,
    pub opening: Opening,
    /// What the agent sent for the session before its answer.
    pub early: Vec<Update>,
}

/// The wish to take up a session that the journal has.
pub(in crate::session) struct Reopening {
    /// `None` if the agent has since given that id to another session.
    pub agent_session: Option<AgentSessionId>,
    pub recall: Recall,
    pub context_loss: ContextLoss,
    /// If this agent cannot restore the session, another of the daemon may have its memory.
    pub may_be_anothers: bool,
    pub params: RawObject,
}

enum Open {
    New,
    Again { id: AgentSessionId, recall: Recall, replay: Replay },
}

impl AgentHost {
    pub(in crate::session) async fn open_new(&self, params: &RawObject) -> Result<Opened, SessionError> {
        let (slot, agent) = (self.reserve_slot()?, self.ensure().await?);
        self.open_afresh(agent, slot, params, Memory::New).await
    }

    /// A session that only the agent knows. What it replays on a load is that session's history.
    /// `None` if the id is that of another session.
    pub(in crate::session) async fn take_over(
        &self,
        id: AgentSessionId,
        preferred: Recall,
        params: &RawObject,
    ) -> Result<Option<Opened>, SessionError> {
        let (slot, agent) = (self.reserve_slot()?, self.ensure().await?);
        let recall = agent.info().recall(preferred)?;
        let replay = if preferred == Recall::Load { Replay::Keep } else { Replay::Drop };
        let route = self.open(&agent, Open::Again { id, recall, replay }, params).await?;
        Ok(route.map(|route| leased(route, agent, slot, Memory::Kept, (recall == Recall::Load).then_some(replay))))
    }

    /// The session gets a fresh one in the agent only if its memory is gone for good, or may be given up.
    pub(in crate::session) async fn reopen(&self, wish: Reopening) -> Result<Opened, SessionError> {
        let Reopening { agent_session, recall, context_loss, may_be_anothers, params } = wish;
        let (slot, agent) = (self.reserve_slot()?, self.ensure().await?);
        let reason = match (agent_session, agent.info().recall(recall)) {
            (None, _) => GIVEN_AWAY.to_owned(),
            (_, Err(unsupported)) => unsupported.to_string(),
            (Some(id), Ok(recall)) => {
                match self.open(&agent, Open::Again { id, recall, replay: Replay::Drop }, &params).await {
                    Ok(Some(route)) => {
                        return Ok(leased(
                            route,
                            agent,
                            slot,
                            Memory::Kept,
                            (recall == Recall::Load).then_some(Replay::Drop),
                        ));
                    }
                    Ok(None) => GIVEN_AWAY.to_owned(),
                    Err(error) if may_be_anothers => reason_to_start_afresh(error, ContextLoss::Allowed)?,
                    Err(error) => reason_to_start_afresh(error, context_loss)?,
                }
            }
        };
        if may_be_anothers && context_loss == ContextLoss::Refused {
            return Err(SessionError::AgentMismatch(format!(
                "it is not known which agent has this session, and {} cannot restore it ({reason}). \
                 Give it to one: acpd prompt --session ID --agent NAME",
                self.name
            )));
        }
        self.open_afresh(agent, slot, &params, Memory::Lost(reason)).await
    }

    async fn open_afresh(
        &self,
        agent: Arc<Agent>,
        slot: OwnedSemaphorePermit,
        params: &RawObject,
        memory: Memory,
    ) -> Result<Opened, SessionError> {
        let route = self.open(&agent, Open::New, params).await?.expect("a new session always gets its route");
        Ok(leased(route, agent, slot, memory, None))
    }

    async fn open(&self, agent: &Arc<Agent>, open: Open, params: &RawObject) -> Result<Option<NewRoute>, AgentError> {
        let outcome = agent.open(open, params).await;
        // Some agents read their credentials only at their start.
        if outcome.as_ref().is_err_and(|error| error.fault().is_some_and(|fault| fault.is_sign_in_required())) {
            agent.dismiss_if_unneeded();
        }
        outcome
    }
}

impl Agent {
    /// `params` has the `cwd`.
    async fn open(&self, open: Open, params: &RawObject) -> Result<Option<NewRoute>, AgentError> {
        let servers: Vec<RawJson> = params.get("mcpServers").unwrap_or_default();
        let params = params.clone().with("mcpServers", &servers);
        let (method, session, replay, limit) = match open {
            Open::New => ("session/new", None, Replay::Keep, self.timeout),
            Open::Again { id, recall, replay } => {
                self.wait_until_left(&id).await;
                if lock(&self.tables).routes.contains_key(&id) {
                    return Ok(None);
                }
                let method = if recall == Recall::Load { "session/load" } else { "session/resume" };
                (method, Some(id), replay, self.timeout.max(SessionLimits::RESTORE_TIMEOUT))
            }
        };
        let params = RawJson::of(&params.with_optional("sessionId", session.as_ref()));
        let (reply, answer) = oneshot::channel();
        let call = self.start(method, params, Call::Open(PendingOpen { session, replay, reply }))?;
        self.wait(call, method, Some(limit), answer).await
    }

    async fn wait_until_left(&self, id: &AgentSessionId) {
        let leaving = lock(&self.tables).leaving.remove(id);
        if let Some(mut leaving) = leaving {
            // Either way the reload is tried next.
            drop(tokio::time::timeout(LEAVING_PATIENCE, leaving.changed()).await);
        }
    }
}

/// Any refusal but "not found" may pass, and signing in would bring the memory back.
fn reason_to_start_afresh(error: AgentError, context_loss: ContextLoss) -> Result<String, SessionError> {
    match error.fault() {
        Some(fault) if fault.is_sign_in_required() => Err(error.into()),
        Some(fault) if fault.is_not_found() || context_loss == ContextLoss::Allowed => {
            Ok(format!("the agent refused to reload it: {fault}"))
        }
        Some(fault) => Err(SessionError::ReloadRefused(fault.to_string())),
        None => Err(error.into()),
    }
}

fn leased(
    route: NewRoute,
    agent: Arc<Agent>,
    slot: OwnedSemaphorePermit,
    memory: Memory,
    replay: Option<Replay>,
) -> Opened {
    let NewRoute { id, opened_by, opened_at, result, early, arrivals } = route;
    let opening = Opening {
        generation: agent.generation,
        agent_session: id.clone(),
        result,
        memory,
        replay,
        prompt_capabilities: agent.info().capabilities.get("promptCapabilities").unwrap_or_default(),
        takes_messages: agent.info().takes_messages(),
    };
    Opened { lease: Lease { held: Held { agent, id }, arrivals, opened_by, opened_at, slot }, opening, early }
}
