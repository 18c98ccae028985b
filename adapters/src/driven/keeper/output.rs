//! The output of a kept agent, which the daemon reads from the spool.

use std::sync::Arc;

use acpd_ports::{AgentExit, AgentOutput, FromAgent};
use async_trait::async_trait;
use rustix::process::Signal;
use tokio::{io::AsyncReadExt, net::UnixStream};

use super::{channel::KeptChannel, spool::SpoolReader};
use crate::driven::child::lines::{LineTooLong, Lines};

pub(super) struct KeptOutput {
    channel: Arc<KeptChannel>,
    /// `None` once the keeper has gone, so that the spool grows no more.
    socket: Option<UnixStream>,
    /// `None` once nothing more is to be read.
    spool: Option<SpoolReader>,
    lines: Lines,
    /// Why the agent must be ended.
    fault: Option<String>,
}

impl KeptOutput {
    pub(super) fn new(channel: Arc<KeptChannel>, socket: Option<UnixStream>, spool: Option<SpoolReader>) -> Self {
        let mut lines = Lines::default();
        lines.taken_through = spool.as_ref().map_or(0, |spool| spool.position);
        Self { channel, socket, spool, lines, fault: None }
    }

    /// False at the end.
    async fn read(&mut self) -> std::io::Result<bool> {
        let Some(spool) = &mut self.spool else { return Ok(false) };
        while !spool.read(self.lines.room())? {
            let Some(socket) = &mut self.socket else { return Ok(false) };
            self.lines.rest();
            if !matches!(socket.read(&mut [0; 512]).await, Ok(1..)) {
                self.socket = None;
            }
        }
        Ok(true)
    }
}

#[async_trait]
impl AgentOutput for KeptOutput {
    async fn next(&mut self) -> Result<Vec<FromAgent>, AgentExit> {
        if self.spool.is_some() {
            let read = self.read().await;
            if self.channel.is_left() {
                return std::future::pending().await;
            }
            if !matches!(read, Ok(true)) {
                self.fault = read.err().map(|error| format!("its keeper's spool cannot be read: {error}"));
                self.spool = None;
                self.lines.room().push(b'\n');
            }
            match self.lines.take().await {
                Ok(messages) => return Ok(messages),
                Err(LineTooLong) => (self.spool, self.fault) = (None, Some(LineTooLong::FAULT.to_owned())),
            }
        }
        let exit = self.channel.folder.end(self.fault.is_some().then_some(Signal::INT)).await;
        Err(AgentExit { fault: self.fault.take().or(exit.fault), ..exit })
    }

    fn positions(&self) -> &[u64] {
        &self.lines.positions
    }

    fn read_through(&self) -> u64 {
        self.lines.taken_through
    }
}
