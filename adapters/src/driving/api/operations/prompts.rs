//! Prompts, cancels and votes.

use std::num::NonZeroU64;

use acpd_core::session::{AcceptedPrompt, MidTurnMessage, PendingPrompt, PromptRequest, TurnStatus, Vote};
use acpd_ports::{PromptId, RawJson, RawObject, RequestId};

use super::*;

pub(super) fn declare(catalog: &mut Catalog) {
    let op = Operation::new;
    catalog.add(
        op("POST /session/{sessionId}/prompt", "prompt", Converse, "Queue a prompt; its turn ends with an event")
            .needs(Need::Folder)
            .answers(&[202]),
        prompt,
    );
    catalog.add(
        op("POST /session/{sessionId}/mid-turn-message", "steer", Converse, "Give the running turn a message")
            .needs(Need::Folder),
        steer,
    );
    catalog.add(
        op("POST /session/{sessionId}/cancel", "cancel", Converse, "Cancel the running turn").answers(&[204]),
        cancel,
    );
    catalog.add(
        op(
            "GET /session/{sessionId}/pending-prompts",
            "pendingPrompts",
            Read,
            "The running prompt and the queued ones",
        ),
        pending,
    );
    catalog.add(
        op("DELETE /session/{sessionId}/pending-prompts/{promptId}", "removePrompt", Converse, "Withdraw a prompt"),
        remove,
    );
    catalog.add(
        op("POST /session/{sessionId}/permission/{requestId}", "voteInSession", Decide, "Answer a permission request"),
        vote_in_session,
    );
    catalog.add(
        op("GET /session/{sessionId}/turns/current", "currentTurn", Read, "The running turn, else the last one"),
        current_turn,
    );
    catalog.add(
        op("GET /session/{sessionId}/turns/{promptId}", "turnStatus", Read, "The state and the answer of a turn"),
        turn,
    );
    catalog.add(op("POST /permission/{requestId}", "vote", Decide, "Answer a permission request of any session"), vote);
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(rename = "PromptRequest")]
struct NewPrompt {
    /// ACP content blocks.
    #[schemars(with = "Vec<RawObject>", length(min = 1, max = 1000))]
    prompt: Vec<RawJson>,
    #[serde(rename = "_meta")]
    meta: Option<RawJson>,
    /// Counted from the prompt's acceptance.
    deadline_ms: Option<NonZeroU64>,
    /// Run it without the agent's memory, if the agent refuses to reload the session.
    allow_context_loss: Option<bool>,
}

async fn prompt(call: Call, InSession { session_id }: InSession, body: NewPrompt) -> Reply<AcceptedPrompt> {
    let NewPrompt { prompt, meta, deadline_ms, allow_context_loss } = body;
    let request = PromptRequest { prompt, meta, deadline_ms };
    let accepted =
        call.site.bridge.prompt_with(&call.caller, &session_id, request, context_loss(allow_context_loss)).await?;
    Ok(Answer::Json(StatusCode::ACCEPTED, accepted))
}

#[derive(Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
struct Steered {
    accepted: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    message_id: Option<PromptId>,
    /// `session_idle`, if it was not accepted.
    #[serde(skip_serializing_if = "Option::is_none")]
    reason: Option<&'static str>,
}

async fn steer(call: Call, InSession { session_id }: InSession, message: MidTurnMessage) -> Reply<Steered> {
    let message_id = call.site.bridge.steer(&call.caller, &session_id, message).await?;
    ok(Steered { accepted: message_id.is_some(), reason: message_id.is_none().then_some("session_idle"), message_id })
}

async fn current_turn(call: Call, InSession { session_id }: InSession, _: Nothing) -> Reply<TurnStatus> {
    ok(call.site.bridge.turn_status(&session_id, None).await?)
}

async fn turn(call: Call, OnePrompt { session_id, prompt_id }: OnePrompt, _: Nothing) -> Reply<TurnStatus> {
    ok(call.site.bridge.turn_status(&session_id, Some(prompt_id)).await?)
}

async fn cancel(call: Call, InSession { session_id }: InSession, _: Nothing) -> Reply<Nothing> {
    call.site.bridge.cancel(&call.caller, &session_id).await?;
    no_content()
}

#[derive(Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
struct PendingPrompts {
    pending_prompts: Vec<PendingPrompt>,
}

async fn pending(call: Call, InSession { session_id }: InSession, _: Nothing) -> Reply<PendingPrompts> {
    ok(PendingPrompts { pending_prompts: call.site.bridge.pending_prompts(&call.caller, &session_id).await? })
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
struct OnePrompt {
    session_id: SessionId,
    prompt_id: PromptId,
}

#[derive(Serialize, JsonSchema)]
struct Removal {
    removed: bool,
}

async fn remove(call: Call, OnePrompt { session_id, prompt_id }: OnePrompt, _: Nothing) -> Reply<Removal> {
    ok(Removal { removed: call.site.bridge.remove_prompt(&call.caller, &session_id, prompt_id).await? })
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
struct RequestInSession {
    session_id: SessionId,
    request_id: RequestId,
}

async fn vote_in_session(
    call: Call,
    RequestInSession { session_id, request_id }: RequestInSession,
    vote: Vote,
) -> Reply<Nothing> {
    call.site.bridge.vote(&call.caller, &session_id, request_id, vote).await?;
    ok(Nothing {})
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
struct AnyRequest {
    request_id: RequestId,
}

async fn vote(call: DaemonCall, AnyRequest { request_id }: AnyRequest, vote: Vote) -> Reply<Nothing> {
    let (site, session_id) = call.view().site_of_request(&request_id).await?;
    vote_in_session(call.at(site), RequestInSession { session_id, request_id }, vote).await
}
