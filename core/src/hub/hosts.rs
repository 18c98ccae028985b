//! Join keys, hosts, and the workspaces that they serve.

use acpd_ports::{
    AuditDetails, AuditEntry, AuditView, HostId, Role, StorageError, Timestamp,
    hub::{Host, JoinKey, WorkspaceCopy},
};
use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{HubError, Result, topics, view::HubView};
use crate::{
    access::{Action, is_token_name},
    daemon::WorkspaceEntry,
    digest::sha256_label,
    session::SessionError,
    shipping::TrailItem,
    trail::page_size,
};

/// It differs from a token's, so that neither is taken for the other.
const KEY_PREFIX: &str = "acpdjoin_";

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct HostEntry {
    pub id: HostId,
    pub name: String,
    pub online: bool,
    pub last_seen_at: Timestamp,
    pub version: String,
    /// The most that it lets the hub's clients do.
    pub role: Role,
    /// The name of the key with which it last joined.
    pub join_key: String,
}

impl HubView {
    pub async fn join_keys(&self) -> Result<Vec<JoinKey>> {
        self.principal.may(Action::ManageHosts)?;
        Ok(self.hub.store().join_keys().await?)
    }

    /// Gives the key, which is not kept.
    pub async fn create_join_key(&self, name: String) -> Result<String> {
        self.principal.may(Action::ManageHosts)?;
        if !is_token_name(&name) {
            let expected = "1 to 64 letters, digits or . _ @ -, starting with a letter or digit";
            return Err(SessionError::Invalid { field: "name", expected }.into());
        }
        let key = format!("{KEY_PREFIX}{}", BASE64_URL_SAFE_NO_PAD.encode(self.hub.0.ports.ids.secret()));
        let is_new = self.hub.store().add_join_key(&name, &sha256_label(key.as_bytes())).await?;
        if is_new { Ok(key) } else { Err(HubError::KeyExists(name)) }
    }

    /// Its hosts go offline, and their history stays.
    pub async fn revoke_join_key(&self, name: String) -> Result<()> {
        self.principal.may(Action::ManageHosts)?;
        if !self.hub.store().remove_join_key(&name).await? {
            return Err(HubError::UnknownKey(name));
        }
        self.hub.hint(&[topics::KEYS.to_owned()]).await;
        Ok(())
    }

    pub async fn hosts(&self) -> Result<Vec<HostEntry>> {
        let entry = |Host { id, name, version, role, join_key, last_seen_at, route }| HostEntry {
            id,
            name,
            online: route.is_some(),
            last_seen_at,
            version,
            role,
            join_key,
        };
        Ok(self.visible_hosts(None).await?.into_iter().map(entry).collect())
    }

    /// With its workspaces and their history. Only one that is offline can be removed.
    pub async fn remove_host(&self, selector: &str) -> Result<()> {
        self.principal.may(Action::ManageHosts)?;
        let host = self.host_named(selector).await?;
        if !self.hub.store().remove_host(&host.id).await? {
            return Err(HubError::HostOnline(host.name));
        }
        self.hub.hint(&[topics::of_host(&host.id), topics::LISTS.to_owned()]).await;
        Ok(())
    }

    pub async fn workspaces(&self) -> Result<Vec<WorkspaceEntry>> {
        self.copies().await?.into_iter().map(|copy| self.entry(copy)).collect()
    }

    /// Each with its live sessions, and how many of them wait for a person.
    pub async fn loads(&self) -> Result<Vec<(WorkspaceEntry, usize, usize)>> {
        let loads = self.hub.store().loads().await?.into_iter().map(|(id, live, waiting)| (id, (live, waiting)));
        let loads = std::collections::HashMap::<_, _>::from_iter(loads);
        let with_load = |entry: WorkspaceEntry| {
            let (live, waiting) = loads.get(&entry.id).copied().unwrap_or_default();
            (entry, live, waiting)
        };
        Ok(self.workspaces().await?.into_iter().map(with_load).collect())
    }

    /// Removes the view's workspace with its history, if its host has stopped serving it. `None` if it has not.
    pub async fn remove_unserved(&self) -> Result<Option<WorkspaceCopy>> {
        self.principal.may(Action::ManageWorkspaces)?;
        let workspace = self.home().await?;
        if !self.hub.store().remove_workspace(&workspace.id).await? {
            return Ok(None);
        }
        self.hub.hint(&[topics::of_host(&workspace.host.id), topics::LISTS.to_owned()]).await;
        Ok(Some(workspace))
    }

    /// Of the view's workspace.
    pub async fn audit(
        &self,
        view: AuditView,
        after: Option<u64>,
        limit: Option<usize>,
    ) -> Result<Vec<(AuditEntry, AuditDetails)>> {
        let limit = page_size(limit).map_err(|expected| SessionError::Invalid { field: "limit", expected })?;
        let mut entries = Vec::new();
        for (seq, json) in self.hub.store().audit(&self.home().await?.id, view, after.unwrap_or(0), limit).await? {
            let TrailItem { record, details } = json.parse().map_err(damaged)?;
            entries.push((AuditEntry { seq, record }, details));
        }
        Ok(entries)
    }

    fn entry(&self, WorkspaceCopy { id, entry, is_served, host, .. }: WorkspaceCopy) -> Result<WorkspaceEntry> {
        let own: WorkspaceEntry = entry.parse().map_err(damaged)?;
        Ok(WorkspaceEntry {
            id,
            primary: false,
            removable: self.principal.workspaces.is_none() && (own.removable || !is_served),
            online: Some(is_served && host.route.is_some()),
            host: Some(host.name),
            host_id: Some(host.id),
            ..own
        })
    }
}

pub(super) fn damaged(error: serde_json::Error) -> StorageError {
    StorageError::Damaged(error.to_string())
}
