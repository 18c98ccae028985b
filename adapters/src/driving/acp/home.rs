//! Where a session that an editor is attached to runs.

use acpd_core::{
    access::Action,
    hub::HubView,
    session::{AcpSessionBridge, Subscriber, Subscription},
};
use acpd_ports::{ClientId, SessionId};
use hyper::Method;

use crate::driving::api::{Failure, Forwarder};

#[derive(Clone)]
pub(super) enum Home {
    Here(AcpSessionBridge),
    /// The view has the session's workspace alone.
    OnHost(HubView, Forwarder),
}

impl Home {
    pub(super) async fn subscribe(&self, session: &SessionId, kind: Subscriber) -> Result<Subscription, Failure> {
        Ok(match self {
            Self::Here(bridge) => bridge.subscribe(session, kind).await?,
            Self::OnHost(view, _) => view.subscribe(session, kind).await?,
        })
    }

    /// It fails only at shutdown, on a full disk or with the host away, and the session then goes idle by itself.
    pub(super) async fn detach(&self, session: &SessionId, client: ClientId) {
        match self {
            Self::Here(bridge) => drop(bridge.detach(session, client).await),
            Self::OnHost(view, forwarder) => {
                if let Ok(to) = view.to_session(session, Action::Converse).await {
                    drop(
                        forwarder.ask(&to, Method::POST, &["session", session.as_str(), "detach"], Some(&client)).await,
                    );
                }
            }
        }
    }
}
