//! What the index of the history answers: search and usage.

use std::time::Duration;

use acpd_ports::{DailyUsage, HistoryIndex, Phrase, StorageError, Timestamp};
use futures_util::future::BoxFuture;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{AcpSessionBridge, Result};
use crate::session::{SessionError, SessionSummary};

const DEFAULT_RESULTS: usize = 20;
const MAX_RESULTS: usize = 50;
/// For the index to take in what it lacks, which after an upgrade is all of the history.
const CATCH_UP_PATIENCE: Duration = Duration::from_secs(25);

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct SearchResults {
    /// In the order of the list.
    pub results: Vec<SearchHit>,
    /// Some of the history is not in the index yet.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub incomplete: bool,
}

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct SearchHit {
    pub session: SessionSummary,
    /// One line around the first match.
    pub snippet: String,
}

impl AcpSessionBridge {
    /// The sessions in which the user or the agent has said `text`, in either case.
    pub async fn search(&self, text: &str, max_results: Option<usize>) -> Result<SearchResults> {
        let phrase = Phrase::new(text).ok_or(SessionError::Invalid { field: "q", expected: "1 to 200 characters" })?;
        let limit = max_results.unwrap_or(DEFAULT_RESULTS);
        if !(1..=MAX_RESULTS).contains(&limit) {
            return Err(SessionError::Invalid { field: "maxResults", expected: "1 to 50" });
        }
        let (found, is_complete) = self.ask_index(|index| index.search(&phrase, limit)).await?;
        let mut results = Vec::new();
        for (id, snippet) in found {
            // It may have been deleted, or be damaged.
            results.extend(self.overview(&id).await.ok().map(|found| SearchHit { session: found.session, snippet }));
        }
        results.sort_by_key(|hit| (std::cmp::Reverse(hit.session.active_at()), hit.session.session_id.clone()));
        Ok(SearchResults { results, incomplete: !is_complete })
    }

    /// Also tells whether that is all.
    pub(crate) async fn usage_since(&self, since: Timestamp) -> Result<(Vec<DailyUsage>, bool)> {
        self.ask_index(|index| index.usage(since)).await
    }

    /// Also tells whether the index had every turn that has ended. The log says why it cannot catch up.
    async fn ask_index<'a, T>(
        &'a self,
        ask: impl Fn(&'a dyn HistoryIndex) -> BoxFuture<'a, std::result::Result<T, StorageError>>,
    ) -> Result<(T, bool)> {
        self.recover().await?;
        let (index, following) = self.0.followers.index.as_ref().ok_or(SessionError::NoIndex)?;
        let is_complete = following.catch_up(CATCH_UP_PATIENCE).await == Ok(true);
        if let Ok(answer) = ask(&**index).await {
            return Ok((answer, is_complete));
        }
        // An index that has just turned out to be damaged is rebuilt.
        let is_complete = following.catch_up(CATCH_UP_PATIENCE).await == Ok(true);
        Ok((ask(&**index).await?, is_complete))
    }
}
