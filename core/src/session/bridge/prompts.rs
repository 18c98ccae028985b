//! Prompts, cancels and votes.

use std::{num::NonZeroU64, time::Duration};

use acpd_ports::{PromptId, RawJson, RawObject, RequestId, SessionId};
use schemars::JsonSchema;
use serde::Deserialize;
use tokio::sync::mpsc;

use super::{AcpSessionBridge, Result};
use crate::{
    access::{Action, Caller},
    session::{
        AcceptedPrompt, ContextLoss, Outcome, PendingPrompt, SessionError, TurnOutcome, Vote,
        form::{ACCEPT, DECLINE},
        machine::{NewPrompt, Session},
    },
};

/// Each becomes an event of its own.
const MAX_BLOCKS: usize = 1000;

#[derive(Debug, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct PromptRequest {
    /// ACP content blocks.
    #[schemars(with = "Vec<RawObject>", length(min = 1, max = 1000))]
    pub prompt: Vec<RawJson>,
    #[serde(rename = "_meta")]
    pub meta: Option<RawJson>,
    /// Counted from the prompt's acceptance.
    pub deadline_ms: Option<NonZeroU64>,
}

/// A prompt whose sender waits for the end of its turn.
#[derive(Debug)]
pub struct PendingTurn {
    id: PromptId,
    outcome: mpsc::Receiver<TurnOutcome>,
}

impl PendingTurn {
    pub fn prompt_id(&self) -> &PromptId {
        &self.id
    }

    /// Dropping the future loses nothing.
    pub async fn outcome(&mut self) -> Result<TurnOutcome> {
        self.outcome.recv().await.ok_or(SessionError::ShuttingDown)
    }
}

impl AcpSessionBridge {
    /// Queues a prompt, and returns once that is stored. The turn's end is an event.
    pub async fn prompt(&self, caller: &Caller, id: &SessionId, request: PromptRequest) -> Result<AcceptedPrompt> {
        self.prompt_with(caller, id, request, ContextLoss::Refused).await
    }

    pub async fn prompt_with(
        &self,
        caller: &Caller,
        id: &SessionId,
        request: PromptRequest,
        context_loss: ContextLoss,
    ) -> Result<AcceptedPrompt> {
        let extra = request.meta.into_iter().map(|meta| ("_meta".to_owned(), meta)).collect();
        let deadline = request.deadline_ms.map(|ms| Duration::from_millis(ms.get()));
        self.submit(caller, id, NewPrompt { deadline, context_loss, ..self.new_prompt(caller, request.prompt, extra)? })
            .await
    }

    /// An editor's prompt: it replaces that client's unanswered one, and waits for the end of its turn.
    pub async fn prompt_and_wait(&self, caller: &Caller, id: &SessionId, params: RawObject) -> Result<TurnOutcome> {
        self.begin_turn(caller, id, params, ContextLoss::Refused).await?.outcome().await
    }

    /// The first half of [`Self::prompt_and_wait`].
    pub async fn begin_turn(
        &self,
        caller: &Caller,
        id: &SessionId,
        params: RawObject,
        context_loss: ContextLoss,
    ) -> Result<PendingTurn> {
        let (report, outcome) = mpsc::channel(1);
        let prompt = self.new_prompt(caller, params.get("prompt").unwrap_or_default(), params)?;
        let accepted = self.submit(caller, id, NewPrompt { report: Some(report), context_loss, ..prompt }).await?;
        Ok(PendingTurn { id: accepted.prompt_id, outcome })
    }

    pub async fn cancel(&self, caller: &Caller, id: &SessionId) -> Result<()> {
        caller.may(Action::Converse)?;
        let by = caller.actor().clone();
        self.run(id, move |session| session.cancel(&by)).await
    }

    pub async fn pending_prompts(&self, caller: &Caller, id: &SessionId) -> Result<Vec<PendingPrompt>> {
        let by = caller.actor().clone();
        self.run(id, move |session| session.check_client(&by).map(|()| session.pending_prompts())).await
    }

    /// False if the prompt is not pending.
    pub async fn remove_prompt(&self, caller: &Caller, id: &SessionId, prompt: PromptId) -> Result<bool> {
        caller.may(Action::Converse)?;
        let by = caller.actor().clone();
        self.run(id, move |session| session.remove_prompt(&prompt, &by)).await
    }

    pub async fn vote(&self, caller: &Caller, id: &SessionId, request: RequestId, vote: Vote) -> Result<()> {
        caller.may(Action::Decide)?;
        let by = caller.actor().clone();
        self.run(id, move |session| session.vote(&request, vote, &by)).await
    }

    /// `result` is ACP's result of `elicitation/create`. Its `content` reaches the agent as it is.
    pub async fn answer_form(
        &self,
        caller: &Caller,
        id: &SessionId,
        request: RequestId,
        result: &RawObject,
    ) -> Result<()> {
        caller.may(Action::Decide)?;
        let outcome = match result.text("action").filter(|action| [ACCEPT, DECLINE].contains(&action.as_str())) {
            Some(option_id) => Outcome::Selected { option_id },
            None => Outcome::Cancelled,
        };
        let (vote, content, by) =
            (Vote { outcome, answers: None }, result.get("content").flatten(), caller.actor().clone());
        self.run(id, move |session| session.vote_with(&request, vote, content, &by)).await
    }

    /// The live session in which a request is open, or was settled not long ago.
    pub async fn session_of(&self, request: &RequestId) -> Result<SessionId> {
        let wanted = request.clone();
        let mut found =
            self.ask_all(move |session| session.knows_request(&wanted).then(|| session.id().clone())).await?;
        found.pop().ok_or_else(|| SessionError::NotPending(request.clone()))
    }

    pub(super) fn new_prompt(&self, caller: &Caller, blocks: Vec<RawJson>, mut extra: RawObject) -> Result<NewPrompt> {
        caller.may(Action::Converse)?;
        if !(1..=MAX_BLOCKS).contains(&blocks.len()) || !blocks.iter().all(|block| block.as_str().starts_with('{')) {
            return Err(SessionError::Invalid { field: "prompt", expected: "a list of 1 to 1000 content blocks" });
        }
        extra.remove("prompt");
        let (id, by) = (self.0.ports.ids.uuid().into(), caller.actor().clone());
        Ok(NewPrompt {
            id,
            by,
            blocks,
            extra,
            deadline: None,
            context_loss: ContextLoss::Refused,
            is_guarded: false,
            report: None,
        })
    }

    async fn submit(&self, caller: &Caller, id: &SessionId, prompt: NewPrompt) -> Result<AcceptedPrompt> {
        self.admit_prompt(caller, id, prompt, Session::submit).await
    }

    /// Makes the checks of a prompt, and then gives it to `enqueue`.
    pub(super) async fn admit_prompt<T: Send + 'static>(
        &self,
        caller: &Caller,
        id: &SessionId,
        prompt: NewPrompt,
        enqueue: fn(&mut Session, NewPrompt) -> Result<T>,
    ) -> Result<T> {
        if let Err(refusal) = caller.may(Action::Configure) {
            Box::pin(self.refuse_commands(id, &prompt.blocks, refusal)).await?;
        }
        self.learn_turn_count(id).await?;
        let shared = self.0.clone();
        let submit = move |session: &mut Session| {
            session.check_client(&prompt.by)?;
            shared.roots.require_present(session.details())?;
            if session.is_parked() {
                // A refusal now is better than an accepted prompt that cannot run.
                drop(shared.agents.place(session.details().agent.as_ref())?.host.reserve_slot()?);
            }
            let is_guarded = shared.roots.guards(&shared.roots.of(session.details()), session.is_busy());
            enqueue(session, NewPrompt { is_guarded, ..prompt })
        };
        self.run(id, submit).await
    }
}
