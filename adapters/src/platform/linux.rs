//! What acpd needs of the system, as Linux has it.

use std::{
    ffi::{CStr, OsStr, OsString},
    fs::{self, File},
    io,
    mem::MaybeUninit,
    os::fd::{AsFd, AsRawFd},
    path::{Path, PathBuf},
    time::Duration,
};

use process_wrap::tokio::{CommandWrap, PropagateThreadDeath};
use rustix::fs::{CWD, FileType, Mode, OFlags, RawDir, ResolveFlags, openat2};
use socket2::SockRef;

/// Whether bubblewrap exists here.
pub const HAS_SANDBOX: bool = true;
/// Whether a connection can be dropped for taking no data.
pub const HAS_WRITE_TIMEOUT: bool = true;
/// Whether volumes usually take two spellings of a name for one file.
pub const IGNORES_CASE: bool = false;

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) struct Process {
    pub id: i32,
    pub parent: i32,
    /// Tells it from a later process with the same id.
    pub started: u64,
}

pub(crate) fn processes() -> Vec<Process> {
    let describe = |entry: fs::DirEntry| {
        let id = entry.file_name().to_str()?.parse().ok()?;
        let stat = fs::read(entry.path().join("stat")).ok()?;
        let stat = String::from_utf8_lossy(&stat);
        // The name comes first, and may hold anything.
        let fields: Vec<&str> = stat.rsplit_once(") ")?.1.split(' ').collect();
        Some(Process { id, parent: fields.get(1)?.parse().ok()?, started: fields.get(19)?.parse().ok()? })
    };
    fs::read_dir("/proc").into_iter().flatten().flatten().filter_map(describe).collect()
}

/// Whether the process was started with `assignment`, such as `NAME=value`, in its environment.
pub(crate) fn has_variable(process: &Process, assignment: &str) -> bool {
    let environment = fs::read(format!("/proc/{}/environ", process.id)).unwrap_or_default();
    environment.split(|byte| *byte == 0).any(|entry| entry == assignment.as_bytes())
}

/// False once all of its threads have ended, even if nobody has waited for it yet.
pub fn is_running(pid: u32) -> bool {
    let status = fs::read_to_string(format!("/proc/{pid}/status")).unwrap_or_default();
    let has_ended = status.contains("\nState:\tZ") && status.contains("\nThreads:\t1\n");
    !status.is_empty() && !has_ended
}

pub(crate) fn resident_bytes() -> Option<u64> {
    let pages: u64 = fs::read_to_string("/proc/self/statm").ok()?.split(' ').nth(1)?.parse().ok()?;
    Some(pages * rustix::param::page_size() as u64)
}

/// It differs after each start of the machine.
pub(crate) fn boot_id() -> String {
    fs::read_to_string("/proc/sys/kernel/random/boot_id").unwrap_or_default()
}

/// This very program, even if its file has been replaced or removed.
pub(crate) fn own_program() -> io::Result<PathBuf> {
    Ok("/proc/self/exe".into())
}

/// Has the command's process killed when the thread that starts it ends.
pub(crate) fn end_with_parent(command: &mut CommandWrap) -> io::Result<()> {
    command.wrap(PropagateThreadDeath::new(rustix::process::Signal::KILL.as_raw())?);
    Ok(())
}

pub(crate) fn widen_pipe(pipe: impl AsFd, bytes: usize) {
    // The default size works too.
    let _ = rustix::pipe::fcntl_setpipe_size(pipe, bytes);
}

/// Calls `reach` with a path of `folder` that leaves room in the 100 bytes which a socket's path may have.
pub(crate) fn by_short_path<T>(folder: &Path, reach: impl FnOnce(&Path) -> io::Result<T>) -> io::Result<T> {
    let folder = File::open(folder)?;
    reach(Path::new(&format!("/proc/self/fd/{}", folder.as_raw_fd())))
}

/// Limits what the kernel keeps for a reader that is behind, and how long that reader may take no data.
pub(crate) fn limit_unsent(socket: impl AsFd, bytes: u32, timeout: Option<Duration>) -> io::Result<()> {
    let socket = SockRef::from(&socket);
    socket.set_tcp_notsent_lowat(bytes)?;
    timeout.map_or(Ok(()), |limit| socket.set_tcp_user_timeout(Some(limit.min(Duration::from_millis(i32::MAX as u64)))))
}

/// Whether this kernel has the call that confines paths. Without it cap-std walks them in user space.
pub(crate) fn kernel_confines_paths() -> bool {
    openat2(CWD, "/", OFlags::PATH | OFlags::CLOEXEC, Mode::empty(), ResolveFlags::empty()).is_ok()
}

/// Visits each entry of a folder that was just opened, `.` and `..` too.
pub(crate) fn read_folder(folder: impl AsFd, mut visit: impl FnMut(&CStr, FileType)) -> io::Result<()> {
    let mut buffer = [MaybeUninit::uninit(); 32 << 10];
    let mut entries = RawDir::new(folder, &mut buffer);
    while let Some(entry) = entries.next().transpose()? {
        visit(entry.file_name(), entry.file_type());
    }
    Ok(())
}

/// The spelling that `folder` has for its entry `name`, if that is another.
pub(crate) fn other_spelling(_folder: impl AsFd, _name: &OsStr) -> Option<OsString> {
    None
}
