//! What reads the journal behind the commit: the index for search and usage, and notices.
//!
//! A follower keeps a cursor for each session, and goes at its own pace (`following`). One that is slow or dead delays no
//! turn, and one that was away catches up by itself.

mod couriers;
mod following;
mod indexing;
mod notices;

use std::sync::Arc;

use acpd_ports::{Clock, EventJournal, HistoryIndex, NoticeQueue, SessionId, Timestamp};
pub(super) use following::{Following, Horizon};
use indexing::Indexer;
pub use notices::NoticeSettings;
use notices::Notifier;

#[derive(Default)]
pub(crate) struct FollowerPorts {
    pub index: Option<Arc<dyn HistoryIndex>>,
    pub notices: Option<(Arc<dyn NoticeQueue>, NoticeSettings)>,
}

/// Those of one workspace.
pub(super) struct Followers {
    pub index: Option<(Arc<dyn HistoryIndex>, Following)>,
    notices: Option<(Arc<Notifier>, Following)>,
}

impl Followers {
    pub(super) fn new(
        ports: FollowerPorts,
        journal: &Arc<dyn EventJournal>,
        clock: &Arc<dyn Clock>,
        workspace: String,
    ) -> Self {
        let index = ports.index.map(|index| (index.clone(), Following::new(Arc::new(Indexer(index)), journal.clone())));
        let notices = ports.notices.map(|(queue, settings)| {
            let notifier = Arc::new(Notifier::new(queue, settings, workspace, clock.clone()));
            (notifier.clone(), Following::new(notifier, journal.clone()))
        });
        Self { index, notices }
    }

    /// Call it before the first event of this daemon is stored.
    pub(super) async fn start(&self, horizon: Arc<dyn Horizon>, now: Timestamp) {
        if let Some((_, following)) = &self.index {
            following.start(horizon.clone());
        }
        if let Some((notifier, following)) = &self.notices
            && notifier.start(now).await
        {
            following.start(horizon);
        }
    }

    /// A turn has ended, a request has come, or something else has changed in the session's record.
    pub(super) fn note_change(&self, session: &SessionId) {
        self.all().for_each(|following| following.note_change(session));
    }

    /// Resolves once each has dropped the session, or has failed to and will try again.
    pub(super) async fn forget(&self, session: &SessionId) {
        for following in self.all() {
            following.follow_now(session).await;
        }
    }

    pub(super) fn are_idle(&self) -> bool {
        self.all().all(Following::is_idle) && self.notices.as_ref().is_none_or(|(notifier, _)| notifier.is_idle())
    }

    /// What they have yet to do is done after the next start.
    pub(super) fn stop(&self) {
        self.all().for_each(Following::stop);
        if let Some((notifier, _)) = &self.notices {
            notifier.stop();
        }
    }

    fn all(&self) -> impl Iterator<Item = &Following> {
        self.index.iter().map(|(_, following)| following).chain(self.notices.iter().map(|(_, following)| following))
    }
}
