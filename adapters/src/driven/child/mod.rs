//! The agent as a child process, with one JSON-RPC message a line on its stdin and stdout.

mod family;
mod input;
mod lines;
mod output;
mod stderr;
mod supervisor;

use std::{ffi::OsString, io, path::PathBuf, process::Stdio, sync::Arc, time::Duration};

use acpd_ports::{AgentError, AgentLauncher, AgentProcess, ChildChannel, ToAgent};
use async_trait::async_trait;
use family::Family;
use input::Input;
use output::Output;
use process_wrap::tokio::{CommandWrap, ProcessSession, PropagateThreadDeath};
use stderr::StderrTail;
use supervisor::Supervisor;
use tokio::process::Command;

/// The variables that hold the daemon's token. The agent never gets them.
pub const TOKEN_VARIABLES: [&str; 2] = ["ACPD_TOKEN", "QWEN_SERVER_TOKEN"];

/// The variable that marks every process which stems from an agent.
pub const AGENT_MARK: &str = family::MARK;

/// Starts a command as the agent. Call it from a thread that lives as long as the daemon: the agent dies with that thread.
#[derive(Clone, Debug)]
pub struct CommandLauncher {
    pub program: OsString,
    pub args: Vec<OsString>,
    pub workspace: PathBuf,
    /// The same for every start of this daemon, and for no other daemon. It marks the agent's descendants.
    pub owner: String,
    /// The command that installs the program, for when it is missing.
    pub install: Option<&'static str>,
}

/// A command with settings of its own. Neither their values nor its arguments show in what it is reported to have said.
#[derive(Clone)]
pub struct ConfiguredLauncher {
    pub(super) command: CommandLauncher,
    pub(super) env: Vec<(String, String)>,
    secrets: Arc<[String]>,
}

struct Channel {
    input: Input,
    stderr: StderrTail,
    supervisor: Supervisor,
}

impl CommandLauncher {
    /// The path of the program, or why it cannot be run.
    pub fn locate(&self) -> Result<PathBuf, String> {
        self.locate_with(&[])
    }

    /// The same command, with `env` added to its environment. `secrets` are left out of its last words.
    pub fn configured(self, env: Vec<(String, String)>, secrets: Vec<String>) -> ConfiguredLauncher {
        let secrets = secrets.into_iter().chain(env.iter().map(|(_, value)| value.clone())).collect();
        ConfiguredLauncher { command: self, env, secrets }
    }

    pub(super) fn locate_with(&self, env: &[(String, String)]) -> Result<PathBuf, String> {
        let own_path = env.iter().find(|(name, _)| name == "PATH").map(|(_, value)| OsString::from(value));
        let hint = self.install.map(|command| format!("; install it with: {command}")).unwrap_or_default();
        which::which_in(&self.program, own_path.or_else(|| std::env::var_os("PATH")), &self.workspace)
            .map_err(|_| format!("{} was not found, or is not executable{hint}", self.program.display()))
    }

    /// The kernel says "No such file" of three different things.
    fn explain(&self, error: &io::Error, env: &[(String, String)]) -> String {
        if !self.workspace.is_dir() {
            return format!("the workspace {} is gone", self.workspace.display());
        }
        match self.locate_with(env) {
            Err(missing) => missing,
            Ok(path) if error.kind() == io::ErrorKind::NotFound => {
                format!(
                    "{} exists, but the interpreter or loader that it names is missing; install it again",
                    path.display()
                )
            }
            Ok(_) => format!("{}: {error}", self.program.display()),
        }
    }

    async fn launch_with(&self, env: &[(String, String)], secrets: Arc<[String]>) -> Result<AgentProcess, AgentError> {
        family::end_leftovers(&self.owner).await;
        self.spawn(env, secrets).map_err(|error| AgentError::CannotStart(self.explain(&error, env)))
    }

    fn spawn(&self, env: &[(String, String)], secrets: Arc<[String]>) -> io::Result<AgentProcess> {
        let mut command = Command::new(&self.program);
        for name in TOKEN_VARIABLES {
            command.env_remove(name);
        }
        command.envs(env.iter().cloned());
        command.args(&self.args).current_dir(&self.workspace).env("PWD", &self.workspace);
        command.env(family::MARK, &self.owner).env("QWEN_CODE_NO_RELAUNCH", "true");
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).kill_on_drop(true);
        let dies_with_daemon = PropagateThreadDeath::new(rustix::process::Signal::KILL.as_raw())?;
        // In a session of its own it has no terminal, so a tool that asks for a password fails and stops nothing.
        let in_session = CommandWrap::from(command).wrap(dies_with_daemon).wrap(ProcessSession).spawn()?;
        // The wrapper would wait for the whole group, which `Family` takes care of.
        let mut child = in_session.into_inner();
        let (Some(stdin), Some(stdout), Some(stderr), Some(id)) =
            (child.stdin().take(), child.stdout().take(), child.stderr().take(), child.id())
        else {
            return Err(io::Error::other("its pipes could not be opened"));
        };
        let stderr = StderrTail::follow(stderr, secrets);
        let supervisor = Supervisor::watch(child, Family::of(id, &self.owner), stderr.clone());
        let output = Box::new(Output::new(stdout, supervisor.clone()));
        Ok(AgentProcess { channel: Arc::new(Channel { input: Input::new(stdin)?, stderr, supervisor }), output })
    }
}

#[async_trait]
impl AgentLauncher for CommandLauncher {
    async fn launch(&self) -> Result<AgentProcess, AgentError> {
        self.launch_with(&[], Arc::default()).await
    }
}

#[async_trait]
impl AgentLauncher for ConfiguredLauncher {
    async fn launch(&self) -> Result<AgentProcess, AgentError> {
        self.command.launch_with(&self.env, self.secrets.clone()).await
    }
}

#[async_trait]
impl ChildChannel for Channel {
    fn send(&self, message: ToAgent) -> Result<(), AgentError> {
        self.input.send(message)
    }

    fn stderr_tail(&self) -> String {
        self.stderr.text()
    }

    async fn terminate(&self, grace: Duration) {
        self.input.close();
        self.supervisor.stop(grace, None);
        self.supervisor.exited().await;
    }
}
