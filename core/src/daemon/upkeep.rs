//! What a daemon does for its workspaces unasked.

use std::time::Duration;

use tokio::time::sleep;

use super::registry::Workspaces;

/// A workspace with no live session and no agent rests after this long without a use.
const REST_AFTER: Duration = Duration::from_secs(5);
const REST_CHECK_INTERVAL: Duration = Duration::from_secs(2);
const RETENTION_CHECK_INTERVAL: Duration = Duration::from_secs(60 * 60);

impl Workspaces {
    /// Takes up the sessions that were live before, deletes those that have been closed for longer than `retention`,
    /// and puts idle workspaces to rest. It never ends.
    pub async fn keep_up(&self, retention: Option<Duration>) {
        let tend = async {
            self.tend_all(retention).await;
            while retention.is_some() {
                sleep(RETENTION_CHECK_INTERVAL).await;
                self.tend_all(retention).await;
            }
        };
        tokio::join!(tend, self.rest_idle_ones());
    }

    async fn tend_all(&self, retention: Option<Duration>) {
        for slot in self.0.slots().iter().filter(|slot| retention.is_some() || slot.digest().is_none()) {
            let Some(open) = self.0.visit(slot).await else { continue };
            if let Err(error) = open.bridge.recover().await {
                tracing::warn!("the sessions of {} cannot be recovered: {error}", slot.root.display());
            }
            if let Some(retention) = retention
                && let Err(error) = open.bridge.delete_expired(retention).await
            {
                tracing::warn!("old sessions of {} cannot be deleted: {error}", slot.root.display());
            }
        }
    }

    async fn rest_idle_ones(&self) {
        loop {
            sleep(REST_CHECK_INTERVAL).await;
            for (_, slot) in self.0.idle_slots().iter().filter(|(since, _)| since.elapsed() >= REST_AFTER) {
                slot.rest().await;
            }
        }
    }
}
