//! The uncommitted changes.

use acpd_core::workspace::{DetailedChanges, FileDiff, GitAnswer};
use acpd_ports::GitStatus;

use super::*;
use crate::this_process;

pub(super) fn declare(catalog: &mut Catalog) {
    let get = |route, id, summary| Operation::new(route, id, Read, summary).area(Area::Files);
    catalog.add(
        get("GET /workspace/git", "gitStatus", "The branch, and counts of changes").rpc("_acpd/workspace/git"),
        status,
    );
    catalog.add(
        get("GET /workspace/git/diff", "gitDiff", "The files that differ from HEAD").rpc("_acpd/workspace/git/diff"),
        changes,
    );
    catalog.add(
        get("GET /workspace/git/diff/file", "gitFileDiff", "One file's changed lines")
            .rpc("_acpd/workspace/git/diff/file"),
        file_diff,
    );
}

#[derive(Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
struct Repository {
    #[serde(flatten)]
    status: GitAnswer<GitStatus>,
    computed_at: i64,
}

async fn status(call: Call, _: Nothing, _: Nothing) -> Reply<Versioned<Repository>> {
    let value =
        Repository { status: call.site.workspace.git.status(call.context()).await, computed_at: this_process::now().0 };
    ok(Versioned { v: 2, workspace_cwd: call.site.root_text(), value })
}

async fn changes(call: Call, _: Nothing, _: Nothing) -> Reply<Versioned<GitAnswer<DetailedChanges>>> {
    versioned(&call, call.site.workspace.git.detailed_changes(call.context()).await)
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
struct ChangedPath {
    path: String,
    /// Where a renamed file was.
    old_path: Option<String>,
}

#[derive(Serialize, JsonSchema)]
struct PathDiff {
    path: String,
    #[serde(flatten)]
    diff: GitAnswer<FileDiff>,
}

async fn file_diff(call: Call, ChangedPath { path, old_path }: ChangedPath, _: Nothing) -> Reply<Versioned<PathDiff>> {
    versioned(
        &call,
        PathDiff { diff: call.site.workspace.git.file_diff(call.context(), &path, old_path.as_deref()).await?, path },
    )
}
