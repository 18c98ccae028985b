//! Which files git ignores. Git itself is asked only when its index or its settings have changed.

use std::{
    ffi::OsStr,
    os::unix::ffi::OsStrExt,
    path::{Path, PathBuf},
    sync::Arc,
};

use anyhow::Result;
use ignore::gitignore::Gitignore;

use super::disk;
use crate::driven::{
    fs::{matchers::Matchers, repository},
    porcelain::{Git, fields},
};

#[derive(Default)]
pub(super) struct Coverage {
    pub matchers: Matchers,
    /// Of the index and the settings, as `tracked` and `excludes_file` know them.
    stamps: Option<[Option<u64>; 2]>,
    /// From the root, and sorted.
    tracked: Vec<Box<[u8]>>,
    excludes_file: Option<PathBuf>,
}

/// The ignore files that govern one folder, the strongest last.
#[derive(Clone, Default)]
pub(super) struct Rules(Vec<Layer>);

#[derive(Clone)]
struct Layer {
    /// The length of its folder's path from the root, with the slash.
    prefix: usize,
    /// For a file above the root, the way from where its rules start.
    lead: PathBuf,
    matcher: Arc<Gitignore>,
}

impl Coverage {
    pub(super) fn refresh(&mut self, root: &Path) -> Result<()> {
        // A turn that has removed the repository has not changed what is covered.
        let Some(top) = repository::top_of(root) else { return Ok(()) };
        let files = [repository::own_folder(top).join("index"), repository::common_folder(top).join("config")];
        let stats = files.map(|file| rustix::fs::stat(file).ok());
        let stamps = Some(stats.map(|stat| stat.as_ref().map(disk::stamp_of)));
        if self.stamps != stamps {
            let (git, has_settled) = (Git::at(root), stats.iter().flatten().all(disk::has_settled));
            self.tracked = fields(&git.bytes(&["ls-files", "-z", "--cached"])?).map(Box::from).collect();
            self.tracked.sort_unstable();
            self.excludes_file =
                git.ask(&["config", "--path", "--get", "core.excludesFile"])?.map(|file| top.join(file));
            self.stamps = stamps.filter(|_| has_settled);
        }
        Ok(())
    }

    /// The rules from outside the root, and whether they ignore it as a whole.
    pub(super) fn outer_rules(&self, root: &Path) -> (Rules, bool) {
        let mut files = repository::outer_files(root);
        if let (Some(own), Some(global)) = (&self.excludes_file, files.first_mut()) {
            global.file = own.clone();
        }
        let layer = |outer: repository::OuterFile| {
            Some(Layer {
                prefix: 0,
                lead: outer.lead.into(),
                matcher: self.matchers.of(repository::read_small(&outer.file)?),
            })
        };
        let layers = Vec::from_iter(files.into_iter().filter_map(layer));
        let above = layers.iter().rev().filter(|layer| !layer.lead.as_os_str().is_empty());
        let mut verdicts =
            above.map(|layer| layer.matcher.matched_path_or_any_parents(layer.lead.components().as_path(), true));
        let is_ignored = verdicts.find(|verdict| !verdict.is_none()).is_some_and(|verdict| verdict.is_ignore());
        (Rules(layers), is_ignored)
    }

    /// `path` is a file, or with a slash at its end a folder that may hold tracked files.
    pub(super) fn tracks(&self, path: &[u8]) -> bool {
        let next = self.tracked.get(self.tracked.partition_point(|tracked| **tracked < *path));
        next.is_some_and(|next| if path.ends_with(b"/") { next.starts_with(path) } else { **next == *path })
    }
}

impl Rules {
    pub(super) fn add(&mut self, folder: &[u8], matcher: Arc<Gitignore>) {
        self.0.push(Layer { prefix: folder.len(), lead: PathBuf::new(), matcher });
    }

    pub(super) fn ignore(&self, path: &[u8], is_folder: bool) -> bool {
        let verdict_of = |layer: &Layer| match Path::new(OsStr::from_bytes(&path[layer.prefix..])) {
            path if layer.lead.as_os_str().is_empty() => layer.matcher.matched(path, is_folder).map(drop),
            path => layer.matcher.matched(layer.lead.join(path), is_folder).map(drop),
        };
        self.0
            .iter()
            .rev()
            .map(verdict_of)
            .find(|verdict| !verdict.is_none())
            .is_some_and(|verdict| verdict.is_ignore())
    }
}
