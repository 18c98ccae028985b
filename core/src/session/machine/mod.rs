//! One session as a state machine. Inputs and the time go in; events and effects come out.
//!
//! It reads no clock and waits for nothing. Its driver commits [`Session::take_step`] before it runs
//! [`Session::take_effects`], so neither a client nor the agent acts on something that a crash could erase.

mod agent_state;
mod attachment;
mod choices;
mod clients;
mod closing;
mod effect;
mod ending;
mod events;
mod guard;
mod interruption;
mod listening;
mod metering;
mod naming;
mod open_work;
mod outbox;
mod permissions;
mod prompt;
mod queue;
mod steering;
#[cfg(test)]
mod tests;
mod tool_request;
mod turn_end;
mod update;
mod views;
mod vote;

use std::{collections::VecDeque, mem, sync::Arc};

use acpd_ports::{
    Actor, AgentSessionId, AuditDetails, AuditRecord, Choices, ClientId, Commit, Epoch, PromptId, RawJson, RequestId,
    SessionDetails, SessionId, SessionRecord, Step, StoredSession, Timestamp,
};
pub use agent_state::AgentState;
pub(super) use agent_state::{MODE, MODEL, Setting};
use attachment::Attachment;
pub(super) use attachment::{Memory, Opening, Replay};
use choices::ToldEditors;
pub use clients::Membership;
pub use effect::ContextLoss;
pub(super) use effect::{Answer, Effect, ForAgent, Generation};
pub(super) use ending::Interruption;
pub use ending::TurnOutcome;
pub(super) use events::Event;
pub(super) use naming::MAX_NAME_CHARS;
pub(super) use open_work::{KeptProcess, OpenWork, Progress};
use outbox::Outbox;
pub use prompt::AcceptedPrompt;
pub(super) use prompt::{NewPrompt, listed_text};
pub(super) use steering::STEER_METHOD;
use tokio::time::Instant;
pub(super) use tool_request::ToolRequest;
pub(super) use update::{Hint, Update, UpdateKind, addressed_to};
pub(super) use views::OpenTurn;
pub use views::{PendingInteraction, PendingPrompt, SessionSummary, WaitingRequest, WorktreeInfo};
pub use vote::{Outcome, PermissionOption, Vote};

use super::{SessionLimits, Signal};

pub(super) struct Session {
    id: SessionId,
    limits: Arc<SessionLimits>,
    durable: Durable,
    attachment: Attachment,
    /// The latest settled requests, so that a late voter can be told the outcome.
    settled: VecDeque<(RequestId, Outcome)>,
    /// Changes of mode or model that a client has under way. Each publishes its own event.
    switches: u32,
    told_editors: ToldEditors,
    /// The end of the running turn, while its second checkpoint is made.
    held_ending: Option<ending::Ending>,
    /// A turn that has ended without waiting for its second checkpoint.
    unguarded_end: Option<PromptId>,
    /// Its agent's process is over, and only the rest of its output is heard.
    is_winding_up: bool,
    /// Whether the process that holds it can be sent messages in the middle of a turn.
    agent_takes_messages: bool,
    /// For the answer to the latest such message.
    offer_ends_at: Option<Instant>,
    effects: Vec<Effect>,
    now: Moment,
    last_activity: Instant,
}

/// All that must agree with the journal, and so is rolled back when a commit fails.
#[derive(Clone)]
pub(super) struct Durable {
    record: SessionRecord,
    details: SessionDetails,
    agent_state: Arc<AgentState>,
    /// Clients that last only as long as their connection, and so are not stored.
    connections: Vec<ClientId>,
    /// The last client has left while prompts were pending.
    abandoned: bool,
    running: Option<prompt::Turn>,
    queue: VecDeque<prompt::Prompt>,
    requests: Vec<permissions::Request>,
    outbox: Outbox,
    decisions: Vec<(AuditRecord, AuditDetails)>,
    /// Changes to the record since the last commit.
    record_changes: u32,
    agent_state_changed: bool,
    /// How often the agent has given this session a fresh id, and how many of those the journal knows.
    claims: u32,
    stored_claims: u32,
}

/// The world as the driver sees it before a step.
#[derive(Clone, Copy)]
pub(super) struct Moment {
    pub instant: Instant,
    pub wall: Timestamp,
    /// When a stream was last open; `None` while one is.
    pub unwatched_since: Option<Instant>,
}

impl Session {
    /// A session that the agent has just opened.
    pub(super) fn new(
        id: SessionId,
        epoch: Epoch,
        agent_session: AgentSessionId,
        mut details: SessionDetails,
        limits: Arc<SessionLimits>,
        now: Moment,
    ) -> Self {
        let record = SessionRecord {
            epoch,
            agent_session,
            created_at: now.wall,
            updated_at: None,
            closed_at: None,
            shared: false,
            display_name: None,
            first_prompt: None,
            turn_error: None,
            clients: Default::default(),
            commands_event: None,
            open_prompts: Vec::new(),
            open_requests: Vec::new(),
        };
        details.choices = Some(Choices::default());
        details.turns_begun = Some(0);
        let stored = StoredSession { record, agent_state: None, last_event_id: 0 };
        let mut session = Self::restore(id, stored, Some(details), limits, now);
        session.mark_record_changed();
        session
    }

    /// Takes up a stored session, parked, and settles what a crash left open.
    pub(super) fn restore(
        id: SessionId,
        stored: StoredSession,
        details: Option<SessionDetails>,
        limits: Arc<SessionLimits>,
        now: Moment,
    ) -> Self {
        let StoredSession { mut record, agent_state, last_event_id } = stored;
        let (prompts, requests) = (mem::take(&mut record.open_prompts), mem::take(&mut record.open_requests));
        let durable = Durable {
            details: details.unwrap_or_else(|| assumed_details(&record)),
            record,
            agent_state: Arc::new(agent_state.as_ref().map(AgentState::from_result).unwrap_or_default()),
            connections: Vec::new(),
            abandoned: false,
            running: None,
            queue: VecDeque::new(),
            requests: Vec::new(),
            outbox: Outbox::after(last_event_id),
            decisions: Vec::new(),
            record_changes: 0,
            agent_state_changed: false,
            claims: 0,
            stored_claims: 0,
        };
        let mut session = Self {
            id,
            limits,
            told_editors: ToldEditors::of(&durable.agent_state),
            durable,
            attachment: Attachment::Parked,
            settled: VecDeque::new(),
            switches: 0,
            held_ending: None,
            unguarded_end: None,
            is_winding_up: false,
            agent_takes_messages: false,
            offer_ends_at: None,
            effects: Vec::new(),
            now,
            last_activity: now.instant,
        };
        session.settle_after_crash(&prompts, &requests);
        session
    }

    /// As [`Self::restore`], for a session whose open work [`Self::go_on`] is about to bring back.
    pub(super) fn restore_unsettled(
        id: SessionId,
        mut stored: StoredSession,
        details: Option<SessionDetails>,
        limits: Arc<SessionLimits>,
        now: Moment,
    ) -> Self {
        stored.record.open_prompts.clear();
        stored.record.open_requests.clear();
        Self::restore(id, stored, details, limits, now)
    }

    pub(super) fn id(&self) -> &SessionId {
        &self.id
    }

    pub(super) fn record(&self) -> &SessionRecord {
        &self.durable.record
    }

    pub(super) fn details(&self) -> &SessionDetails {
        &self.durable.details
    }

    pub(super) fn last_event_id(&self) -> u64 {
        self.durable.outbox.last_id()
    }

    pub(super) fn set_time(&mut self, now: Moment) {
        self.now = now;
    }

    /// Acts on every deadline that has passed.
    pub(super) fn tick(&mut self) {
        self.expire_requests();
        self.expire_offer();
        self.expire_prompts();
        self.expire_attachment();
        self.expire_if_idle();
    }

    pub(super) fn next_deadline(&self) -> Option<Instant> {
        self.request_deadlines()
            .chain(self.prompt_deadlines())
            .chain(self.steering_deadline())
            .chain(self.attachment.deadline())
            .chain(self.idle_deadline())
            .min()
    }

    /// Differs before and after a step exactly when that step needs the journal.
    pub(super) fn revision(&self) -> (u64, u32) {
        (self.last_event_id(), self.durable.record_changes)
    }

    pub(super) fn checkpoint(&self) -> Durable {
        self.durable.clone()
    }

    /// What the journal must store of the inputs since the last call.
    pub(super) fn take_step(&mut self) -> Option<Step> {
        let durable = &mut self.durable;
        let mut step = Step::default();
        let mut record = None;
        if mem::take(&mut durable.record_changes) > 0 {
            record = Some(SessionRecord {
                open_prompts: durable.prompts().map(|prompt| prompt.open.clone()).collect(),
                open_requests: durable.requests.iter().map(|request| request.open.clone()).collect(),
                ..durable.record.clone()
            });
            let details = step.details.insert(durable.details.clone());
            details.request_paths =
                durable.requests.iter().map(|request| (request.open.id.clone(), request.tool.paths.clone())).collect();
        }
        let (decisions, decision_details) = mem::take(&mut durable.decisions).into_iter().unzip();
        let agent_state = mem::take(&mut durable.agent_state_changed).then(|| RawJson::of(&durable.agent_state));
        step.commit = Commit { events: durable.outbox.take(), record, agent_state, decisions };
        step.decision_details = decision_details;
        step.claims_agent_session = mem::replace(&mut durable.stored_claims, durable.claims) != durable.claims;
        (step.commit.record.is_some() || !step.commit.events.is_empty()).then_some(step)
    }

    pub(super) fn take_effects(&mut self) -> Vec<Effect> {
        mem::take(&mut self.effects)
    }

    /// Passes something to subscribers unrecorded, in its place among the events.
    pub(super) fn signal(&mut self, signal: Signal) {
        self.effects.push(Effect::Signal { after_event: self.last_event_id(), signal });
    }

    /// The open prompts and requests are stored in the record, so a change of them needs this too.
    /// Tells every client that the events which it has may not be this session's.
    pub(in crate::session) fn renumber(&mut self, epoch: acpd_ports::Epoch) {
        self.record_mut().epoch = epoch;
    }

    fn mark_record_changed(&mut self) {
        self.durable.record_changes += 1;
    }

    fn record_mut(&mut self) -> &mut SessionRecord {
        self.mark_record_changed();
        &mut self.durable.record
    }

    fn details_mut(&mut self) -> &mut SessionDetails {
        self.mark_record_changed();
        &mut self.durable.details
    }

    fn emit(&mut self, event: Event<'_>, prompt: Option<&PromptId>, by: &Actor) {
        self.durable.outbox.push(&RawJson::of(&event), &outbox::Stamp::new(prompt, by, self.now.wall));
    }
}

impl Durable {
    /// In running order.
    fn prompts(&self) -> impl Iterator<Item = &prompt::Prompt> {
        self.running.iter().map(|turn| &turn.prompt).chain(&self.queue)
    }
}

/// For a session that was stored without details. Each guess is the one that loses nothing.
fn assumed_details(record: &SessionRecord) -> SessionDetails {
    let mut details = SessionDetails::default();
    details.is_named_by_person = record.display_name.is_some();
    details.is_agent_blank = record.first_prompt.is_none();
    details
}
