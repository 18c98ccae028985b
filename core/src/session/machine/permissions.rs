//! Permission requests. The first valid vote, a rule, the deadline or the end of the turn settles each.

use std::{mem, sync::Arc};

use acpd_ports::{
    Actor, AuditDetails, AuditOperation, AuditRecord, DecidedBy, OpenRequest, PermissionDetail, RawJson, RequestId,
    Timestamp,
};
use tokio::time::Instant;

use super::{
    Session,
    effect::{Answer, ForAgent},
    events::Event,
    tool_request::{ToolRequest, as_label},
    vote::{Outcome, PermissionOption, Vote},
};
use crate::session::{SessionError, rules::Ruling};

/// A person answers one request at a time, so more than this is a runaway agent.
const MAX_OPEN_REQUESTS: usize = 256;
const REMEMBERED_REQUESTS: usize = 512;
#[derive(Clone)]
pub(super) struct Request {
    pub open: OpenRequest,
    /// The id of the agent's call, which the answer repeats.
    pub call: RawJson,
    pub tool: Arc<ToolRequest>,
    pub event_id: u64,
    pub created_at: Timestamp,
    pub deadline: Option<Instant>,
}

pub(super) struct Decision {
    outcome: Outcome,
    decided_by: DecidedBy,
    voter: Actor,
    rule: Option<usize>,
}

impl Decision {
    pub(super) fn cancelled(decided_by: DecidedBy) -> Self {
        Self { outcome: Outcome::Cancelled, decided_by, voter: Actor::default(), rule: None }
    }
}

impl Session {
    pub(in crate::session) fn request_permission(
        &mut self,
        id: RequestId,
        call: RawJson,
        tool: ToolRequest,
        ruling: Option<Ruling>,
    ) {
        let is_cancelling = self.durable.running.as_ref().is_some_and(|turn| turn.give_up_at.is_some());
        if is_cancelling || self.attachment.is_draining() || self.durable.requests.len() >= MAX_OPEN_REQUESTS {
            return self.send(ForAgent::Answer { call, answer: tool.cancellation() });
        }
        let open = OpenRequest {
            id,
            prompt: self.running_prompt().map(|prompt| prompt.id.clone()),
            title: tool.title(),
            kind: tool.tool_call.text("kind").map(|kind| as_label(&kind)),
            path: tool.paths.first().cloned(),
        };
        self.emit(
            Event::PermissionRequest(&self.request_data(&open.id, &tool)),
            open.prompt.as_ref(),
            &self.acting_for(),
        );
        let request = Request {
            open,
            call,
            tool: Arc::new(tool),
            event_id: self.last_event_id(),
            created_at: self.now.wall,
            deadline: self.request_deadline(),
        };
        self.mark_record_changed();
        match ruling.and_then(|ruling| Some((request.tool.outcome_of(ruling.verdict)?, ruling.rule))) {
            None => self.durable.requests.push(request),
            Some((outcome, rule)) => {
                let answer = Answer::Vote(Vote { outcome: outcome.clone(), answers: None });
                let decision =
                    Decision { outcome, decided_by: DecidedBy::Rule, voter: Actor::default(), rule: Some(rule) };
                self.settle(request, decision, answer);
            }
        }
    }

    /// The first valid vote settles the request. An invalid one leaves it open for other clients.
    pub(in crate::session) fn vote(&mut self, id: &RequestId, vote: Vote, voter: &Actor) -> Result<(), SessionError> {
        self.vote_with(id, vote, None, voter)
    }

    /// `content` is that of a form which the voter has filled in itself. It reaches the agent as it is.
    pub(in crate::session) fn vote_with(
        &mut self,
        id: &RequestId,
        vote: Vote,
        content: Option<RawJson>,
        voter: &Actor,
    ) -> Result<(), SessionError> {
        self.check_client(voter)?;
        let Some(at) = self.durable.requests.iter().position(|request| request.open.id == *id) else {
            if let Some((_, outcome)) = self.settled.iter().find(|(settled, _)| settled == id).cloned() {
                let late =
                    Event::PermissionAlreadyResolved { request_id: id, session_id: self.id.clone(), outcome: &outcome };
                self.emit(late, None, voter);
            }
            return Err(SessionError::NotPending(id.clone()));
        };
        if let Outcome::Selected { option_id } = &vote.outcome
            && !self.durable.requests[at].tool.options.iter().any(|option| option.option_id == *option_id)
        {
            return Err(SessionError::UnknownOption { request: id.clone(), option: option_id.clone() });
        }
        let decision =
            Decision { outcome: vote.outcome.clone(), decided_by: DecidedBy::Person, voter: voter.clone(), rule: None };
        let answer = self.durable.requests[at].tool.answer_for(vote, content)?;
        let request = self.durable.requests.remove(at);
        self.settle(request, decision, answer);
        Ok(())
    }

    pub(in crate::session) fn knows_request(&self, id: &RequestId) -> bool {
        self.durable.requests.iter().any(|request| request.open.id == *id)
            || self.settled.iter().any(|(settled, _)| settled == id)
    }

    /// The agent no longer waits for the answer to its call.
    pub(in crate::session) fn agent_withdrew(&mut self, call: &RawJson) {
        self.withdraw_requests(|request| request.call == *call);
    }

    pub(super) fn withdraw_requests(&mut self, which: impl Fn(&Request) -> bool) {
        self.cancel_requests(DecidedBy::Withdrawal, which);
    }

    /// Of a request that is made now.
    pub(super) fn request_deadline(&self) -> Option<Instant> {
        self.now.instant.checked_add(self.limits.permission_timeout?)
    }

    pub(super) fn request_deadlines(&self) -> impl Iterator<Item = Instant> {
        self.durable.requests.iter().filter_map(|request| request.deadline)
    }

    pub(super) fn expire_requests(&mut self) {
        let now = self.now.instant;
        self.cancel_requests(DecidedBy::Timeout, |request| request.deadline.is_some_and(|deadline| deadline <= now));
    }

    /// The agent's params, under acpd's ids.
    pub(super) fn request_data(&self, id: &RequestId, tool: &ToolRequest) -> RawJson {
        RawJson::of(&tool.params.clone().with("requestId", id).with("sessionId", &self.id))
    }

    fn cancel_requests(&mut self, decided_by: DecidedBy, which: impl Fn(&Request) -> bool) {
        let (cancelled, kept): (Vec<_>, _) = mem::take(&mut self.durable.requests).into_iter().partition(which);
        self.durable.requests = kept;
        for request in cancelled {
            let answer = request.tool.cancellation();
            self.settle(request, Decision::cancelled(decided_by), answer);
        }
    }

    fn settle(&mut self, request: Request, decision: Decision, answer: Answer) {
        self.record_decision(&request.open, &request.tool.options, request.tool.paths.clone(), &decision);
        self.send(ForAgent::Answer { call: request.call, answer });
        if self.settled.len() == REMEMBERED_REQUESTS {
            self.settled.pop_front();
        }
        self.settled.push_back((request.open.id, decision.outcome));
    }

    pub(super) fn record_decision(
        &mut self,
        request: &OpenRequest,
        options: &[PermissionOption],
        paths: Vec<String>,
        decision: &Decision,
    ) {
        let &Decision { ref outcome, decided_by, ref voter, rule } = decision;
        let (voter_client_id, voter_token_name) = (voter.client.as_ref(), voter.named_token());
        let resolved = Event::PermissionResolved {
            request_id: &request.id,
            outcome,
            decided_by,
            voter_client_id,
            voter_token_name,
            rule,
        };
        self.emit(resolved, request.prompt.as_ref(), voter);
        self.mark_record_changed();

        let chosen = match outcome {
            Outcome::Selected { option_id } => options.iter().find(|option| option.option_id == *option_id),
            Outcome::Cancelled => None,
        };
        let record = AuditRecord {
            time: self.now.wall,
            route: "ACP requestPermission".to_owned(),
            operation: AuditOperation::Permission,
            path: request.path.clone(),
            client_id: voter.client.clone(),
            token_name: voter.token.clone(),
            outcome: chosen.map_or("cancelled", |option| &option.kind).to_owned(),
            permission: Some(PermissionDetail {
                session_id: self.id.clone(),
                request_id: request.id.clone(),
                title: request.title.clone(),
                kind: request.kind.clone(),
                option_id: chosen.map(|option| option.option_id.clone()),
                decided_by,
                rule,
            }),
        };
        let mut details = AuditDetails::default();
        details.paths = paths;
        self.durable.decisions.push((record, details));
    }
}
