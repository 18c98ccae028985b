//! What a session has stored. It need not be live.

use acpd_core::session::{Direction, SessionError, Snapshot, TranscriptPage, TranscriptRequest};

use super::*;
use crate::driving::{
    export::{self, Format},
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
        get("GET /session/{sessionId}/export", "exportSession", "The conversation as a file")
            .media(&Format::CONTENT_TYPES),
        export,
    );
}

async fn history(call: Call, InSession { session_id }: InSession, _: Nothing) -> Reply<Snapshot> {
    ok_large(call.site.bridge.snapshot(&session_id, None).await?).await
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
    call: Call,
    Page { session_id, limit, cursor, direction }: Page,
    _: Nothing,
) -> Reply<Versioned<TranscriptPage>> {
    let value = call.site.bridge.transcript(&session_id, TranscriptRequest { limit, cursor, direction }).await?;
    ok_large(Versioned { v: 1, workspace_cwd: call.site.root_text(), value }).await
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
struct Export {
    session_id: SessionId,
    format: Option<Format>,
}

async fn export(call: Call, Export { session_id, format }: Export, _: Nothing) -> Reply<Nothing> {
    let (reader, format) = (call.site.bridge.read_conversation(&session_id).await?, format.unwrap_or_default());
    let name = session_id.as_str().replace(|c: char| !c.is_ascii_alphanumeric(), "-");
    let disposition = format!("attachment; filename=\"acpd-{name}.{}\"", Format::EXTENSIONS[format as usize]);
    let file = export::stream(reader, format).await.map_err(SessionError::from)?;
    Ok(Answer::Media(
        reply::streamed(Format::CONTENT_TYPES[format as usize], file).with_header("content-disposition", &disposition),
    ))
}
