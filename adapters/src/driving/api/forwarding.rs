//! A hub's calls to a host on behalf of a client.

use std::sync::Arc;

use acpd_core::hub::{Destination, HubError};
use acpd_ports::{ClientId, RawJson, RawObject, nests_too_deep};
use bytes::Bytes;
use hyper::{HeaderMap, Method, StatusCode, header::HeaderValue};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};

use crate::driving::{
    links::{HostCall, Links, read_whole},
    wire::{Response, header, link},
};

/// The members of a reply that hold acpd's own rows. Any other may hold an agent's payload, which stays as it is.
const ROW_HOLDERS: [&str; 4] = ["session", "sessions", "results", "rows"];

#[derive(Clone)]
pub(crate) struct Forwarder(pub(super) Arc<Links>);

/// With the hub's ids for the host's workspaces.
pub(crate) struct HostReply {
    pub status: StatusCode,
    pub warning: Option<String>,
    pub body: Bytes,
}

impl Forwarder {
    /// Resolves with the head of the reply.
    pub(crate) async fn open(&self, to: &Destination, mut call: HostCall) -> Result<Response, HubError> {
        let delegation = HeaderValue::try_from(link::to_header(&to.delegation)).expect("Base64 can stand in a header");
        call.headers.insert(link::DELEGATION_HEADER, delegation);
        to.attend(self.0.call(&to.route, call)).await
    }

    pub(crate) async fn exchange(&self, to: &Destination, call: HostCall) -> Result<HostReply, HubError> {
        let response = self.open(to, call).await?;
        let (status, warning) = (response.status(), header(response.headers(), "warning").map(str::to_owned));
        let body = to.attend(read_whole(response)).await?;
        // The walk through its rows must have an end.
        Ok(HostReply { status, warning, body: if nests_too_deep(&body) { body } else { relabelled(body, to) } })
    }

    /// A call with no body, at the path that is made of `parts`.
    pub(crate) async fn ask(
        &self,
        to: &Destination,
        method: Method,
        parts: &[&str],
        client: Option<&ClientId>,
    ) -> Result<HostReply, HubError> {
        let mut headers = HeaderMap::new();
        if let Some(client) = client.and_then(|client| HeaderValue::from_str(client.as_str()).ok()) {
            headers.insert("x-qwen-client-id", client);
        }
        let target = parts.iter().map(|part| format!("/{}", encoded(part))).collect();
        self.exchange(to, HostCall { method, target, headers, body: Bytes::new() }).await
    }
}

impl HostReply {
    pub(crate) fn object(&self) -> RawObject {
        serde_json::from_slice(&self.body).unwrap_or_default()
    }
}

/// Text as one part of a path.
pub(super) fn encoded(text: &str) -> String {
    const RESERVED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'.');
    utf8_percent_encode(text, RESERVED).to_string()
}

/// With the members by which a hub says where something lies.
pub(super) fn with_host(object: RawObject, to: &Destination) -> RawObject {
    object.with("host", &to.host.name).with("hostId", &to.host.id).with("online", &true)
}

/// Gives a reply's `workspaceId` the hub's value, and names its host beside it. So too in the rows that it holds.
fn relabelled(json: Bytes, to: &Destination) -> Bytes {
    let has_any = memchr::memmem::find(&json, br#""workspaceId""#).is_some();
    match has_any.then(|| serde_json::from_slice(&json).ok()).flatten() {
        Some(reply) => String::from(RawJson::of(&relabel(reply, to))).into(),
        None => json,
    }
}

fn relabel(mut object: RawObject, to: &Destination) -> RawObject {
    for key in ROW_HOLDERS {
        if let Some(row) = object.get(key) {
            object.set(key, &relabel(row, to));
        } else if let Some(rows) = object.get::<Vec<RawObject>>(key) {
            object.set(key, &Vec::from_iter(rows.into_iter().map(|row| relabel(row, to))));
        }
    }
    match object.get("workspaceId") {
        Some(own_id) => with_host(object.with("workspaceId", &to.workspace_id(&own_id)), to),
        None => object,
    }
}
