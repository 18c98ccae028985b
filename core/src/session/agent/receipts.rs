//! Tells a keeper how much of its agent's output is dealt with.

use std::{
    collections::BTreeMap,
    sync::{Arc, Mutex},
};

use acpd_ports::Keeper;

use crate::locks::lock;

/// It goes with a message of a kept agent. While it lives, the next daemon would get that message again.
#[derive(Clone)]
pub(in crate::session) struct Receipt {
    pub position: u64,
    _read: Arc<Read>,
}

pub(super) struct Receipts {
    keeper: Arc<dyn Keeper>,
    state: Mutex<State>,
}

/// One read of the output.
pub(super) struct Read {
    receipts: Arc<Receipts>,
    number: u64,
}

#[derive(Default)]
struct State {
    /// Where each read began that is not dealt with yet, by its number.
    unfinished: BTreeMap<u64, u64>,
    reads: u64,
    read_through: u64,
}

impl Receipts {
    pub(super) fn new(keeper: Arc<dyn Keeper>) -> Arc<Self> {
        Arc::new(Self { keeper, state: Mutex::default() })
    }

    pub(super) fn note_read(self: &Arc<Self>, through: u64) -> Arc<Read> {
        let mut state = lock(&self.state);
        let (number, start) = (state.reads, state.read_through);
        state.unfinished.insert(number, start);
        state.reads += 1;
        state.read_through = through;
        Arc::new(Read { receipts: self.clone(), number })
    }
}

impl Read {
    pub(super) fn receipt_at(self: &Arc<Self>, position: u64) -> Receipt {
        Receipt { position, _read: self.clone() }
    }
}

impl Drop for Read {
    fn drop(&mut self) {
        let mut state = lock(&self.receipts.state);
        state.unfinished.remove(&self.number);
        let finished_through = state.unfinished.values().next().copied().unwrap_or(state.read_through);
        drop(state);
        self.receipts.keeper.forget_through(finished_through);
    }
}
