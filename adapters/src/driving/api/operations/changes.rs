//! Reviewing a session's changes, merging its worktree, and taking its turns back.

use acpd_core::changes::{Restoration, Rewind, RewindPoints};
use acpd_ports::{ChangeReport, Merged, PromptId};

use super::*;

pub(super) fn declare(catalog: &mut Catalog) {
    let get = |route, id, summary| Operation::new(route, id, Read, summary).area(Area::Changes);
    catalog.add(
        get("GET /session/{sessionId}/changes", "sessionChanges", "What its worktree holds, or its turns changed"),
        changes,
    );
    catalog.add(
        get("GET /session/{sessionId}/turns/{promptId}/changes", "turnChanges", "What one turn changed"),
        turn_changes,
    );
    catalog.add(
        get("GET /session/{sessionId}/rewind/snapshots", "rewindSnapshots", "The turns that can be rewound"),
        snapshots,
    );
    let post = |route, id, summary| {
        Operation::new(route, id, ChangeWorkspace, summary).area(Area::Changes).needs(Need::Folder)
    };
    catalog.add(
        post("POST /session/{sessionId}/merge", "merge", "Add its worktree to the base branch, as one commit"),
        merge,
    );
    catalog.add(post("POST /session/{sessionId}/sync", "sync", "Merge the base branch into its worktree"), sync);
    catalog.add(
        post("POST /session/{sessionId}/discard", "discard", "Remove its worktree and branch, and close it"),
        discard,
    );
    catalog.add(
        post("POST /session/{sessionId}/rewind", "rewind", "Put back the files of a turn and the later ones"),
        rewind,
    );
    catalog.add(post("POST /session/{sessionId}/redo", "redo", "Take back the latest rewind"), redo);
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
struct OfSession {
    session_id: SessionId,
    /// Only this file, from the top of the repository.
    path: Option<String>,
}

async fn changes(call: Call, OfSession { session_id, path }: OfSession, _: Nothing) -> Reply<ChangeReport> {
    ok_large(call.site.bridge.session_changes(&session_id, path).await?).await
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
struct OfTurn {
    session_id: SessionId,
    prompt_id: PromptId,
    /// Only this file, from the top of the repository.
    path: Option<String>,
}

async fn turn_changes(call: Call, OfTurn { session_id, prompt_id, path }: OfTurn, _: Nothing) -> Reply<ChangeReport> {
    ok_large(call.site.bridge.turn_changes(&session_id, &prompt_id, path).await?).await
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
struct Snapshots {
    session_id: SessionId,
    /// Also gives what each turn alone has changed.
    turn_stats: Option<bool>,
}

async fn snapshots(call: Call, Snapshots { session_id, turn_stats }: Snapshots, _: Nothing) -> Reply<RewindPoints> {
    let mut points = call.site.bridge.rewind_points(&session_id).await?;
    if turn_stats != Some(true) {
        points.snapshots.iter_mut().for_each(|point| point.turn_stats = None);
    }
    ok(points)
}

#[derive(Deserialize, JsonSchema)]
struct Commit {
    /// By default the session's name, or else the slug.
    message: Option<String>,
}

async fn merge(call: Call, InSession { session_id }: InSession, Commit { message }: Commit) -> Reply<Merged> {
    ok(call.site.bridge.merge(&call.caller, &session_id, message).await?)
}

#[derive(Serialize, JsonSchema)]
struct Synced {
    conflicts: Vec<String>,
}

async fn sync(call: Call, InSession { session_id }: InSession, _: Nothing) -> Reply<Synced> {
    ok(Synced { conflicts: call.site.bridge.sync(&call.caller, &session_id).await? })
}

#[derive(Deserialize, JsonSchema)]
struct Discarding {
    /// Also with unmerged work, which is then lost.
    force: Option<bool>,
}

#[derive(Serialize, JsonSchema)]
struct Discarded {
    discarded: bool,
}

async fn discard(
    call: Call,
    InSession { session_id }: InSession,
    Discarding { force }: Discarding,
) -> Reply<Discarded> {
    call.site.bridge.discard(&call.caller, &session_id, force == Some(true)).await?;
    ok(Discarded { discarded: true })
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
struct Rewinding {
    prompt_id: PromptId,
    /// Also replace what others have changed in those files. A redo brings that back.
    force: Option<bool>,
    /// Only true is supported.
    rewind_files: Option<bool>,
}

async fn rewind(call: Call, InSession { session_id }: InSession, body: Rewinding) -> Reply<Rewind> {
    if body.rewind_files == Some(false) {
        return Err(Failure::NotImplemented("rewindFiles: acpd rewinds files, and never cuts a conversation"));
    }
    ok(call.site.bridge.rewind(&call.caller, &session_id, &body.prompt_id, body.force == Some(true)).await?)
}

#[derive(Serialize, JsonSchema)]
struct Redone {
    /// False if a file was left. The call can be repeated once that is moved aside.
    redone: bool,
    #[serde(flatten)]
    files: Restoration,
}

async fn redo(call: Call, InSession { session_id }: InSession, _: Nothing) -> Reply<Redone> {
    let files = call.site.bridge.redo(&call.caller, &session_id).await?;
    ok(Redone { redone: files.files_failed.is_empty(), files })
}
