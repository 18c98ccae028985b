use std::{
    collections::BTreeSet,
    path::{Path, PathBuf},
};

use async_trait::async_trait;

use crate::{ChangeError, ChangeReport, PromptId, SessionId, Timestamp};

/// Keeps what the turns of one workspace's sessions have changed, with the content before and after.
///
/// A path starts at its `root`. Content stays for as long as a list refers to it, but the oldest lists go when there is
/// no room. No call writes in `.git`, or through a link.
#[cfg_attr(feature = "mocks", mockall::automock)]
#[async_trait]
pub trait CheckpointStore: Send + Sync {
    /// Whether checkpoints are made at `root` now. It is quick enough for every prompt.
    fn applies_to(&self, root: &Path) -> bool;

    /// Ends the turns that the daemon's death has cut short, and removes what a restoration left half written.
    async fn recover(&self) -> Result<(), ChangeError>;

    /// Stores the files. All that changes from here on counts as the turn's.
    async fn begin_turn(&self, session: &SessionId, root: &Path, turn: TurnMark) -> Result<(), ChangeError>;

    /// Stores them again. After a failure the turn is not kept. It does nothing for a turn that is not open.
    async fn end_turn(&self, session: &SessionId, prompt: &PromptId) -> Result<(), ChangeError>;

    /// The turn has outlived the last daemon, so [`Self::end_turn`] is still to come. It counts as cut short.
    async fn resume_turn(&self, session: &SessionId, prompt: &PromptId) -> Result<(), ChangeError>;

    async fn ledger(&self, session: &SessionId) -> Result<Ledger, ChangeError>;

    async fn changes(&self, list: ListId) -> Result<Vec<FileTransition>, ChangeError>;

    /// The lines that were added and removed.
    async fn line_counts(&self, list: ListId) -> Result<(u64, u64), ChangeError>;

    /// `only` is a path from the top of the repository.
    async fn report(
        &self,
        root: &Path,
        changes: Vec<FileTransition>,
        only: Option<String>,
    ) -> Result<ChangeReport, ChangeError>;

    /// Stores the files, and tells of each of `paths` how it is now.
    async fn observe(&self, root: &Path, paths: Vec<PathBuf>, since: ListId) -> Result<Vec<Observation>, ChangeError>;

    /// Records a rewind, and brings all that it is about to replace to the disk.
    async fn begin_rewind(
        &self,
        session: &SessionId,
        root: &Path,
        changes: Vec<FileTransition>,
    ) -> Result<ListId, ChangeError>;

    /// Takes each file from `before` to `after`, for the rewind `list` or its redo. Gives those that it has left, as they
    /// were no longer as `before`, or could not be written.
    async fn restore(
        &self,
        root: &Path,
        list: ListId,
        changes: Vec<FileTransition>,
    ) -> Result<Vec<PathBuf>, ChangeError>;

    /// The rewind has left these files alone, and has taken back the turns with these ordinals.
    async fn end_rewind(&self, list: ListId, left: Vec<PathBuf>, ordinals: Vec<u64>) -> Result<(), ChangeError>;

    /// The rewind is taken back, and its turns are listed again.
    async fn end_redo(&self, list: ListId) -> Result<(), ChangeError>;

    async fn forget(&self, session: &SessionId) -> Result<(), ChangeError>;
}

/// Names the changes of one turn or rewind. A later one has a greater id.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct ListId(pub i64);

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct ContentHash(pub [u8; 32]);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum FileState {
    Absent,
    File {
        content: ContentHash,
        mode: u32,
    },
    /// Its content is its target.
    Link {
        content: ContentHash,
    },
    /// It is ignored, special, unreadable or in a nested repository.
    Uncovered,
    /// Uncovered for its size. `stamp` differs after a change.
    Large {
        stamp: u64,
    },
}

#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct FileTransition {
    pub path: PathBuf,
    pub before: FileState,
    pub after: FileState,
    /// It may have been somebody else's work: another session's turn was running, or the daemon was not.
    pub is_contested: bool,
}

#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub struct Observation {
    pub state: FileState,
    /// At any checkpoint since the list that was asked about began.
    pub was_uncovered: bool,
}

#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct TurnMark {
    pub prompt: PromptId,
    /// Counts all turns of its session from 0, kept or not.
    pub ordinal: u64,
    pub time: Timestamp,
}

/// What is kept of one session.
#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct Ledger {
    /// Those that have ended and are not rewound, the oldest first.
    pub turns: Vec<(ListId, TurnMark)>,
    /// The ordinals of all turns that are rewound, kept or not.
    pub rewound: BTreeSet<u64>,
    /// The latest that is not taken back.
    pub last_rewind: Option<ListId>,
}

impl FileState {
    /// Whether it could be brought back.
    pub fn is_covered(self) -> bool {
        !matches!(self, Self::Uncovered | Self::Large { .. })
    }

    pub fn content(self) -> Option<ContentHash> {
        match self {
            Self::File { content, .. } | Self::Link { content } => Some(content),
            _ => None,
        }
    }
}

impl FileTransition {
    pub fn new(path: PathBuf, before: FileState, after: FileState) -> Self {
        Self { path, before, after, is_contested: false }
    }
}

impl Observation {
    pub fn new(state: FileState, was_uncovered: bool) -> Self {
        Self { state, was_uncovered }
    }
}

impl TurnMark {
    pub fn new(prompt: PromptId, ordinal: u64, time: Timestamp) -> Self {
        Self { prompt, ordinal, time }
    }
}
