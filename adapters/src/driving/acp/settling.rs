//! An editor's answer to what it was asked.

use std::{sync::Arc, time::Duration};

use acpd_core::{
    access::Action,
    daemon::Need,
    hub::HubError,
    session::{SessionError, Vote},
};
use acpd_ports::{RawJson, RequestId, RpcFault, SessionId};
use futures_util::StreamExt;
use tokio::time::sleep;

use super::{
    connection::{Asked, Connection},
    lane::Response,
    relayed::{AskedAs, Relayed, RelayedMessage},
    translate,
};
use crate::{driving::api::HubVisit, sync::lock};

/// Between two looks at whether a host is back.
const ABSENCE_PAUSE: Duration = Duration::from_secs(1);

/// One that is late, or was never asked for, changes nothing.
pub(super) async fn settle(connection: Arc<Connection>, id: RawJson, outcome: Result<RawJson, RpcFault>) {
    let asked = id.parse::<String>().ok().and_then(|id| lock(&connection.asked).remove(&id));
    match (asked, outcome) {
        (Some(Asked::Question { answers, .. }), outcome) => drop(answers.try_send(outcome)),
        (Some(Asked::Request { session, request, asked_as }), Ok(result)) => match &connection.visitor.hub {
            Some(hub) => relay(&connection, hub, session, RelayedMessage::Answer { request, asked_as, result }).await,
            None => cast(&connection, &session, request, asked_as, result).await,
        },
        // An error says that this editor cannot ask its user. Another client still can.
        (Some(Asked::Request { .. }), Err(_)) | (None, _) => {}
    }
}

/// It may fail, since another client may have answered first.
pub(super) async fn cast(
    connection: &Connection,
    session: &SessionId,
    request: RequestId,
    asked_as: AskedAs,
    result: RawJson,
) {
    let method = match asked_as {
        AskedAs::Form => "elicitation/create",
        AskedAs::Permission => "session/request_permission",
    };
    let Some(member) = connection.attached_seat(session).and_then(|seat| seat.member) else { return };
    let call = connection.call_as(member, session, method);
    let (Ok(site), Ok(())) = (call.view().site(Need::Journal).await, call.visitor.principal.may(Action::Decide)) else {
        return;
    };
    let call = call.at(site);
    let bridge = &call.site.bridge;
    if let AskedAs::Form = asked_as {
        return drop(bridge.answer_form(&call.caller, session, request, &result.parse().unwrap_or_default()).await);
    }
    let vote = |vote| bridge.vote(&call.caller, session, request.clone(), vote);
    if let Err(SessionError::UnknownOption { .. }) = vote(result.parse().unwrap_or(Vote::CANCELLED)).await {
        drop(vote(Vote::CANCELLED).await);
    }
}

/// No answer is kept for a host that is away. The editor is asked again once it is back, if the request is still open.
async fn relay(connection: &Connection, hub: &HubVisit, session: SessionId, message: RelayedMessage) {
    let Some(seat) = connection.attached_seat(&session) else { return };
    let Some(member) = seat.member else { return };
    let view = hub.view.only(&member.workspace);
    let relayed = Relayed { message, seat: Some((session.clone(), member.client)), agent: None };
    if let Ok(to) = view.to_session(&session, Action::Decide).await
        && let Ok(mut reports) = relayed.send(&hub.forwarder, &to).await
        && let Ok(Some(_)) = to.attend(async { Ok(reports.next().await) }).await
    {
        return;
    }
    let host_is_back = async {
        loop {
            sleep(ABSENCE_PAUSE).await;
            let outcome = view.to_session(&session, Action::Decide).await;
            if !matches!(outcome, Err(HubError::HostOffline { .. } | HubError::Session(SessionError::Storage(_)))) {
                return;
            }
        }
    };
    tokio::select! { () = host_is_back => {}, () = connection.ended() => return }
    if let Ok(subscription) = view.subscribe(&session, connection.subscriber()).await {
        for frame in translate::open_requests(connection, &subscription) {
            seat.lane.respond(Response::now(frame.json)).await;
        }
    }
}
