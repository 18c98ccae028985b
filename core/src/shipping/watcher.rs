//! Stands in on the host for a subscriber of the hub. It keeps the session from going idle, and passes on its signals.

use acpd_ports::{RawJson, SessionId};
use futures_util::{StreamExt, stream, stream::BoxStream};

use super::messages::Sign;
use crate::{
    daemon::{DaemonError, Need, View},
    session::{Delivery, SessionError, Signal, Subscriber, Subscription},
};

/// `view` has the session's workspace alone. The agent's extension requests are not passed on.
pub async fn signs(
    view: &View,
    session: &SessionId,
    kind: Subscriber,
) -> Result<BoxStream<'static, Sign>, DaemonError> {
    let site = view.site(Need::Journal).await?;
    let only = |sign| Ok(stream::iter([sign]).boxed());
    match site.bridge.subscribe(session, kind.min(Subscriber::Editor)).await {
        Ok(subscription) => {
            let first = Sign::Standing(subscription.began.clone());
            Ok(stream::iter([first]).chain(stream::unfold(subscription, next)).boxed())
        }
        Err(SessionError::NotFound(_)) => only(Sign::Closed),
        Err(SessionError::TooManySubscribers { limit }) => only(Sign::Crowded { limit }),
        Err(error) => Err(error.into()),
    }
}

async fn next(mut subscription: Subscription) -> Option<(Sign, Subscription)> {
    loop {
        let (delivery, after) = (subscription.next().await?, subscription.position());
        let sign = match delivery {
            Delivery::Signal(Signal::Notice(notice)) => {
                Sign::Notice { after, notice: RawJson::of(&notice).parse().ok()? }
            }
            Delivery::Signal(Signal::Extension { method, params }) => {
                Sign::Extension { after, method: method.to_string(), params: RawJson::clone(&params) }
            }
            Delivery::Events(_) | Delivery::Signal(Signal::Question(_)) => continue,
        };
        return Some((sign, subscription));
    }
}
