//! Single files below a root. No call follows a link.

use std::{
    ffi::OsStr,
    fs::{File, Permissions},
    hash::{BuildHasher, BuildHasherDefault, DefaultHasher},
    io::{self, Read, Write},
    os::{
        fd::{AsFd, OwnedFd},
        unix::{ffi::OsStrExt, fs::PermissionsExt},
    },
    path::Path,
    time::{Duration, SystemTime},
};

use acpd_ports::{ContentHash, FileState};
use rustix::{
    fs::{self, AtFlags, FileType, Mode, OFlags, Stat},
    io::Errno,
};

use crate::platform;

pub(super) const MAX_FILE_BYTES: u64 = 16 << 20;
/// No file has this stamp, so one that is stored with it is read again.
pub(super) const NO_STAMP: u64 = 0;
/// One name for all, so that a start after a crash finds it.
const DRAFT: &str = ".acpd-restoring";

pub(super) fn open_root(root: &Path) -> io::Result<OwnedFd> {
    open_folder(&fs::CWD, root.as_os_str())
}

pub(super) fn open_folder(parent: &impl AsFd, name: &OsStr) -> io::Result<OwnedFd> {
    Ok(fs::openat(
        parent,
        name,
        OFlags::RDONLY | OFlags::DIRECTORY | OFlags::NOFOLLOW | OFlags::CLOEXEC,
        Mode::empty(),
    )?)
}

/// The folder that holds `path`, and its name there.
pub(super) fn locate<'a>(root: &OwnedFd, path: &'a Path, makes_folders: bool) -> io::Result<(OwnedFd, &'a OsStr)> {
    let mut folder = root.try_clone()?;
    for name in path.parent().into_iter().flatten() {
        if makes_folders {
            fs::mkdirat(&folder, name, Mode::from(0o777))
                .or_else(|error| if error == Errno::EXIST { Ok(()) } else { Err(error) })?;
        }
        folder = open_folder(&folder, name)?;
    }
    Ok((folder, path.file_name().ok_or(io::ErrorKind::InvalidInput)?))
}

/// It differs after any change to the file.
pub(super) fn stamp_of(stat: &Stat) -> u64 {
    let facts =
        (stat.st_size, stat.st_mtime, stat.st_mtime_nsec, stat.st_ctime, stat.st_ctime_nsec, stat.st_ino, stat.st_mode);
    BuildHasherDefault::<DefaultHasher>::default().hash_one(facts) | 1
}

/// Whether a further change would give the file another stamp. Clocks of file systems move in steps.
pub(super) fn has_settled(stat: &Stat) -> bool {
    let step = Duration::from_millis(if stat.st_ctime_nsec == 0 { 2000 } else { 20 });
    let changed = SystemTime::UNIX_EPOCH + Duration::new(stat.st_ctime.max(0) as u64, stat.st_ctime_nsec as u32);
    changed.elapsed().is_ok_and(|age| age > step)
}

/// Whether there is anything at `path` but a folder.
pub(super) fn has_file(root: &OwnedFd, path: &Path) -> bool {
    is_taken(root, path) && !is_misspelled(root, path)
}

/// Whether a part of `path` is only another spelling of an entry, which is then another file to a checkpoint.
fn is_misspelled(root: &OwnedFd, path: &Path) -> bool {
    let is_so = |part: &Path| {
        locate(root, part, false).is_ok_and(|(folder, name)| platform::other_spelling(folder, name).is_some())
    };
    platform::IGNORES_CASE && path.ancestors().any(is_so)
}

/// Under any spelling.
fn is_taken(root: &OwnedFd, path: &Path) -> bool {
    let stat =
        locate(root, path, false).and_then(|(folder, name)| Ok(fs::statat(folder, name, AtFlags::SYMLINK_NOFOLLOW)?));
    stat.is_ok_and(|stat| FileType::from_raw_mode(stat.st_mode) != FileType::Directory)
}

/// Its state and its content. A folder counts as absent.
pub(super) fn read(root: &OwnedFd, path: &Path) -> io::Result<(FileState, Vec<u8>)> {
    if is_misspelled(root, path) {
        return Ok((FileState::Absent, Vec::new()));
    }
    let outcome = locate(root, path, false).and_then(|(folder, name)| read_in(&folder, name));
    match outcome.as_ref().err().and_then(Errno::from_io_error) {
        Some(Errno::NOENT | Errno::NOTDIR | Errno::LOOP) => Ok((FileState::Absent, Vec::new())),
        Some(Errno::ACCESS | Errno::PERM) => Ok((FileState::Uncovered, Vec::new())),
        _ => outcome,
    }
}

/// Takes `path` from the state `from` to `to`, whose content this is. The file is whole at any moment.
pub(super) fn replace(root: &OwnedFd, path: &Path, from: FileState, to: FileState, content: &[u8]) -> io::Result<()> {
    let (folder, name) = locate(root, path, to != FileState::Absent)?;
    let require_unchanged = || match read(root, path)? {
        (FileState::Absent, _) if is_taken(root, path) => Err(io::Error::other("another file has that name")),
        (state, _) if state == from => Ok(()),
        _ => Err(io::Error::other("it has just been changed")),
    };
    if to == FileState::Absent {
        require_unchanged()?;
        fs::unlinkat(&folder, name, AtFlags::empty())?;
        remove_empty_folders(root, path);
        return Ok(());
    }
    write_draft(&folder, to, content)
        .and_then(|()| require_unchanged())
        .and_then(|()| {
            // Only an empty folder gives way.
            let _ = fs::unlinkat(&folder, name, AtFlags::REMOVEDIR);
            Ok(fs::renameat(&folder, DRAFT, &folder, name)?)
        })
        .inspect_err(|_| remove_draft(root, path))
}

/// That of the folder of `path`, if there is one.
pub(super) fn remove_draft(root: &OwnedFd, path: &Path) {
    drop(locate(root, path, false).map(|(folder, _)| fs::unlinkat(folder, DRAFT, AtFlags::empty())));
}

fn read_in(folder: &OwnedFd, name: &OsStr) -> io::Result<(FileState, Vec<u8>)> {
    let hash = |content: &[u8]| ContentHash(blake3::hash(content).into());
    let stat = fs::statat(folder, name, AtFlags::SYMLINK_NOFOLLOW)?;
    let large = (FileState::Large { stamp: stamp_of(&stat) }, Vec::new());
    Ok(match FileType::from_raw_mode(stat.st_mode) {
        FileType::Directory => (FileState::Absent, Vec::new()),
        FileType::Symlink => {
            let target = fs::readlinkat(folder, name, Vec::new())?.into_bytes();
            (FileState::Link { content: hash(&target) }, target)
        }
        FileType::RegularFile if stat.st_size as u64 > MAX_FILE_BYTES => large,
        FileType::RegularFile => {
            let flags = OFlags::RDONLY | OFlags::NOFOLLOW | OFlags::NONBLOCK | OFlags::CLOEXEC;
            let mut content = Vec::with_capacity(stat.st_size as usize + 1);
            File::from(fs::openat(folder, name, flags, Mode::empty())?)
                .take(MAX_FILE_BYTES + 1)
                .read_to_end(&mut content)?;
            let state = FileState::File { content: hash(&content), mode: stat.st_mode as u32 & 0o7777 };
            if content.len() as u64 > MAX_FILE_BYTES { large } else { (state, content) }
        }
        _ => (FileState::Uncovered, Vec::new()),
    })
}

fn write_draft(folder: &OwnedFd, state: FileState, content: &[u8]) -> io::Result<()> {
    let FileState::File { mode, .. } = state else {
        return Ok(fs::symlinkat(OsStr::from_bytes(content), folder, DRAFT)?);
    };
    let flags = OFlags::WRONLY | OFlags::CREATE | OFlags::EXCL | OFlags::CLOEXEC;
    let mut draft = File::from(fs::openat(folder, DRAFT, flags, Mode::from(0o600))?);
    draft.write_all(content)?;
    draft.set_permissions(Permissions::from_mode(mode))
}

fn remove_empty_folders(root: &OwnedFd, file: &Path) {
    for path in file.ancestors().skip(1) {
        if !locate(root, path, false).is_ok_and(|(parent, name)| fs::unlinkat(parent, name, AtFlags::REMOVEDIR).is_ok())
        {
            return;
        }
    }
}
