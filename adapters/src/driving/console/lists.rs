//! Pushes the workspaces and the recent sessions whenever they change.

use std::time::Duration;

use acpd_core::hub::{HubError, HubView};
use acpd_ports::{RawJson, RawObject};
use futures_util::{StreamExt, stream, stream::BoxStream};
use tokio::{
    sync::watch,
    time::{sleep, timeout},
};

use crate::driving::api::Visitor;

/// Between two lists, however often the sessions change. A hub's are longer, and change more often.
const PAUSE: Duration = Duration::from_millis(100);
const HUB_PAUSE: Duration = Duration::from_millis(500);
/// On a hub, a host can go offline with no hint.
const HUB_POLL_INTERVAL: Duration = Duration::from_secs(5);
const MAX_CLOSED_SESSIONS: usize = 200;

struct Lists {
    visitor: Visitor,
    changes: watch::Receiver<()>,
    /// A list is not sent twice, which would tell of a change in a workspace outside the view.
    last: String,
}

pub(super) fn of(visitor: Visitor) -> BoxStream<'static, String> {
    let mut changes = match &visitor.hub {
        Some(hub) => hub.view.hub().list_changes(),
        None => visitor.daemon.workspaces.changes(),
    };
    changes.mark_changed();
    stream::unfold(Lists { visitor, changes, last: String::new() }, Lists::next).boxed()
}

impl Lists {
    /// `None` once there is no list to be had, so that the page shows its own as stale.
    async fn next(mut self) -> Option<(String, Self)> {
        loop {
            if !self.last.is_empty() {
                sleep(if self.visitor.hub.is_some() { HUB_PAUSE } else { PAUSE }).await;
            }
            let list = if let Some(hub) = &self.visitor.hub {
                drop(timeout(HUB_POLL_INTERVAL, self.changes.changed()).await);
                of_hub(&hub.view).await.ok()?
            } else {
                self.changes.changed().await.ok()?;
                let sessions = self.visitor.view.recent_sessions(MAX_CLOSED_SESSIONS).await;
                RawObject::default().with("sessions", &sessions).with("workspaces", &self.visitor.view.workspaces())
            };
            let list = String::from(RawJson::of(&list));
            if list != self.last {
                self.last.clone_from(&list);
                return Some((list, self));
            }
        }
    }
}

async fn of_hub(view: &HubView) -> Result<RawObject, HubError> {
    let sessions = view.recent_sessions(MAX_CLOSED_SESSIONS).await?;
    Ok(RawObject::default().with("sessions", &sessions).with("workspaces", &view.workspaces().await?))
}
