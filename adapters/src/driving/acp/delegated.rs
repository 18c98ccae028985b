//! On a host: one message of a hub's editor, taken through a connection that lasts as long as that message.

use std::sync::{Arc, Mutex};

use acpd_core::{daemon::Need, shipping::Shipper};
use acpd_ports::{ClientId, RawJson, SessionId};
use futures_util::stream;
use tokio::sync::mpsc;

use super::{
    connection::{Connection, Member, Outlet, Seat},
    exchange::Exchange,
    handshake,
    lane::Lane,
    methods,
    relayed::{Relayed, RelayedMessage, Report},
    settling,
};
use crate::{
    driving::{
        api::Visitor,
        wire::{Response, link, places::Places},
    },
    jsonrpc,
    sync::lock,
};

/// The hub limits its editors, so these have no limit here.
pub(crate) struct Delegates(Places);

impl Default for Delegates {
    fn default() -> Self {
        Self(Places::new(None))
    }
}

impl Delegates {
    /// Each report waits until the hub has stored what it tells of.
    pub(crate) fn answer(
        &self,
        Relayed { message, seat, agent }: Relayed,
        visitor: Visitor,
        shipper: Arc<Shipper>,
    ) -> Response {
        let (sender, reports) = mpsc::channel(2);
        if let Ok(connection) =
            Connection::new(&self.0, String::new(), Visitor { agent, ..visitor }, Outlet::Hub(sender), None)
        {
            // It goes on to its end even if the link does not.
            tokio::spawn(async move {
                if let Some((session, client)) = &seat {
                    take_seat(&connection, session, client.clone()).await;
                }
                let done = perform(&connection, message, seat.map(|(session, _)| session)).await;
                connection.report(done).await;
            });
        }
        let next = async |(mut reports, shipper): (mpsc::Receiver<Report>, Arc<Shipper>)| {
            let report = reports.recv().await?;
            shipper.has_told().await.then_some((report, (reports, shipper)))
        };
        link::as_lines(stream::unfold((reports, shipper), next))
    }
}

async fn take_seat(connection: &Connection, session: &SessionId, mut client: Option<ClientId>) {
    let Ok(site) = connection.visitor.view.site(Need::Journal).await else { return };
    if let Some(claimed) = client.clone()
        && !site.bridge.has_client(session, claimed).await
    {
        client = None;
    }
    let member = Member { client, epoch: "".into(), workspace: site.id, may_vote: true, order: Arc::default() };
    lock(&connection.sessions)
        .insert(session.clone(), Seat { lane: Lane::new().0, member: Some(member), is_listened_to: false });
}

async fn perform(connection: &Arc<Connection>, message: RelayedMessage, session: Option<SessionId>) -> Report {
    let id = RawJson::of(&0);
    match message {
        RelayedMessage::Call { method, params, .. } if method == handshake::METHOD => {
            let result = handshake::result(connection, &RawJson::of(&params)).await;
            Report::Done { response: jsonrpc::success(&id, &result), after: 0 }
        }
        RelayedMessage::Call { method, params, is_request, header_client } => {
            let (connection, id) = (connection.clone(), is_request.then_some(id));
            let exchange =
                Arc::new(Exchange { connection, method, params, id, header_client, sequel: Mutex::default() });
            let response = methods::call(exchange.clone()).await;
            Report::Done { response, after: lock(&exchange.sequel).after }
        }
        RelayedMessage::Answer { request, asked_as, result } => {
            if let Some(session) = session {
                settling::cast(connection, &session, request, asked_as, result).await;
            }
            Report::Done { response: jsonrpc::success(&id, &RawJson::of(&())), after: 0 }
        }
    }
}
