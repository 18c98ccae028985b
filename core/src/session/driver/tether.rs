//! What ties a session to a kept agent. It is stored in the session's stash, in the commit of each step.
//!
//! - The position of the last message goes with that message's events, so the next daemon skips exactly what is stored.
//! - A prompt, cancel or vote is stored as a numbered *letter* before it is sent. The keeper remembers the last number
//!   that it has got, so the next daemon sends exactly those that are missing.

use std::collections::{BTreeMap, HashMap, HashSet};

use acpd_ports::{Epoch, KeeperId, Proof, RawJson, SessionRecord, StashChange, Step};
use serde::{Deserialize, Serialize};

use crate::session::{
    agent::{Lease, Seat},
    machine::{ForAgent, OpenWork, Progress, Session},
};

const BOND: &str = "bond";
const HANDSHAKE: &str = "handshake";
const LETTER: &str = "letter:";

pub(super) struct Tether {
    route: u64,
    heard: u64,
    last_letter: u64,
    /// The call of the latest prompt. It is stored before that prompt is sent.
    pub turn_call: u64,
    /// The same of the latest message for a running turn.
    pub steer_call: u64,
    /// `None` if the stash has nothing of this tether.
    stored: Option<Stored>,
}

/// Its JSON is part of the storage format.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Bond {
    keeper: KeeperId,
    /// A restored backup has another, and knows nothing of what the agent has done since.
    epoch: Epoch,
    route: u64,
    heard: u64,
    turn_call: u64,
    steer_call: u64,
    progress: Progress,
}

/// What the stash holds.
pub(super) struct Stored {
    progress: Progress,
    names: HashSet<String>,
}

/// A stash that was read back.
pub(in crate::session) struct Stashed {
    bond: Bond,
    handshake: RawJson,
    letters: BTreeMap<u64, ForAgent>,
    names: HashSet<String>,
    pub work: OpenWork,
}

impl Stashed {
    /// `None` if the session cannot go on from it.
    pub(in crate::session) fn read(stash: &HashMap<String, RawJson>, record: &SessionRecord) -> Option<Self> {
        let bond: Bond = stash.get(BOND)?.parse().ok().filter(|bond: &Bond| bond.epoch == record.epoch)?;
        let mut letters = BTreeMap::new();
        for (name, value) in stash {
            if let Some(number) = name.strip_prefix(LETTER) {
                letters.insert(number.parse().ok()?, value.parse().ok()?);
            }
        }
        let work = OpenWork::read(bond.progress.clone(), record, stash)?;
        let names = stash.keys().filter(|name| ![BOND, HANDSHAKE].contains(&name.as_str())).cloned().collect();
        Some(Self { bond, handshake: stash.get(HANDSHAKE)?.clone(), letters, names, work })
    }

    pub(in crate::session) fn keeper(&self) -> &KeeperId {
        &self.bond.keeper
    }

    pub(in crate::session) fn seat(&self, record: &SessionRecord) -> Seat {
        Seat {
            agent_session: record.agent_session.clone(),
            route: self.bond.route,
            heard: self.bond.heard,
            turn_call: self.bond.turn_call,
            owed_prompt: self.work.owed_prompt().cloned(),
            steer_call: self.bond.steer_call,
            owed_message: self.work.offered_message().cloned(),
            is_busy: self.work.is_busy(),
            handshake: self.handshake.clone(),
        }
    }

    /// Also gives the letters after `delivered`, each with its proof.
    pub(super) fn into_tether(self, delivered: u64) -> (Tether, OpenWork, Vec<(ForAgent, Proof)>) {
        let Self { bond: Bond { route, heard, turn_call, steer_call, progress, .. }, mut letters, names, work, .. } =
            self;
        let last_letter = letters.keys().copied().fold(delivered, u64::max);
        let mut missing = letters.split_off(&(delivered + 1));
        // Any other prompt or message has been given up.
        missing.retain(|_, letter| match letter {
            ForAgent::Prompt { id, .. } => work.owed_prompt() == Some(id),
            ForAgent::Steer { id, .. } => work.offered_message() == Some(id),
            _ => true,
        });
        let missing = missing.into_iter().map(|(number, letter)| (letter, Proof::Letter { route, number })).collect();
        (
            Tether { route, heard, last_letter, turn_call, steer_call, stored: Some(Stored { progress, names }) },
            work,
            missing,
        )
    }
}

impl Tether {
    /// `None` if the agent has no keeper.
    pub(super) fn of(lease: &Lease) -> Option<Self> {
        lease.held.agent.keeper.as_ref()?;
        Some(Self {
            route: lease.opened_by,
            heard: lease.opened_at,
            last_letter: 0,
            turn_call: 0,
            steer_call: 0,
            stored: None,
        })
    }

    /// False if an earlier daemon has stored the message at this position.
    pub(super) fn hear(&mut self, position: u64) -> bool {
        let is_new = position > self.heard;
        self.heard = self.heard.max(position);
        is_new
    }

    pub(super) fn next_proof(&mut self) -> Proof {
        self.last_letter += 1;
        Proof::Letter { route: self.route, number: self.last_letter }
    }

    /// Adds the changes of the stash to `step`, which is made if they must be stored anyway.
    /// Gives what the stash holds once that is committed.
    pub(super) fn prepare(
        &mut self,
        session: &Session,
        progress: Progress,
        lease: &Lease,
        step: &mut Option<Step>,
    ) -> Option<Stored> {
        let (agent, keeper) = (&lease.held.agent, lease.held.agent.keeper.as_ref()?);
        let is_unchanged = self.stored.as_ref().is_some_and(|stored| stored.progress == progress);
        if step.is_none() && is_unchanged && session.letters().next().is_none() {
            return None;
        }
        let changes = &mut step.get_or_insert_default().stash;
        let put = |name: &str, value: RawJson| StashChange::Put { name: name.to_owned(), value };
        let no_names = HashSet::new();
        let former = self.stored.as_ref().map_or(&no_names, |stored| &stored.names);
        if self.stored.is_none() {
            changes.extend([StashChange::Clear, put(HANDSHAKE, RawJson::of(&agent.info().handshake))]);
        }

        let mut names = HashSet::new();
        for (name, part) in session.parts() {
            if !former.contains(&name) {
                changes.push(put(&name, RawJson::of(&part)));
            }
            names.insert(name);
        }
        if !keeper.has_all() {
            names.extend(former.iter().filter(|name| name.starts_with(LETTER)).cloned());
        }
        for (letter, number) in session.letters().zip(self.last_letter + 1..) {
            match letter {
                ForAgent::Prompt { .. } => self.turn_call = agent.reserve_call(),
                ForAgent::Steer { .. } => self.steer_call = agent.reserve_call(),
                _ => {}
            }
            let name = format!("{LETTER}{number}");
            changes.push(put(&name, RawJson::of(letter)));
            names.insert(name);
        }
        changes.extend(former.difference(&names).map(|name| StashChange::Remove { name: name.clone() }));

        let Self { route, heard, turn_call, steer_call, .. } = *self;
        let (keeper, epoch) = (keeper.id().clone(), session.record().epoch.clone());
        let bond = Bond { keeper, epoch, route, heard, turn_call, steer_call, progress };
        changes.push(put(BOND, RawJson::of(&bond)));
        Some(Stored { progress: bond.progress, names })
    }

    /// `None` if the stash is empty now.
    pub(super) fn note_stored(&mut self, stored: Option<Stored>) {
        self.stored = stored;
    }
}
