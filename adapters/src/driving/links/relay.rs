//! Takes another hub's call to a host. The link's id is the credential, since only the hubs' database has it.

use acpd_core::hub::LineError;
use acpd_ports::LinkId;
use hyper::StatusCode;

use super::calls::{ANSWERED, BROKEN, CALL_HEADER, GONE, HostCall, LINK_HEADER, Links, OUTCOME_HEADER};
use crate::{
    driving::wire::{
        Peer, Request, Response, body, header, link,
        reply::{self, WithHeader},
    },
    sync::lock,
};

const PASSED_ON: [&str; 3] = ["content-type", "x-qwen-client-id", link::DELEGATION_HEADER];
const PASSED_BACK: [&str; 1] = ["warning"];

pub(crate) async fn relay(links: &Links, request: Request, peer: &Peer) -> Response {
    let refusal = |outcome| reply::empty(StatusCode::SERVICE_UNAVAILABLE).with_header(OUTCOME_HEADER, outcome);
    match pass_on(links, request, peer).await {
        Ok(response) => {
            let (head, body) = response.into_parts();
            let mut response = reply::empty(head.status).map(|_| body);
            for name in PASSED_BACK {
                response.headers_mut().extend(head.headers.get(name).map(|value| (name.parse().ok(), value.clone())));
            }
            response.with_header("content-type", "application/octet-stream").with_header(OUTCOME_HEADER, ANSWERED)
        }
        Err(LineError::Gone | LineError::Unreachable) => refusal(GONE),
        Err(LineError::Broken(_)) => refusal(BROKEN),
    }
}

async fn pass_on(links: &Links, request: Request, peer: &Peer) -> Result<Response, LineError> {
    let (head, body) = request.into_parts();
    let link = header(&head.headers, LINK_HEADER).map(LinkId::from).filter(|link| lock(&links.held).contains_key(link));
    let call = header(&head.headers, CALL_HEADER).and_then(|call| call.split_once(' '));
    let (Some(link), Some((method, target))) = (link, call) else {
        body::discard(body);
        return Err(LineError::Gone);
    };
    peer.place.exempt();
    let body = body::read_up_to(body, link::MAX_BYTES).await.ok().flatten().ok_or(LineError::Gone)?;
    let headers = head.headers.iter().filter(|(name, _)| PASSED_ON.contains(&name.as_str()));
    let headers = headers.map(|(name, value)| (name.clone(), value.clone())).collect();
    let method = method.parse().map_err(|_| LineError::Gone)?;
    links.call_held(&link, HostCall { method, target: target.to_owned(), headers, body }).await
}
