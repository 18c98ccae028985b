//! ACP's own methods, and the extensions that go on to the agent.

use std::sync::Arc;

use acpd_core::{
    access::Action::{Configure, Converse, Decide, DeleteSessions, Read},
    session::{
        CreateSession, JoinedSession, Joining, Membership, OpenOptions, REQUESTED_ID_KEY, Scope, SessionError,
        SessionSummary, SetMode, Vote,
    },
};
use acpd_ports::{RawJson, RawObject, RequestId, SessionId};
use serde::{Deserialize, Serialize};
use tokio::sync::oneshot;

use super::{
    connection::Member,
    exchange::{Exchange, Outcome, empty},
    fault::Fault,
    lane::{Attachment, Control, Lane, Registration},
    table::Table,
    writer,
};
use crate::{
    driving::{api::context_loss, wire::Problem},
    sync::lock,
};

/// acpd's own param of a prompt, a load and a resume, which the agent does not get.
const ALLOW_CONTEXT_LOSS: &str = "allowContextLoss";

pub(super) fn declare(table: &mut Table) {
    table.add("authenticate", Configure, authenticate);
    table.add("session/new", Converse, new);
    table.add("session/load", Converse, load);
    table.add("session/resume", Converse, resume);
    table.add("session/list", Read, list);
    table.add("session/prompt", Converse, prompt);
    table.add("session/cancel", Converse, cancel);
    table.add("$/cancel_request", Converse, withdraw_prompt);
    table.add("session/close", Converse, close);
    table.add("session/delete", DeleteSessions, delete);
    table.add("session/set_mode", Configure, set_mode);
    table.add("session/set_model", Configure, set_model);
    table.add("session/set_config_option", Configure, set_config_option);
    table.add("session/permission", Decide, vote);
    table.add("_qwen/session/detach", Converse, detach);
}

/// A method that is not in the table. One in acpd's own namespaces is unknown; the rest is for the bridge to judge.
pub(super) async fn forward(exchange: &Exchange) -> Outcome {
    let Exchange { connection, method, params, .. } = exchange;
    if ["_qwen/", "_acpd/", "qwen/", "session/"].iter().any(|namespace| method.starts_with(namespace)) {
        return Err(Fault::unknown_method(method));
    }
    let caller = match params.get::<RawJson>("sessionId").filter(|_| method.starts_with('_')) {
        Some(_) => exchange.member()?.1,
        None => exchange.anonymous(),
    };
    if exchange.id.is_some() {
        return Ok(connection.app.bridge.call_extension(&caller, method, RawJson::of(params)).await?);
    }
    connection.app.bridge.notify_extension(&caller, method, RawJson::of(params)).await?;
    Ok(empty())
}

async fn authenticate(exchange: Arc<Exchange>) -> Outcome {
    Ok(exchange.connection.app.bridge.authenticate(RawJson::of(&exchange.params)).await?)
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Opening {
    cwd: Option<String>,
    #[serde(rename = "mcpServers")]
    _mcp_servers: Option<Vec<RawObject>>,
}

async fn new(exchange: Arc<Exchange>) -> Outcome {
    check_opening(&exchange).await?;
    let requested =
        exchange.params.get::<RawObject>("_meta").and_then(|meta| meta.get::<Option<RawJson>>(REQUESTED_ID_KEY)?);
    let session_id = requested.map(|id| id.parse().unwrap_or_default());
    let request = CreateSession { session_scope: Some(Scope::Thread), session_id, ..Default::default() };
    let joined = exchange.connection.app.bridge.create(&exchange.anonymous(), request, joining(&exchange)).await?;
    let (lane, mut attachment) = attach(&exchange, &joined).await?;
    // The agent may have spoken before its answer.
    attachment.subscription.rewind();
    lock(&exchange.sequel).attach = Some((lane, attachment));
    let result: RawObject = joined.agent_result.and_then(|result| result.parse().ok()).unwrap_or_default();
    Ok(RawJson::of(&result.with("sessionId", &joined.session_id)))
}

async fn load(exchange: Arc<Exchange>) -> Outcome {
    let (session, bridge) = (exchange.session()?, &exchange.connection.app.bridge);
    check_opening(&exchange).await?;
    let joined =
        bridge.load_with(&exchange.anonymous(), &session, None, joining(&exchange), options(&exchange)).await?;
    let (lane, mut attachment) = attach(&exchange, &joined).await?;
    attachment.subscription.rewind();
    let replayed = attachment.subscription.began.last_event_id;
    lane.send(Control::Attach(attachment)).await;
    match lane.wait(|reached| Control::Barrier(replayed, reached)).await {
        Some(damage) => Err(SessionError::from(damage).into()),
        None => Ok(RawJson::of(&joined.state)),
    }
}

async fn resume(exchange: Arc<Exchange>) -> Outcome {
    let (session, bridge) = (exchange.session()?, &exchange.connection.app.bridge);
    check_opening(&exchange).await?;
    let joined =
        bridge.resume_with(&exchange.anonymous(), &session, None, joining(&exchange), options(&exchange)).await?;
    let attachment = attach(&exchange, &joined).await?;
    lock(&exchange.sequel).attach = Some(attachment);
    Ok(RawJson::of(&joined.state))
}

/// An editor may have opened a folder inside the workspace.
async fn check_opening(exchange: &Exchange) -> Result<(), Fault> {
    if let Opening { cwd: Some(cwd), .. } = exchange.parse()? {
        exchange.connection.app.bridge.check_inside_workspace(&cwd).await?;
    }
    Ok(())
}

fn joining(exchange: &Exchange) -> Joining {
    Joining { membership: Membership::Connection, agent_params: agent_params(exchange) }
}

fn options(exchange: &Exchange) -> OpenOptions {
    let mut options = OpenOptions::default();
    options.context_loss = context_loss(exchange.params.get(ALLOW_CONTEXT_LOSS));
    options
}

fn agent_params(exchange: &Exchange) -> RawObject {
    let mut params = exchange.params.clone();
    params.remove(ALLOW_CONTEXT_LOSS);
    params
}

async fn attach(exchange: &Exchange, joined: &JoinedSession) -> Result<(Lane, Box<Attachment>), Fault> {
    let (connection, session) = (&exchange.connection, &joined.session_id);
    let registration = Registration {
        bridge: connection.app.bridge.clone(),
        session: session.clone(),
        client: joined.client_id.clone(),
        _in_use: connection.begin_use(),
    };
    let subscription = connection.app.bridge.subscribe(session, connection.subscriber()).await?;
    let lane = writer::with_seat(connection, session, |seat| {
        seat.member = Some(Member { client: joined.client_id.clone(), epoch: joined.event_epoch.clone() });
        seat.lane.clone()
    });
    Ok((lane, Box::new(Attachment { subscription, registration })))
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct List {
    cwd: Option<String>,
    workspace_cwd: Option<String>,
    cursor: Option<String>,
}

#[derive(Serialize)]
struct Listed<'a> {
    cwd: &'a str,
    #[serde(skip_serializing_if = "Option::is_none")]
    title: Option<&'a String>,
    #[serde(flatten)]
    summary: &'a SessionSummary,
}

async fn list(exchange: Arc<Exchange>) -> Outcome {
    let (List { cwd, workspace_cwd, cursor }, bridge) = (exchange.parse()?, &exchange.connection.app.bridge);
    if let Some(path) = workspace_cwd {
        bridge.check_workspace(&path).await?;
    }
    if let Some(path) = &cwd {
        match bridge.check_inside_workspace(path).await {
            Err(SessionError::WorkspaceMismatch { .. }) => {
                return Ok(RawJson::of(&RawObject::default().with("sessions", &[(); 0])));
            }
            checked => checked?,
        }
    }
    let size = exchange.params.get::<RawObject>("_meta").and_then(|meta| meta.get("size"));
    let page = bridge.list(size, cursor.as_deref()).await?;
    let sessions = page.sessions.iter().map(|summary| Listed {
        cwd: cwd.as_ref().unwrap_or(&summary.workspace_cwd),
        title: summary.display_name.as_ref(),
        summary,
    });
    let result = RawObject::default().with("sessions", &Vec::from_iter(sessions));
    Ok(RawJson::of(&result.with_optional("nextCursor", page.next_cursor.as_ref())))
}

async fn prompt(exchange: Arc<Exchange>) -> Outcome {
    let ((session, caller), connection) = (exchange.member()?, &exchange.connection);
    let (withdraw, withdrawn) = oneshot::channel();
    {
        let mut prompts = lock(&connection.prompts);
        prompts.retain(|_, withdraw| !withdraw.is_closed());
        prompts.insert(RawJson::of(&exchange.id).into(), withdraw);
    }
    let bridge = &connection.app.bridge;
    let mut turn =
        bridge.begin_turn(&caller, &session, agent_params(&exchange), options(&exchange).context_loss).await?;
    let outcome = tokio::select! {
        outcome = turn.outcome() => outcome?,
        Ok(()) = withdrawn => {
            // If the session has ended meanwhile, so has the turn.
            drop(bridge.remove_prompt(&caller, &session, turn.prompt_id().clone()).await);
            turn.outcome().await?
        }
    };
    lock(&exchange.sequel).after = outcome.last_event_id;
    Ok(outcome.result?)
}

async fn withdraw_prompt(exchange: Arc<Exchange>) -> Outcome {
    let id = exchange.params.get::<RawJson>("requestId");
    if let Some(withdraw) = id.and_then(|id| lock(&exchange.connection.prompts).remove(id.as_str())) {
        // Its turn may have ended.
        let _ = withdraw.send(());
    }
    Ok(empty())
}

async fn cancel(exchange: Arc<Exchange>) -> Outcome {
    let (session, caller) = exchange.member()?;
    exchange.connection.app.bridge.cancel(&caller, &session).await?;
    Ok(empty())
}

async fn close(exchange: Arc<Exchange>) -> Outcome {
    let (session, bridge) = (exchange.session()?, &exchange.connection.app.bridge);
    if let Err(SessionError::NotFound(_)) = bridge.status(&session).await {
        return Ok(empty());
    }
    match bridge.close(&exchange.member()?.1, &session).await {
        Ok(()) | Err(SessionError::NotFound(_)) => lock(&exchange.sequel).after = u64::MAX,
        Err(error) => return Err(error.into()),
    }
    Ok(empty())
}

async fn delete(exchange: Arc<Exchange>) -> Outcome {
    match exchange.connection.app.bridge.delete(vec![exchange.session()?]).await?.errors.pop() {
        Some(failure) => Err(Problem::new(500, "not_deleted", failure.error).into()),
        None => Ok(empty()),
    }
}

async fn detach(exchange: Arc<Exchange>) -> Outcome {
    let (session, _) = exchange.member()?;
    if let Some(seat) = exchange.connection.attached_seat(&session) {
        seat.lane.wait(Control::Leave).await;
    }
    Ok(RawJson::of(&RawObject::default().with("ok", &true)))
}

async fn set_mode(exchange: Arc<Exchange>) -> Outcome {
    let (session, caller) = exchange.member()?;
    let request = SetMode {
        mode: exchange.params.text("modeId").unwrap_or_default(),
        persist: exchange.params.get("persist"),
        plan_mode: None,
    };
    exchange.connection.app.bridge.set_mode(&caller, &session, request).await?;
    Ok(empty())
}

async fn set_model(exchange: Arc<Exchange>) -> Outcome {
    let (session, caller) = exchange.member()?;
    exchange
        .connection
        .app
        .bridge
        .set_model(&caller, &session, exchange.params.text("modelId").unwrap_or_default())
        .await?;
    Ok(empty())
}

async fn set_config_option(exchange: Arc<Exchange>) -> Outcome {
    let (session, caller) = exchange.member()?;
    Ok(exchange.connection.app.bridge.set_config_option(&caller, &session, exchange.params.clone()).await?)
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Ballot {
    request_id: RequestId,
    session_id: Option<SessionId>,
}

/// For clients that cannot answer a request, such as the Qwen SDK and jsonrpsee's.
async fn vote(exchange: Arc<Exchange>) -> Outcome {
    let (Ballot { request_id, session_id }, vote): (_, Vote) = (exchange.parse()?, exchange.parse()?);
    session_id.as_ref().map(|named| exchange.member_of(named, 403)).transpose()?;
    let bridge = &exchange.connection.app.bridge;
    let session = bridge.session_of(&request_id).await?;
    if session_id.is_some_and(|named| named != session) {
        return Err(Problem::new(409, "session_mismatch", "the request belongs to another session").into());
    }
    bridge.vote(&exchange.member_of(&session, 403)?, &session, request_id, vote).await?;
    Ok(empty())
}
