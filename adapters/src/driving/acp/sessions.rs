//! ACP's own methods, and the extensions that go on to the agent.

use std::sync::Arc;

use acpd_core::{
    access::Action::{Configure, Converse, Decide, DeleteSessions, Read, SignIn},
    daemon::{DaemonError, Need},
    hub::HubError,
    session::{Fate, ListRequest, PromptRequest, SessionError, SessionPage, SessionSummary, SetMode, Vote},
};
use acpd_ports::{RawJson, RawObject, RequestId, SessionId};
use serde::{Deserialize, Serialize};

use super::{
    exchange::{Exchange, Outcome, empty},
    fault::Fault,
    lane::Control,
    opening::{agent_params, load, new, options, resume},
    relayed::Report,
    table::Table,
};
use crate::{
    driving::{
        api::{Call, Failure, Visitor},
        wire::Problem,
    },
    sync::lock,
};

pub(super) fn declare(table: &mut Table) {
    table.add("authenticate", SignIn, authenticate);
    table.add("session/new", Converse, new);
    table.add("session/load", Converse, load);
    table.add("session/resume", Converse, resume);
    table.add("session/list", Read, list);
    table.add("session/prompt", Converse, prompt);
    table.add("_session/steering", Converse, steer);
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
    let Exchange { method, params, .. } = exchange;
    if ["_qwen/", "_acpd/", "qwen/", "session/"].iter().any(|namespace| method.starts_with(namespace)) {
        return Err(Fault::unknown_method(method));
    }
    let Call { site, caller, .. } = match params.get::<RawJson>("sessionId").filter(|_| method.starts_with('_')) {
        Some(_) => exchange.member(Need::Journal).await?.1,
        None => exchange.at_home().await?,
    };
    if exchange.id.is_some() {
        return Ok(site.bridge.call_extension(&caller, method, RawJson::of(params)).await?);
    }
    site.bridge.notify_extension(&caller, method, RawJson::of(params)).await?;
    Ok(empty())
}

async fn authenticate(exchange: Arc<Exchange>) -> Outcome {
    Ok(exchange.at_home().await?.site.bridge.authenticate(RawJson::of(&exchange.params)).await?)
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
    let (List { cwd, workspace_cwd, cursor }, mut visitor) = (exchange.parse()?, exchange.connection.visitor.clone());
    if let Some(path) = workspace_cwd {
        visitor.narrow(&path).await?;
    }
    let mut request = ListRequest::default();
    (request.size, request.cursor) =
        (exchange.params.get::<RawObject>("_meta").and_then(|meta| meta.get("size")), cursor);
    let page = match page_at(visitor, cwd.as_deref(), request).await {
        Err(Failure::Daemon(DaemonError::Mismatch { .. }) | Failure::Hub(HubError::UnknownWorkspace(_)))
            if cwd.is_some() =>
        {
            SessionPage { sessions: Vec::new(), next_cursor: None }
        }
        page => page?,
    };
    let sessions = page.sessions.iter().map(|summary| Listed {
        cwd: cwd.as_ref().filter(|cwd| cwd.starts_with('/')).unwrap_or(&summary.workspace_cwd),
        title: summary.display_name.as_ref(),
        summary,
    });
    let result = RawObject::default().with("sessions", &Vec::from_iter(sessions));
    Ok(RawJson::of(&result.with_optional("nextCursor", page.next_cursor.as_ref())))
}

async fn page_at(
    Visitor { mut view, hub, .. }: Visitor,
    cwd: Option<&str>,
    request: ListRequest,
) -> Result<SessionPage, Failure> {
    match (hub, cwd) {
        (Some(hub), Some(cwd)) => return Ok(hub.view.within(cwd).await?.list(request).await?),
        (Some(hub), None) => return Ok(hub.view.list(request).await?),
        (None, Some(cwd)) => view = view.only(&view.id_around(cwd).await?),
        (None, None) => {}
    }
    Ok(view.site(Need::Journal).await?.bridge.list_with(request).await?)
}

async fn prompt(exchange: Arc<Exchange>) -> Outcome {
    let (session, Call { site, caller, .. }) = exchange.member(Need::Folder).await?;
    let withdrawn = exchange.withdrawal();
    let bridge = &site.bridge;
    let mut turn =
        bridge.begin_turn(&caller, &session, agent_params(&exchange), options(&exchange).context_loss).await?;
    exchange.connection.report(Report::Accepted(turn.prompt_id().clone())).await;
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

async fn steer(exchange: Arc<Exchange>) -> Outcome {
    let (session, Call { site, caller, .. }) = exchange.member(Need::Folder).await?;
    let blocks: Vec<RawJson> = exchange.params.get("prompt").unwrap_or_default();
    let wishes = exchange.params.get::<RawObject>("_meta").and_then(|meta| meta.get::<RawObject>("steering"));
    let outcome = if site.bridge.steer_with_blocks(&caller, &session, blocks.clone(), None).await?.is_some() {
        "injected"
    } else if wishes.is_some_and(|wishes| wishes.get("idleBehavior") == Some("promptRequired")) {
        "promptRequired"
    } else {
        site.bridge.prompt(&caller, &session, PromptRequest { prompt: blocks, meta: None, deadline_ms: None }).await?;
        "startedNewTurn"
    };
    Ok(RawJson::of(&RawObject::default().with("outcome", outcome)))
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
    let (session, Call { site, caller, .. }) = exchange.member(Need::Journal).await?;
    site.bridge.cancel(&caller, &session).await?;
    Ok(empty())
}

async fn close(exchange: Arc<Exchange>) -> Outcome {
    let session = exchange.session()?;
    let call = exchange.member_of(&session, 400).unwrap_or_else(|_| exchange.anonymous());
    let site = call.view().site_of(&session, None, Need::Journal).await?;
    if let Err(SessionError::NotFound(_)) = site.bridge.status(&session).await {
        return Ok(empty());
    }
    match site.bridge.close(&exchange.member(Need::Journal).await?.1.caller, &session).await {
        Ok(()) | Err(SessionError::NotFound(_)) => lock(&exchange.sequel).after = u64::MAX,
        Err(error) => return Err(error.into()),
    }
    Ok(empty())
}

async fn delete(exchange: Arc<Exchange>) -> Outcome {
    match exchange.connection.visitor.view.delete_sessions(vec![exchange.session()?], false).await?.pop() {
        Some((_, Fate::Kept(error))) => Err(error.into()),
        _ => Ok(empty()),
    }
}

async fn detach(exchange: Arc<Exchange>) -> Outcome {
    let session = exchange.session()?;
    exchange.member_of(&session, 400)?;
    if let Some(seat) = exchange.connection.attached_seat(&session) {
        seat.lane.wait(Control::Leave).await;
    }
    Ok(RawJson::of(&RawObject::default().with("ok", &true)))
}

async fn set_mode(exchange: Arc<Exchange>) -> Outcome {
    let (session, Call { site, caller, .. }) = exchange.member(Need::Journal).await?;
    let request = SetMode {
        mode: exchange.params.text("modeId").unwrap_or_default(),
        persist: exchange.params.get("persist"),
        plan_mode: None,
    };
    site.bridge.set_mode(&caller, &session, request).await?;
    Ok(empty())
}

async fn set_model(exchange: Arc<Exchange>) -> Outcome {
    let (session, Call { site, caller, .. }) = exchange.member(Need::Journal).await?;
    site.bridge.set_model(&caller, &session, exchange.params.text("modelId").unwrap_or_default()).await?;
    Ok(empty())
}

async fn set_config_option(exchange: Arc<Exchange>) -> Outcome {
    let (session, Call { site, caller, .. }) = exchange.member(Need::Journal).await?;
    Ok(site.bridge.set_config_option(&caller, &session, exchange.params.clone()).await?)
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
    let (site, session) = exchange.connection.visitor.view.site_of_request(&request_id).await?;
    if session_id.is_some_and(|named| named != session) {
        return Err(Problem::new(409, "session_mismatch", "the request belongs to another session").into());
    }
    let call = exchange.member_of(&session, 403)?.at(site);
    call.site.bridge.vote(&call.caller, &session, request_id, vote).await?;
    Ok(empty())
}
