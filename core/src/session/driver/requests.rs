//! The agent's requests and notifications about one session.

use std::sync::Arc;

use acpd_ports::{RawJson, RawObject, Refusal, RpcFault};
use tokio::sync::mpsc;

use super::{Driver, overwrites::add_old_texts};
use crate::{
    files::AgentFiles,
    session::{
        AgentQuestion, Signal,
        agent::{AgentMessage, Receipt, hint_in},
        machine::{ToolRequest, addressed_to},
        rules::Facts,
    },
};

/// Editors that may answer one question at the same moment.
const MAX_ANSWERS: usize = 64;
/// File requests and questions to editors. An agent has a few at a time.
pub(super) const MAX_ERRANDS: usize = 256;

impl Driver {
    /// A message that is not new has been heard by an earlier daemon. Of those, only a request that the journal does not
    /// hold is still owed its answer.
    pub(super) async fn accept_message(&mut self, message: AgentMessage, is_new: bool, receipt: Option<Receipt>) {
        let AgentMessage { call, method, params } = message;
        let Some(call) = call else {
            if is_new {
                self.accept_notification(method, params);
            }
            return;
        };
        let Some(agent) = self.lease.as_ref().map(|lease| lease.held.agent.clone()) else { return };
        let respond = move |call, outcome| agent.answer(call, outcome, receipt);
        let malformed = |expected: &str| Err(Refusal::BadParams(format!("expected {expected}")));
        match method.as_str() {
            AgentMessage::PERMISSION => {
                return match ToolRequest::parse(params) {
                    Some(_) if !is_new => {}
                    Some(tool) => Box::pin(self.accept_permission_request(call, tool)).await,
                    None => respond(call, malformed("a toolCall and its options")),
                };
            }
            AgentMessage::ELICITATION => {
                let id = self.shared.ports.ids.uuid();
                return match ToolRequest::of_elicitation(&addressed_to(params, self.session.id()), &id) {
                    Some(_) if !is_new => {}
                    Some(question) => self.session.request_permission(id.into(), call, question, None),
                    None => respond(call, malformed("the mode form with its schema, or url with its URL")),
                };
            }
            AgentMessage::DRAIN if is_new => return self.session.hand_over_messages(call),
            AgentMessage::DRAIN => return,
            _ => {}
        }
        let Ok(errand) = self.errands.clone().try_acquire_owned() else {
            let too_many = format!("{MAX_ERRANDS} requests of this session are unanswered");
            return respond(call, Err(Refusal::BadParams(too_many)));
        };
        match method.as_str() {
            AgentMessage::READ_FILE | AgentMessage::WRITE_FILE => {
                let launcher = match self.placement() {
                    Ok(placement) => placement.host.launcher.clone(),
                    Err(error) => return respond(call, Err(Refusal::BadParams(error.to_string()))),
                };
                let (gate, root) = (self.shared.gate.clone(), self.shared.roots.of(self.session.details()));
                let files = AgentFiles::new(gate, launcher, root, self.session.id().clone(), self.session.acting_for());
                tokio::spawn(async move {
                    let outcome = if method == AgentMessage::READ_FILE {
                        files.read(&params).await
                    } else {
                        files.write(&params).await
                    };
                    respond(call, outcome);
                    drop(errand);
                });
            }
            _ if method.starts_with('_') => {
                let (answers, answered) = mpsc::channel(MAX_ANSWERS);
                self.signal_editors(params, |params| {
                    Signal::Question(AgentQuestion { method: method.into(), params, answers })
                });
                tokio::spawn(async move {
                    respond(call, first_result(answered).await);
                    drop(errand);
                });
            }
            _ => respond(call, Err(Refusal::UnknownMethod)),
        }
    }

    async fn accept_permission_request(&mut self, call: RawJson, mut tool: ToolRequest) {
        let (filesystems, ctx) =
            (&*self.shared.gate.ports.filesystems, self.shared.own_context(self.session.details()));
        tool.tool_call = self.known_calls.complete(&tool.tool_call);
        let facts = Facts::of(&tool.tool_call, filesystems, &ctx).await;
        let ruling = self.shared.rules.decide(&facts).filter(|_| !tool.is_question());
        tool.paths = facts.shown_paths;
        add_old_texts(&mut tool.tool_call, filesystems, &ctx).await;
        self.session.request_permission(self.shared.ports.ids.uuid().into(), call, tool, ruling);
    }

    fn accept_notification(&mut self, method: String, params: RawJson) {
        if method.starts_with('_') {
            return self.signal_editors(params, |params| Signal::Extension { method: method.into(), params });
        }
        let params: RawObject = params.parse().unwrap_or_default();
        if let Some(call) = params.get("requestId").filter(|_| method == AgentMessage::WITHDRAWAL) {
            self.session.agent_withdrew(&call);
        } else if let Some(hint) = hint_in(&method, &params) {
            self.session.agent_hint(hint);
        }
    }

    fn signal_editors(&mut self, params: RawJson, signal: impl FnOnce(Arc<RawJson>) -> Signal) {
        self.session.signal(signal(Arc::new(addressed_to(params, self.session.id()))));
    }
}

/// The first result; else the first error that says more than "method not found".
async fn first_result(mut answers: mpsc::Receiver<Result<RawJson, RpcFault>>) -> Result<RawJson, Refusal> {
    let mut refusal = Refusal::UnknownMethod;
    while let Some(answer) = answers.recv().await {
        match answer {
            Ok(result) => return Ok(result),
            Err(fault) if refusal == Refusal::UnknownMethod && !fault.is_unknown_method() => {
                refusal = Refusal::Relayed(fault)
            }
            Err(_) => {}
        }
    }
    Err(refusal)
}
