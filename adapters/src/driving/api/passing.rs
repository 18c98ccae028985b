//! Passes any operation from a hub to the host that it is about. All that it knows of one is its declaration.

use acpd_core::{
    access::Action,
    hub::{Destination, HubView},
};
use acpd_ports::{RawJson, RawObject, SessionId};
use bytes::Bytes;

use super::{
    call::{DaemonCall, HubCall},
    failure::{Area, Failure},
    forwarding::{HostReply, encoded, with_host},
    input::Input,
    operation::{Operation, Subject, WORKSPACE_ID},
};
use crate::driving::{
    links::HostCall,
    wire::{
        Response,
        reply::{self, WithHeader},
    },
};

/// The parameters that name a workspace.
const SELECTORS: [&str; 3] = [WORKSPACE_ID, "workspaceCwd", "workspace"];
const PASSED_HEADERS: [&str; 2] = ["content-type", "x-qwen-client-id"];

/// Narrows the view to the workspace that the URL names. The transport has done that for its id in a path.
pub(super) async fn directed(mut call: DaemonCall, input: &Input) -> Result<HubCall, Failure> {
    for selector in SELECTORS[1..].iter().filter_map(|name| input.in_url(name)) {
        call.visitor.narrow(selector).await?;
    }
    let hub = call.visitor.hub.clone().ok_or(Failure::NotImplemented("only a hub has this"))?;
    Ok(HubCall { view: hub.view, forwarder: hub.forwarder, call })
}

pub(super) async fn pass_on(operation: &Operation, call: HubCall, input: Input) -> Result<Response, Failure> {
    let HubCall { mut view, forwarder, call } = call;
    let request = input.in_url("requestId").map(Into::into);
    let Input::Rest(parameters, mut body) = input else { return Err(Failure::NotImplemented("a hub forwards REST")) };
    // The host names the flaw in a body that is no object.
    let opening =
        (operation.subject != Subject::Named).then(|| serde_json::from_slice::<RawObject>(&body).ok()).flatten();
    if let (Some(opening), None) = (&opening, &call.session) {
        view = for_new_session(view, opening.text("cwd"), opening.get("sessionId")).await?;
    }
    let to = match (&call.session, request) {
        (Some(session), _) => {
            view.to_session_at(session, opening.as_ref().and_then(|body| body.text("cwd")), operation.action).await?
        }
        (None, Some(request)) => view.to_request(&request, operation.action).await?.0,
        (None, None) if operation.area == Area::Daemon && !view.has_home() => view.to_host(operation.action).await?,
        (None, None) => view.to_home(operation.action).await?,
    };
    if let Some(opening) = opening.filter(|opening| names_by_id(opening, &to)) {
        body = String::from(RawJson::of(&with_path(opening, &to))).into();
    }
    let headers = call.headers.iter().filter(|(name, _)| PASSED_HEADERS.contains(&name.as_str()));
    let host_call = HostCall {
        method: operation.method.parse().expect("an operation has a valid method"),
        target: target(operation, parameters, &to),
        headers: headers.map(|(name, value)| (name.clone(), value.clone())).collect(),
        body,
    };
    let mut answer = forwarder.exchange(&to, host_call).await?;
    if let (Subject::Replay, Some(session), true) = (operation.subject, &call.session, answer.status.is_success()) {
        let view = to.workspace.as_ref().map_or(view.clone(), |workspace| view.only(&workspace.id));
        view.await_event(session, answer.object().get("lastEventId").unwrap_or(0)).await?;
    }
    if operation.action == Action::ManageWorkspaces {
        answer.body = as_hubs_workspace(&answer, &to);
    }
    Ok(response(operation, answer))
}

/// The view in which a session is created at `cwd`, with the id `wanted`.
pub(crate) async fn for_new_session(
    view: HubView,
    cwd: Option<String>,
    wanted: Option<SessionId>,
) -> Result<HubView, Failure> {
    let view = match cwd {
        Some(cwd) => view.within(&cwd).await?,
        None => view,
    };
    if let Some(id) = wanted.filter(|_| view.has_home()) {
        view.require_unused(&id).await?;
    }
    Ok(view)
}

/// A host knows its workspace by the path, and not by the hub's id.
pub(crate) fn with_path(params: RawObject, to: &Destination) -> RawObject {
    let path = to.workspace.as_ref().filter(|_| names_by_id(&params, to)).map(|workspace| workspace.cwd.clone());
    params.with_optional("cwd", path)
}

fn names_by_id(params: &RawObject, to: &Destination) -> bool {
    to.workspace.as_ref().is_some_and(|workspace| params.text("cwd").as_deref() == Some(workspace.id.as_str()))
}

/// The operation's own path, with the query. The workspace travels with the delegation, unless that path names it.
fn target(operation: &Operation, parameters: Vec<(String, String)>, to: &Destination) -> String {
    let (mut path, mut query) = (operation.path.to_owned(), form_urlencoded::Serializer::new(String::new()));
    for (name, value) in parameters {
        let workspace = to.workspace.as_ref().filter(|_| SELECTORS.contains(&name.as_str()));
        let (value, place) = (workspace.map_or(value, |workspace| workspace.own_id.to_string()), format!("{{{name}}}"));
        if path.contains(&place) {
            path = path.replace(&place, &encoded(&value));
        } else if name != WORKSPACE_ID && name != "host" {
            query.append_pair(&name, &value);
        }
    }
    format!("{path}?{}", query.finish())
}

/// A reply that is a workspace has its id as `id`.
fn as_hubs_workspace(answer: &HostReply, to: &Destination) -> Bytes {
    let workspace = answer.object();
    let Some(own_id) = workspace.get("id") else { return answer.body.clone() };
    let workspace = with_host(workspace.with("id", &to.workspace_id(&own_id)).with("primary", &false), to);
    String::from(RawJson::of(&workspace)).into()
}

/// Its type is the declared one, so that no host can serve a page from the hub's origin.
fn response(operation: &Operation, HostReply { status, warning, body }: HostReply) -> Response {
    let mut response = match operation.media.first().filter(|_| status.is_success()) {
        _ if body.is_empty() => reply::empty(status),
        Some(media) => reply::content(media, body),
        None => reply::json(status, String::from_utf8_lossy(&body).into_owned()),
    };
    *response.status_mut() = status;
    match warning {
        Some(warning) => response.with_header("warning", &warning),
        None => response,
    }
}
