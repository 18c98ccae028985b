//! Makes the checkpoints that the machine asks for, while the session goes on serving.

use acpd_ports::{PromptId, TurnMark};

use super::Driver;
use crate::session::machine::Session;

impl Driver {
    pub(super) fn open_guard(&self, turn: TurnMark) {
        let (shared, mailbox, id) = (self.shared.clone(), self.mailbox.clone(), self.session.id().clone());
        let (root, prompt) = (shared.roots.of(self.session.details()), turn.prompt.clone());
        tokio::spawn(async move {
            let (outcome, own) = (shared.roots.begin_turn(&id, &root, turn).await, prompt.clone());
            let report = move |session: &mut Session, _: Option<&_>| Ok(session.guard_opened(&own, &outcome));
            if mailbox.run(report).await != Some(Ok(true)) {
                // The turn is over, and no agent has seen it.
                shared.roots.end_turn(&id, &prompt).await;
            }
        });
    }

    pub(super) fn close_guard(&self, prompt: PromptId) {
        let (shared, mailbox, id) = (self.shared.clone(), self.mailbox.clone(), self.session.id().clone());
        tokio::spawn(async move {
            let failure = shared.roots.end_turn(&id, &prompt).await;
            let report = move |session: &mut Session, _: Option<&_>| {
                session.guard_closed(&prompt, failure.as_ref());
                Ok(())
            };
            mailbox.run(report).await;
        });
    }

    /// A turn that ends with no answer of its agent cannot wait, so this step waits instead.
    pub(super) async fn close_forsaken_guard(&mut self) {
        if let Some(prompt) = self.session.take_unguarded_end() {
            let failure = Box::pin(self.shared.roots.end_turn(self.session.id(), &prompt)).await;
            self.session.note_checkpoint(&prompt, failure.as_ref());
        }
    }
}
