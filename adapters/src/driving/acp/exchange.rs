//! One call of an editor.

use std::sync::{Arc, Mutex};

use acpd_core::{daemon::Need, session::SessionError};
use acpd_ports::{ClientId, RawJson, RawObject, SessionId};
use serde::de::DeserializeOwned;
use tokio::sync::oneshot;

use super::{
    connection::Connection,
    fault::Fault,
    lane::{Attendance, Lane},
};
use crate::{
    driving::{
        api::{Call, DaemonCall, from_json},
        wire::Problem,
    },
    sync::lock,
};

pub(super) type Outcome = Result<RawJson, Fault>;

/// One call, as its handler sees it.
pub(super) struct Exchange {
    pub connection: Arc<Connection>,
    pub method: String,
    pub params: RawObject,
    /// `None` for a notification.
    pub id: Option<RawJson>,
    pub header_client: Option<ClientId>,
    pub sequel: Mutex<Sequel>,
}

/// What a handler says about the delivery of its response.
#[derive(Default)]
pub(super) struct Sequel {
    /// The event that the response must follow.
    pub after: u64,
    /// Events start to flow only once the editor has the response, and with it the session's id.
    pub attach: Option<(Lane, Box<Attendance>)>,
}

impl Exchange {
    pub(super) fn parse<T: DeserializeOwned>(&self) -> Result<T, Fault> {
        Ok(from_json(RawJson::of(&self.params).as_str().as_bytes())?)
    }

    /// Resolves if the editor withdraws this request.
    pub(super) fn withdrawal(&self) -> oneshot::Receiver<()> {
        let ((withdraw, withdrawn), mut prompts) = (oneshot::channel(), lock(&self.connection.prompts));
        prompts.retain(|_, withdraw| !withdraw.is_closed());
        prompts.insert(RawJson::of(&self.id).into(), withdraw);
        withdrawn
    }

    pub(super) fn anonymous(&self) -> DaemonCall {
        self.connection.call(None, &self.method)
    }

    /// In the workspace, and with the agent, of the connection's URL.
    pub(super) async fn at_home(&self) -> Result<Call, Fault> {
        let call = self.anonymous();
        let site = call.view().site(Need::Folder).await?.for_agent(call.visitor.agent.as_deref())?;
        Ok(call.at(site))
    }

    /// With the client id of the POST's header, or of `_meta.clientId`.
    pub(super) fn claimant(&self) -> Result<DaemonCall, Problem> {
        let claimed = self.params.get::<RawObject>("_meta").and_then(|meta| meta.get::<Option<RawJson>>("clientId")?);
        let parse = |claimed: RawJson| claimed.parse::<String>().ok().as_deref().and_then(ClientId::parse);
        let malformed =
            || Problem::new(400, "invalid_client_id", format!("_meta.clientId: expected {}", ClientId::FORM));
        let claimed =
            claimed.filter(|claimed| claimed.as_str() != r#""""#).map(|claimed| parse(claimed).ok_or_else(malformed));
        Ok(self.connection.call(self.header_client.clone().or(claimed.transpose()?), &self.method))
    }

    pub(super) fn session(&self) -> Result<SessionId, Fault> {
        let named = self.params.get::<SessionId>("sessionId").filter(|id| !id.as_str().is_empty());
        Ok(named.ok_or(SessionError::Invalid { field: "sessionId", expected: "the id of a session" })?)
    }

    /// The session that the params name, and the connection as a client of it.
    pub(super) async fn member(&self, need: Need) -> Result<(SessionId, Call), Fault> {
        let session = self.session()?;
        let call = self.member_of(&session, 400)?;
        let site = call.view().site(need).await?;
        Ok((session, call.at(site)))
    }

    /// `status` is that of the refusal, which the reference spells differently for a vote.
    pub(super) fn member_of(&self, session: &SessionId, status: u16) -> Result<DaemonCall, Fault> {
        let member = self.connection.attached_seat(session).and_then(|seat| seat.member);
        let stranger = || {
            Problem::new(
                status,
                "session_not_attached",
                format!("this connection is not attached to the session {session}; load it first"),
            )
        };
        Ok(self.connection.call_as(member.ok_or_else(stranger)?, session, &self.method))
    }
}

pub(super) fn empty() -> RawJson {
    RawJson::of(&RawObject::default())
}
