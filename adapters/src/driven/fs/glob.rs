//! Finding the files that match a glob.

use std::{
    collections::BTreeSet,
    io, iter,
    sync::{
        Arc, LazyLock,
        atomic::{AtomicUsize, Ordering},
    },
    thread,
};

use acpd_ports::{EntryKind, FileError, FileErrorKind, Ignored, LastLink, WorkspacePath};
use globset::{GlobBuilder, GlobSet};

use super::{
    Root,
    folder::{for_each_entry, with_slash},
    ignore::{FILE_NAMES, Rules},
};

const NEVER_SEARCHED: [&str; 2] = ["node_modules", ".git"];
/// Folders that are read between two looks at the limit of matches.
const ROUND: usize = 1024;
/// Fewer folders than this take less time than starting a thread for them would save.
const LEAST_SHARE: usize = 32;
const MAX_THREADS: usize = 4;
/// Counted once, as that reads the files of the process's cgroup.
static THREADS: LazyLock<usize> =
    LazyLock::new(|| thread::available_parallelism().map_or(1, usize::from).min(MAX_THREADS));

pub(super) struct Pattern {
    /// The folders that it starts with, which need no search.
    literal: String,
    rest: GlobSet,
    /// How many folders deep the rest can reach.
    depth: usize,
}

struct Search<'a> {
    root: &'a Root,
    pattern: &'a Pattern,
    /// The length of the path that the pattern's rest starts from.
    start: usize,
    ignored: Ignored,
}

struct Folder {
    /// Ends with a slash, or is empty for the root.
    path: String,
    rules: Arc<Rules>,
    depth: usize,
}

#[derive(Default)]
struct Found {
    matches: Vec<String>,
    folders: Vec<Folder>,
}

impl Pattern {
    pub(super) fn parse(text: &str) -> Result<Self, FileError> {
        let is_literal = |part: &&&str| !part.contains(['*', '?', '[', '{', '\\']);
        let parts: Vec<&str> = text.split('/').filter(|part| !part.is_empty() && *part != ".").collect();
        let (literal, rest) =
            parts.split_at(parts.iter().take_while(is_literal).count().min(parts.len().saturating_sub(1)));
        let depth = if text.contains("**") { usize::MAX } else { rest.len().saturating_sub(1) };
        let glob = GlobBuilder::new(&rest.join("/"))
            .literal_separator(true)
            .empty_alternates(true)
            .allow_unclosed_class(true)
            .build();
        let rest = glob.and_then(|glob| GlobSet::new([glob]));
        let rest = rest.map_err(|error| FileErrorKind::Invalid.because(format!("pattern: {error}")))?;
        Ok(Self { literal: literal.join("/"), rest, depth })
    }
}

/// Links to folders are matched but not entered, so no cycle can hold the search up.
pub(super) fn search(
    root: &Root,
    from: &WorkspacePath,
    pattern: &Pattern,
    ignored: Ignored,
    max: usize,
) -> io::Result<Vec<String>> {
    root.dir.open_dir(from.as_str())?;
    let start = root.resolve(&format!("{from}/{}", pattern.literal), LastLink::Follow).ok().filter(is_searched);
    let Some(path) = start.as_ref().map(with_slash) else { return Ok(Vec::new()) };
    let rules = if ignored == Ignored::Hide { Rules::within(root, &path) } else { Rules::default() };
    let search = Search { root, pattern, start: path.len(), ignored };
    let (mut matches, mut pending) = (BTreeSet::new(), vec![Folder { path, rules: rules.into(), depth: 0 }]);
    while !pending.is_empty() && matches.len() < max {
        for found in search.read_in_parallel(&pending.split_off(pending.len().saturating_sub(ROUND))) {
            matches.extend(found.matches);
            pending.extend(found.folders);
        }
    }
    Ok(matches.into_iter().take(max).collect())
}

impl Search<'_> {
    /// Most of a search is the kernel reading folders, which it can do on several cores. Each thread takes the next
    /// folder, so one that gets its core late holds nothing up.
    fn read_in_parallel(&self, folders: &[Folder]) -> Vec<Found> {
        let next = AtomicUsize::new(0);
        let read_some = || {
            let mut found = Found::default();
            while let Some(folder) = folders.get(next.fetch_add(1, Ordering::Relaxed)) {
                self.read(folder, &mut found);
            }
            found
        };
        let threads = folders.len().div_ceil(LEAST_SHARE).min(*THREADS);
        thread::scope(|scope| {
            let helpers: Vec<_> = (1..threads).map(|_| scope.spawn(read_some)).collect();
            let theirs = helpers.into_iter().map(|helper| helper.join().expect("a search does not panic"));
            iter::once(read_some()).chain(theirs).collect()
        })
    }

    fn read(&self, folder: &Folder, found: &mut Found) {
        let Self { root, pattern, start, ignored } = *self;
        let (mut candidates, mut ignore_files, mut path) = (Vec::new(), Vec::new(), folder.path.clone());
        // A folder that cannot be read has no matches.
        drop(for_each_entry(root, &folder.path, |name, kind| {
            path.truncate(folder.path.len());
            path.push_str(name);
            ignore_files.extend(FILE_NAMES.into_iter().find(|file_name| *file_name == name));
            let is_match = pattern.rest.is_match(&path[start..]);
            if (is_match || kind == EntryKind::Directory) && !NEVER_SEARCHED.contains(&name) {
                candidates.push((path.clone(), kind, is_match));
            }
        }));
        let mut rules = folder.rules.clone();
        if ignored == Ignored::Hide && folder.depth > 0 && !ignore_files.is_empty() {
            rules = Rules::clone(&rules).with_files(root, &folder.path, ignore_files).into();
        }
        for (path, kind, is_match) in candidates {
            if rules.judge(&path, kind == EntryKind::Directory).is_some() || root.is_private(&path) {
                continue;
            }
            if kind == EntryKind::Directory && folder.depth < pattern.depth {
                found.folders.push(Folder { path: format!("{path}/"), rules: rules.clone(), depth: folder.depth + 1 });
            }
            if is_match {
                let target = if kind == EntryKind::Symlink { link_target(root, &path, ignored) } else { Some(path) };
                found.matches.extend(target);
            }
        }
    }
}

fn link_target(root: &Root, link: &str, ignored: Ignored) -> Option<String> {
    let target = root.resolve(link, LastLink::Follow).ok().filter(is_searched)?.to_string();
    let is_shown = ignored == Ignored::Include || Rules::of_file(root, &target).is_none();
    (is_shown && root.dir.exists(&target)).then_some(target)
}

fn is_searched(path: &WorkspacePath) -> bool {
    path.as_str().split('/').all(|part| !NEVER_SEARCHED.contains(&part))
}
