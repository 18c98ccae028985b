//! The daemon's way to a kept agent.

use std::{
    collections::BTreeSet,
    io, mem,
    net::Shutdown,
    os::fd::{AsFd, OwnedFd},
    sync::{Arc, Mutex, Weak},
    time::Duration,
};

use acpd_ports::{AgentError, ChildChannel, Keeper, KeeperId, Proof, Proofs, ToAgent};
use async_trait::async_trait;
use rustix::process::Signal;
use socket2::SockRef;
use tokio::{net::UnixStream, time::sleep};

use super::{
    folder::Folder,
    protocol::{Instruction, Marks},
};
use crate::{
    driven::child::{encoding::line_of, outlet::Outlet},
    sync::lock,
};

const LAST_CALL: &str = "call";
const LETTER: &str = "letter ";
const ANSWER: &str = "answer ";
/// Output is forgotten in steps, so that a stream costs the keeper no wake-up for each event.
const FORGET_PAUSE: Duration = Duration::from_millis(100);

pub(super) struct KeptChannel {
    pub folder: Folder,
    id: KeeperId,
    /// `None` if the agent is only there to be ended.
    link: Option<Connection>,
    state: Mutex<State>,
    this: Weak<Self>,
}

struct Connection {
    outlet: Outlet,
    socket: OwnedFd,
}

#[derive(Default)]
struct State {
    last_call: u64,
    /// The positions that have a mark.
    answers: BTreeSet<u64>,
    forgettable_through: u64,
    forgettable_marks: Vec<String>,
    is_about_to_forget: bool,
    is_left: bool,
}

/// What the marks of earlier daemons say.
pub(super) fn proofs_in(marks: &Marks) -> Proofs {
    let mut proofs = Proofs::default();
    for (name, value) in marks {
        if let Some(route) = name.strip_prefix(LETTER).and_then(|route| route.parse().ok()) {
            proofs.letters.insert(route, *value);
        } else if name.starts_with(ANSWER) {
            proofs.answers.insert(*value);
        } else if name == LAST_CALL {
            proofs.last_call = *value;
        }
    }
    proofs
}

impl KeptChannel {
    /// `keep_for` is how long the agent may run with no daemon.
    pub(super) fn linked(
        folder: Folder,
        socket: &UnixStream,
        proofs: &Proofs,
        keep_for: Option<Duration>,
    ) -> io::Result<Arc<Self>> {
        let outlet = Outlet::new(socket.as_fd().try_clone_to_owned()?)?;
        outlet.send(Instruction::KeepFor(keep_for).line("")).map_err(io::Error::other)?;
        let link = Connection { outlet, socket: socket.as_fd().try_clone_to_owned()? };
        let answers = proofs.answers.iter().copied().collect();
        Ok(Self::new(folder, Some(link), State { last_call: proofs.last_call, answers, ..State::default() }))
    }

    pub(super) fn unlinked(folder: Folder) -> Arc<Self> {
        Self::new(folder, None, State::default())
    }

    fn new(folder: Folder, link: Option<Connection>, state: State) -> Arc<Self> {
        Arc::new_cyclic(|this| Self { id: folder.id(), folder, link, state: Mutex::new(state), this: this.clone() })
    }

    pub(super) fn is_left(&self) -> bool {
        lock(&self.state).is_left
    }

    fn send_marked(&self, message: ToAgent, mut marks: Marks) -> Result<(), AgentError> {
        if let ToAgent::Request { id, .. } = &message {
            let mut state = lock(&self.state);
            state.last_call = state.last_call.max(*id);
            marks.insert(LAST_CALL.to_owned(), state.last_call);
        }
        self.order(&Instruction::Send(marks), &line_of(message))
    }

    fn order(&self, order: &Instruction, message: &str) -> Result<(), AgentError> {
        match self.link.as_ref().filter(|_| !self.is_left()) {
            Some(link) => link.outlet.send(order.line(message)),
            None => Ok(()),
        }
    }

    fn forget_soon(&self, note: impl FnOnce(&mut State)) {
        let mut state = lock(&self.state);
        note(&mut state);
        // A receipt may be dropped with the runtime.
        let Ok(runtime) = tokio::runtime::Handle::try_current() else { return };
        if !mem::replace(&mut state.is_about_to_forget, true) {
            let this = self.this.clone();
            runtime.spawn(async move {
                sleep(FORGET_PAUSE).await;
                if let Some(this) = this.upgrade() {
                    this.forget();
                }
            });
        }
    }

    fn forget(&self) {
        let mut state = lock(&self.state);
        state.is_about_to_forget = false;
        let (output_through, mut marks) = (state.forgettable_through, mem::take(&mut state.forgettable_marks));
        marks.extend(state.answers.extract_if(..=output_through, |_| true).map(answer_mark));
        drop(state);
        // If its input is full, the next order makes up for this one.
        drop(self.order(&Instruction::Forget { output_through, marks }, ""));
    }
}

fn answer_mark(position: u64) -> String {
    format!("{ANSWER}{position}")
}

#[async_trait]
impl ChildChannel for KeptChannel {
    fn send(&self, message: ToAgent) -> Result<(), AgentError> {
        self.send_marked(message, Marks::new())
    }

    fn stderr_tail(&self) -> String {
        self.folder.stderr_tail()
    }

    async fn terminate(&self, grace: Duration) {
        if !self.is_left() {
            self.folder.end(Some(if grace.is_zero() { Signal::INT } else { Signal::TERM })).await;
        }
    }

    fn keeper(&self) -> Option<Arc<dyn Keeper>> {
        Some(self.this.upgrade()?)
    }
}

impl Keeper for KeptChannel {
    fn id(&self) -> &KeeperId {
        &self.id
    }

    fn send_with(&self, message: ToAgent, proof: Proof) -> Result<(), AgentError> {
        let mark = match proof {
            Proof::Letter { route, number } => (format!("{LETTER}{route}"), number),
            Proof::Answer { position } => {
                lock(&self.state).answers.insert(position);
                (answer_mark(position), position)
            }
        };
        self.send_marked(message, [mark].into())
    }

    fn has_all(&self) -> bool {
        !self.is_left() && self.link.as_ref().is_none_or(|link| link.outlet.queued_bytes() == 0)
    }

    fn forget_route(&self, route: u64) {
        self.forget_soon(|state| state.forgettable_marks.push(format!("{LETTER}{route}")));
    }

    fn forget_through(&self, position: u64) {
        if position < u64::MAX {
            self.forget_soon(|state| state.forgettable_through = position);
        } else if !self.is_left() {
            self.folder.remove();
        }
    }

    fn leave(&self) {
        lock(&self.state).is_left = true;
        if let Some(Connection { outlet, socket }) = &self.link {
            outlet.close();
            // It fails only if the keeper has gone.
            drop(SockRef::from(socket).shutdown(Shutdown::Both));
        }
    }
}
