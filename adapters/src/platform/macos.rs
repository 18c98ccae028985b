//! The same names as in `linux.rs`, by portable means.

use std::{
    ffi::{CStr, OsStr, OsString},
    io,
    os::{fd::AsFd, unix::ffi::OsStrExt},
    path::{Path, PathBuf},
    time::Duration,
};

use process_wrap::tokio::CommandWrap;
use rustix::fs::{AtFlags, Dir, FileType, statat};
use sysinfo::{Pid, ProcessRefreshKind, ProcessStatus, ProcessesToUpdate, System, UpdateKind};

pub const HAS_SANDBOX: bool = false;
pub const HAS_WRITE_TIMEOUT: bool = false;
pub const IGNORES_CASE: bool = true;

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) struct Process {
    pub id: i32,
    pub parent: i32,
    pub started: u64,
}

pub(crate) fn processes() -> Vec<Process> {
    let mut system = System::new();
    system.refresh_processes_specifics(ProcessesToUpdate::All, true, ProcessRefreshKind::nothing());
    let describe = |process: &sysinfo::Process| Process {
        id: process.pid().as_u32() as i32,
        parent: process.parent().map_or(0, |parent| parent.as_u32() as i32),
        started: process.start_time(),
    };
    system.processes().values().map(describe).collect()
}

pub(crate) fn has_variable(process: &Process, assignment: &str) -> bool {
    let wanted = ProcessRefreshKind::nothing().with_environ(UpdateKind::Always);
    inspect(process.id as u32, wanted, |found| found.environ().iter().any(|entry| entry == assignment)) == Some(true)
}

pub fn is_running(pid: u32) -> bool {
    inspect(pid, ProcessRefreshKind::nothing(), |found| found.status() != ProcessStatus::Zombie) == Some(true)
}

pub(crate) fn resident_bytes() -> Option<u64> {
    inspect(std::process::id(), ProcessRefreshKind::nothing().with_memory(), sysinfo::Process::memory)
}

/// Setting the clock can change it too, which only has clients read their sessions again.
pub(crate) fn boot_id() -> String {
    System::boot_time().to_string()
}

/// After an upgrade this is the new program.
pub(crate) fn own_program() -> io::Result<PathBuf> {
    std::env::current_exe()
}

/// There is no such signal. The watchdog of the agent's process group ends it.
pub(crate) fn end_with_parent(_: &mut CommandWrap) -> io::Result<()> {
    Ok(())
}

pub(crate) fn widen_pipe(_: impl AsFd, _: usize) {}

pub(crate) fn by_short_path<T>(folder: &Path, reach: impl FnOnce(&Path) -> io::Result<T>) -> io::Result<T> {
    // The user's own temporary folder has a long path itself.
    let place = tempfile::Builder::new().prefix("acpd-").tempdir_in("/tmp")?;
    let link = place.path().join("folder");
    std::os::unix::fs::symlink(folder, &link)?;
    reach(&link)
}

/// Its buffers are small as they are.
pub(crate) fn limit_unsent(_: impl AsFd, _: u32, _: Option<Duration>) -> io::Result<()> {
    Ok(())
}

pub(crate) fn kernel_confines_paths() -> bool {
    false
}

pub(crate) fn read_folder(folder: impl AsFd, mut visit: impl FnMut(&CStr, FileType)) -> io::Result<()> {
    for entry in Dir::read_from(folder)? {
        let entry = entry?;
        visit(entry.file_name(), entry.file_type());
    }
    Ok(())
}

/// The entry is found by its inode, so that the volume's own rules for case and accents hold.
pub(crate) fn other_spelling(folder: impl AsFd, name: &OsStr) -> Option<OsString> {
    let inode = statat(&folder, name, AtFlags::SYMLINK_NOFOLLOW).ok()?.st_ino;
    let mut other = None;
    for entry in Dir::read_from(&folder).ok()?.flatten() {
        let spelling = OsStr::from_bytes(entry.file_name().to_bytes());
        if spelling == name {
            return None;
        }
        if entry.ino() == inode {
            other = Some(spelling.to_owned());
        }
    }
    other
}

fn inspect<T>(pid: u32, wanted: ProcessRefreshKind, look: impl FnOnce(&sysinfo::Process) -> T) -> Option<T> {
    let (mut system, pid) = (System::new(), Pid::from_u32(pid));
    system.refresh_processes_specifics(ProcessesToUpdate::Some(&[pid]), true, wanted);
    system.process(pid).map(look)
}
