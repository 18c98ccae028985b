//! The command line of bubblewrap.

use std::{
    ffi::{OsStr, OsString},
    path::{Path, PathBuf},
};

use super::{
    links::Suspects,
    view::{Access, Layout},
};
use crate::driven::{child::Invocation, programs};

/// Root would keep its capabilities, and the agent could type into a terminal of its session. The network stays.
const ISOLATION: [&str; 8] = [
    "--unshare-user",
    "--unshare-pid",
    "--unshare-ipc",
    "--unshare-cgroup-try",
    "--cap-drop",
    "ALL",
    "--new-session",
    "--die-with-parent",
];
/// They would have bubblewrap itself load code, from a folder that the agent may be able to write.
const LOADER_VARIABLES: [&str; 3] = ["LD_LIBRARY_PATH", "LD_PRELOAD", "LD_AUDIT"];

/// Its environment is the agent's, so that no value stands on a command line.
pub(super) fn around(
    agent: &Invocation,
    program: &Path,
    layout: &Layout,
    suspects: &Suspects,
) -> Result<Invocation, String> {
    let mut args = Vec::from(ISOLATION.map(OsString::from));
    let mut add = |option: &str, values: &[&OsStr]| {
        args.push(option.into());
        args.extend(values.iter().map(OsString::from));
    };
    for (place, access) in &layout.places {
        let path = place.as_os_str();
        match access {
            Access::Write => add("--bind", &[path, path]),
            Access::Read => add("--ro-bind", &[path, path]),
            Access::Private if path == "/dev" => add("--dev", &[path]),
            Access::Private if path == "/proc" => add("--proc", &[path]),
            Access::Private => add("--tmpfs", &[path]),
        }
    }
    if rustix::process::geteuid().is_root() {
        // Root may change the kernel's settings with no capability at all.
        add("--ro-bind", &["/proc/sys".as_ref(); 2]);
    }
    for (link, target) in &layout.links {
        add("--symlink", &[target.as_os_str(), link.as_os_str()]);
    }
    add("--remount-ro", &["/".as_ref()]);
    add("--chdir", &[&agent.workspace]);

    let mut env = agent.env.clone();
    env.push(("TMPDIR".into(), Some("/tmp".into())));
    for name in LOADER_VARIABLES {
        if let Some(value) = agent.variable(name) {
            add("--setenv", &[name.as_ref(), &value]);
        }
        env.push((name.into(), None));
    }
    add("--", &[program.as_os_str()]);
    args.extend_from_slice(&agent.args);
    Ok(Invocation { program: locate(suspects)?.into(), args, env, install: None, is_wrapper: true, ..agent.clone() })
}

pub(super) fn try_out(suspects: &Suspects) -> Result<(), String> {
    let program = locate(suspects)?;
    let mut command = programs::command(&program);
    command.args(ISOLATION).args([
        "--ro-bind",
        "/",
        "/",
        "--proc",
        "/proc",
        "--dev",
        "/dev",
        "--",
        "/bin/sh",
        "-c",
        ":",
    ]);
    let cause = match command.env_clear().output() {
        Ok(output) if output.status.success() => return Ok(()),
        Ok(output) => String::from_utf8_lossy(&output.stderr).split_whitespace().collect::<Vec<_>>().join(" "),
        Err(error) => error.to_string(),
    };
    Err(format!("--sandbox: {} cannot run here: {cause}", program.display()))
}

fn locate(suspects: &Suspects) -> Result<PathBuf, String> {
    let found = which::which_in_all("bwrap", Some(suspects.trusted_search_path()), "/").into_iter().flatten();
    let mut trusted = found.filter_map(|program| suspects.out_of_reach(&program));
    trusted.next().ok_or_else(|| "--sandbox needs bwrap on PATH; install the package bubblewrap".to_owned())
}
