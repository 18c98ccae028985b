//! Hands the agent's messages to their sessions and callers, in the order of their arrival.

use std::{mem, sync::Arc};

use acpd_ports::{AgentExit, AgentOutput, AgentSessionId, FromAgent, RawJson, Refusal, RpcFault};
use serde::Deserialize;
use tokio::sync::mpsc;

use super::{
    connection::Agent,
    receipts::{Read, Receipt, Receipts},
    tables::{AgentMessage, Arrival, Call, Dismissal, Received},
    update_group::UpdateGroup,
};
use crate::{locks::lock, session::machine::Answer};

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Addressed {
    session_id: AgentSessionId,
}

pub(super) async fn run(agent: &Agent, mut output: Box<dyn AgentOutput>) -> AgentExit {
    let receipts = agent.keeper.clone().map(Receipts::new);
    let mut exit = loop {
        match output.next().await {
            Ok(messages) => {
                let read = receipts.as_ref().map(|receipts| receipts.note_read(output.read_through()));
                route(agent, messages, read, output.positions()).await;
            }
            Err(exit) => break exit,
        }
        // One read is committed and delivered before the next, while its bytes are still in the caches.
        tokio::task::yield_now().await;
    };
    drop(receipts.map(|receipts| receipts.note_read(u64::MAX)));
    let mut tables = lock(&agent.tables);
    if tables.dismissal == Some(Dismissal::Hung) {
        exit.fault = Some("it had stopped answering".to_owned());
    }
    // Dropping the calls and the routes wakes their callers and sessions, who then find the exit.
    let ended = mem::take(&mut *tables);
    (tables.exit, tables.dismissal) = (Some(exit.clone()), ended.dismissal);
    exit
}

/// `read` and `positions` are those of a kept agent.
async fn route(agent: &Agent, messages: Vec<FromAgent>, read: Option<Arc<Read>>, positions: &[u64]) {
    let repeats_through = {
        let mut tables = lock(&agent.tables);
        tables.heard += 1;
        tables.repeats_through
    };
    let receipt_at = |position| read.as_ref().map(|read| read.receipt_at(position));
    let mut run = None;
    for (index, message) in messages.into_iter().enumerate() {
        let position = positions.get(index).copied().unwrap_or(u64::MAX);
        if let FromAgent::Update(params) = message {
            let finished = UpdateGroup::extend(&mut run, params, position);
            deliver_updates(agent, finished, receipt_at).await;
            // Each travels alone, so that its session can tell whether it has it already.
            if position <= repeats_through {
                deliver_updates(agent, run.take(), receipt_at).await;
            }
        } else {
            deliver_updates(agent, run.take(), receipt_at).await;
            route_other(agent, message, receipt_at(position)).await;
        }
    }
    deliver_updates(agent, run, receipt_at).await;
}

async fn deliver_updates(agent: &Agent, run: Option<UpdateGroup>, receipt_at: impl Fn(u64) -> Option<Receipt>) {
    let Some(UpdateGroup { session, updates, position, .. }) = run else { return };
    match route_to(agent, &session) {
        Some(route) => deliver(&route, Arrival::Updates(updates), receipt_at(position)).await,
        None => lock(&agent.tables).keep_early(session, updates),
    }
}

async fn route_other(agent: &Agent, message: FromAgent, receipt: Option<Receipt>) {
    let (call, method, params) = match message {
        FromAgent::Response { id, outcome } => return answer(agent, id, outcome, receipt).await,
        FromAgent::Request { .. } if !needs_answer(agent, receipt.as_ref()) => return,
        FromAgent::Request { id, method, params } => (Some(id), method, params),
        FromAgent::Notification { method, params } => (None, method, params),
        FromAgent::Update(_) => return,
    };
    let routes = match params.parse() {
        Ok(Addressed { session_id }) => Vec::from_iter(route_to(agent, &session_id)),
        // A withdrawal names only the call, so every session looks for it.
        Err(_) if method == AgentMessage::WITHDRAWAL => {
            lock(&agent.tables).routes.values().map(|route| route.arrivals.clone()).collect()
        }
        Err(_) => Vec::new(),
    };
    if let (Some(call), []) = (&call, &routes[..]) {
        let outcome = match method.as_str() {
            // There is nobody to ask, as while the agent signs in.
            AgentMessage::ELICITATION => Ok(Answer::cancelled_form().into_result()),
            AgentMessage::PERMISSION | AgentMessage::DRAIN | AgentMessage::READ_FILE | AgentMessage::WRITE_FILE => {
                Err(Refusal::BadParams("sessionId: expected an open session".to_owned()))
            }
            _ => Err(Refusal::UnknownMethod),
        };
        agent.answer(call.clone(), outcome, receipt.clone());
    }
    for route in routes {
        let message = AgentMessage { call: call.clone(), method: method.clone(), params: params.clone() };
        deliver(&route, Arrival::Message(message.into()), receipt.clone()).await;
    }
}

/// False if an earlier daemon has answered the request, or if its process is over.
fn needs_answer(agent: &Agent, receipt: Option<&Receipt>) -> bool {
    let mut tables = lock(&agent.tables);
    !tables.is_left_over() && receipt.is_none_or(|receipt| !tables.answered.remove(&receipt.position))
}

async fn answer(agent: &Agent, id: u64, outcome: Result<RawJson, RpcFault>, receipt: Option<Receipt>) {
    let Some(call) = lock(&agent.tables).calls.remove(&id) else { return };
    let is_opening = matches!(call, Call::Open(_)) || agent.info.get().is_none();
    let outcome = outcome.map_err(|fault| agent.refusal(fault, is_opening));
    match call {
        // The caller may have stopped waiting.
        Call::Reply(reply) => drop(reply.send(outcome)),
        Call::Turn { session, prompt } => {
            let route = lock(&agent.tables).routes.get_mut(&session).map(|route| {
                route.turn = None;
                route.arrivals.clone()
            });
            if let Some(route) = route {
                deliver(&route, Arrival::Answer { prompt, outcome: outcome.into() }, receipt).await;
            }
        }
        Call::Steer { session, message } => {
            if let Some(route) = route_to(agent, &session) {
                deliver(&route, Arrival::Steered { message, outcome: outcome.into() }, receipt).await;
            }
        }
        Call::Open(open) => {
            let position = receipt.map_or(0, |receipt| receipt.position);
            lock(&agent.tables).finish_open(id, position, open, outcome);
        }
        Call::Leaving { .. } => {}
    }
}

fn route_to(agent: &Agent, session: &AgentSessionId) -> Option<mpsc::Sender<Received>> {
    lock(&agent.tables).routes.get(session).map(|route| route.arrivals.clone())
}

/// Waits for room. A session that has ended meanwhile takes nothing.
async fn deliver(route: &mpsc::Sender<Received>, arrival: Arrival, receipt: Option<Receipt>) {
    drop(route.send(Received { arrival, receipt }).await);
}
