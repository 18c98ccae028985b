//! The agent as a child process, with one JSON-RPC message a line on its stdin and stdout.

pub(super) mod encoding;
pub(super) mod family;
pub(super) mod invocation;
pub(super) mod lines;
pub(super) mod outlet;
mod output;
pub(super) mod stderr;
pub(super) mod supervisor;

use std::{ffi::OsString, path::PathBuf, sync::Arc, time::Duration};

use acpd_ports::{AgentError, AgentLauncher, AgentProcess, ChildChannel, ToAgent};
use async_trait::async_trait;
pub use invocation::Invocation;
use invocation::Spawned;
use outlet::Outlet;
use output::Output;
use stderr::StderrTail;
use supervisor::Supervisor;

/// The variable that marks every process which stems from an agent.
pub const AGENT_MARK: &str = family::MARK;

/// A launcher whose process another can start in its place.
#[async_trait]
pub trait ProcessLauncher: AgentLauncher {
    async fn invocation(&self) -> Result<Invocation, AgentError>;

    /// A hash of all that the user has chosen of the process.
    fn fingerprint(&self) -> String;
}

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
pub struct ConfiguredLauncher(pub(super) Invocation);

struct Channel {
    stdin: Outlet,
    stderr: StderrTail,
    supervisor: Supervisor,
}

impl CommandLauncher {
    /// The path of the program, or why it cannot be run.
    pub fn locate(&self) -> Result<PathBuf, String> {
        self.clone().configured(Vec::new(), Vec::new()).0.locate()
    }

    /// The same command, with `env` added to its environment. `secrets` are left out of its last words.
    pub fn configured(self, env: Vec<(String, String)>, secrets: Vec<String>) -> ConfiguredLauncher {
        let Self { program, args, workspace, owner, install } = self;
        ConfiguredLauncher(Invocation {
            secrets: secrets.into_iter().chain(env.iter().map(|(_, value)| value.clone())).collect(),
            env: env.into_iter().map(|(name, value)| (name.into(), Some(value.into()))).collect(),
            program,
            args,
            workspace: workspace.into(),
            owner,
            install: install.map(str::to_owned),
            is_wrapper: false,
        })
    }
}

/// As a child of the daemon.
pub(super) async fn launch(invocation: &Invocation) -> Result<AgentProcess, AgentError> {
    family::end_leftovers(&invocation.owner).await;
    let Spawned { stdin, stdout, stderr, supervisor } = invocation.spawn()?;
    let output = Box::new(Output::new(stdout, supervisor.clone()));
    Ok(AgentProcess { channel: Arc::new(Channel { stdin, stderr, supervisor }), output })
}

#[async_trait]
impl AgentLauncher for CommandLauncher {
    async fn launch(&self) -> Result<AgentProcess, AgentError> {
        self.clone().configured(Vec::new(), Vec::new()).launch().await
    }
}

#[async_trait]
impl AgentLauncher for ConfiguredLauncher {
    async fn launch(&self) -> Result<AgentProcess, AgentError> {
        launch(&self.0).await
    }
}

#[async_trait]
impl ProcessLauncher for ConfiguredLauncher {
    async fn invocation(&self) -> Result<Invocation, AgentError> {
        Ok(self.0.clone())
    }

    fn fingerprint(&self) -> String {
        let Invocation { program, args, env, .. } = &self.0;
        fingerprint_of(&(program, args, env.iter().collect::<std::collections::BTreeSet<_>>()))
    }
}

pub(super) fn fingerprint_of(choices: &impl serde::Serialize) -> String {
    blake3::hash(acpd_ports::RawJson::of(choices).as_str().as_bytes()).to_string()
}

#[async_trait]
impl ChildChannel for Channel {
    fn send(&self, message: ToAgent) -> Result<(), AgentError> {
        self.stdin.send(encoding::line_of(message).into_bytes())
    }

    fn stderr_tail(&self) -> String {
        self.stderr.text()
    }

    async fn terminate(&self, grace: Duration) {
        self.stdin.close();
        self.supervisor.stop(grace, None);
        self.supervisor.exited().await;
    }
}
