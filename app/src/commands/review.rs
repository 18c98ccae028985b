//! `diff`, `merge`, `sync`, `discard`, `undo` and `redo`.

use std::io::{self, IsTerminal, Write};

use acpd_core::{
    changes::{Restoration, Rewind, RewindPoint, RewindPoints},
    session::SessionSummary,
};
use acpd_ports::{ChangeReport, Merged, RawJson, RawObject};
use anyhow::{Context, ensure};
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use crate::{
    cli::{ReviewCommand, SessionChoice},
    client::{Client, SessionRef, encoded},
    terminal::{self, PLAIN, YELLOW, with_progress},
};

struct Review {
    client: Client,
    session: SessionRef,
    summary: SessionSummary,
}

pub(super) async fn run(command: ReviewCommand) -> anyhow::Result<()> {
    match command {
        ReviewCommand::Diff { session, last, json } => Review::of(session).await?.diff(last, json).await,
        ReviewCommand::Merge { session, message } => {
            let Merged { commit, branch, files, .. } =
                Review::of(session).await?.post("merge", json!({ "message": message })).await?;
            terminal::note(PLAIN, &format!("Merged into {branch} as {commit:.12}:{}", listed(&files)));
            Ok(())
        }
        ReviewCommand::Sync(session) => {
            let synced: RawObject = Review::of(session).await?.post("sync", json!({})).await?;
            let conflicts: Vec<String> = synced.get("conflicts").unwrap_or_default();
            ensure!(
                conflicts.is_empty(),
                "these files have conflicts; edit them, or prompt the agent to, and then merge:{}",
                listed(&conflicts)
            );
            terminal::note(PLAIN, "The worktree has all of its base branch.");
            Ok(())
        }
        ReviewCommand::Discard { session, force } => {
            Review::of(session).await?.post::<RawObject>("discard", json!({ "force": force })).await?;
            terminal::note(PLAIN, "The worktree and its branch are removed. The session's history stays.");
            Ok(())
        }
        ReviewCommand::Undo { session, turns, force } => Review::of(session).await?.undo(turns.get(), force).await,
        ReviewCommand::Redo(session) => {
            let files = Review::of(session).await?.post("redo", json!({})).await?;
            report(&files, "these files have changed since, and are left; move them aside, and redo again")
        }
    }
}

impl Review {
    async fn of(choice: SessionChoice) -> anyhow::Result<Self> {
        let client = Client::for_session(&choice.target, choice.prefix.as_deref())?;
        let summary = client.session(choice.prefix.as_deref()).await?;
        Ok(Self { client, session: SessionRef::of(&summary)?, summary })
    }

    async fn diff(&self, is_last_turn: bool, as_json: bool) -> anyhow::Result<()> {
        let route = if is_last_turn {
            format!("turns/{}/changes", encoded(self.first_of_last(1).await?.prompt_id.as_str()))
        } else {
            "changes".to_owned()
        };
        let report: ChangeReport = with_progress("Comparing", self.client.get(&self.session.route(&route))).await?;
        if as_json {
            return Ok(writeln!(io::stdout(), "{}", terminal::tame_json(RawJson::of(&report).as_str()))?);
        }
        // A patch that goes to a file or to git must keep its bytes.
        let patch = if io::stdout().is_terminal() { terminal::tame(&report.patch) } else { report.patch };
        io::stdout().write_all(patch.as_bytes())?;
        if report.truncated {
            terminal::note(YELLOW, "The patch ends at 4 MiB, and lacks some files; --json lists them all.");
        }
        Ok(())
    }

    async fn undo(&self, turns: usize, force: bool) -> anyhow::Result<()> {
        let body = json!({ "promptId": self.first_of_last(turns).await?.prompt_id, "force": force });
        let Rewind { files, files_skipped, .. } = self.post("rewind", body).await?;
        if !files_skipped.is_empty() {
            terminal::note(
                YELLOW,
                &format!("These are over 16 MiB, so they stay as they are:{}", listed(&files_skipped)),
            );
        }
        report(
            &files,
            "these files are left, as others changed them too, the daemon stopped during the turn, or they cannot be written; --force replaces others' changes, and `acpd redo` brings those back",
        )
    }

    /// Refuses if one of the last `count` turns has no checkpoint.
    async fn first_of_last(&self, count: usize) -> anyhow::Result<RewindPoint> {
        let RewindPoints { snapshots, turn_count, .. } =
            self.client.get(&self.session.route("rewind/snapshots")).await?;
        let first = turn_count
            .checked_sub(count as u64)
            .with_context(|| format!("the session has {turn_count} turn(s) that are not undone"))?;
        let mut last = Vec::from_iter(snapshots.into_iter().filter(|point| point.turn_index >= first));
        ensure!(last.len() >= count, "not each of the last {count} turn(s) has a checkpoint: {}", self.why_none());
        Ok(last.swap_remove(0))
    }

    fn why_none(&self) -> String {
        match &self.summary.worktree {
            Some(worktree) if worktree.discarded => format!("the worktree {} was discarded", worktree.slug),
            _ if self.summary.has_active_prompt => "one is still running".to_owned(),
            _ => "none was made or kept; they need a git repository, and a daemon without --no-checkpoints".to_owned(),
        }
    }

    async fn post<T: DeserializeOwned>(&self, action: &str, body: Value) -> anyhow::Result<T> {
        with_progress("Working", self.client.post(&self.session.route(action), &body)).await
    }
}

fn report(files: &Restoration, why_left: &str) -> anyhow::Result<()> {
    terminal::note(PLAIN, &format!("Put back {} file(s).{}", files.files_changed.len(), listed(&files.files_changed)));
    ensure!(files.files_failed.is_empty(), "{why_left}:{}", listed(&files.files_failed));
    Ok(())
}

fn listed(files: &[String]) -> String {
    files.iter().map(|file| format!("\n  {file}")).collect()
}
