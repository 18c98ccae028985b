//! What the index of the history answers: search and usage.

use acpd_core::{
    daemon::{Grouping, UsageReport},
    session::SearchResults,
};
use acpd_ports::Timestamp;

use super::*;

pub(super) fn declare(catalog: &mut Catalog) {
    let get = |route, id, summary| Operation::new(route, id, Read, summary);
    catalog.add(
        get("GET /workspace/{workspaceCwd}/sessions/search", "searchSessions", "The sessions in which a text was said"),
        search_by_path,
    );
    catalog.add(
        get(
            "GET /workspaces/{workspaceId}/sessions/search",
            "searchSessionsInWorkspace",
            "The same, by a workspace's id",
        ),
        search_by_id,
    );
    catalog.add(get("GET /usage", "usage", "Tokens and cost, as the agents report them").area(Area::Daemon), usage);
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
struct SearchByPath {
    /// The workspace's absolute path, or its id.
    workspace_cwd: String,
    /// Literal text, in either case.
    #[schemars(length(min = 1, max = 200))]
    q: String,
    /// 20 by default.
    #[schemars(range(min = 1, max = 50))]
    max_results: Option<usize>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
struct SearchById {
    #[serde(rename = "workspaceId")]
    _workspace_id: String,
    #[schemars(length(min = 1, max = 200))]
    q: String,
    #[schemars(range(min = 1, max = 50))]
    max_results: Option<usize>,
}

async fn search_by_path(call: DaemonCall, query: SearchByPath, _: Nothing) -> Reply<SearchResults> {
    let site = narrowed(&call, Some(&query.workspace_cwd)).await?.site(Need::Journal).await?;
    ok(site.bridge.search(&query.q, query.max_results).await?)
}

async fn search_by_id(call: Call, query: SearchById, _: Nothing) -> Reply<SearchResults> {
    ok(call.site.bridge.search(&query.q, query.max_results).await?)
}

#[derive(Deserialize, JsonSchema)]
struct UsageQuery {
    /// `day` by default.
    by: Option<Grouping>,
    /// Only the turns that ended at this time or later, in ISO 8601.
    since: Option<String>,
    /// Only the workspace with this id or path.
    workspace: Option<String>,
}

async fn usage(call: DaemonCall, UsageQuery { by, since, workspace }: UsageQuery, _: Nothing) -> Reply<UsageReport> {
    let malformed = || Failure::input("since", "since: expected a time in ISO 8601, such as 2026-01-31T12:00:00Z");
    let since = since.map(|text| Timestamp::parse(&text).ok_or_else(malformed)).transpose()?;
    ok_large(narrowed(&call, workspace.as_deref()).await?.usage(by.unwrap_or_default(), since).await?).await
}
