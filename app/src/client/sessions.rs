//! Finding the session that a user means.

use acpd_core::session::{SessionPage, SessionSummary};
use acpd_ports::{RawObject, SessionId};
use anyhow::{Context, bail};

use super::{Client, encoded};

const SHORT_ID_CHARS: usize = 8;

impl Client {
    /// All of them, the latest first.
    pub(crate) async fn sessions(&self) -> anyhow::Result<Vec<SessionSummary>> {
        self.pages(usize::MAX).await
    }

    /// Those among which [`choose`] finds `prefix`. With none, the latest readable ones are enough.
    pub(crate) async fn candidates(&self, prefix: Option<&str>) -> anyhow::Result<Vec<SessionSummary>> {
        if prefix.is_some() {
            return self.sessions().await;
        }
        let mut latest = self.pages(1).await?;
        latest.retain(|session| session.error.is_none());
        Ok(latest)
    }

    async fn pages(&self, count: usize) -> anyhow::Result<Vec<SessionSummary>> {
        let workspace = self.get::<RawObject>("/capabilities").await?.text("workspaceCwd").unwrap_or_default();
        let (mut sessions, mut cursor) = (Vec::new(), String::new());
        for _ in 0..count {
            let path = format!("/workspace/{}/sessions?size=100&cursor={}", encoded(&workspace), encoded(&cursor));
            let page: SessionPage = self.get(&path).await?;
            sessions.extend(page.sessions);
            let Some(next) = page.next_cursor else { break };
            cursor = next;
        }
        Ok(sessions)
    }

    /// The session that a command names, or the latest.
    pub(crate) async fn session(&self, prefix: Option<&str>) -> anyhow::Result<SessionSummary> {
        choose(&self.candidates(prefix).await?, prefix).cloned()
    }
}

/// The one whose id starts with `prefix`, or the latest.
pub(crate) fn choose<'a>(sessions: &'a [SessionSummary], prefix: Option<&str>) -> anyhow::Result<&'a SessionSummary> {
    let Some(prefix) = prefix else {
        return sessions.first().context("there is no session yet; start one with `acpd prompt`");
    };
    let starts_so = |session: &&SessionSummary| {
        session.session_id.as_str().get(..prefix.len()).is_some_and(|start| start.eq_ignore_ascii_case(prefix))
    };
    let matches: Vec<_> = sessions.iter().filter(|_| !prefix.is_empty()).filter(starts_so).collect();
    match (matches.iter().find(|session| session.session_id.as_str() == prefix), &matches[..]) {
        (Some(session), _) | (None, [session]) => Ok(session),
        (None, []) => bail!("no session's id starts with {prefix:?}; `acpd ls` lists them"),
        (None, several) => {
            let ids: Vec<_> = several.iter().take(10).map(|session| short_id(sessions, &session.session_id)).collect();
            bail!("{prefix:?} is ambiguous: it matches {}", ids.join(", "))
        }
    }
}

/// Enough of `id` to tell it from the others.
pub(crate) fn short_id(sessions: &[SessionSummary], id: &SessionId) -> String {
    let shared_with = |other: &SessionSummary| {
        other.session_id.as_str().chars().zip(id.as_str().chars()).take_while(|(a, b)| a == b).count()
    };
    let shared = sessions.iter().filter(|other| other.session_id != *id).map(shared_with).max().unwrap_or(0);
    id.as_str().chars().take(SHORT_ID_CHARS.max(shared + 1)).collect()
}
