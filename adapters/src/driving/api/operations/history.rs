//! What a session has stored. It need not be live.

use acpd_core::session::{
    Direction, ItemPage, SessionError, SessionOverview, Snapshot, TranscriptPage, TranscriptRequest,
};
use acpd_ports::{Epoch, RawObject};

use super::*;
use crate::driving::{
    export::{self, Format},
    render,
    wire::reply::WithHeader,
};

pub(super) fn declare(catalog: &mut Catalog) {
    let get = |route, id, summary| Operation::new(route, id, Read, summary).area(Area::Transcript);
    catalog.add(
        get("GET /session/{sessionId}/history", "sessionHistory", "The compacted events, without joining"),
        history,
    );
    catalog.add(get("GET /session/{sessionId}/transcript", "transcript", "A page of the agent's updates"), transcript);
    catalog.add(
        get(
            "GET /session/{sessionId}/conversation",
            "conversation",
            "Messages, tool calls and decisions, from the end",
        ),
        conversation,
    );
    catalog
        .add(get("GET /session/{sessionId}/updates/{eventId}", "sessionUpdate", "The ACP update of one event"), update);
    catalog.add(
        get("GET /session/{sessionId}/overview", "sessionOverview", "A live or closed session, with its mode"),
        overview,
    );
    catalog.add(
        get("GET /session/{sessionId}/export", "exportSession", "The conversation as a file")
            .media(&Format::CONTENT_TYPES),
        export,
    );
}

async fn overview(call: Call, InSession { session_id }: InSession, _: Nothing) -> Reply<SessionOverview> {
    ok(call.site.bridge.overview(&session_id).await?)
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
struct Earlier {
    session_id: SessionId,
    /// The first `key` of the page that follows.
    before: Option<u64>,
}

#[derive(Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
struct ConversationPage {
    /// The oldest first.
    entries: Vec<render::Entry>,
    has_earlier: bool,
    last_event_id: u64,
    event_epoch: Epoch,
}

async fn conversation(call: ReadCall, Earlier { session_id, before }: Earlier, _: Nothing) -> Reply<ConversationPage> {
    let ItemPage { items, has_earlier, last_event_id, epoch, .. } =
        call.source.archive(&session_id).await?.item_page(before).await?;
    ok_large(ConversationPage { entries: render::entries(items).await, has_earlier, last_event_id, event_epoch: epoch })
        .await
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
struct OneEvent {
    session_id: SessionId,
    event_id: u64,
}

async fn update(call: ReadCall, OneEvent { session_id, event_id }: OneEvent, _: Nothing) -> Reply<RawObject> {
    ok_large(call.source.archive(&session_id).await?.update_at(event_id).await?).await
}

async fn history(call: ReadCall, InSession { session_id }: InSession, _: Nothing) -> Reply<Snapshot> {
    ok_large(call.source.archive(&session_id).await?.snapshot(None).await?).await
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
struct Page {
    session_id: SessionId,
    #[schemars(range(min = 1, max = 500))]
    limit: Option<u64>,
    cursor: Option<String>,
    direction: Option<Direction>,
}

async fn transcript(
    call: ReadCall,
    Page { session_id, limit, cursor, direction }: Page,
    _: Nothing,
) -> Reply<Versioned<TranscriptPage>> {
    let (value, workspace_cwd) =
        call.source.transcript(&session_id, TranscriptRequest { limit, cursor, direction }).await?;
    ok_large(Versioned { v: 1, workspace_cwd, value }).await
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
struct Export {
    session_id: SessionId,
    format: Option<Format>,
}

async fn export(call: ReadCall, Export { session_id, format }: Export, _: Nothing) -> Reply<Nothing> {
    let (reader, format) = (call.source.read_conversation(&session_id).await?, format.unwrap_or_default());
    let name = session_id.as_str().replace(|c: char| !c.is_ascii_alphanumeric(), "-");
    let disposition = format!("attachment; filename=\"acpd-{name}.{}\"", Format::EXTENSIONS[format as usize]);
    let file = export::stream(reader, format).await.map_err(SessionError::from)?;
    Ok(Answer::Media(
        reply::streamed(Format::CONTENT_TYPES[format as usize], file).with_header("content-disposition", &disposition),
    ))
}
