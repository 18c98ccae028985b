//! How an agent's process is started, by the daemon or by its keeper.

use std::{
    ffi::{OsStr, OsString},
    io,
    path::{Path, PathBuf},
    process::Stdio,
};

use acpd_ports::AgentError;
use process_wrap::tokio::{CommandWrap, ProcessSession};
use serde::{Deserialize, Serialize};
use tokio::process::{ChildStdout, Command};

use super::{
    family::{self, Family},
    outlet::Outlet,
    stderr::StderrTail,
    supervisor::Supervisor,
};
use crate::{driven::programs::SECRET_VARIABLES, platform};

/// Lets a fast agent write on while a commit runs, so that the next one holds more.
pub(in crate::driven) const PIPE_BYTES: usize = 256 << 10;

/// It may hold secrets, so it is never stored.
#[derive(Clone, Serialize, Deserialize)]
pub struct Invocation {
    pub(in crate::driven) program: OsString,
    pub(in crate::driven) args: Vec<OsString>,
    /// Changes to the inherited environment, in order. `None` removes the variable.
    pub(in crate::driven) env: Vec<(OsString, Option<OsString>)>,
    pub(in crate::driven) workspace: OsString,
    /// It marks the agent's descendants.
    pub(in crate::driven) owner: String,
    /// They are left out of its last words.
    pub(in crate::driven) secrets: Vec<String>,
    /// The command that installs the program.
    pub(in crate::driven) install: Option<String>,
    /// The program only holds the agent, and would take it along if it were asked to end.
    pub(in crate::driven) is_wrapper: bool,
}

pub(in crate::driven) struct Spawned {
    pub stdin: Outlet,
    pub stdout: ChildStdout,
    pub stderr: StderrTail,
    pub supervisor: Supervisor,
}

impl Invocation {
    /// Its value as the agent finds it, unless that is empty.
    pub(in crate::driven) fn variable(&self, name: impl AsRef<OsStr>) -> Option<OsString> {
        let own = self.env.iter().rfind(|(own, _)| own == name.as_ref()).map(|(_, value)| value.clone());
        own.unwrap_or_else(|| std::env::var_os(name)).filter(|value| !value.is_empty())
    }

    /// The path of the program, or why it cannot be run.
    pub(in crate::driven) fn locate(&self) -> Result<PathBuf, String> {
        let hint = self.install.as_ref().map(|command| format!("; install it with: {command}")).unwrap_or_default();
        which::which_in(&self.program, self.variable("PATH"), &self.workspace)
            .map_err(|_| format!("{} was not found, or is not executable{hint}", self.program.display()))
    }

    /// The process dies with the thread that calls this.
    pub(in crate::driven) fn spawn(&self) -> Result<Spawned, AgentError> {
        self.try_spawn().map_err(|error| AgentError::CannotStart(self.explain(&error)))
    }

    fn try_spawn(&self) -> io::Result<Spawned> {
        let mut command = Command::new(&self.program);
        for name in SECRET_VARIABLES {
            command.env_remove(name);
        }
        for (name, value) in &self.env {
            match value {
                Some(value) => command.env(name, value),
                None => command.env_remove(name),
            };
        }
        command.args(&self.args).current_dir(&self.workspace).env("PWD", &self.workspace);
        command.env(family::MARK, &self.owner).env("QWEN_CODE_NO_RELAUNCH", "true");
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).kill_on_drop(true);
        let mut command = CommandWrap::from(command);
        platform::end_with_parent(&mut command)?;
        // In a session of its own it has no terminal, so a tool that asks for a password fails and stops nothing.
        let in_session = command.wrap(ProcessSession).spawn()?;
        // The wrapper would wait for the whole group, which `Family` takes care of.
        let mut child = in_session.into_inner();
        let (Some(stdin), Some(stdout), Some(stderr), Some(id)) =
            (child.stdin().take(), child.stdout().take(), child.stderr().take(), child.id())
        else {
            return Err(io::Error::other("its pipes could not be opened"));
        };
        platform::widen_pipe(&stdout, PIPE_BYTES);
        let stderr = StderrTail::follow(stderr, self.secrets.as_slice().into());
        let supervisor = Supervisor::watch(child, Family::of(id, &self.owner, self.is_wrapper), stderr.clone());
        Ok(Spawned { stdin: Outlet::new(stdin.into_owned_fd()?)?, stdout, stderr, supervisor })
    }

    /// The kernel says "No such file" of three different things.
    fn explain(&self, error: &io::Error) -> String {
        if !Path::new(&self.workspace).is_dir() {
            return format!("the workspace {} is gone", self.workspace.display());
        }
        match self.locate() {
            Err(missing) => missing,
            Ok(path) if error.kind() == io::ErrorKind::NotFound => {
                let path = path.display();
                format!("{path} exists, but the interpreter or loader that it names is missing; install it again")
            }
            Ok(_) => format!("{}: {error}", self.program.display()),
        }
    }
}
