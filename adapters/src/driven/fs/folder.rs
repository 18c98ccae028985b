//! Reading one folder.

use std::io;

use acpd_ports::{DirEntry, EntryKind, Ignored, WorkspacePath};
use cap_std::fs::{OpenOptions, OpenOptionsExt};
use rustix::fs::{FileType, OFlags};

use super::{Root, ignore::Rules, kind_of};
use crate::platform;

pub(super) fn list(root: &Root, path: &WorkspacePath, ignored: Ignored, max: usize) -> io::Result<Vec<DirEntry>> {
    let folder = with_slash(path);
    let (rules, mut entries) = (Rules::within(root, &folder), Vec::new());
    for_each_entry(root, &folder, |name, kind| {
        let is_ignored = rules.judge(&[&folder, name].concat(), kind == EntryKind::Directory).is_some();
        if !is_ignored || ignored == Ignored::Include {
            entries.push(DirEntry { name: name.to_owned(), kind, ignored: is_ignored });
        }
        if entries.len() / 2 > max {
            keep_first(&mut entries, max);
        }
    })?;
    keep_first(&mut entries, max);
    Ok(entries)
}

fn keep_first(entries: &mut Vec<DirEntry>, max: usize) {
    entries.sort_by(|one, other| one.name.cmp(&other.name));
    entries.truncate(max);
}

/// Names that are not UTF-8 are left out, as no request could name them.
pub(super) fn for_each_entry(root: &Root, folder: &str, mut visit: impl FnMut(&str, EntryKind)) -> io::Result<()> {
    let as_folder = OFlags::DIRECTORY.bits() as i32;
    let handle = root.dir.open_with(format!("{folder}."), OpenOptions::new().read(true).custom_flags(as_folder))?;
    platform::read_folder(handle, |name, file_type| {
        let Some(name) = name.to_str().ok().filter(|name| !matches!(*name, "." | "..")) else { return };
        let kind = match file_type {
            FileType::RegularFile => EntryKind::File,
            FileType::Directory => EntryKind::Directory,
            // Some file systems give no type.
            _ => root
                .dir
                .symlink_metadata([folder, name].concat())
                .map_or(EntryKind::Other, |metadata| kind_of(metadata.file_type())),
        };
        visit(name, kind);
    })
}

pub(super) fn with_slash(folder: &WorkspacePath) -> String {
    if folder.is_root() { String::new() } else { format!("{folder}/") }
}
