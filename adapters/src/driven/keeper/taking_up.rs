//! Finds the keepers that earlier daemons have left in a workspace's state folder.

use std::{
    io,
    path::{Path, PathBuf},
};

use acpd_ports::{AgentProcess, Condition, KeptAgent, KeptAgents, Proofs};
use async_trait::async_trait;
use futures_util::future::join_all;
use rustix::process::Signal;

use super::{
    channel::{KeptChannel, proofs_in},
    folder::{Folder, Record},
    launching::{KeepingLauncher, connect},
    output::KeptOutput,
    protocol::{Greeting, LINK},
    spool::SpoolReader,
};

pub struct Keepers {
    state_folder: PathBuf,
    launchers: Vec<KeepingLauncher>,
}

impl Keepers {
    /// The caller holds that state folder. An agent is fit to go on only if one of `launchers` would start it alike.
    pub fn new(state_folder: &Path, launchers: Vec<KeepingLauncher>) -> Self {
        Self { state_folder: state_folder.to_owned(), launchers }
    }

    /// Whether there are any, running or not.
    pub fn exist(&self) -> bool {
        !Folder::all(&self.state_folder).is_empty()
    }

    pub fn is_one_running(&self) -> bool {
        Folder::all(&self.state_folder).iter().any(Folder::has_process)
    }

    /// Ends their agents, and tells whether one was running. Their output stays for the next daemon.
    pub async fn end_all(&self) -> bool {
        let (was_one_running, folders) = (self.is_one_running(), Folder::all(&self.state_folder));
        join_all(folders.iter().map(|folder| folder.end(Some(Signal::TERM)))).await;
        was_one_running
    }

    async fn take_up_one(&self, folder: Folder) -> KeptAgent {
        let Record { link, agent, fingerprint, .. } = folder.record().unwrap_or_default();
        let is_its = |launcher: &&KeepingLauncher| {
            launcher.name.as_str() == agent && launcher.inner.fingerprint() == fingerprint
        };
        match self.launchers.iter().find(is_its) {
            _ if link != LINK => {
                tracing::warn!(
                    agent,
                    "a keeper has the unknown link {link}; its agent is ended, and its spool is lost"
                );
            }
            _ if !folder.has_process() => {}
            None => tracing::info!(agent, "a kept agent is ended, as this daemon would not have started it so"),
            Some(launcher) => match link_to(&folder, launcher).await {
                Ok(kept) => return kept,
                Err(error) => tracing::warn!(agent, "a keeper is ended, and its spool may be lost: {error}"),
            },
        }
        folder.end(Some(Signal::TERM)).await;
        let has_crashed = link == LINK && folder.exit().is_some_and(|exit| !exit.was_ended);
        let spool = SpoolReader::open(&folder.0, 0).ok().filter(|_| link == LINK);
        let channel = KeptChannel::unlinked(folder);
        let process = AgentProcess { output: Box::new(KeptOutput::new(channel.clone(), None, spool)), channel };
        let condition = if has_crashed { Condition::Crashed } else { Condition::Unfit };
        KeptAgent::new(agent.into(), process, condition, Proofs::default())
    }
}

async fn link_to(folder: &Folder, launcher: &KeepingLauncher) -> io::Result<KeptAgent> {
    let mut socket = connect(folder)?;
    let Some(Greeting::Running { forgotten_through, marks }) = Greeting::read(&mut socket).await else {
        return Err(io::Error::other("it does not answer"));
    };
    let (proofs, spool) = (proofs_in(&marks), SpoolReader::open(&folder.0, forgotten_through)?);
    let channel = KeptChannel::linked(folder.clone(), &socket, &proofs, launcher.keep_for)?;
    let process =
        AgentProcess { output: Box::new(KeptOutput::new(channel.clone(), Some(socket), Some(spool))), channel };
    Ok(KeptAgent::new(launcher.name.clone(), process, Condition::Fit, proofs))
}

#[async_trait]
impl KeptAgents for Keepers {
    async fn take_up(&self) -> Vec<KeptAgent> {
        join_all(Folder::all(&self.state_folder).into_iter().map(|folder| self.take_up_one(folder))).await
    }
}
