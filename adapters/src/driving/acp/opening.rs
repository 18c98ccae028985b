//! `session/new`, `session/load` and `session/resume`: how an editor is attached to a session.

use std::sync::Arc;

use acpd_core::{
    daemon::Need,
    session::{CreateSession, JoinedSession, Joining, Membership, OpenOptions, REQUESTED_ID_KEY, Scope, SessionError},
};
use acpd_ports::{RawJson, RawObject, SessionId, WorkspaceId};
use serde::Deserialize;

use super::{
    connection::Member,
    exchange::{Exchange, Outcome},
    fault::Fault,
    lane::{Attachment, Control, Lane, Registration},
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
    let requested =
        exchange.params.get::<RawObject>("_meta").and_then(|meta| meta.get::<Option<RawJson>>(REQUESTED_ID_KEY)?);
    let session_id = requested.map(|id| id.parse().unwrap_or_default());
    let request = CreateSession { session_scope: Some(Scope::Thread), session_id, ..Default::default() };
    let joined = call.site.bridge.create(&call.caller, request, joining(&exchange)).await?;
    let (lane, mut attachment) = attach(&exchange, &call, &joined).await?;
    // The agent may have spoken before its answer.
    attachment.subscription.rewind();
    lock(&exchange.sequel).attach = Some((lane, attachment));
    let result: RawObject = joined.agent_result.and_then(|result| result.parse().ok()).unwrap_or_default();
    Ok(RawJson::of(&result.with("sessionId", &joined.session_id)))
}

pub(super) async fn load(exchange: Arc<Exchange>) -> Outcome {
    let (session, call) = find(&exchange).await?;
    let joined =
        call.site.bridge.load_with(&call.caller, &session, None, joining(&exchange), options(&exchange)).await?;
    let (lane, mut attachment) = attach(&exchange, &call, &joined).await?;
    attachment.subscription.rewind();
    let replayed = attachment.subscription.began.last_event_id;
    lane.send(Control::Attach(attachment)).await;
    match lane.wait(|reached| Control::Barrier(replayed, reached)).await {
        Some(damage) => Err(SessionError::from(damage).into()),
        None => Ok(RawJson::of(&joined.state)),
    }
}

pub(super) async fn resume(exchange: Arc<Exchange>) -> Outcome {
    let (session, call) = find(&exchange).await?;
    let joined =
        call.site.bridge.resume_with(&call.caller, &session, None, joining(&exchange), options(&exchange)).await?;
    let attachment = attach(&exchange, &call, &joined).await?;
    lock(&exchange.sequel).attach = Some(attachment);
    Ok(RawJson::of(&joined.state))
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

async fn attach(exchange: &Exchange, call: &Call, joined: &JoinedSession) -> Result<(Lane, Box<Attachment>), Fault> {
    let (connection, session) = (&exchange.connection, &joined.session_id);
    let registration = Registration {
        bridge: call.site.bridge.clone(),
        session: session.clone(),
        client: joined.client_id.clone(),
        _in_use: connection.begin_use(),
    };
    let subscription = call.site.bridge.subscribe(session, connection.subscriber()).await?;
    let lane = writer::with_seat(connection, session, |seat| {
        let (client, epoch) = (joined.client_id.clone(), joined.event_epoch.clone());
        seat.member = Some(Member { client, epoch, workspace: call.site.id.clone() });
        seat.lane.clone()
    });
    Ok((lane, Box::new(Attachment { subscription, registration })))
}
