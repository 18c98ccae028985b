//! A hub's calls to a host on behalf of a client.

use std::sync::Arc;

use acpd_core::hub::{Destination, HubError};
use acpd_ports::{ClientId, RawJson, RawObject, WorkspaceId};
use bytes::Bytes;
use hyper::{HeaderMap, Method, StatusCode, header::HeaderValue};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};

use crate::driving::{
    links::{HostCall, Links, read_whole},
    wire::{Response, header, link},
};

/// A daemon's id for a workspace has this many hex digits.
const OWN_ID_BYTES: usize = 16;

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
        Ok(HostReply { status, warning, body: relabelled(&to.attend(read_whole(response)).await?, to) })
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

/// The members with which a hub says where something lies.
pub(super) fn whereabouts(to: &Destination) -> RawObject {
    RawObject::default().with("host", &to.host.name).with("hostId", &to.host.id).with("online", &true)
}

/// Gives each `workspaceId` the hub's value, and names its host beside it. It needs to know no reply's shape, and
/// cannot match inside a string, where a quote is escaped.
fn relabelled(json: &[u8], to: &Destination) -> Bytes {
    const KEY: &[u8] = br#""workspaceId":""#;
    let (mut copy, mut copied) = (Vec::with_capacity(json.len()), 0);
    for start in memchr::memmem::find_iter(json, KEY) {
        let (id_at, end) = (start + KEY.len(), start + KEY.len() + OWN_ID_BYTES);
        let own_id =
            json.get(id_at..end).filter(|id| id.iter().all(u8::is_ascii_hexdigit) && json.get(end) == Some(&b'"'));
        let Some(own_id) = own_id.and_then(|id| str::from_utf8(id).ok()) else { continue };
        let members = RawJson::of(&whereabouts(to).with("workspaceId", &to.workspace_id(&WorkspaceId::from(own_id))));
        let members = members.as_str().as_bytes();
        copy.extend([&json[copied..start], &members[1..members.len() - 1]].concat());
        copied = end + 1;
    }
    copy.extend_from_slice(&json[copied..]);
    copy.into()
}
