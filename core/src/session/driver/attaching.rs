//! Carries out what the machine decides about its attachment to the agent.

use std::mem;

use acpd_ports::{AgentError, AgentName, PromptId, Proof, RawObject};

use super::{
    Driver,
    tether::{Stashed, Tether},
};
use crate::session::{
    SessionError,
    agent::{Held, Lease, Opened, Placement, Recall, Reopening},
    machine::{ContextLoss, ForAgent, Generation, Interruption, KeptProcess, Memory, Setting},
    mailbox::{AttachWish, Mail, Waiter},
};

impl Driver {
    pub(super) fn attach(&mut self, wish: AttachWish, waiter: Waiter) {
        let admitted = match wish.agent {
            Some(agent) => self.hand_to(agent),
            None => self.placement().map(drop),
        };
        if let Err(refusal) = admitted.and_then(|()| Ok(self.shared.roots.require_present(self.session.details())?)) {
            return waiter.give(Err(refusal));
        }
        self.waiters.push(waiter);
        if self.session.is_parked() {
            self.recall = wish.recall;
            self.params = wish.params.unwrap_or_else(|| mem::take(&mut self.params));
            self.session.wake(if self.heir.is_some() { ContextLoss::Allowed } else { wish.context_loss });
        }
    }

    pub(super) fn placement(&self) -> Result<Placement<'_>, SessionError> {
        self.shared.agents.place(self.heir.as_ref().or(self.session.details().agent.as_ref()))
    }

    /// Only a session whose agent is not known can be given to one.
    fn hand_to(&mut self, agent: AgentName) -> Result<(), SessionError> {
        let agents = &self.shared.agents;
        match self.heir.clone().or_else(|| agents.shown_name(self.session.details().agent.as_ref())) {
            Some(own) if own == agent => return Ok(()),
            Some(own) => return Err(SessionError::AgentMismatch(format!("the session belongs to the agent {own}"))),
            None => {}
        }
        let stand_in = &agents.all()[0].name;
        if self.session.is_parked() {
            self.heir = Some(agent);
        } else if self.session.is_settled() && *stand_in == agent {
            self.session.set_agent(Some(agent));
        } else if self.session.is_settled() && !self.session.is_busy() {
            self.session.release();
            self.heir = Some(agent);
        } else {
            return Err(SessionError::AgentMismatch(format!("the agent {stand_in} is at work on the session")));
        }
        Ok(())
    }

    pub(super) fn reopen(&mut self, context_loss: ContextLoss) {
        let (shared, mailbox) = (self.shared.clone(), self.mailbox.clone());
        let params = self.params.clone().with("cwd", &shared.roots.of(self.session.details()).to_string_lossy());
        let presence = shared.roots.require_present(self.session.details());
        let (id, agents_id) = (self.session.id().clone(), self.session.record().agent_session.clone());
        let agent = self.heir.clone().or_else(|| self.session.details().agent.clone());
        let recall = mem::replace(&mut self.recall, Recall::Resume);
        let reopened = async move {
            presence?;
            let Placement { host, is_stand_in } = shared.agents.place(agent.as_ref())?;
            let claimant = shared.ports.journal.claimant(&host.name, &agents_id).await?;
            let agent_session = claimant.is_none_or(|claimant| claimant == id).then_some(agents_id);
            let may_be_anothers = is_stand_in && shared.agents.all().len() > 1;
            host.reopen(Reopening { agent_session, recall, context_loss, may_be_anothers, params }).await
        };
        tokio::spawn(async move { mailbox.post(Mail::Reopened(reopened.await.into())).await });
    }

    /// The agent has opened the session. If it has exited since, the lease's arrivals say so.
    pub(in crate::session) fn take_lease(&mut self, Opened { lease, opening, early }: Opened) {
        let is_stand_in = self.placement().is_ok_and(|placement| placement.is_stand_in);
        // What a stand-in starts afresh, a later bare command would not know.
        if self.heir.is_some() || (is_stand_in && opening.memory != Memory::Kept) {
            self.session.set_agent(self.heir.take());
        }
        self.tether = Tether::of(&lease);
        self.lease = Some(lease);
        self.session.opened(opening, early);
    }

    /// A kept agent still holds the session. `delivered` is the last letter that its keeper has got, and `tool_calls`
    /// are the latest updates of that kind.
    pub(in crate::session) fn go_on(
        &mut self,
        lease: Lease,
        stashed: Stashed,
        delivered: u64,
        tool_calls: &[RawObject],
    ) {
        let (tether, work, missing) = stashed.into_tether(delivered);
        let agent = &lease.held.agent;
        let (is_left_over, takes_messages) = (agent.is_left_over(), agent.info().takes_messages());
        self.session.go_on(work, KeptProcess { generation: agent.generation, is_left_over, takes_messages });
        (self.tether, self.lease) = (Some(tether), Some(lease));
        tool_calls.iter().for_each(|update| self.known_calls.merge(update));
        for (letter, proof) in missing {
            self.deliver(letter, Some(proof));
        }
    }

    pub(super) fn fail_to_attach(&mut self, error: SessionError) {
        self.heir = None;
        self.refuse_waiters(&error);
        self.session.opening_failed(error);
    }

    pub(super) fn lose_agent(&mut self) {
        match self.lease.as_ref().and_then(|lease| lease.held.agent.exit()) {
            Some(_) if self.lease.as_ref().is_some_and(|lease| lease.held.agent.was_given_up()) => {
                self.lease = None;
                self.session.agent_ended(&Interruption::Shutdown);
            }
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

    pub(super) fn send(&mut self, generation: Generation, message: ForAgent) {
        if self.lease.as_ref().is_some_and(|lease| lease.held.agent.generation == generation) {
            let proof = self.tether.as_mut().filter(|_| message.is_letter()).map(Tether::next_proof);
            self.deliver(message, proof);
        }
    }

    fn deliver(&self, message: ForAgent, proof: Option<Proof>) {
        let Some(lease) = &self.lease else { return };
        let call = |reserved: fn(&Tether) -> u64| {
            self.tether.as_ref().map_or_else(|| lease.held.agent.reserve_call(), reserved)
        };
        // If the agent has exited, that news is on its way and ends the turn.
        let check = |id: PromptId, sent| {
            if sent == Err(AgentError::NotReading) {
                let mailbox = self.mailbox.clone();
                tokio::spawn(async move { mailbox.post(Mail::Unsent(id)).await });
                lease.held.agent.suspect();
            }
        };
        match message {
            ForAgent::Prompt { id, params } => {
                check(id.clone(), lease.prompt(call(|tether| tether.turn_call), id, params, proof))
            }
            ForAgent::Steer { id, params } => {
                check(id.clone(), lease.steer(call(|tether| tether.steer_call), id, params, proof))
            }
            ForAgent::Cancel => lease.cancel(proof),
            ForAgent::Answer { call, answer } => lease.held.agent.respond(call, Ok(answer.into_result()), proof),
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
            mailbox.post(Mail::Restored { generation: held.agent.generation, answers }).await;
        });
    }
}
