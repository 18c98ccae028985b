//! The ignore files. They are read for every request, so that no answer is stale.

use std::{borrow::Cow, sync::Arc};

use acpd_ports::IgnoreMatch;
use ignore::{Match, gitignore::Gitignore};
use rustix::fs::AtFlags;

use super::{MAX_IGNORE_FILE_BYTES, repository, root::Root};

const GITIGNORE: &str = ".gitignore";
pub(super) const FILE_NAMES: [&str; 4] = [GITIGNORE, ".qwenignore", ".agentignore", ".aiignore"];

/// The ignore files that govern one folder, the deepest last.
#[derive(Clone, Default)]
pub(super) struct Rules {
    layers: Vec<Layer>,
    /// How the folder itself is ignored, and with it all below.
    inherited: Option<IgnoreMatch>,
}

#[derive(Clone)]
struct Layer {
    file_name: &'static str,
    /// The length of its folder's path, with the slash.
    prefix: usize,
    /// For a file outside the workspace, the way from where its rules start.
    lead: String,
    matcher: Arc<Gitignore>,
}

impl Rules {
    pub(super) fn of_file(root: &Root, path: &str) -> Option<IgnoreMatch> {
        Self::within(root, &path[..path.rfind('/').map_or(0, |at| at + 1)]).judge(path, false)
    }

    /// `folder` ends with a slash, or is empty for the root.
    pub(super) fn within(root: &Root, folder: &str) -> Self {
        let top = Self::of_repository(root).with_files(root, "", FILE_NAMES);
        folder.match_indices('/').fold(top, |rules, (at, _)| {
            Self { inherited: rules.judge(&folder[..at], true), ..rules }.with_files(root, &folder[..=at], FILE_NAMES)
        })
    }

    /// A workspace that its repository ignores as a whole is no part of that repository, and would else look empty.
    fn of_repository(root: &Root) -> Self {
        let layer = |outer: repository::OuterFile| {
            let matcher = root.matchers.of(repository::read_small(&outer.file)?);
            Some(Layer { file_name: GITIGNORE, prefix: 0, lead: outer.lead, matcher })
        };
        let layers: Vec<Layer> = repository::outer_files(&root.path).into_iter().filter_map(layer).collect();
        let above = layers.iter().rev().filter(|layer| !layer.lead.is_empty());
        let mut verdicts =
            above.map(|layer| layer.matcher.matched_path_or_any_parents(layer.lead.trim_end_matches('/'), true));
        let is_ignored = verdicts.find(|verdict| !verdict.is_none()).is_some_and(|verdict| verdict.is_ignore());
        Self { layers: if is_ignored { Vec::new() } else { layers }, inherited: None }
    }

    /// The rules below `folder`, which has ignore files of these names at most.
    pub(super) fn with_files(
        mut self,
        root: &Root,
        folder: &str,
        names: impl IntoIterator<Item = &'static str>,
    ) -> Self {
        for file_name in names {
            let path = [folder, file_name].concat();
            // Most are missing, and a failed open costs far more than this.
            if rustix::fs::statat(&root.dir, &path, AtFlags::SYMLINK_NOFOLLOW).is_ok()
                && let Ok(file) = super::read(&root.dir, &path, 0, MAX_IGNORE_FILE_BYTES)
            {
                self.layers.push(Layer {
                    file_name,
                    prefix: folder.len(),
                    lead: String::new(),
                    matcher: root.matchers.of(file.bytes),
                });
            }
        }
        self
    }

    /// Each kind of file is judged on its own, so a `!` in one cannot undo another.
    pub(super) fn judge(&self, path: &str, is_folder: bool) -> Option<IgnoreMatch> {
        let mut verdict =
            self.inherited.or((path.rsplit('/').next() == Some(".git")).then_some(IgnoreMatch::Directory));
        for file_name in FILE_NAMES {
            let layers = self.layers.iter().rev().filter(|layer| layer.file_name == file_name);
            let mut matches = layers.map(|layer| layer.matcher.matched(&*layer.spell(path), is_folder));
            match matches.find(|found| !found.is_none()) {
                Some(Match::Ignore(glob)) if glob.is_only_dir() => verdict = verdict.or(Some(IgnoreMatch::Directory)),
                Some(Match::Ignore(_)) => return Some(IgnoreMatch::File),
                _ => {}
            }
        }
        verdict
    }
}

impl Layer {
    /// `path` as this file's rules see it.
    fn spell<'a>(&self, path: &'a str) -> Cow<'a, str> {
        if self.lead.is_empty() { path[self.prefix..].into() } else { [&self.lead, path].concat().into() }
    }
}
