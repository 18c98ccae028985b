//! Hands the agent's messages to their sessions and callers, in the order of their arrival.

use std::mem;

use acpd_ports::{AgentExit, AgentOutput, AgentSessionId, FromAgent, RawJson, Refusal, RpcFault};
use serde::Deserialize;
use tokio::sync::mpsc;

use super::{
    connection::Agent,
    run::Run,
    tables::{AgentMessage, Arrival, Call, Dismissal},
};
use crate::locks::lock;

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Addressed {
    session_id: AgentSessionId,
}

pub(super) async fn run(agent: &Agent, mut output: Box<dyn AgentOutput>) -> AgentExit {
    let mut exit = loop {
        match output.next().await {
            Ok(messages) => route(agent, messages).await,
            Err(exit) => break exit,
        }
        // One read is committed and delivered before the next, while its bytes are still in the caches.
        tokio::task::yield_now().await;
    };
    let mut tables = lock(&agent.tables);
    if tables.dismissal == Some(Dismissal::Hung) {
        exit.fault = Some("it had stopped answering".to_owned());
    }
    // Dropping the calls and the routes wakes their callers and sessions, who then find the exit.
    let ended = mem::take(&mut *tables);
    (tables.exit, tables.dismissal) = (Some(exit.clone()), ended.dismissal);
    exit
}

async fn route(agent: &Agent, messages: Vec<FromAgent>) {
    lock(&agent.tables).heard += 1;
    let mut run = None;
    for message in messages {
        if let FromAgent::Update(params) = message {
            deliver_updates(agent, Run::extend(&mut run, params)).await;
        } else {
            deliver_updates(agent, run.take()).await;
            route_other(agent, message).await;
        }
    }
    deliver_updates(agent, run).await;
}

async fn deliver_updates(agent: &Agent, run: Option<Run>) {
    let Some(Run { session, updates, .. }) = run else { return };
    match route_to(agent, &session) {
        Some(route) => deliver(&route, Arrival::Updates(updates)).await,
        None => lock(&agent.tables).keep_early(session, updates),
    }
}

async fn route_other(agent: &Agent, message: FromAgent) {
    let (call, method, params) = match message {
        FromAgent::Response { id, outcome } => return answer(agent, id, outcome).await,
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
        let refusal = match method.as_str() {
            AgentMessage::PERMISSION | AgentMessage::READ_FILE | AgentMessage::WRITE_FILE => {
                Refusal::BadParams("sessionId: expected an open session".to_owned())
            }
            _ => Refusal::UnknownMethod,
        };
        agent.respond(call.clone(), Err(refusal));
    }
    for route in routes {
        let message = AgentMessage { call: call.clone(), method: method.clone(), params: params.clone() };
        deliver(&route, Arrival::Message(message.into())).await;
    }
}

async fn answer(agent: &Agent, id: u64, outcome: Result<RawJson, RpcFault>) {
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
                deliver(&route, Arrival::Answer { prompt, outcome: outcome.into() }).await;
            }
        }
        Call::Open(open) => lock(&agent.tables).finish_open(id, open, outcome),
        Call::Leaving { .. } => {}
    }
}

fn route_to(agent: &Agent, session: &AgentSessionId) -> Option<mpsc::Sender<Arrival>> {
    lock(&agent.tables).routes.get(session).map(|route| route.arrivals.clone())
}

/// Waits for room. A session that has ended meanwhile takes nothing.
async fn deliver(route: &mpsc::Sender<Arrival>, arrival: Arrival) {
    drop(route.send(arrival).await);
}
