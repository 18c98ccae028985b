//! Calls to one agent process.

use std::{
    path::Path,
    sync::{Arc, Mutex, OnceLock},
    time::Duration,
};

use acpd_ports::{AgentError, AgentExit, ChildChannel, RawJson, RawObject, Refusal, RpcFault, ToAgent};
use serde::Serialize;
use serde_json::json;
use tokio::sync::{Notify, oneshot};

use super::{
    info::{AgentInfo, PROTOCOL_VERSION},
    tables::{Call, Tables},
};
use crate::{locks::lock, session::machine::Generation};

pub(in crate::session) struct Agent {
    pub generation: Generation,
    pub(super) channel: Arc<dyn ChildChannel>,
    pub(super) workspace: Arc<Path>,
    pub(super) timeout: Duration,
    pub(super) info: OnceLock<AgentInfo>,
    pub(super) tables: Mutex<Tables>,
    /// Told whenever the agent has left something unanswered for too long.
    pub(super) suspicion: Notify,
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
            channel,
            workspace,
            timeout,
            info: OnceLock::new(),
            tables: Mutex::default(),
            suspicion: Notify::new(),
        }
    }

    pub(super) async fn initialize(&self) -> Result<(), AgentError> {
        // Reads are not offered: the agent runs beside the files, and some take any failed read as fatal.
        let params = json!({
            "protocolVersion": PROTOCOL_VERSION,
            "clientCapabilities": { "fs": { "readTextFile": false, "writeTextFile": true } },
            "clientInfo": { "name": "acpd", "version": env!("CARGO_PKG_VERSION") },
        });
        let answer = match self.request("initialize", RawJson::of(&params), Some(self.timeout)).await {
            Err(error @ AgentError::Refused { .. }) => {
                Err(AgentError::CannotStart(format!("it refused ACP version 1: {error}")))
            }
            answer => answer,
        };
        let info = AgentInfo::parse(&answer?.parse().map_err(|_| AgentError::Malformed("initialize".to_owned()))?)?;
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

    pub(in crate::session) fn notify(&self, method: &str, params: &impl Serialize) {
        self.send_or_log(ToAgent::Notification { method: method.to_owned(), params: RawJson::of(params) });
    }

    pub(in crate::session) fn respond(&self, id: RawJson, outcome: Result<RawJson, Refusal>) {
        self.send_or_log(ToAgent::Response { id, outcome });
    }

    pub(super) fn start(&self, method: &str, params: RawJson, call: Call) -> Result<u64, AgentError> {
        let mut tables = lock(&self.tables);
        if let Some(exit) = &tables.exit {
            return Err(AgentError::Exited(exit.clone().into()));
        }
        let id = tables.last_call + 1;
        self.channel.send(ToAgent::Request { id, method: method.to_owned(), params })?;
        tables.last_call = id;
        tables.calls.insert(id, call);
        Ok(id)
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

    fn send_or_log(&self, message: ToAgent) {
        if let Err(error) = self.channel.send(message) {
            tracing::warn!(%error, "a message to the agent was dropped");
        }
    }
}
