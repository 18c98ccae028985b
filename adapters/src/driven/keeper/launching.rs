//! Starts an agent under a keeper.

use std::{
    fs::File,
    io,
    os::{
        fd::OwnedFd,
        unix::{net, process::CommandExt},
    },
    path::{Path, PathBuf},
    process::Stdio,
    sync::Arc,
    time::Duration,
};

use acpd_ports::{AgentError, AgentLauncher, AgentName, AgentProcess, Proofs};
use async_trait::async_trait;
use process_wrap::tokio::{CommandWrap, ProcessSession};
use rustix::process::Signal;
use tokio::{io::AsyncWriteExt, net::UnixStream, process::Command};

use super::{
    channel::KeptChannel,
    folder::{Folder, Record},
    output::KeptOutput,
    protocol::{Greeting, Instruction, LINK},
    spool::SpoolReader,
};
use crate::driven::{
    child::{Invocation, ProcessLauncher, family::end_leftovers},
    programs::SECRET_VARIABLES,
};

/// The running program must call [`be_keeper`](super::be_keeper) when its argument is `keeper`.
#[derive(Clone)]
pub struct KeepingLauncher {
    pub(super) inner: Arc<dyn ProcessLauncher>,
    pub(super) name: AgentName,
    state_folder: PathBuf,
    pub(super) keep_for: Option<Duration>,
}

impl KeepingLauncher {
    /// `state_folder` is the workspace's. The agent may run for `keep_for` with no daemon; `None` is for ever.
    pub fn new(
        inner: Arc<dyn ProcessLauncher>,
        name: AgentName,
        state_folder: &Path,
        keep_for: Option<Duration>,
    ) -> Self {
        Self { inner, name, state_folder: state_folder.to_owned(), keep_for }
    }

    async fn start(&self, folder: &Folder, lock: File, mut invocation: Invocation) -> io::Result<AgentProcess> {
        // Its own, so that the sweep for another process of this agent spares it.
        invocation.owner = format!("{}#{}", invocation.owner, folder.id());
        // With both ends made here, a keeper whose daemon dies at this point finds its socket closed, and exits.
        let listener = folder.at_socket(net::UnixListener::bind)?;
        let mut socket = connect(folder)?;
        let pid = spawn_keeper(folder, listener.into(), lock)?;
        let (agent, fingerprint, owner) = (self.name.to_string(), self.inner.fingerprint(), invocation.owner.clone());
        folder.save_record(&Record { pid, link: LINK, agent, fingerprint, owner })?;

        socket.write_all(&Instruction::Start(invocation.into()).line("")).await?;
        match Greeting::read(&mut socket).await {
            Some(Greeting::Running { .. }) => {}
            Some(Greeting::CannotStart(cause)) => return Err(io::Error::other(AgentError::CannotStart(cause))),
            None => return Err(io::Error::other("it does not answer")),
        }
        let channel = KeptChannel::linked(folder.clone(), &socket, &Proofs::default(), self.keep_for)?;
        let output = KeptOutput::new(channel.clone(), Some(socket), Some(SpoolReader::open(&folder.0, 0)?));
        Ok(AgentProcess { channel, output: Box::new(output) })
    }
}

pub(super) fn connect(folder: &Folder) -> io::Result<UnixStream> {
    let socket = folder.at_socket(net::UnixStream::connect)?;
    socket.set_nonblocking(true)?;
    UnixStream::from_std(socket)
}

/// Gives its process id.
fn spawn_keeper(folder: &Folder, listener: OwnedFd, lock: File) -> io::Result<i32> {
    let mut command = std::process::Command::new(crate::platform::own_program()?);
    command.arg0("acpd").arg("keeper").current_dir(&folder.0).stdin(listener).stdout(lock).stderr(Stdio::null());
    for name in SECRET_VARIABLES {
        command.env_remove(name);
    }
    let mut keeper = CommandWrap::from(Command::from(command)).wrap(ProcessSession).spawn()?.into_inner();
    let pid = keeper.id().and_then(|id| id.try_into().ok()).ok_or_else(|| io::Error::other("it has exited"))?;
    tokio::spawn(async move { keeper.wait().await });
    Ok(pid)
}

#[async_trait]
impl AgentLauncher for KeepingLauncher {
    async fn launch(&self) -> Result<AgentProcess, AgentError> {
        let explain = |error: io::Error| {
            let of_keeper = |error| format!("its keeper in {}: {error}", self.state_folder.display());
            error.downcast().unwrap_or_else(|error| AgentError::CannotStart(of_keeper(error)))
        };
        let invocation = self.inner.invocation().await?;
        end_leftovers(&invocation.owner).await;
        let (folder, lock) = Folder::create(&self.state_folder).map_err(explain)?;
        let started = self.start(&folder, lock, invocation).await;
        if started.is_err() {
            folder.end(Some(Signal::INT)).await;
            folder.remove();
        }
        started.map_err(explain)
    }

    async fn may_write(&self, path: &Path) -> bool {
        self.inner.may_write(path).await
    }

    fn advice(&self) -> Option<&'static str> {
        self.inner.advice()
    }
}
