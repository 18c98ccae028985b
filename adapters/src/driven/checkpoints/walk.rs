//! Compares a tree with what is known of it. An unchanged file costs one `stat`.

use std::{
    collections::HashMap,
    ffi::OsStr,
    io,
    os::{fd::OwnedFd, unix::ffi::OsStrExt},
    path::{Path, PathBuf},
    sync::{
        Condvar, Mutex, PoisonError,
        atomic::{AtomicBool, AtomicU64, Ordering},
    },
    thread,
    time::Instant,
};

use acpd_ports::FileState;
use rustix::{
    fs::{AtFlags, Dir, FileType, statat},
    io::Errno,
};

use super::{
    coverage::{Coverage, Rules},
    disk::{self, MAX_FILE_BYTES, NO_STAMP},
};
use crate::sync::lock;

const MAX_THREADS: usize = 4;

/// By the path from the root. That of a folder which is uncovered as a whole ends with a slash.
pub(super) type Manifest = HashMap<Box<[u8]>, Known>;

pub(super) struct Known {
    pub stamp: u64,
    pub state: FileState,
    /// By the walk that is under way.
    pub is_seen: AtomicBool,
}

/// A path that may differ from the manifest.
pub(super) struct Suspect {
    pub path: Box<[u8]>,
    pub stamp: u64,
    /// `None` if it must be read to tell.
    pub state: Option<FileState>,
}

pub(super) struct Walk<'a> {
    pub root: &'a OwnedFd,
    pub manifest: &'a Manifest,
    pub coverage: &'a Coverage,
    /// acpd's own folders, from the root.
    pub excluded: &'a [PathBuf],
    pub deadline: Option<Instant>,
    /// Of all covered files.
    pub bytes: AtomicU64,
}

struct Folder {
    /// Empty for the root, and else with a slash at its end.
    path: Vec<u8>,
    rules: Rules,
    is_ignored: bool,
}

/// The folders that wait, and how many are being read.
type Queue = (Mutex<(Vec<Folder>, usize)>, Condvar);

impl Walk<'_> {
    pub(super) fn run(&self, rules: Rules, is_ignored: bool) -> io::Result<Vec<Suspect>> {
        let queue = (Mutex::new((vec![Folder { path: Vec::new(), rules, is_ignored }], 0)), Condvar::new());
        let threads = thread::available_parallelism().map_or(1, |count| count.get().min(MAX_THREADS));
        thread::scope(|scope| {
            let helpers = Vec::from_iter((1..threads).map(|_| scope.spawn(|| self.work(&queue))));
            let mut suspects = self.work(&queue)?;
            for helper in helpers {
                suspects.extend(helper.join().map_err(|_| io::Error::other("a thread has failed"))??);
            }
            Ok(suspects)
        })
    }

    fn work(&self, (queue, change): &Queue) -> io::Result<Vec<Suspect>> {
        let mut suspects = Vec::new();
        loop {
            let is_early = |(waiting, busy): &mut (Vec<Folder>, usize)| waiting.is_empty() && *busy > 0;
            let mut state = change.wait_while(lock(queue), is_early).unwrap_or_else(PoisonError::into_inner);
            let Some(folder) = state.0.pop() else { return Ok(suspects) };
            state.1 += 1;
            drop(state);
            let mut more = Vec::new();
            let outcome = self.read(folder, &mut suspects, &mut more);
            let mut state = lock(queue);
            state.0.append(&mut more);
            state.1 -= 1;
            change.notify_all();
            outcome?;
        }
    }

    fn read(&self, mut folder: Folder, suspects: &mut Vec<Suspect>, more: &mut Vec<Folder>) -> io::Result<()> {
        if self.deadline.is_some_and(|deadline| deadline < Instant::now()) {
            return Err(io::ErrorKind::TimedOut.into());
        }
        let as_path = Path::new(OsStr::from_bytes(&folder.path));
        let ignore_file = as_path.join(".gitignore");
        let listed =
            disk::locate(self.root, &ignore_file, false).and_then(|(handle, _)| Ok((names_in(&handle)?, handle)));
        let (names, handle) = match listed.as_ref().err().and_then(Errno::from_io_error) {
            Some(Errno::NOENT | Errno::NOTDIR | Errno::LOOP) => return Ok(()),
            Some(Errno::ACCESS | Errno::PERM) => {
                self.note(&folder.path, NO_STAMP, Some(FileState::Uncovered), suspects);
                return Ok(());
            }
            _ => listed?,
        };
        let has = |wanted: &[u8]| names.iter().any(|(name, _)| name == wanted);
        if !folder.path.is_empty() && (has(b".git") || self.excluded.iter().any(|own| own == as_path)) {
            self.note(&folder.path, NO_STAMP, Some(FileState::Uncovered), suspects);
            return Ok(());
        }
        if has(b".gitignore")
            && let (FileState::File { .. }, rules) = disk::read(self.root, &ignore_file)?
        {
            folder.rules.add(&folder.path, self.coverage.matchers.of(rules));
        }
        let mut path = folder.path.clone();
        for (name, kind) in names.iter().filter(|(name, _)| !matches!(&name[..], b"." | b".." | b".git")) {
            path.truncate(folder.path.len());
            path.extend_from_slice(name);
            let stat = || statat(&handle, OsStr::from_bytes(name), AtFlags::SYMLINK_NOFOLLOW);
            let kind = if *kind == FileType::Unknown {
                stat().map_or(*kind, |stat| FileType::from_raw_mode(stat.st_mode))
            } else {
                *kind
            };
            let is_ignored = folder.is_ignored || folder.rules.ignore(&path, kind == FileType::Directory);
            if kind == FileType::Directory {
                path.push(b'/');
            }
            if is_ignored && !self.coverage.tracks(&path) {
                self.note(&path, NO_STAMP, Some(FileState::Uncovered), suspects);
            } else if kind == FileType::Directory {
                more.push(Folder { path: path.clone(), rules: folder.rules.clone(), is_ignored });
            } else {
                match stat() {
                    Ok(stat) => self.note_file(&path, &stat, suspects),
                    Err(Errno::NOENT) => {}
                    Err(_) => self.note(&path, NO_STAMP, Some(FileState::Uncovered), suspects),
                }
            }
        }
        Ok(())
    }

    fn note_file(&self, path: &[u8], stat: &rustix::fs::Stat, suspects: &mut Vec<Suspect>) {
        let (size, stamp) = (stat.st_size as u64, disk::stamp_of(stat));
        self.bytes.fetch_add(if size > MAX_FILE_BYTES { 0 } else { size }, Ordering::Relaxed);
        match self.manifest.get(path) {
            Some(known) if known.stamp == stamp => known.is_seen.store(true, Ordering::Relaxed),
            _ => self.note(path, if disk::has_settled(stat) { stamp } else { NO_STAMP }, None, suspects),
        }
    }

    fn note(&self, path: &[u8], stamp: u64, state: Option<FileState>, suspects: &mut Vec<Suspect>) {
        let known = self.manifest.get(path).inspect(|known| known.is_seen.store(true, Ordering::Relaxed));
        if known.is_none_or(|known| Some(known.state) != state) {
            suspects.push(Suspect { path: path.into(), stamp, state });
        }
    }
}

fn names_in(folder: &OwnedFd) -> io::Result<Vec<(Vec<u8>, FileType)>> {
    let entries = Dir::new(folder.try_clone()?)?;
    Ok(entries
        .map(|entry| entry.map(|entry| (entry.file_name().to_bytes().to_vec(), entry.file_type())))
        .collect::<Result<_, _>>()?)
}
