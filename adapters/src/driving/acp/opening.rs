//! `session/new`, `session/load` and `session/resume`: how an editor is attached to a session.

use std::sync::Arc;

use acpd_core::{
    daemon::Need,
    session::{CreateSession, JoinedSession, Joining, Membership, OpenOptions, REQUESTED_ID_KEY, Scope, SessionError},
};
use acpd_ports::{RawJson, RawObject, SessionId, WorkspaceId};
use serde::Deserialize;

use super::{
    connection::{Member, Outlet},
    exchange::{Exchange, Outcome},
    fault::Fault,
    home::Home,
    lane::{Attendance, Control, Registration},
    relayed::{Joined, Report},
    writer,
};
use crate::{
    driving::api::{Call, context_loss},
    sync::lock,
};

/// acpd's own param of a prompt, a load and a resume, which the agent does not get.
const ALLOW_CONTEXT_LOSS: &str = "allowContextLoss";

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Opening {
    cwd: Option<String>,
    #[serde(rename = "mcpServers")]
    _mcp_servers: Option<Vec<RawObject>>,
}

pub(super) async fn new(exchange: Arc<Exchange>) -> Outcome {
    let call = exchange.anonymous();
    let view = workspace_of(&exchange).await?.map_or_else(|| call.view().clone(), |id| call.view().only(&id));
    let site = view.site(Need::Folder).await?.for_agent(call.visitor.agent.as_deref())?;
    let call = call.at(site);
    let session_id = requested_id(&exchange);
    let request = CreateSession { session_scope: Some(Scope::Thread), session_id, ..Default::default() };
    let joined = call.site.bridge.create(&call.caller, request, joining(&exchange)).await?;
    attach_here(&exchange, &call, &joined).await?;
    let result: RawObject = joined.agent_result.and_then(|result| result.parse().ok()).unwrap_or_default();
    Ok(RawJson::of(&result.with("sessionId", &joined.session_id)))
}

pub(super) async fn load(exchange: Arc<Exchange>) -> Outcome {
    let (session, call) = find(&exchange).await?;
    let joined =
        call.site.bridge.load_with(&call.caller, &session, None, joining(&exchange), options(&exchange)).await?;
    attach_here(&exchange, &call, &joined).await?;
    Ok(RawJson::of(&joined.state))
}

pub(super) async fn resume(exchange: Arc<Exchange>) -> Outcome {
    let (session, call) = find(&exchange).await?;
    let joined =
        call.site.bridge.resume_with(&call.caller, &session, None, joining(&exchange), options(&exchange)).await?;
    attach_here(&exchange, &call, &joined).await?;
    Ok(RawJson::of(&joined.state))
}

/// The id that the editor wants for a new session. One that is no text counts as empty.
pub(super) fn requested_id(exchange: &Exchange) -> Option<String> {
    let meta = exchange.params.get::<RawObject>("_meta")?;
    meta.get::<Option<RawJson>>(REQUESTED_ID_KEY)?.map(|id| id.parse().unwrap_or_default())
}

/// The session to load or resume, in its workspace.
async fn find(exchange: &Exchange) -> Result<(SessionId, Call), Fault> {
    let (session, call) = (exchange.session()?, exchange.anonymous());
    let expected = match exchange.params.text("cwd") {
        Some(cwd) if call.view().is_root_of(&session, &cwd).await => exchange.parse::<Opening>().map(|_| None)?,
        _ => workspace_of(exchange).await?,
    };
    let site = call.view().site_of(&session, expected.as_ref(), Need::Folder).await?;
    let site = site.for_agent(call.visitor.agent.as_deref())?;
    Ok((session, call.at(site)))
}

/// The one that `cwd` selects.
async fn workspace_of(exchange: &Exchange) -> Result<Option<WorkspaceId>, Fault> {
    let Opening { cwd: Some(cwd), .. } = exchange.parse()? else { return Ok(None) };
    Ok(Some(exchange.connection.visitor.view.id_around(&cwd).await?))
}

fn joining(exchange: &Exchange) -> Joining {
    Joining { membership: Membership::Connection, agent_params: agent_params(exchange) }
}

pub(super) fn options(exchange: &Exchange) -> OpenOptions {
    let mut options = OpenOptions::default();
    options.context_loss = context_loss(exchange.params.get(ALLOW_CONTEXT_LOSS));
    options
}

pub(super) fn agent_params(exchange: &Exchange) -> RawObject {
    let mut params = exchange.params.clone();
    params.remove(ALLOW_CONTEXT_LOSS);
    params
}

async fn attach_here(exchange: &Exchange, call: &Call, joined: &JoinedSession) -> Result<(), Fault> {
    let joined = Joined {
        session: joined.session_id.clone(),
        client: joined.client_id.clone(),
        epoch: joined.event_epoch.clone(),
    };
    if let Outlet::Hub(_) = exchange.connection.outlet {
        exchange.connection.report(Report::Joined(joined)).await;
        return Ok(());
    }
    let place =
        Whereabouts { home: Home::Here(call.site.bridge.clone()), workspace: call.site.id.clone(), may_vote: true };
    attach(exchange, place, joined).await
}

/// Where a session is, for an editor that joins it.
pub(super) struct Whereabouts {
    pub home: Home,
    pub workspace: WorkspaceId,
    pub may_vote: bool,
}

/// Has the session's events flow to the editor, from where the exchange's method asks for them.
pub(super) async fn attach(
    exchange: &Exchange,
    place: Whereabouts,
    Joined { session, client, epoch }: Joined,
) -> Result<(), Fault> {
    let (connection, Whereabouts { home, workspace, may_vote }) = (&exchange.connection, place);
    let registration =
        Registration { home, session: session.clone(), client: client.clone(), _in_use: connection.begin_use() };
    let subscription = registration.home.subscribe(&session, connection.subscriber()).await?;
    let lane = writer::with_seat(connection, &session, |seat| {
        seat.member = Some(Member { client: Some(client), epoch, workspace, may_vote, order: Arc::default() });
        seat.lane.clone()
    });
    let mut attachment = Box::new(Attendance { subscription, registration });
    // In a new session, the agent may have spoken before its answer.
    if exchange.method != "session/resume" {
        attachment.subscription.rewind();
    }
    if exchange.method != "session/load" {
        lock(&exchange.sequel).attach = Some((lane, attachment));
        return Ok(());
    }
    let replayed = attachment.subscription.began.last_event_id;
    lane.send(Control::Attach(attachment)).await;
    match lane.wait(|reached| Control::Barrier(replayed, reached)).await {
        Some(damage) => Err(SessionError::from(damage).into()),
        None => Ok(()),
    }
}
