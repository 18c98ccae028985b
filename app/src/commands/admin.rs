//! `audit` and `token`.

use std::{
    io::{self, Write},
    path::PathBuf,
};

use acpd_core::access::ListedToken;
use acpd_ports::{AuditEntry, AuditedToken, DecidedBy, PermissionDetail, RawJson, RawObject, WorkspaceId};
use reqwest::Method;
use serde::Deserialize;
use serde_json::json;

use super::sessions::minute_of;
use crate::{
    cli::TokenCommand,
    client::{Client, encoded},
    state,
    terminal::{self, PLAIN},
};

#[derive(Deserialize)]
struct AuditPage {
    entries: Vec<RawJson>,
}

pub(super) async fn audit(client: &Client, as_json: bool) -> anyhow::Result<()> {
    let (mut rows, mut after) = (Vec::new(), 0);
    let trail = format!("/workspaces/{}/audit", encoded(client.workspace().await?.id.as_str()));
    loop {
        let page: AuditPage = client.get(&format!("{trail}?include=permissions&limit=1000&after={after}")).await?;
        if page.entries.is_empty() {
            break;
        }
        for json in page.entries {
            // The type knows no `merge` or `rewind`, so the operation is shown from the whole.
            let whole: RawObject = json.parse()?;
            let entry: AuditEntry = RawJson::of(&whole.clone().with("operation", "write")).parse()?;
            after = entry.seq;
            if as_json {
                writeln!(io::stdout(), "{}", terminal::tame_json(json.as_str()))?;
            } else {
                rows.push(row(entry, &whole));
            }
        }
    }
    if !as_json {
        terminal::table(["TIME (UTC)", "BY", "OPERATION", "OUTCOME", "SUBJECT"], rows)?;
    }
    Ok(())
}

/// `whole` is the same entry, with the members that its type lacks.
fn row(AuditEntry { record, .. }: AuditEntry, whole: &RawObject) -> [String; 5] {
    let caller = record.token_name.map(|name| name.to_string()).or_else(|| record.client_id.map(|id| id.to_string()));
    let by = match &record.permission {
        Some(PermissionDetail { rule: Some(rule), .. }) => format!("rule {rule}"),
        Some(PermissionDetail { decided_by: DecidedBy::Timeout, .. }) => "timeout".to_owned(),
        Some(PermissionDetail { decided_by: DecidedBy::Withdrawal, .. }) => "withdrawn".to_owned(),
        None if record.route == "ACP writeTextFile" => {
            caller.map_or_else(|| "agent".to_owned(), |name| format!("agent for {name}"))
        }
        _ => caller.unwrap_or_else(|| "anonymous".to_owned()),
    };
    let subject = match (record.permission, whole.get::<AuditedToken>("token")) {
        (Some(permission), _) => {
            let paths = whole.get::<RawObject>("permission").and_then(|detail| detail.get::<Vec<String>>("paths"));
            let paths = paths.filter(|paths| !paths.is_empty()).map(|paths| paths.join(", "));
            permission.title.into_iter().chain(paths).collect::<Vec<_>>().join(" · ")
        }
        (None, Some(token)) => format!("token {} ({})", token.name, token.role),
        (None, None) => record.path.unwrap_or(record.route),
    };
    [minute_of(record.time), by, whole.text("operation").unwrap_or_default(), record.outcome, subject]
}

#[derive(Deserialize)]
struct Secret {
    token: String,
}

#[derive(Deserialize)]
struct Tokens {
    tokens: Vec<ListedToken>,
}

/// A new token is limited to `folders`, if there are any.
pub(super) async fn token(client: &Client, command: TokenCommand, folders: &[PathBuf]) -> anyhow::Result<()> {
    match command {
        TokenCommand::Create { name, role } => {
            let folders = folders.iter().map(|folder| state::real_path(folder)).collect::<io::Result<Vec<_>>>()?;
            let workspaces = Vec::from_iter(folders.iter().map(|folder| folder.to_string_lossy()));
            let body =
                json!({ "name": name, "role": role, "workspaces": (!workspaces.is_empty()).then_some(workspaces) });
            let Secret { token } = client.post("/tokens", &body).await?;
            writeln!(io::stdout(), "{token}")?;
            terminal::note(PLAIN, &format!("Created {name} with the role {role}. Its secret is not shown again."));
        }
        TokenCommand::List => {
            let served = client.workspaces().await?;
            let path_of = |id: &WorkspaceId| {
                served.iter().find(|entry| entry.id == *id).map_or(id.to_string(), |entry| entry.cwd.clone())
            };
            let row = |ListedToken { summary, limits, .. }| {
                let workspaces = limits.workspaces.map(|ids| Vec::from_iter(ids.iter().map(path_of)).join(", "));
                [
                    summary.name.to_string(),
                    summary.role.to_string(),
                    minute_of(summary.created_at),
                    limits.expires_at.map_or_else(|| "never".to_owned(), minute_of),
                    workspaces.unwrap_or_else(|| "all".to_owned()),
                ]
            };
            let tokens = client.get::<Tokens>("/tokens").await?.tokens;
            terminal::table(["NAME", "ROLE", "CREATED (UTC)", "ENDS", "WORKSPACES"], tokens.into_iter().map(row))?;
        }
        TokenCommand::Revoke { name } => {
            client.call(Method::DELETE, &format!("/tokens/{}", encoded(&name))).await?;
            terminal::note(PLAIN, &format!("Revoked {name}."));
        }
    }
    Ok(())
}
