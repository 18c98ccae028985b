//! On a hub: takes an editor's call to the host that it is for. The events that it causes come through the store.

use acpd_core::{
    access::Action,
    hub::{Destination, HubError, HubView, LineError},
    session::{AgentInfo, SessionError, TurnStatus},
};
use acpd_ports::{PromptId, RawJson, RawObject, SessionId};
use futures_util::{FutureExt, StreamExt, stream::BoxStream};
use hyper::Method;

use super::{
    connection::Member,
    exchange::{Exchange, Outcome, empty},
    fault::Fault,
    home::Home,
    opening::{self, Whereabouts},
    relayed::{Joined, Relayed, RelayedMessage, Report},
};
use crate::{
    driving::{
        api::{HubVisit, for_new_session, with_path},
        wire::Problem,
    },
    jsonrpc::{self, Message},
    sync::lock,
};

/// They are about the connection or the store, so the hub's own table has them.
const ANSWERED_HERE: [&str; 4] = ["session/list", "_acpd/workspace/audit", "$/cancel_request", "_qwen/session/detach"];

/// A call that its host has begun on.
struct Underway {
    to: Destination,
    reports: BoxStream<'static, Report>,
    joined: Option<Joined>,
    prompt: Option<PromptId>,
}

pub(super) fn is_for_host(method: &str) -> bool {
    !ANSWERED_HERE.contains(&method)
}

/// Gives the whole response.
pub(super) async fn call(exchange: &Exchange, hub: &HubVisit) -> String {
    let id = RawJson::of(&exchange.id);
    match relay(exchange, hub).await {
        Ok(result) => jsonrpc::success(&id, &result),
        Err(Fault(fault)) => jsonrpc::failure(Some(&id), &fault),
    }
}

/// That of the workspace or the host that the connection's URL names, if it names one that answers.
pub(super) async fn introduce_agent(hub: &HubVisit, agent: Option<String>, method: &str) -> Option<AgentInfo> {
    let to =
        if hub.view.has_home() { hub.view.to_home(Action::Read).await } else { hub.view.to_host(Action::Read).await };
    let message = RelayedMessage::Call {
        method: method.to_owned(),
        params: RawObject::default(),
        is_request: true,
        header_client: None,
    };
    let mut underway = Underway::begin(hub, to.ok()?, &Relayed { message, seat: None, agent }).await.ok()?;
    let result: RawObject = underway.end().await.ok()?.0.ok()?.parse().ok()?;
    let mut agent = AgentInfo::default();
    agent.capabilities = result.get("agentCapabilities")?;
    agent.auth_methods = result.get("authMethods")?;
    agent.agent_info = result.get("agentInfo");
    Some(agent)
}

async fn relay(exchange: &Exchange, hub: &HubVisit) -> Outcome {
    let mut withdrawn = exchange.withdrawal().fuse();
    let session = session_of(exchange, &hub.view).await?;
    let member = session.as_ref().and_then(|session| exchange.connection.attached_seat(session)?.member);
    let order = member.as_ref().map(|member| member.order.clone());
    let mut in_order = match &order {
        Some(order) => Some(order.lock().await),
        None => None,
    };
    let Some(to) = destination(exchange, &hub.view, session.as_ref(), member.as_ref()).await? else {
        return Ok(empty());
    };
    let message = RelayedMessage::Call {
        method: exchange.method.clone(),
        params: with_path(exchange.params.clone(), &to),
        is_request: exchange.id.is_some(),
        header_client: exchange.header_client.clone(),
    };
    let seat = session.clone().zip(member.map(|member| member.client));
    let relayed = Relayed { message, seat, agent: exchange.connection.visitor.agent.clone() };
    let mut underway = Underway::begin(hub, to, &relayed).await?;
    // Nothing may overtake a prompt until the host has taken it.
    in_order.take_if(|_| exchange.method != "session/prompt");

    let ending = loop {
        in_order.take_if(|_| underway.prompt.is_some());
        tokio::select! {
            ending = underway.next() => if let Some(ending) = ending.transpose() { break ending },
            Ok(()) = &mut withdrawn, if underway.prompt.is_some() => underway.withdraw(hub, session.as_ref()).await,
        }
    };
    drop(in_order);
    let view = underway.to.workspace.as_ref().map_or_else(|| hub.view.clone(), |own| hub.view.only(&own.id));
    let is_cut_off = !ending.as_ref().is_ok_and(|(outcome, _)| !is_shutdown(outcome));
    let (outcome, after) = match (&underway.prompt, &session) {
        (Some(prompt), Some(session)) if is_cut_off => tokio::select! {
            end = view.end_of_turn(session, prompt) => end.map(|(status, after)| (outcome_of(status), after))?,
            () = exchange.connection.ended() => return Ok(empty()),
        },
        _ => ending?,
    };
    lock(&exchange.sequel).after = after;
    let result = outcome?;
    if let (Some(joined), Some(workspace)) = (underway.joined, underway.to.workspace) {
        let may_vote = underway.to.host.role >= Action::Decide.role();
        let place = Whereabouts { home: Home::OnHost(view, hub.forwarder.clone()), workspace: workspace.id, may_vote };
        opening::attach(exchange, place, joined).await?;
    }
    Ok(result)
}

async fn session_of(exchange: &Exchange, view: &HubView) -> Result<Option<SessionId>, HubError> {
    match (exchange.params.get("sessionId"), exchange.params.get("requestId")) {
        (None, Some(request)) if exchange.method == "session/permission" => {
            Ok(Some(view.to_request(&request, Action::Decide).await?.1))
        }
        (session, _) => Ok(session),
    }
}

/// `None` if there is nothing left to do. The host checks the role that the method needs.
async fn destination(
    exchange: &Exchange,
    view: &HubView,
    session: Option<&SessionId>,
    member: Option<&Member>,
) -> Result<Option<Destination>, Fault> {
    let cwd = exchange.params.text("cwd").filter(|_| exchange.method.starts_with("session/"));
    let Some(session) = session.filter(|_| exchange.method != "session/new") else {
        let view = for_new_session(view.clone(), cwd, opening::requested_id(exchange).map(Into::into)).await?;
        return Ok(Some(view.to_home(Action::Read).await?));
    };
    let view = member.map_or_else(|| view.clone(), |member| view.only(&member.workspace));
    let found = match exchange.method.as_str() {
        "session/delete" => view.delete(session).await,
        _ => view.to_session_at(session, cwd, Action::Read).await.map(Some),
    };
    let is_ending = matches!(&*exchange.method, "session/close" | "session/delete");
    match found {
        Err(HubError::Session(SessionError::NotFound(_))) if is_ending => Ok(None),
        found => Ok(found?),
    }
}

impl Underway {
    async fn begin(hub: &HubVisit, to: Destination, relayed: &Relayed) -> Result<Self, HubError> {
        Ok(Self { reports: relayed.send(&hub.forwarder, &to).await?, to, joined: None, prompt: None })
    }

    /// Takes one report. For the last, it gives the outcome and the event which that must follow.
    async fn next(&mut self) -> Result<Option<(Outcome, u64)>, HubError> {
        let cut_off = || LineError::Broken("the link has ended".to_owned());
        match self.to.attend(async { self.reports.next().await.ok_or_else(cut_off) }).await? {
            Report::Joined(joined) => self.joined = Some(joined),
            Report::Accepted(prompt) => self.prompt = Some(prompt),
            Report::Done { response, after } => {
                return Ok(Some(match Message::parse(&response) {
                    Ok(Message::Response { outcome, .. }) => (outcome.map_err(Fault), after),
                    // A notification has no id, and so no response.
                    _ => (Ok(empty()), after),
                }));
            }
        }
        Ok(None)
    }

    async fn end(&mut self) -> Result<(Outcome, u64), HubError> {
        loop {
            if let Some(ending) = self.next().await? {
                return Ok(ending);
            }
        }
    }

    async fn withdraw(&mut self, hub: &HubVisit, session: Option<&SessionId>) {
        if let Some((session, prompt)) = session.zip(self.prompt.as_ref()) {
            let path = ["session", session.as_str(), "pending-prompts", prompt.as_str()];
            // Its turn may have ended.
            drop(hub.forwarder.ask(&self.to, Method::DELETE, &path, None).await);
        }
    }
}

/// A kept agent goes on with its turn, and the next daemon ends it.
fn is_shutdown(outcome: &Outcome) -> bool {
    outcome.as_ref().is_err_and(|Fault(fault)| fault.detail("code").as_deref() == Some("daemon_shutdown"))
}

/// What the store can tell of a turn whose own answer was lost with the link.
fn outcome_of(TurnStatus { stop_reason, error, .. }: TurnStatus) -> Outcome {
    match error {
        Some(error) => Err(Problem::new(500, &error.code, error.message).into()),
        None => {
            Ok(RawJson::of(&RawObject::default().with("stopReason", stop_reason.as_deref().unwrap_or("cancelled"))))
        }
    }
}
