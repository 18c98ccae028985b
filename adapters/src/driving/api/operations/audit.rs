//! The audit trail.

use acpd_ports::{AuditDetails, AuditEntry, AuditView, AuditedToken, PermissionDetail, RawJson, RawObject};

use super::*;

pub(super) fn declare(catalog: &mut Catalog) {
    let reading =
        Operation::new("GET /workspace/audit", "audit", Read, "The audit trail, oldest first").area(Area::Status);
    catalog.add(reading.needs(Need::Journal).rpc("_acpd/workspace/audit"), audit);
    catalog.on_hub(audit_copy);
}

#[derive(Deserialize, JsonSchema)]
struct AuditPage {
    /// The last `seq` that the client has.
    after: Option<u64>,
    #[schemars(range(min = 1, max = 1000))]
    limit: Option<usize>,
    include: Option<Include>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
enum Include {
    Permissions,
}

#[derive(Serialize, JsonSchema)]
struct AuditEntries {
    entries: Vec<Entry>,
}

#[derive(Serialize, JsonSchema)]
#[schemars(rename = "AuditEntry")]
struct Entry {
    #[serde(flatten)]
    #[schemars(with = "Described")]
    entry: RawObject,
    #[serde(rename = "sessionId", skip_serializing_if = "Option::is_none")]
    session_id: Option<SessionId>,
    #[serde(skip_serializing_if = "Option::is_none")]
    permission: Option<Permission>,
    /// The token that was created or revoked.
    #[serde(skip_serializing_if = "Option::is_none")]
    token: Option<AuditedToken>,
}

#[derive(Serialize, JsonSchema)]
#[schemars(rename = "AuditedPermission")]
struct Permission {
    #[serde(flatten)]
    detail: PermissionDetail,
    /// Every path of the call: relative inside the workspace, and absolute outside.
    paths: Vec<String>,
}

/// An [`AuditEntry`], whose `operation` may also be `merge`, `sync`, `discard`, `rewind` or `redo`.
#[derive(JsonSchema)]
#[schemars(transform = any_operation)]
#[expect(dead_code, reason = "it only describes the entry")]
struct Described {
    #[serde(flatten)]
    entry: AuditEntry,
}

fn any_operation(schema: &mut schemars::Schema) {
    if let Some(operation) = schema.pointer_mut("/properties/operation") {
        *operation = serde_json::json!({ "type": "string" });
    }
}

impl Entry {
    fn of((mut entry, details): (AuditEntry, AuditDetails)) -> Self {
        // Format 1 kept only the first path.
        let paths = if details.paths.is_empty() { Vec::from_iter(entry.record.path.clone()) } else { details.paths };
        let permission = entry.record.permission.take().map(|detail| Permission { detail, paths });
        let entry: RawObject = RawJson::of(&entry).parse().unwrap_or_default();
        let entry = entry.with_optional("operation", details.action);
        Self { entry, session_id: details.session_id, permission, token: details.token }
    }
}

async fn audit(call: Call, page: AuditPage, _: Nothing) -> Reply<AuditEntries> {
    let entries = call.site.workspace.detailed_audit(call.context(), page.view(), page.after, page.limit).await?;
    ok(AuditEntries { entries: entries.into_iter().map(Entry::of).collect() })
}

async fn audit_copy(call: HubCall, page: AuditPage, _: Nothing) -> Reply<AuditEntries> {
    let entries = call.view.audit(page.view(), page.after, page.limit).await?;
    ok(AuditEntries { entries: entries.into_iter().map(Entry::of).collect() })
}

impl AuditPage {
    fn view(&self) -> AuditView {
        self.include.as_ref().map_or(AuditView::Changes, |Include::Permissions| AuditView::ChangesAndPermissions)
    }
}
