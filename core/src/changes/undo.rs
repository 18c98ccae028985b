//! One session's checkpoints: listing, showing, rewinding and redoing its turns.

use std::{
    collections::HashSet,
    path::{Path, PathBuf},
};

use acpd_ports::{
    ChangeError, ChangeErrorKind, ChangeReport, CheckpointStore, FileTransition, Ledger, ListId, PromptId, SessionId,
    Timestamp, TurnMark,
};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::plan::{self, Plan};

type Result<T> = std::result::Result<T, ChangeError>;

pub(crate) struct Undo<'a> {
    store: &'a dyn CheckpointStore,
    session: &'a SessionId,
    root: &'a Path,
    ledger: Ledger,
}

#[derive(Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct RewindPoints {
    /// The turns that can be rewound, the oldest first.
    pub snapshots: Vec<RewindPoint>,
    /// The turns that are not rewound, listed or not.
    pub turn_count: u64,
    /// There is a rewind to take back.
    #[serde(default)]
    pub can_redo: bool,
}

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct RewindPoint {
    pub prompt_id: PromptId,
    /// How many of `turnCount` lie before it.
    pub turn_index: u64,
    pub timestamp: Timestamp,
    /// Of this turn and the later ones.
    pub diff_stats: DiffStats,
    /// Of this turn alone.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub turn_stats: Option<DiffStats>,
}

#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct DiffStats {
    pub files_changed: usize,
    pub insertions: u64,
    pub deletions: u64,
}

/// The paths are absolute, and sorted.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct Restoration {
    pub files_changed: Vec<String>,
    /// They were left as they are.
    pub files_failed: Vec<String>,
}

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct Rewind {
    /// False if a file was left. The turns then stay listed.
    pub rewound: bool,
    pub target_turn_index: u64,
    #[serde(flatten)]
    pub files: Restoration,
    /// The turns changed them, but they are too large to keep.
    pub files_skipped: Vec<String>,
}

impl<'a> Undo<'a> {
    pub(crate) async fn of(store: &'a dyn CheckpointStore, session: &'a SessionId, root: &'a Path) -> Result<Self> {
        Ok(Self { store, session, root, ledger: store.ledger(session).await? })
    }

    /// Whether there is nothing to show or take back.
    pub(crate) fn is_empty(&self) -> bool {
        self.ledger.turns.is_empty() && self.ledger.last_rewind.is_none()
    }

    pub(crate) fn has_turn(&self, prompt: &PromptId) -> bool {
        self.turns_from(prompt).is_ok()
    }

    pub(crate) async fn points(&self, turns_begun: u64) -> Result<RewindPoints> {
        let (mut snapshots, mut paths, mut stats) = (Vec::new(), HashSet::new(), DiffStats::default());
        for (list, turn) in self.ledger.turns.iter().rev() {
            let own = Vec::from_iter(self.store.changes(*list).await?.into_iter().filter(is_stored));
            let (insertions, deletions) = self.store.line_counts(*list).await?;
            let turn_stats = Some(DiffStats { files_changed: own.len(), insertions, deletions });
            paths.extend(own.into_iter().map(|change| change.path));
            stats.files_changed = paths.len();
            stats.insertions += insertions;
            stats.deletions += deletions;
            let (prompt_id, turn_index) = (turn.prompt.clone(), self.index_of(turn.ordinal));
            snapshots.push(RewindPoint { prompt_id, turn_index, timestamp: turn.time, diff_stats: stats, turn_stats });
        }
        snapshots.reverse();
        Ok(RewindPoints {
            snapshots,
            turn_count: self.index_of(turns_begun),
            can_redo: self.ledger.last_rewind.is_some(),
        })
    }

    /// Of one turn, or of all listed ones taken together.
    pub(crate) async fn report(&self, turn: Option<&PromptId>, only: Option<String>) -> Result<ChangeReport> {
        let turns = match turn {
            Some(prompt) => &self.turns_from(prompt)?[..1],
            None => &self.ledger.turns,
        };
        let courses = plan::courses(self.changes_of(turns).await?).into_iter();
        let changes = courses.map(|(path, course)| FileTransition::new(path, course.first, course.last));
        self.store
            .report(
                self.root,
                changes.filter(|change| is_stored(change) && change.before != change.after).collect(),
                only,
            )
            .await
    }

    /// Takes back the turn of `prompt` and all later ones.
    pub(crate) async fn rewind(&self, prompt: &PromptId, turns_begun: u64, force: bool) -> Result<Rewind> {
        let turns = self.turns_from(prompt)?;
        let (first_list, TurnMark { ordinal, .. }) = &turns[0];
        let courses = plan::courses(self.changes_of(turns).await?);
        let now = self.store.observe(self.root, courses.keys().cloned().collect(), *first_list).await?;
        let Plan { writes, left, skipped } = plan::rewind(courses, now, force);

        let list = self.store.begin_rewind(self.session, self.root, writes.clone()).await?;
        let failed = self.store.restore(self.root, list, writes.clone()).await?;
        let rewound = left.is_empty() && failed.is_empty();
        let ordinals = (*ordinal..turns_begun).filter(|later| rewound && !self.ledger.rewound.contains(later));
        self.store.end_rewind(list, failed.clone(), ordinals.collect()).await?;
        Ok(Rewind {
            rewound,
            target_turn_index: self.index_of(*ordinal),
            files: self.restoration(writes, left, failed),
            files_skipped: self.absolute(skipped),
        })
    }

    pub(crate) fn last_rewind(&self) -> Result<ListId> {
        self.ledger.last_rewind.ok_or_else(|| {
            ChangeErrorKind::NothingToRedo.because("nothing has been undone, so there is nothing to redo")
        })
    }

    pub(crate) async fn redo(&self) -> Result<Restoration> {
        let list = self.last_rewind()?;
        let rewound = self.store.changes(list).await?;
        let now =
            self.store.observe(self.root, rewound.iter().map(|change| change.path.clone()).collect(), list).await?;
        let Plan { writes, left, .. } = plan::redo(rewound, now);
        let failed = self.store.restore(self.root, list, writes.clone()).await?;
        if left.is_empty() && failed.is_empty() {
            self.store.end_redo(list).await?;
        }
        Ok(self.restoration(writes, left, failed))
    }

    pub(crate) fn turns_from(&self, prompt: &PromptId) -> Result<&[(ListId, TurnMark)]> {
        let unlisted =
            || ChangeErrorKind::InvalidTarget.because("promptId: the session has no such turn with checkpoints");
        let index = self.ledger.turns.iter().position(|(_, turn)| turn.prompt == *prompt).ok_or_else(unlisted)?;
        Ok(&self.ledger.turns[index..])
    }

    fn index_of(&self, ordinal: u64) -> u64 {
        ordinal - self.ledger.rewound.range(..ordinal).count() as u64
    }

    async fn changes_of(&self, turns: &[(ListId, TurnMark)]) -> Result<Vec<Vec<FileTransition>>> {
        let mut all = Vec::new();
        for (list, _) in turns {
            all.push(self.store.changes(*list).await?);
        }
        Ok(all)
    }

    fn restoration(&self, writes: Vec<FileTransition>, left: Vec<PathBuf>, failed: Vec<PathBuf>) -> Restoration {
        let failed: HashSet<PathBuf> = failed.into_iter().collect();
        let changed = writes.into_iter().map(|write| write.path).filter(|path| !failed.contains(path)).collect();
        Restoration {
            files_changed: self.absolute(changed),
            files_failed: self.absolute(left.into_iter().chain(failed).collect()),
        }
    }

    fn absolute(&self, paths: Vec<PathBuf>) -> Vec<String> {
        let mut paths = Vec::from_iter(paths.iter().map(|path| self.root.join(path).display().to_string()));
        paths.sort();
        paths
    }
}

fn is_stored(change: &FileTransition) -> bool {
    change.before.is_covered() && change.after.is_covered()
}
