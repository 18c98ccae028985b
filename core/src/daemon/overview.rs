//! The workspaces and agents of a view, and changes to the list.

use acpd_ports::{AgentName, HostId, WorkspaceId, WorkspaceRequestContext};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{
    Result,
    registry::{Addition, Removal},
    slot::{Need, Slot},
    view::View,
};
use crate::{Trust, access::Action, locks::lock, session::Activity};

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct WorkspaceEntry {
    /// Opaque, and the same after a restart.
    pub id: WorkspaceId,
    pub cwd: String,
    pub primary: bool,
    pub trusted: bool,
    pub removable: bool,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub display_name: Option<String>,
    /// Why the last request that needed it failed.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub error: Option<String>,
    /// On a hub, the name of its host.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub host: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub host_id: Option<HostId>,
    /// On a hub, whether its host is online and serves it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub online: Option<bool>,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct AgentEntry {
    pub name: AgentName,
    pub default: bool,
    /// In the workspace that was asked about.
    pub running: bool,
    /// Null if that depends on settings which cannot be read.
    pub context_file: Option<String>,
    /// The mode that its new sessions are given.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub mode: Option<String>,
    /// Why its program cannot be run.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub error: Option<String>,
}

impl View {
    pub fn workspaces(&self) -> Vec<WorkspaceEntry> {
        self.slots().iter().map(|slot| self.entry(slot)).collect()
    }

    /// The load of each workspace that has any.
    pub async fn activities(&self) -> Vec<(WorkspaceId, Activity)> {
        let mut all = Vec::new();
        for (slot, open) in self.awake().await {
            // A journal that cannot be read has no live session.
            all.extend(open.bridge.activity().await.ok().map(|activity| (slot.id.clone(), activity)));
        }
        all
    }

    /// The sum over all workspaces.
    pub async fn activity(&self) -> Activity {
        let mut sum = Activity::default();
        for (_, activity) in self.activities().await {
            sum.add(activity);
        }
        sum
    }

    /// As the primary workspace has them. They are listed even if that is unavailable.
    pub async fn agents(&self) -> Result<Vec<AgentEntry>> {
        let slot = self.primary()?;
        let site = self.site_in(&slot, Need::Journal).await;
        let ctx = WorkspaceRequestContext {
            actor: Default::default(),
            session: None,
            route: "acpd".into(),
            workspace_root: slot.root.clone(),
        };
        let mut entries = Vec::new();
        for (index, name) in self.registry.agents.iter().enumerate() {
            let profile = self.registry.plan.as_ref().and_then(|plan| plan.settings.agents().nth(index));
            let mode = profile.and_then(|profile| profile.mode.clone());
            let mut entry = AgentEntry {
                name: name.clone(),
                default: index == 0,
                running: false,
                context_file: None,
                mode,
                error: None,
            };
            if let Ok(site) = site.clone().and_then(|site| site.for_agent(Some(name.as_str()))) {
                entry.running = site.workspace.is_agent_running();
                entry.context_file = site.workspace.context_file(&ctx).await.ok();
                entry.error = site.workspace.host().agent_program().err();
            } else if let Some(plan) = &self.registry.plan {
                entry.context_file = profile.and_then(|profile| profile.layout.context_file.clone());
                entry.error = plan.ports.provider.host_of(name, &slot.root).agent_program().err();
            }
            entries.push(entry);
        }
        Ok(entries)
    }

    /// Also tells whether it is new. One that is served already is refused, unless it is to be persisted.
    pub async fn add(&self, addition: Addition) -> Result<(WorkspaceEntry, bool)> {
        self.principal.may(Action::ManageWorkspaces)?;
        let (slot, is_new) = self.registry.add(addition).await?;
        Ok((self.entry(&slot), is_new))
    }

    /// `None` removes the name.
    pub async fn rename(&self, id: &WorkspaceId, display_name: Option<String>) -> Result<WorkspaceEntry> {
        self.principal.may(Action::ManageWorkspaces)?;
        let slot = self.only(id).primary()?;
        self.registry.rename(&slot, display_name).await?;
        Ok(self.entry(&slot))
    }

    /// It closes no session, and its history stays. Without `force`, one with a live session is refused.
    pub async fn remove(&self, id: &WorkspaceId, force: bool) -> Result<Removal> {
        self.principal.may(Action::ManageWorkspaces)?;
        self.registry.remove(&self.only(id).primary()?, force).await
    }

    fn entry(&self, slot: &Slot) -> WorkspaceEntry {
        let may_manage = self.principal.workspaces.is_none();
        WorkspaceEntry {
            id: slot.id.clone(),
            cwd: slot.root_text(),
            primary: self.find_primary().is_some_and(|primary| primary.id == slot.id),
            trusted: slot.trust == Trust::Trusted,
            removable: may_manage && self.registry.check_removable(slot).is_ok(),
            display_name: lock(&slot.label).display_name.clone(),
            error: slot.failure(),
            host: None,
            host_id: None,
            online: None,
        }
    }
}
