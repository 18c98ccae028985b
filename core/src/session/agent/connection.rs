//! Calls to one agent process.

use std::{
    path::Path,
    sync::{Arc, Mutex, OnceLock},
    time::Duration,
};

use acpd_ports::{AgentError, AgentExit, ChildChannel, Keeper, Proof, RawJson, RawObject, Refusal, RpcFault, ToAgent};
use serde::Serialize;
use serde_json::json;
use tokio::sync::{Notify, oneshot, watch};

use super::{
    info::{AgentInfo, PROTOCOL_VERSION},
    receipts::Receipt,
    tables::{Call, Dismissal, Tables},
};
use crate::{locks::lock, session::machine::Generation};

pub(in crate::session) struct Agent {
    pub generation: Generation,
    /// `None` if it ends with the daemon.
    pub keeper: Option<Arc<dyn Keeper>>,
    pub(super) channel: Arc<dyn ChildChannel>,
    pub(super) workspace: Arc<Path>,
    pub(super) timeout: Duration,
    pub(super) info: OnceLock<AgentInfo>,
    pub(super) tables: Mutex<Tables>,
    /// Told whenever the agent has left something unanswered for too long.
    pub(super) suspicion: Notify,
    /// Set once all of its output is routed, and its exit.
    pub(super) is_routed: watch::Sender<bool>,
}

impl Agent {
    pub(super) fn new(
        generation: Generation,
        channel: Arc<dyn ChildChannel>,
        workspace: Arc<Path>,
        timeout: Duration,
    ) -> Self {
        Self {
            generation,
            keeper: channel.keeper(),
            channel,
            workspace,
            timeout,
            info: OnceLock::new(),
            tables: Mutex::default(),
            suspicion: Notify::new(),
            is_routed: watch::Sender::new(false),
        }
    }

    pub(super) async fn initialize(&self) -> Result<(), AgentError> {
        // Reads are not offered: the agent runs beside the files, and some take any failed read as fatal.
        let params = json!({
            "protocolVersion": PROTOCOL_VERSION,
            "clientCapabilities": {
                "fs": { "readTextFile": false, "writeTextFile": true },
                "elicitation": { "form": {}, "url": {} },
            },
            "clientInfo": { "name": "acpd", "version": env!("CARGO_PKG_VERSION") },
        });
        let answer = match self.request("initialize", RawJson::of(&params), Some(self.timeout)).await {
            Err(error @ AgentError::Refused { .. }) => {
                Err(AgentError::CannotStart(format!("it refused ACP version 1: {error}")))
            }
            answer => answer,
        };
        let info = AgentInfo::parse(&answer?)?;
        self.info.get_or_init(|| info);
        Ok(())
    }

    /// Has the agent checked for signs of life, unless it has a turn to lose: it may be silent for long in one.
    pub(in crate::session) fn suspect(&self) {
        if !lock(&self.tables).has_wanted_turn() {
            self.suspicion.notify_one();
        }
    }

    pub(in crate::session) fn info(&self) -> &AgentInfo {
        self.info.get().expect("the host hands out an agent only after its handshake")
    }

    pub(in crate::session) fn exit(&self) -> Option<AgentExit> {
        lock(&self.tables).exit.clone()
    }

    /// Passes the agent's error on as it is. `limit` is `None` for a call that may wait for a person.
    pub(in crate::session) async fn request(
        &self,
        method: &str,
        params: RawJson,
        limit: Option<Duration>,
    ) -> Result<RawJson, AgentError> {
        let (reply, answer) = oneshot::channel();
        let id = self.start(method, params, Call::Reply(reply))?;
        self.wait(id, method, limit, answer).await
    }

    /// A call for which "method not found" means that the agent lacks a feature.
    pub(in crate::session) async fn call(&self, method: &str, params: RawObject) -> Result<RawJson, AgentError> {
        self.request(method, RawJson::of(&params), Some(self.timeout)).await.map_err(|error| match error.fault() {
            Some(fault) if fault.is_unknown_method() => AgentError::Unsupported(method.to_owned()),
            _ => error,
        })
    }

    pub(in crate::session) fn notify(&self, method: &str, params: &impl Serialize, proof: Option<Proof>) {
        self.send_or_log(ToAgent::Notification { method: method.to_owned(), params: RawJson::of(params) }, proof);
    }

    pub(in crate::session) fn respond(&self, id: RawJson, outcome: Result<RawJson, Refusal>, proof: Option<Proof>) {
        self.send_or_log(ToAgent::Response { id, outcome }, proof);
    }

    /// For an answer that the journal does not hold. Until it is sent, the next daemon would get the request again.
    pub(in crate::session) fn answer(&self, id: RawJson, outcome: Result<RawJson, Refusal>, receipt: Option<Receipt>) {
        self.respond(id, outcome, receipt.as_ref().map(|receipt| Proof::Answer { position: receipt.position }));
    }

    /// The id for a call that is made later.
    pub(in crate::session) fn reserve_call(&self) -> u64 {
        let mut tables = lock(&self.tables);
        tables.last_call += 1;
        tables.last_call
    }

    pub(super) fn start(&self, method: &str, params: RawJson, call: Call) -> Result<u64, AgentError> {
        let id = self.reserve_call();
        self.start_with(id, ToAgent::Request { id, method: method.to_owned(), params }, call, None).map(|()| id)
    }

    pub(super) fn start_with(
        &self,
        id: u64,
        request: ToAgent,
        call: Call,
        proof: Option<Proof>,
    ) -> Result<(), AgentError> {
        let mut tables = lock(&self.tables);
        if let Some(exit) = &tables.exit {
            return Err(AgentError::Exited(exit.clone().into()));
        }
        self.send(request, proof)?;
        tables.calls.insert(id, call);
        Ok(())
    }

    /// Leaves the process to the next daemon, if it has a keeper.
    pub(in crate::session) fn leave(&self) {
        if let Some(keeper) = self.keeper.as_ref().filter(|_| self.is_serving()) {
            keeper.leave();
            lock(&self.tables).dismissal = Some(Dismissal::Left);
        }
    }

    pub(in crate::session) fn is_left(&self) -> bool {
        lock(&self.tables).dismissal == Some(Dismissal::Left)
    }

    /// Whether it may be given more work.
    pub(in crate::session) fn is_serving(&self) -> bool {
        let tables = lock(&self.tables);
        tables.exit.is_none() && matches!(tables.dismissal, None | Some(Dismissal::Hung))
    }

    /// Whether it is an earlier daemon's, and was ended for want of one that could go on with it.
    pub(in crate::session) fn was_given_up(&self) -> bool {
        lock(&self.tables).dismissal == Some(Dismissal::LeftOver { has_crashed: false })
    }

    /// Whether it was over before this daemon took it up, so that only its output is left.
    pub(in crate::session) fn is_left_over(&self) -> bool {
        lock(&self.tables).is_left_over()
    }

    pub(in crate::session) async fn routed(&self) {
        // It holds the sender itself.
        drop(self.is_routed.subscribe().wait_for(|is_routed| *is_routed).await);
    }

    pub(super) async fn wait<T>(
        &self,
        id: u64,
        method: &str,
        limit: Option<Duration>,
        answer: oneshot::Receiver<Result<T, AgentError>>,
    ) -> Result<T, AgentError> {
        let limit = limit.unwrap_or(Duration::MAX);
        match tokio::time::timeout(limit, answer).await {
            Ok(Ok(answer)) => answer,
            Ok(Err(_)) => Err(AgentError::Exited(self.exit().unwrap_or_default().into())),
            Err(_) => {
                let forgotten = lock(&self.tables).calls.remove(&id);
                drop(forgotten);
                self.suspect();
                Err(AgentError::Timeout { method: method.to_owned(), limit, stderr_tail: self.channel.stderr_tail() })
            }
        }
    }

    /// Stderr is worth showing when the agent cannot get going: it then often names the missing key or setting.
    pub(super) fn refusal(&self, fault: RpcFault, is_opening: bool) -> AgentError {
        let stderr_tail =
            if is_opening || fault.is_sign_in_required() { self.channel.stderr_tail() } else { String::new() };
        AgentError::Refused { fault: fault.into(), stderr_tail }
    }

    fn send(&self, message: ToAgent, proof: Option<Proof>) -> Result<(), AgentError> {
        match self.keeper.as_ref().zip(proof) {
            Some((keeper, proof)) => keeper.send_with(message, proof),
            None => self.channel.send(message),
        }
    }

    fn send_or_log(&self, message: ToAgent, proof: Option<Proof>) {
        if let Err(error) = self.send(message, proof) {
            tracing::warn!(%error, "a message to the agent was dropped");
        }
    }
}
