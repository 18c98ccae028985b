//! The way into a session's driver. Inputs are taken in the order in which they were posted.

use acpd_ports::{AgentError, AgentName, PromptId, RawObject, StorageError};
use tokio::sync::{mpsc, oneshot};

use super::{
    SessionError,
    agent::{Held, Opened, Recall},
    machine::{ContextLoss, Generation, Session, Setting},
};

#[derive(Clone)]
pub(super) struct Mailbox(mpsc::Sender<Mail>);

pub(super) struct Inbox(mpsc::Receiver<Mail>);

pub(super) enum Mail {
    Command(Command),
    /// Wait until the agent holds the session.
    Attach(Box<AttachWish>, Waiter),
    Reopened(Box<Result<Opened, SessionError>>),
    Restored {
        generation: Generation,
        answers: Vec<(Setting, Result<RawObject, AgentError>)>,
    },
    /// The agent's input has no room for this prompt or message.
    Unsent(PromptId),
    /// Close, even if the journal cannot record that.
    Discard(Completion),
    Shutdown(Completion),
}

/// How the agent is asked to take a parked session up.
#[derive(Clone)]
pub(super) struct AttachWish {
    pub recall: Recall,
    /// `None` for those of the last time.
    pub params: Option<RawObject>,
    pub context_loss: ContextLoss,
    /// The agent that is to have the session for good.
    pub agent: Option<AgentName>,
}

type Command = Box<dyn FnOnce(&mut Session, Option<&Held>) -> Completion + Send>;
/// Sends a command's reply, once it is known whether its changes were stored.
pub(super) type Completion = Box<dyn FnOnce(Result<(), StorageError>) + Send>;

pub(super) struct Waiter(oneshot::Sender<Result<Held, SessionError>>);

impl Mailbox {
    pub(super) fn new() -> (Self, Inbox) {
        let (sender, receiver) = mpsc::channel(Inbox::CAPACITY);
        (Self(sender), Inbox(receiver))
    }

    /// Waits for room. A session that has ended drops its input, and with it any reply that was asked for.
    pub(super) async fn post(&self, input: Mail) {
        drop(self.0.send(input).await);
    }

    /// Runs `command` on the session, and gives its result once its changes are stored. `None` if the session has ended.
    pub(super) async fn run<T: Send + 'static>(
        &self,
        command: impl FnOnce(&mut Session, Option<&Held>) -> Result<T, SessionError> + Send + 'static,
    ) -> Option<Result<T, SessionError>> {
        let (reply, answer) = oneshot::channel();
        let command: Command = Box::new(move |session, held| {
            let result = command(session, held);
            Box::new(move |stored| drop(reply.send(result.and_then(|value| Ok(stored.map(|()| value)?)))))
        });
        self.post(Mail::Command(command)).await;
        answer.await.ok()
    }

    pub(super) async fn attach(&self, wish: AttachWish) -> Option<Result<Held, SessionError>> {
        let (reply, answer) = oneshot::channel();
        self.post(Mail::Attach(wish.into(), Waiter(reply))).await;
        answer.await.ok()
    }

    /// Posts [`Mail::Discard`] or [`Mail::Shutdown`], and waits for the session's end.
    pub(super) async fn stop(&self, how: fn(Completion) -> Mail) {
        let (done, ended) = oneshot::channel::<()>();
        self.post(how(Box::new(move |_| drop(done)))).await;
        // The sender is only ever dropped.
        let _ = ended.await;
    }
}

impl Inbox {
    /// So many inputs at most share one commit.
    pub(super) const CAPACITY: usize = 8;

    pub(super) async fn next(&mut self) -> Option<Mail> {
        self.0.recv().await
    }

    pub(super) fn try_next(&mut self) -> Option<Mail> {
        self.0.try_recv().ok()
    }
}

impl Waiter {
    /// The caller may have left.
    pub(super) fn give(self, outcome: Result<Held, SessionError>) {
        drop(self.0.send(outcome));
    }
}
