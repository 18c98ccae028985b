//! What a hub and a host say to each other about an editor's message.

use acpd_core::hub::{Destination, HubError};
use acpd_ports::{ClientId, Epoch, PromptId, RawJson, RawObject, RequestId, SessionId};
use futures_util::stream::BoxStream;
use serde::{Deserialize, Serialize};

use crate::driving::{api::Forwarder, links::HostCall, wire::link};

#[derive(Serialize, Deserialize)]
pub(crate) struct Relayed {
    pub(super) message: RelayedMessage,
    /// The session that the editor is attached to, if the message is about one, and its client there.
    pub(super) seat: Option<(SessionId, Option<ClientId>)>,
    /// That of the connection's URL.
    pub(super) agent: Option<String>,
}

#[derive(Serialize, Deserialize)]
pub(super) enum RelayedMessage {
    Call { method: String, params: RawObject, is_request: bool, header_client: Option<ClientId> },
    Answer { request: RequestId, asked_as: AskedAs, result: RawJson },
}

#[derive(Clone, Copy, Serialize, Deserialize)]
pub(super) enum AskedAs {
    Permission,
    Form,
}

/// The lines of the host's reply.
#[derive(Serialize, Deserialize)]
pub(super) enum Report {
    /// The call has opened a session.
    Joined(Joined),
    /// The call is a prompt, and the host has stored it.
    Accepted(PromptId),
    /// The last. `response` must follow the event `after`.
    Done { response: String, after: u64 },
}

#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Joined {
    pub session: SessionId,
    pub client: ClientId,
    pub epoch: Epoch,
}

impl Relayed {
    /// Resolves once the host has begun on it.
    pub(super) async fn send(
        &self,
        forwarder: &Forwarder,
        to: &Destination,
    ) -> Result<BoxStream<'static, Report>, HubError> {
        forwarder.open(to, HostCall::post(link::ACP, self)).await.map(link::from_lines)
    }
}
