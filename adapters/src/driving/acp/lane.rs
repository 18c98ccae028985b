//! The way to the task that writes one stream.

use std::time::Duration;

use acpd_core::session::Subscription;
use acpd_ports::{ClientId, SessionId, StorageError};
use tokio::{
    runtime::Handle,
    sync::{OwnedSemaphorePermit, mpsc, oneshot},
    time::Instant,
};

use super::home::Home;
use crate::driving::wire::{places::Use, sse::Position};

/// How long an attachment outlives its session stream.
pub(super) const GRACE: Duration = Duration::from_secs(10);

pub(super) type Sink = mpsc::Sender<Vec<Frame>>;

pub(super) struct Frame {
    /// The id of the event that it stands for.
    pub event: Option<u64>,
    pub json: String,
}

pub(super) struct Response {
    pub json: String,
    /// The event that it must follow.
    pub after: u64,
    pub not_before: Option<Instant>,
    pub _in_flight: Option<OwnedSemaphorePermit>,
}

/// The editor's place in a session. Dropping it leaves the session.
pub(super) struct Attendance {
    pub subscription: Subscription,
    pub registration: Registration,
}

pub(super) struct Registration {
    pub home: Home,
    pub session: SessionId,
    pub client: ClientId,
    pub _in_use: Vec<Use>,
}

#[derive(Clone)]
pub(super) struct Lane(mpsc::Sender<Control>);

pub(super) enum Control {
    /// Replaces the stream that is written to.
    Listen(Sink, Option<Position>),
    Attach(Box<Attendance>),
    Respond(Response),
    /// Is dropped once this event has been written, or at once if nobody listens. It is told if that event cannot be read.
    Barrier(u64, oneshot::Sender<StorageError>),
    /// Is dropped once the session has been left.
    Leave(oneshot::Sender<()>),
}

pub(super) struct Inbox(pub mpsc::Receiver<Control>);

impl Frame {
    pub(super) fn plain(json: String) -> Self {
        Self { event: None, json }
    }
}

impl Response {
    pub(super) fn now(json: String) -> Self {
        Self { json, after: 0, not_before: None, _in_flight: None }
    }
}

impl Lane {
    pub(super) fn new() -> (Self, Inbox) {
        let (sender, receiver) = mpsc::channel(8);
        (Self(sender), Inbox(receiver))
    }

    /// A lane ends only with its connection, or once nobody holds it.
    pub(super) async fn send(&self, control: Control) {
        drop(self.0.send(control).await);
    }

    pub(super) async fn respond(&self, response: Response) {
        self.send(Control::Respond(response)).await;
    }

    /// Sends a control, and waits for its sender to be used or dropped.
    pub(super) async fn wait<T>(&self, control: impl FnOnce(oneshot::Sender<T>) -> Control) -> Option<T> {
        let (done, wait) = oneshot::channel();
        self.send(control(done)).await;
        wait.await.ok()
    }
}

impl Registration {
    pub(super) fn withdraw(&self) -> impl Future<Output = ()> + use<> {
        let (home, session, client) = (self.home.clone(), self.session.clone(), self.client.clone());
        async move { home.detach(&session, client).await }
    }
}

impl Drop for Registration {
    /// A second detach changes nothing.
    fn drop(&mut self) {
        if let Ok(runtime) = Handle::try_current() {
            runtime.spawn(self.withdraw());
        }
    }
}
