//! The task that owns one session: it steps the machine, commits, publishes, and only then acts.
//!
//! It waits for the journal and for nothing else. In particular it never waits for the agent, whose
//! answers come through a router that may itself be waiting for this task to take what it has sent.

mod attaching;
mod guarding;
mod known_calls;
mod overwrites;
mod requests;
mod tether;

use std::{mem, sync::Arc, time::Duration};

use acpd_ports::{Actor, AgentError, AgentName, RawObject, StashChange, Step, StorageError};
use known_calls::KnownCalls;
pub(super) use tether::Stashed;
use tether::{Stored, Tether};
use tokio::{
    sync::{Semaphore, mpsc::error::TryRecvError},
    time::{Instant, sleep_until},
};

use super::{
    Notice,
    agent::{Arrival, Lease, Recall, Receipt, Received},
    feed::Feed,
    machine::{Effect, Interruption, Session},
    mailbox::{Completion, Inbox, Mail, Mailbox, Waiter},
    shared::Shared,
};

/// How often a session tries the journal again after a failure.
const RETRY: Duration = Duration::from_secs(1);
const FAR_OFF: Duration = Duration::from_secs(24 * 60 * 60);

pub(super) struct Driver {
    session: Session,
    shared: Arc<Shared>,
    feed: Arc<Feed>,
    mailbox: Mailbox,
    lease: Option<Lease>,
    /// That of the lease, if its agent has a keeper.
    tether: Option<Tether>,
    /// Whether the session's stash may hold anything.
    pub has_stash: bool,
    /// Of the arrivals in this step.
    receipts: Vec<Receipt>,
    known_calls: KnownCalls,
    /// One permit for each request of the agent that a task may be at work on.
    errands: Arc<Semaphore>,
    /// How the agent is next asked to take the session up.
    recall: Recall,
    /// With which params. They may hold secrets, so they are never stored.
    params: RawObject,
    /// The agent that has the session for good once it has taken it up.
    heir: Option<AgentName>,
    waiters: Vec<Waiter>,
    /// Replies that wait for the commit, each with whether it needs that commit to succeed.
    completions: Vec<(Completion, bool)>,
    /// Set while the journal refuses writes.
    retry_at: Option<Instant>,
    is_degraded: bool,
    has_ended: bool,
}

/// Why a step is taken.
enum Cause {
    Tick,
    /// `None` if the agent's arrivals have ended.
    Agent(Option<Received>),
    Mail(Mail),
}

impl Driver {
    pub(super) fn new(
        session: Session,
        shared: Arc<Shared>,
        feed: Arc<Feed>,
        mailbox: Mailbox,
        params: RawObject,
    ) -> Self {
        Self {
            known_calls: KnownCalls::default(),
            errands: Arc::new(Semaphore::new(requests::MAX_ERRANDS)),
            session,
            shared,
            feed,
            mailbox,
            lease: None,
            tether: None,
            has_stash: false,
            receipts: Vec::new(),
            recall: Recall::Resume,
            params,
            heir: None,
            waiters: Vec::new(),
            completions: Vec::new(),
            retry_at: None,
            is_degraded: false,
            has_ended: false,
        }
    }

    pub(super) async fn run(mut self, mut inbox: Inbox) {
        let mut timer = Box::pin(sleep_until(self.next_wake()));
        while !self.has_ended {
            let cause = tokio::select! {
                biased;
                () = &mut timer => Cause::Tick,
                arrival = next_arrival(&mut self.lease) => Cause::Agent(arrival),
                Some(input) = inbox.next() => Cause::Mail(input),
            };
            let is_tick = matches!(cause, Cause::Tick);
            // Boxed, so that a session at rest holds no memory for a step.
            Box::pin(self.step(cause, &mut inbox)).await;
            let wake = self.next_wake();
            if is_tick || wake < timer.deadline() {
                timer.as_mut().reset(wake);
            }
        }
    }

    /// Takes all that waits, so that it shares one commit. The agent's part comes first, as it was said first.
    async fn step(&mut self, cause: Cause, inbox: &mut Inbox) {
        self.session.set_time(self.shared.moment(&self.feed));
        let (checkpoint, clients) = (self.session.checkpoint(), self.session.client_count());
        let mut first_input = None;
        match cause {
            Cause::Tick => self.session.tick(),
            Cause::Agent(arrival) => self.accept_arrivals(arrival).await,
            Cause::Mail(input) => first_input = Some(input),
        }
        let mut inputs = first_input.into_iter().chain(std::iter::from_fn(|| inbox.try_next()).take(Inbox::CAPACITY));
        while !self.has_ended
            && !self.session.is_finishing()
            && let Some(input) = inputs.next()
        {
            self.accept(input);
        }
        self.close_forsaken_guard().await;
        let outcome = self.commit().await;
        if let Err(error) = &outcome {
            self.session.roll_back(checkpoint, error);
            if self.session.is_parked() {
                self.refuse_waiters(&error.clone().into());
            }
        }
        // Editors come and go without a commit.
        if self.session.client_count() != clients {
            self.shared.note_for_hub(self.session.id());
        }
        self.note_health(&outcome);
        self.run_effects();
        self.receipts.clear();
        self.admit_waiters();
        if self.has_ended {
            self.leave();
        }
        for (complete, needs_commit) in self.completions.drain(..) {
            complete(if needs_commit { outcome.clone() } else { Ok(()) });
        }
    }

    /// `first` is `None` if the arrivals have ended.
    async fn accept_arrivals(&mut self, first: Option<Received>) {
        let mut next = first;
        for taken in 0.. {
            match next {
                Some(parcel) => self.accept_parcel(parcel).await,
                None => return self.lose_agent(),
            }
            let Some(lease) = self.lease.as_mut().filter(|_| taken < Arrival::BACKLOG && !self.session.is_finishing())
            else {
                return;
            };
            next = match lease.arrivals.try_recv() {
                Err(TryRecvError::Empty) => return,
                arrival => arrival.ok(),
            };
        }
    }

    async fn accept_parcel(&mut self, Received { arrival, receipt }: Received) {
        let is_new = match self.tether.as_mut().zip(receipt.as_ref()) {
            Some((tether, receipt)) => tether.hear(receipt.position),
            None => true,
        };
        match arrival {
            Arrival::Message(message) => self.accept_message(*message, is_new, receipt.clone()).await,
            _ if !is_new => {}
            Arrival::Updates(updates) => {
                self.known_calls.observe(&updates);
                self.session.agent_updates(updates);
            }
            Arrival::Answer { prompt, outcome } => self.session.answered(&prompt, *outcome),
            Arrival::Steered { message, outcome } => self.session.steered(&message, *outcome),
        }
        self.receipts.extend(receipt);
    }

    fn accept(&mut self, input: Mail) {
        match input {
            Mail::Command(command) => {
                let before = self.session.revision();
                let held = self.lease.as_ref().filter(|_| self.session.is_settled()).map(|lease| &lease.held);
                let complete = command(&mut self.session, held);
                self.completions.push((complete, self.session.revision() != before));
            }
            Mail::Attach(wish, waiter) => self.attach(*wish, waiter),
            Mail::Reopened(outcome) => match *outcome {
                Ok(opened) => self.take_lease(opened),
                Err(error) => self.fail_to_attach(error),
            },
            Mail::Restored { generation, answers } => self.session.restored(generation, answers),
            Mail::Unsent(id) => {
                self.session.answered(&id, Err(AgentError::NotReading));
                self.session.steered(&id, Err(AgentError::NotReading));
            }
            Mail::Discard(done) => {
                self.session.close(&Actor::default(), "deleted");
                self.completions.push((done, false));
                self.has_ended = true;
            }
            Mail::Shutdown(done) => {
                if !self.goes_on_elsewhere() {
                    self.session.interrupt(&Interruption::Shutdown);
                }
                self.completions.push((done, false));
                self.has_ended = true;
            }
        }
    }

    async fn commit(&mut self) -> Result<(), StorageError> {
        let mut step = self.session.take_step();
        let stored = self.prepare_stash(&mut step);
        let Some(mut step) = step else { return Ok(()) };
        if step.claims_agent_session {
            step.agent = self.placement().ok().map(|placement| placement.host.name.clone());
        }
        self.shared.ports.journal.commit_step(self.session.id(), &step).await?;
        self.has_stash = stored.is_some();
        if let Some(tether) = &mut self.tether {
            tether.note_stored(stored);
        }
        let commit = step.commit;
        let events = commit.events.iter().map(|batch| batch.last_id() + 1 - batch.first_id()).sum();
        self.shared.ports.telemetry.journal_committed(events);
        self.feed.publish(commit.events);
        self.shared.note_for_hub(self.session.id());
        if !commit.decisions.is_empty() {
            self.shared.note_trail_for_hub();
        }
        if commit.record.is_some() {
            self.shared.announce_change();
            self.shared.followers.note_change(self.session.id());
        }
        self.is_degraded = false;
        Ok(())
    }

    /// Gives what the stash holds once `step` is committed.
    fn prepare_stash(&mut self, step: &mut Option<Step>) -> Option<Stored> {
        let goes_on = !self.has_ended || self.goes_on_elsewhere();
        if let (true, Some(tether), Some(lease)) = (goes_on, &mut self.tether, &self.lease)
            && let Some(progress) = self.session.progress()
        {
            return tether.prepare(&self.session, progress, lease, step);
        }
        if self.has_stash {
            step.get_or_insert_default().stash.push(StashChange::Clear);
        }
        None
    }

    /// Whether the next daemon takes the session up as it is.
    fn goes_on_elsewhere(&self) -> bool {
        self.session.is_settled() && self.lease.as_ref().is_some_and(|lease| lease.held.agent.is_left())
    }

    fn note_health(&mut self, outcome: &Result<(), StorageError>) {
        self.retry_at = outcome.is_err().then(|| Instant::now() + RETRY);
        let Err(error) = outcome else { return };
        self.shared.ports.telemetry.journal_failed();
        if !mem::replace(&mut self.is_degraded, true) {
            tracing::warn!(session = %self.session.id(), "{error}");
            let notice =
                Notice::SessionRecordingDegraded { session_id: self.session.id().clone(), reason: "write_failed" };
            self.feed.announce(notice);
        }
    }

    fn run_effects(&mut self) {
        for effect in self.session.take_effects() {
            match effect {
                Effect::Send { generation, message } => self.send(generation, message),
                Effect::Reopen(context_loss) => self.reopen(context_loss),
                Effect::OpenGuard(turn) => self.open_guard(turn),
                Effect::CloseGuard(prompt) => self.close_guard(prompt),
                Effect::Release => self.lease = None,
                // Whoever asked for the outcome may have left.
                Effect::Report { to, outcome } => drop(to.try_send(outcome)),
                Effect::TurnEnded { outcome, took } => {
                    self.shared.ports.telemetry.turn_ended(outcome, took);
                    self.known_calls = KnownCalls::default();
                }
                Effect::Signal { after_event, signal } => self.feed.signal_after(after_event, &signal),
                Effect::Finish(notice) => {
                    self.feed.announce(notice);
                    self.has_ended = true;
                }
            }
        }
    }

    /// Gives everything back before any reply goes out, so that a caller finds the session gone.
    fn leave(&mut self) {
        if let Some(ending) = self.shared.ending.get().filter(|_| !self.goes_on_elsewhere()) {
            self.feed.announce(Notice::SessionDied {
                session_id: self.session.id().clone(),
                reason: ending.reason,
                exit_code: None,
                signal_code: None,
                message: ending.message.to_owned(),
            });
        }
        self.lease = None;
        self.feed.end();
        self.shared.forget(self.session.id());
    }

    fn next_wake(&self) -> Instant {
        self.retry_at.or_else(|| self.session.next_deadline()).unwrap_or_else(|| Instant::now() + FAR_OFF)
    }
}

async fn next_arrival(lease: &mut Option<Lease>) -> Option<Received> {
    match lease {
        Some(lease) => lease.arrivals.recv().await,
        None => std::future::pending().await,
    }
}
