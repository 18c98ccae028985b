//! Carries out what the machine decides about its attachment to the agent.

use std::mem;

use acpd_ports::{AgentError, RawJson};

use super::Driver;
use crate::session::{
    SessionError,
    agent::{Held, Opened, Recall, Reopening},
    machine::{ContextLoss, ForAgent, Generation, Setting},
    mailbox::{AttachWish, Input, Waiter},
};

impl Driver {
    pub(super) fn attach(&mut self, wish: AttachWish, waiter: Waiter) {
        self.waiters.push(waiter);
        if self.session.is_parked() {
            self.recall = wish.recall;
            self.params = wish.params.unwrap_or_else(|| mem::take(&mut self.params));
            self.session.wake(wish.context_loss);
        }
    }

    pub(super) fn reopen(&mut self, context_loss: ContextLoss) {
        let (shared, mailbox, params) = (self.shared.clone(), self.mailbox.clone(), self.params.clone());
        let (id, agents_id) = (self.session.id().clone(), self.session.record().agent_session.clone());
        let recall = mem::replace(&mut self.recall, Recall::Resume);
        let reopened = async move {
            let claimant = shared.ports.journal.claimant(&agents_id).await?;
            let agent_session = claimant.is_none_or(|claimant| claimant == id).then_some(agents_id);
            shared.host.reopen(Reopening { agent_session, recall, context_loss, params }).await
        };
        tokio::spawn(async move { mailbox.post(Input::Reopened(reopened.await.into())).await });
    }

    /// The agent has opened the session. If it has exited since, the lease's arrivals say so.
    pub(in crate::session) fn take_lease(&mut self, Opened { lease, opening, early }: Opened) {
        self.lease = Some(lease);
        self.session.opened(opening, early);
    }

    pub(super) fn fail_to_attach(&mut self, error: SessionError) {
        self.refuse_waiters(&error);
        self.session.opening_failed(error);
    }

    pub(super) fn lose_agent(&mut self) {
        match self.lease.as_ref().and_then(|lease| lease.held.agent.exit()) {
            Some(exit) => {
                self.lease = None;
                self.refuse_waiters(&AgentError::Exited(exit.clone().into()).into());
                self.session.agent_exited(exit);
            }
            None => {
                let error = SessionError::Interrupted("the agent gave the id of this session to another".to_owned());
                self.refuse_waiters(&error);
                self.session.agent_reused_id(error);
            }
        }
    }

    pub(super) fn admit_waiters(&mut self) {
        if let Some(lease) = self.lease.as_ref().filter(|_| self.session.is_settled()) {
            self.waiters.drain(..).for_each(|waiter| waiter.give(Ok(lease.held.clone())));
        }
    }

    pub(super) fn refuse_waiters(&mut self, error: &SessionError) {
        self.waiters.drain(..).for_each(|waiter| waiter.give(Err(error.clone())));
    }

    pub(super) fn send(&self, generation: Generation, message: ForAgent) {
        let Some(lease) = self.lease.as_ref().filter(|lease| lease.held.agent.generation == generation) else { return };
        match message {
            ForAgent::Prompt { id, params } => {
                // If the agent has exited, that news is on its way and ends the turn.
                if lease.prompt(id.clone(), params) == Err(AgentError::NotReading) {
                    let mailbox = self.mailbox.clone();
                    tokio::spawn(async move { mailbox.post(Input::Unsent(id)).await });
                    lease.held.agent.suspect();
                }
            }
            ForAgent::Cancel => lease.cancel(),
            ForAgent::Answer { call, vote } => lease.held.agent.respond(call, Ok(RawJson::of(&vote))),
            ForAgent::Restore(settings) => self.restore(lease.held.clone(), settings),
            ForAgent::Probe => lease.held.agent.suspect(),
        }
    }

    fn restore(&self, held: Held, settings: Vec<Setting>) {
        let (mailbox, state) = (self.mailbox.clone(), self.session.agent_state());
        tokio::spawn(async move {
            let mut answers = Vec::new();
            for setting in settings {
                let answer = held.set(&state, &setting).await;
                answers.push((setting, answer.map(|result| result.parse().unwrap_or_default())));
            }
            mailbox.post(Input::Restored { generation: held.agent.generation, answers }).await;
        });
    }
}
