//! What a host and a hub say to each other.

use acpd_ports::{
    AuditDetails, AuditRecord, Epoch, RawJson, RawObject, Role, SessionId, TokenName, WorkspaceId, hub::Holdings,
};
use serde::{Deserialize, Serialize};

use crate::{
    access::Principal,
    daemon::{View, WorkspaceEntry, Workspaces},
    digest::short_digest,
    session::Standing,
    trail::UNKNOWN,
};

/// A host and a hub work together if they have the same.
pub const PROTOCOL: u32 = 1;

/// With which a daemon asks for a link.
#[derive(Clone, Serialize, Deserialize)]
pub struct Hello {
    /// A secret.
    pub identity: String,
    /// New at each start.
    pub process: String,
    pub name: String,
    pub version: String,
    pub role: Role,
}

/// Asks for the next shipment, and so says that the last one is stored.
#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Order {
    /// Of the workspace that the last shipment asked about.
    pub(crate) holdings: Option<(WorkspaceId, Holdings)>,
}

/// Its ids of workspaces are the host's.
#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Shipment {
    /// All that the host serves, if that has changed.
    pub(crate) workspaces: Option<Vec<WorkspaceEntry>>,
    pub(crate) parcels: Vec<(WorkspaceId, Parcel)>,
    pub(crate) asks_about: Option<WorkspaceId>,
}

#[derive(Debug, Serialize, Deserialize)]
pub(crate) enum Parcel {
    Session(SessionParcel),
    Deleted(SessionId),
    /// The host lacks it, but has never deleted it.
    Lacking(SessionId),
    Trail {
        starts_over: bool,
        items: Vec<(u64, TrailItem)>,
    },
}

#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct SessionParcel {
    pub id: SessionId,
    pub epoch: Epoch,
    /// The event that `lines` follow. With 0, they replace what the hub has.
    pub after: u64,
    pub lines: String,
    pub head: u64,
    /// A [`crate::session::Description`], if that has changed.
    pub description: Option<RawJson>,
}

/// An entry of the audit trail. Its JSON is part of the hub's storage format.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct TrailItem {
    pub record: AuditRecord,
    pub details: AuditDetails,
}

/// What a host tells a hub's subscriber beside the events, which come through the store.
#[derive(Debug, Serialize, Deserialize)]
pub enum Sign {
    /// The first.
    Standing(Standing),
    /// The only one, if the session has as many subscribers as it may.
    Crowded {
        limit: usize,
    },
    /// The only one, if the session is not live.
    Closed,
    Notice {
        after: u64,
        notice: RawObject,
    },
    Extension {
        after: u64,
        method: String,
        params: RawJson,
    },
}

/// On whose behalf a hub calls a host. Its ids of workspaces are the host's.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Delegation {
    pub(crate) role: Role,
    /// `None` for the hub's own token.
    pub(crate) name: Option<TokenName>,
    /// Those to which the token is limited.
    pub(crate) reach: Option<Vec<WorkspaceId>>,
    /// The one that the call is for.
    pub(crate) workspace: Option<WorkspaceId>,
}

impl Delegation {
    /// The caller and its view, on a host that lets the hub's clients have `limit` at most.
    pub fn accept(self, workspaces: &Workspaces, limit: Role) -> (Principal, View) {
        let principal = Principal::from_hub(self.name.as_ref(), self.role, limit, self.reach);
        let view = workspaces.view(&principal);
        (principal, self.workspace.map_or_else(|| view.clone(), |id| view.only(&id)))
    }
}

impl Shipment {
    pub(super) fn is_empty(&self) -> bool {
        self.workspaces.is_none() && self.parcels.is_empty() && self.asks_about.is_none()
    }
}

impl TrailItem {
    pub(crate) fn is_finished(&self) -> bool {
        self.record.outcome != UNKNOWN
    }

    /// The same before and after its outcome is known.
    pub(crate) fn digest(&self) -> String {
        let record = AuditRecord { outcome: String::new(), ..self.record.clone() };
        short_digest(RawJson::of(&record).as_str().as_bytes())
    }
}

/// Of an event's line, without its newline.
pub(crate) fn event_digest(line: &[u8]) -> String {
    short_digest(line)
}
