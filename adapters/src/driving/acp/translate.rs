//! A session's events as JSON-RPC messages to one editor.

use acpd_core::session::{AgentQuestion, Delivery, Signal, Standing, Subscription};
use acpd_ports::{EventLine, RawJson, RawObject, RequestId, SessionId};

use super::{
    connection::{Asked, Connection},
    lane::Frame,
    relayed::AskedAs,
};
use crate::{jsonrpc, sync::lock};

/// Beyond this many unanswered requests, an editor is taken not to know the agent's next one.
const MAX_ASKED: usize = 1024;

pub(super) fn frames(connection: &Connection, began: &Standing, delivery: Delivery) -> Vec<Frame> {
    let json = match delivery {
        Delivery::Events(batch) => {
            return batch.events().flat_map(|event| of_event(connection, began, event)).flatten().collect();
        }
        Delivery::Signal(Signal::Notice(notice)) => {
            let notice: RawObject = RawJson::of(&notice).parse().unwrap_or_default();
            notice.text("type").zip(notice.get::<RawJson>("data")).map(|(kind, data)| notify(&kind, data.as_str()))
        }
        Delivery::Signal(Signal::Extension { method, params }) => Some(jsonrpc::notification(&method, params.as_str())),
        Delivery::Signal(Signal::Question(question)) => ask_question(connection, &began.session, question),
    };
    Vec::from_iter(json.map(Frame::plain))
}

/// The open requests whose events lie before the first one that `subscription` will give.
pub(super) fn open_requests(connection: &Connection, subscription: &Subscription) -> Vec<Frame> {
    let Standing { session, waiting, .. } = &subscription.began;
    let is_new = |request: &RequestId| !lock(&connection.asked).contains_key(&call_id(connection, request));
    let missed = waiting.iter().filter(|request| request.event_id <= subscription.position() && is_new(&request.id));
    missed.filter_map(|request| ask_permission(connection, session, request.data.as_str())).map(Frame::plain).collect()
}

fn of_event(connection: &Connection, began: &Standing, event: EventLine<'_>) -> [Option<Frame>; 2] {
    let Ok(envelope) = event.envelope() else { return [None, None] };
    let data = envelope.data.get();
    let was_settled =
        || event.id <= began.last_event_id && began.waiting.iter().all(|request| request.event_id != event.id);
    let (json, withdrawal) = match str::from_utf8(event.kind).unwrap_or_default() {
        "session_update" => (Some(jsonrpc::notification("session/update", data)), None),
        "permission_request" if was_settled() => (None, None),
        "permission_request" => (ask_permission(connection, &began.session, data), None),
        kind @ "permission_resolved" => (Some(notify(kind, data)), withdraw(connection, data)),
        kind => (Some(notify(kind, data)), None),
    };
    [withdrawal.map(Frame::plain), json.map(|json| Frame { event: Some(event.id), json })]
}

fn ask_permission(connection: &Connection, session: &SessionId, data: &str) -> Option<String> {
    if !connection.may_vote_in(session) {
        return Some(notify("permission_request", data));
    }
    let mut params: RawObject = serde_json::from_str(data).ok()?;
    let request: RequestId = params.remove("requestId")?.parse().ok()?;
    let id = call_id(connection, &request);
    if let Some(form) = params.get::<RawObject>("elicitation").filter(|form| takes_form(connection, form)) {
        lock(&connection.asked)
            .insert(id.clone(), Asked::Request { session: session.clone(), request, asked_as: AskedAs::Form });
        return Some(jsonrpc::request(
            &id,
            "elicitation/create",
            RawJson::of(&form.with("sessionId", session)).as_str(),
        ));
    }
    let meta: RawObject = params.get("_meta").unwrap_or_default();
    let qwen = meta.get::<RawObject>("qwen").unwrap_or_default().with("requestId", &request);
    lock(&connection.asked)
        .insert(id.clone(), Asked::Request { session: session.clone(), request, asked_as: AskedAs::Permission });
    Some(jsonrpc::request(
        &id,
        "session/request_permission",
        RawJson::of(&params.with("_meta", &meta.with("qwen", &qwen))).as_str(),
    ))
}

fn takes_form(connection: &Connection, form: &RawObject) -> bool {
    let mode = form.text("mode").unwrap_or_else(|| "form".to_owned());
    connection.form_modes.get().is_some_and(|modes| modes.contains(&mode.as_str()))
}

fn withdraw(connection: &Connection, resolved: &str) -> Option<String> {
    let id = call_id(connection, &serde_json::from_str::<RawObject>(resolved).ok()?.get("requestId")?);
    lock(&connection.asked).remove(&id)?;
    Some(jsonrpc::notification("$/cancel_request", RawJson::of(&RawObject::default().with("requestId", &id)).as_str()))
}

fn ask_question(
    connection: &Connection,
    session: &SessionId,
    AgentQuestion { method, params, answers }: AgentQuestion,
) -> Option<String> {
    let mut asked = lock(&connection.asked);
    asked.retain(|_, asked| !matches!(asked, Asked::Question { answers, .. } if answers.is_closed()));
    let id = Some(uuid::Uuid::new_v4().to_string()).filter(|_| asked.len() < MAX_ASKED && !answers.is_closed())?;
    asked.insert(id.clone(), Asked::Question { session: session.clone(), answers });
    Some(jsonrpc::request(&id, &method, params.as_str()))
}

/// A string, since the Qwen SDK takes any numeric id for a response. A replay repeats it.
fn call_id(connection: &Connection, request: &RequestId) -> String {
    format!("{}:{request}", connection.id)
}

fn notify(kind: &str, data: &str) -> String {
    jsonrpc::notification("_qwen/notify", &format!(r#"{{"kind":"{kind}","data":{data}}}"#))
}
