//! Listing and deleting sessions.

use acpd_core::{
    daemon::SessionFilter,
    hub::HubError,
    session::{Fate, ListRequest, SessionError, SessionPage, parse_source},
};
use acpd_ports::RawObject;

use super::*;
use crate::driving::{links::HostCall, wire::Problem};

pub(super) fn declare(catalog: &mut Catalog) {
    let get = |route, id, summary| Operation::new(route, id, Read, summary);
    catalog.add(
        get("GET /workspace/{workspaceCwd}/sessions", "listSessions", "Sessions, the most recently active first"),
        list,
    );
    catalog.on_hub(list_copies);
    catalog.add(
        get("GET /workspaces/{workspaceId}/sessions", "listSessionsInWorkspace", "The same, by a workspace's id"),
        list_in_workspace,
    );
    catalog.on_hub(list_copies);
    catalog.add(get("GET /sessions", "listAllSessions", "The sessions of all workspaces, the latest first"), list_all);
    catalog.on_hub(list_all_copies);
    let deleting = "Delete sessions and their history for good";
    catalog.add(Operation::new("POST /sessions/delete", "deleteSessions", DeleteSessions, deleting), delete);
    catalog.on_hub(delete_on_hosts);
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
struct Page {
    /// 20 by default, and held to 1 to 100.
    #[schemars(with = "Option<i64>")]
    size: Option<String>,
    cursor: Option<String>,
    /// Only the sessions that were created with this tag. `default` also takes those with none.
    source_type: Option<String>,
    source_id: Option<String>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
struct PageByPath {
    /// The workspace's absolute path, or its id.
    workspace_cwd: String,
    #[serde(flatten)]
    page: Page,
}

#[derive(Deserialize, JsonSchema)]
struct PageById {
    #[serde(rename = "workspaceId")]
    _workspace_id: String,
    #[serde(flatten)]
    page: Page,
}

async fn list(call: DaemonCall, PageByPath { workspace_cwd, page }: PageByPath, _: Nothing) -> Reply<SessionPage> {
    let site = narrowed(&call, Some(&workspace_cwd)).await?.site(Need::Journal).await?;
    list_page(call.at(site), page).await
}

async fn list_in_workspace(call: Call, PageById { page, .. }: PageById, _: Nothing) -> Reply<SessionPage> {
    list_page(call, page).await
}

async fn list_page(call: Call, page: Page) -> Reply<SessionPage> {
    ok(call.site.bridge.list_with(page.request()?).await?)
}

async fn list_copies(call: HubCall, page: Page, _: Nothing) -> Reply<SessionPage> {
    ok(call.view.list(page.request()?).await?)
}

impl Page {
    fn request(self) -> Result<ListRequest, SessionError> {
        let mut request = ListRequest::default();
        request.size = self.size.and_then(|size| size.parse().ok());
        request.cursor = self.cursor.filter(|cursor| !cursor.is_empty());
        request.source = parse_source(self.source_type, self.source_id)?;
        Ok(request)
    }
}

#[derive(Deserialize, JsonSchema)]
struct Everywhere {
    /// Only those that wait for a person.
    waiting: Option<bool>,
    /// Only those of the workspace with this id or path.
    workspace: Option<String>,
    /// 100 by default.
    #[schemars(range(min = 1, max = 1000))]
    limit: Option<usize>,
    cursor: Option<String>,
}

async fn list_all(call: DaemonCall, query: Everywhere, _: Nothing) -> Reply<SessionPage> {
    ok_large(narrowed(&call, query.workspace.as_deref()).await?.sessions(query.filter()).await?).await
}

async fn list_all_copies(call: HubCall, query: Everywhere, _: Nothing) -> Reply<SessionPage> {
    ok_large(call.view.sessions(query.filter()).await?).await
}

impl Everywhere {
    fn filter(self) -> SessionFilter {
        let mut filter = SessionFilter::default();
        filter.is_waiting = self.waiting == Some(true);
        filter.limit = self.limit;
        filter.cursor = self.cursor.filter(|cursor| !cursor.is_empty());
        filter
    }
}

#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
struct Delete {
    #[schemars(length(min = 1, max = 1000))]
    session_ids: Vec<SessionId>,
    /// Also those whose worktrees have unmerged work.
    force: Option<bool>,
}

#[derive(Default, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
struct Deletions {
    removed: Vec<SessionId>,
    not_found: Vec<SessionId>,
    /// Each is an error's body, with `sessionId`.
    errors: Vec<RawObject>,
}

async fn delete(call: DaemonCall, _: Nothing, Delete { session_ids, force }: Delete) -> Reply<Deletions> {
    let mut deletions = Deletions::default();
    for (id, fate) in call.view().delete_sessions(session_ids, force == Some(true)).await? {
        match fate {
            Fate::Kept(error) => {
                deletions.errors.push(Problem::of(error.into(), Area::Session).body.with("sessionId", &id))
            }
            Fate::NotFound => deletions.not_found.push(id),
            _ => deletions.removed.push(id),
        }
    }
    ok(deletions)
}

/// Each on its own host, so that one which is offline keeps only its own sessions.
async fn delete_on_hosts(call: HubCall, _: Nothing, Delete { session_ids, force }: Delete) -> Reply<Deletions> {
    let mut deletions = Deletions::default();
    for id in call.view.to_delete(session_ids)? {
        match delete_on_host(&call, &id, force).await {
            Ok(more) => {
                deletions.removed.extend(more.removed);
                deletions.not_found.extend(more.not_found);
                deletions.errors.extend(more.errors);
            }
            Err(HubError::Session(SessionError::NotFound(_))) => deletions.not_found.push(id),
            Err(error @ HubError::Session(SessionError::Storage(_) | SessionError::Forbidden(_)))
                if deletions.removed.is_empty() =>
            {
                return Err(error.into());
            }
            Err(error) => deletions.errors.push(Problem::of(error.into(), Area::Session).body.with("sessionId", &id)),
        }
    }
    ok(deletions)
}

async fn delete_on_host(call: &HubCall, id: &SessionId, force: Option<bool>) -> Result<Deletions, HubError> {
    let Some(to) = call.view.delete(id).await? else {
        return Ok(Deletions { removed: vec![id.clone()], ..Deletions::default() });
    };
    let request = HostCall::post("/sessions/delete", &Delete { session_ids: vec![id.clone()], force });
    let reply = call.forwarder.exchange(&to, request).await?;
    let refused = |_| Deletions { errors: vec![reply.object().with("sessionId", id)], ..Deletions::default() };
    Ok(serde_json::from_slice(&reply.body).unwrap_or_else(refused))
}
