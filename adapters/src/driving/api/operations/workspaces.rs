//! Adding, renaming and removing workspaces.

use acpd_core::daemon::{Addition, WorkspaceEntry};
use acpd_ports::{RawJson, WorkspaceId};
use hyper::Method;

use super::*;
use crate::driving::links::HostCall;

pub(super) fn declare(catalog: &mut Catalog) {
    let op = |route, id, summary| Operation::new(route, id, ManageWorkspaces, summary).area(Area::Daemon);
    catalog.add(op("POST /workspaces", "addWorkspace", "Serve another folder").answers(&[200, 201]), add);
    catalog.add(op("PATCH /workspaces/{workspaceId}", "renameWorkspace", "Set or remove a workspace's name"), rename);
    catalog
        .add(op("DELETE /workspaces/{workspaceId}", "removeWorkspace", "Stop serving it; its history stays"), remove);
    catalog.on_hub(remove_on_hub);
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
struct NewWorkspace {
    /// The absolute path of a folder.
    cwd: String,
    /// Serve it after a restart too.
    persist: Option<bool>,
    display_name: Option<String>,
}

#[derive(Serialize, JsonSchema)]
struct AddedWorkspace {
    #[serde(flatten)]
    entry: WorkspaceEntry,
    #[serde(skip_serializing_if = "Option::is_none")]
    persisted: Option<bool>,
}

async fn add(
    call: DaemonCall,
    _: Nothing,
    NewWorkspace { cwd, persist, display_name }: NewWorkspace,
) -> Reply<AddedWorkspace> {
    let persisted = persist.filter(|persist| *persist);
    let (entry, is_new) = call.view().add(Addition::new(cwd, persisted.is_some(), display_name)).await?;
    created_or_ok(is_new, AddedWorkspace { entry, persisted })
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
struct Named {
    /// Its id, or its path.
    workspace_id: String,
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
struct NewName {
    /// Null removes it.
    #[serde(deserialize_with = "Option::deserialize")]
    display_name: Option<String>,
}

async fn rename(
    call: DaemonCall,
    Named { workspace_id }: Named,
    NewName { display_name }: NewName,
) -> Reply<WorkspaceEntry> {
    let view = call.view();
    ok(view.rename(&view.id_of(&workspace_id).await?, display_name).await?)
}

#[derive(Serialize, Deserialize, JsonSchema)]
struct Insistence {
    /// Also with live sessions, whose turns then end.
    force: Option<bool>,
}

#[derive(Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
struct RemovedWorkspace {
    removed: bool,
    workspace_id: WorkspaceId,
    workspace_cwd: String,
    forced: bool,
    persisted_registration_removed: bool,
    activity: WorkspaceActivity,
}

#[derive(Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
struct WorkspaceActivity {
    sessions: usize,
    active_prompts: usize,
}

async fn remove(
    call: DaemonCall,
    Named { workspace_id }: Named,
    Insistence { force }: Insistence,
) -> Reply<RemovedWorkspace> {
    let (view, forced) = (call.view(), force == Some(true));
    let removal = view.remove(&view.id_of(&workspace_id).await?, forced).await?;
    ok(RemovedWorkspace {
        removed: true,
        workspace_id: removal.id,
        workspace_cwd: removal.root.display().to_string(),
        forced,
        persisted_registration_removed: removal.was_persisted,
        activity: WorkspaceActivity {
            sessions: removal.activity.sessions,
            active_prompts: removal.activity.active_prompts,
        },
    })
}

/// One that its host serves is removed there, and stays on the hub. One that it has stopped serving leaves the hub.
async fn remove_on_hub(call: HubCall, _: Nothing, Insistence { force }: Insistence) -> Reply<RemovedWorkspace> {
    let forced = force == Some(true);
    if let Some(workspace) = call.view.remove_unserved().await? {
        let activity = WorkspaceActivity { sessions: 0, active_prompts: 0 };
        let (workspace_id, workspace_cwd) = (workspace.id, workspace.cwd);
        return ok(RemovedWorkspace {
            removed: true,
            workspace_id,
            workspace_cwd,
            forced,
            persisted_registration_removed: false,
            activity,
        });
    }
    let to = call.view.to_home(ManageWorkspaces).await?;
    let own_id = to.workspace.as_ref().map_or("", |workspace| workspace.own_id.as_str());
    let request =
        HostCall { method: Method::DELETE, ..HostCall::post(format!("/workspaces/{own_id}"), &Insistence { force }) };
    let answer = call.forwarder.exchange(&to, request).await?;
    Ok(Answer::Media(reply::json(answer.status, RawJson::of(&answer.object()).into())))
}
