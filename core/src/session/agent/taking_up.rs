//! Takes up a process that has outlived an earlier daemon, with the sessions that it holds.

use std::sync::{Arc, atomic::Ordering};

use acpd_ports::{AgentSessionId, Condition, KeptAgent, PromptId, RawJson};
use tokio::sync::mpsc;

use super::{
    connection::Agent,
    host::serve,
    info::AgentInfo,
    lease::{Held, Lease},
    pool::AgentPool,
    tables::{Arrival, Call, Dismissal, Route},
    vigil::TERMINATION_GRACE,
};
use crate::{locks::lock, session::machine::Generation};

/// A session's place in a kept process, as the journal has it.
pub(in crate::session) struct Seat {
    pub agent_session: AgentSessionId,
    /// The call that opened it.
    pub route: u64,
    /// The position of the last message that it has stored.
    pub heard: u64,
    /// The call of its latest prompt, and that prompt if the agent still owes the answer.
    pub turn_call: u64,
    pub owed_prompt: Option<PromptId>,
    /// The same of its latest message for a running turn.
    pub steer_call: u64,
    pub owed_message: Option<PromptId>,
    pub is_busy: bool,
    pub handshake: RawJson,
}

pub(in crate::session) struct TakenUp {
    pub agent: Arc<Agent>,
    /// One for each seat, with the number of the last letter that reached the keeper.
    pub leases: Vec<(Lease, u64)>,
}

impl AgentPool {
    /// A process that cannot go on, or has no turn to go on with, is ended. Its sessions still get all that it has said.
    pub(in crate::session) async fn take_up(&self, kept: KeptAgent, seats: Vec<Seat>) -> TakenUp {
        let KeptAgent { name, process, condition, proofs, .. } = kept;
        let premises = self.premises.clone();
        let info = seats.iter().find_map(|seat| AgentInfo::parse(&seat.handshake).ok());
        let is_wanted = condition == Condition::Fit && info.is_some() && seats.iter().any(|seat| seat.is_busy);
        let host = self.all().iter().find(|host| is_wanted && host.name == name && !host.is_active());
        if host.is_none() {
            process.channel.terminate(TERMINATION_GRACE).await;
        }

        let generation = Generation(premises.starts.fetch_add(1, Ordering::Relaxed));
        let agent = Agent::new(generation, process.channel, premises.workspace.clone(), premises.limits.agent_timeout);
        let agent = Arc::new(agent);
        agent.info.get_or_init(|| info.unwrap_or_default());
        let mut tables = lock(&agent.tables);
        tables.last_call =
            seats.iter().map(|seat| seat.turn_call.max(seat.steer_call)).fold(proofs.last_call, u64::max);
        tables.repeats_through = seats.iter().map(|seat| seat.heard).max().unwrap_or_default();
        tables.answered = proofs.answers;
        tables.dismissal =
            host.is_none().then_some(Dismissal::LeftOver { has_crashed: condition == Condition::Crashed });

        let mut leases = Vec::new();
        for Seat {
            agent_session: id, route: opened_by, heard, turn_call, owed_prompt, steer_call, owed_message, ..
        } in seats
        {
            let (sender, arrivals) = mpsc::channel(Arrival::BACKLOG);
            let turn = owed_prompt.is_some().then_some(turn_call);
            if let Some(prompt) = owed_prompt {
                tables.calls.insert(turn_call, Call::Turn { session: id.clone(), prompt });
            }
            if let Some(message) = owed_message {
                tables.calls.insert(steer_call, Call::Steer { session: id.clone(), message });
            }
            tables.routes.insert(id.clone(), Route { opened_by, arrivals: sender, turn, is_turn_cancelled: false });
            // A lower limit than the last daemon's takes no session from the agent.
            let take_slots = |count| premises.slots.clone().try_acquire_many_owned(count);
            let slot = take_slots(1).or_else(|_| take_slots(0)).expect("a shutdown waits for the recovery");
            let lease = Lease { held: Held { agent: agent.clone(), id }, arrivals, opened_by, opened_at: heard, slot };
            leases.push((lease, proofs.letters.get(&opened_by).copied().unwrap_or_default()));
        }
        drop(tables);

        if let Some(host) = host {
            tracing::info!(agent = %name, "a kept agent goes on");
            host.adopt(agent.clone());
        }
        tokio::spawn(serve(agent.clone(), process.output, premises));
        TakenUp { agent, leases }
    }
}
