use std::sync::Arc;

use tokio::sync::watch;

use super::places::Place;

/// The TCP connection that a request came on. A WebSocket keeps it after the upgrade.
#[derive(Clone)]
pub(crate) struct Peer {
    pub place: Arc<Place>,
    /// It came to a hub whose clients have taken all places, and may only be a host or another hub.
    pub is_beyond_limit: bool,
    pub is_shutting_down: watch::Receiver<bool>,
}

impl Peer {
    pub(crate) async fn shutting_down(&self) {
        drop(self.is_shutting_down.clone().wait_for(|is_shutting_down| *is_shutting_down).await);
    }

    /// Resolves when the connection must end: at a shutdown, or to make room for another.
    pub(crate) async fn dismissed(&self) {
        tokio::select! { () = self.shutting_down() => {}, () = self.place.vacated() => {} }
    }
}
