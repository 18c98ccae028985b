//! Finding the session that a user means.

use std::{collections::BTreeSet, path::Path};

use acpd_core::session::{SessionPage, SessionSummary};
use acpd_ports::{SessionId, WorkspaceId};
use anyhow::{Context, bail};

use super::{
    Client, encoded,
    target::{Search, Target},
};

const SHORT_ID_CHARS: usize = 8;

/// A session with its workspace, since two workspaces may share an id.
#[derive(Clone)]
pub(crate) struct SessionRef {
    pub workspace: WorkspaceId,
    pub id: SessionId,
}

impl SessionRef {
    pub(crate) fn of(session: &SessionSummary) -> anyhow::Result<Self> {
        let workspace = session.workspace_id.clone().context("the daemon is older than this command; restart it")?;
        Ok(Self { workspace, id: session.session_id.clone() })
    }

    pub(crate) fn route(&self, rest: &str) -> String {
        format!("{}/{rest}", self.own_route())
    }

    pub(crate) fn own_route(&self) -> String {
        format!("/workspaces/{}/session/{}", encoded(self.workspace.as_str()), encoded(self.id.as_str()))
    }
}

impl Client {
    /// A command that has a session's id needs no workspace.
    pub(crate) fn for_session(target: &Target, prefix: Option<&str>) -> anyhow::Result<Self> {
        Self::find(target, if prefix.is_some() { Search::OfFolderOrBackground } else { Search::OfFolder })
    }

    /// The latest first. The reading ends with the page that has one which is `enough`.
    pub(crate) async fn sessions_in(
        &self,
        workspace: &WorkspaceId,
        enough: impl Fn(&SessionSummary) -> bool,
    ) -> anyhow::Result<Vec<SessionSummary>> {
        self.pages(&format!("/workspaces/{}/sessions?size=100", encoded(workspace.as_str())), enough).await
    }

    pub(crate) async fn all_sessions(&self) -> anyhow::Result<Vec<SessionSummary>> {
        self.pages("/sessions?limit=1000", |_| false).await
    }

    /// Those among which [`choose`] finds `prefix`: the sessions of the workspace, or else those of all. With no
    /// prefix, they are the latest that can be read.
    pub(crate) async fn candidates(&self, prefix: Option<&str>) -> anyhow::Result<Vec<SessionSummary>> {
        let Some(prefix) = prefix else {
            let here = self.target.worktree()?.map(|(_, top)| top);
            let is_sound = |session: &SessionSummary| {
                session.error.is_none() && here.as_ref().is_none_or(|top| works_in(session, top))
            };
            let latest = self.sessions_in(&self.workspace().await?.id, is_sound).await?;
            return Ok(latest.into_iter().filter(is_sound).collect());
        };
        if let Some(workspace) = self.nearest_workspace().await?
            && let Ok(own) = self.sessions_in(&workspace.id, |session| session.session_id.as_str() == prefix).await
            && own.iter().any(|session| starts_so(session, prefix))
        {
            return Ok(own);
        }
        self.all_sessions().await
    }

    /// The session that a command names, or the latest.
    pub(crate) async fn session(&self, prefix: Option<&str>) -> anyhow::Result<SessionSummary> {
        choose(&self.candidates(prefix).await?, prefix).cloned()
    }

    async fn pages(&self, list: &str, enough: impl Fn(&SessionSummary) -> bool) -> anyhow::Result<Vec<SessionSummary>> {
        let (mut sessions, mut cursor) = (Vec::new(), Some(String::new()));
        while let Some(after) = cursor {
            let page: SessionPage = self.get(&format!("{list}&cursor={}", encoded(&after))).await?;
            cursor = page.next_cursor.filter(|_| !page.sessions.iter().any(&enough));
            sessions.extend(page.sessions);
        }
        Ok(sessions)
    }
}

/// The one whose id starts with `prefix`, or the latest.
pub(crate) fn choose<'a>(sessions: &'a [SessionSummary], prefix: Option<&str>) -> anyhow::Result<&'a SessionSummary> {
    let Some(prefix) = prefix else {
        return sessions.first().context("there is no session yet; start one with `acpd prompt`");
    };
    let mut matches: Vec<_> = sessions.iter().filter(|session| starts_so(session, prefix)).collect();
    let is_exact = |session: &&SessionSummary| session.session_id.as_str() == prefix || has_slug(session, prefix);
    if matches.iter().any(is_exact) {
        matches.retain(is_exact);
    }
    match matches[..] {
        [session] => Ok(session),
        [] => bail!("no session has the slug {prefix:?}, or an id that starts with it; `acpd ls --all` lists them"),
        [first, ..] => {
            let spans_workspaces = matches.iter().any(|other| other.workspace_id != first.workspace_id);
            let describe = |session: &&SessionSummary| match short_id(sessions, &session.session_id) {
                id if spans_workspaces => format!("{id} in {}", session.workspace_cwd),
                id => id,
            };
            bail!(
                "{prefix:?} is ambiguous: it matches {}",
                Vec::from_iter(matches.iter().take(10).map(describe)).join(", ")
            )
        }
    }
}

fn starts_so(session: &SessionSummary, prefix: &str) -> bool {
    let start = session.session_id.as_str().get(..prefix.len());
    has_slug(session, prefix) || (!prefix.is_empty() && start.is_some_and(|start| start.eq_ignore_ascii_case(prefix)))
}

/// A slug is free again once its worktree is discarded.
fn has_slug(session: &SessionSummary, slug: &str) -> bool {
    session.worktree.as_ref().is_some_and(|worktree| !worktree.discarded && worktree.slug == slug)
}

pub(crate) fn works_in(session: &SessionSummary, top: &Path) -> bool {
    session.worktree.as_ref().is_some_and(|worktree| !worktree.discarded && Path::new(&worktree.path) == top)
}

/// Enough of `id` to tell it from the others.
pub(crate) fn short_id(sessions: &[SessionSummary], id: &SessionId) -> String {
    told_from(id, sessions.iter().map(|other| &other.session_id))
}

/// The short id of each. Only its neighbours in the order of ids can be as much like it.
pub(crate) fn short_ids(sessions: &[SessionSummary]) -> impl Iterator<Item = String> {
    let sorted = BTreeSet::from_iter(sessions.iter().map(|session| &session.session_id));
    sessions.iter().map(move |SessionSummary { session_id: id, .. }| {
        let (before, after) =
            (sorted.range::<&SessionId, _>(..id).next_back(), sorted.range::<&SessionId, _>(id..).nth(1));
        told_from(id, before.into_iter().chain(after).copied())
    })
}

fn told_from<'a>(id: &SessionId, others: impl Iterator<Item = &'a SessionId>) -> String {
    let shared_with =
        |other: &SessionId| other.as_str().chars().zip(id.as_str().chars()).take_while(|(a, b)| a == b).count();
    let shared = others.filter(|other| *other != id).map(shared_with).max().unwrap_or(0);
    id.as_str().chars().take(SHORT_ID_CHARS.max(shared + 1)).collect()
}
