//! Atomic writes: a synced temporary file in the same folder takes the place of the old one.

use std::{
    io::{self, Write},
    path::Path,
};

use acpd_ports::{FileMode, WriteOptions};
use cap_fs_ext::DirExt;
use cap_std::fs::{Dir, File, Metadata, MetadataExt, OpenOptions, OpenOptionsExt};
use rustix::fs::{RenameFlags, renameat_with};

use super::not_a_file;

const OWNER_ONLY: u32 = 0o600;

pub(super) fn write(root: &Dir, path: &Path, bytes: &[u8], options: WriteOptions) -> io::Result<()> {
    let name = path.file_name().ok_or_else(not_a_file)?;
    let folder = open_folder(root, path.parent().unwrap_or(path), options.make_folders)?;
    let old = folder.symlink_metadata(name).ok().filter(|_| options.overwrite);
    if old.as_ref().is_some_and(|old| !old.is_file()) {
        return Err(not_a_file());
    }
    let (mode, inherited) = match (options.mode, old) {
        (FileMode::IfNew(mode), None) => (mode, None),
        (FileMode::IfNew(_), old) => (OWNER_ONLY, old),
        (FileMode::Secret, _) => (OWNER_ONLY, None),
    };
    let temporary = format!(".acpd-{}.tmp", uuid::Uuid::new_v4().simple());
    let file = folder.open_with(&temporary, OpenOptions::new().write(true).create_new(true).mode(mode))?;
    let outcome = fill(file, bytes, inherited).and_then(|()| match options.overwrite {
        true => folder.rename(&temporary, &folder, name),
        // Neither replaces a file that has appeared meanwhile. NFS has only the second, and FAT only the first.
        false => renameat_with(&folder, &temporary, &folder, name, RenameFlags::NOREPLACE)
            .or_else(|_| folder.hard_link(&temporary, &folder, name)),
    });
    // After a rename there is nothing left to remove.
    drop(folder.remove_file(&temporary));
    outcome
}

/// The path was checked with its links resolved, so a link in it has been put there since, and is not followed.
fn open_folder(root: &Dir, path: &Path, makes_missing: bool) -> io::Result<Dir> {
    let mut folder = root.try_clone()?;
    for name in path {
        folder = match folder.open_dir_nofollow(name) {
            Err(error) if makes_missing && error.kind() == io::ErrorKind::NotFound => {
                folder.create_dir_all(name)?;
                folder.open_dir_nofollow(name)?
            }
            opened => opened?,
        };
    }
    Ok(folder)
}

fn fill(mut file: File, bytes: &[u8], old: Option<Metadata>) -> io::Result<()> {
    file.write_all(bytes)?;
    if let Some(old) = old {
        // Only root may give a file away.
        drop(std::os::unix::fs::fchown(&file, Some(old.uid()), Some(old.gid())));
        file.set_permissions(old.permissions())?;
    }
    file.sync_all()
}
