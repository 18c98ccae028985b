//! The agent's stdout.

use std::{future::poll_fn, pin::pin, time::Duration};

use acpd_ports::{AgentExit, AgentOutput, FromAgent};
use async_trait::async_trait;
use rustix::buffer::spare_capacity;
use tokio::{io::AsyncReadExt, process::ChildStdout};

use super::{
    lines::{LineTooLong, Lines},
    supervisor::Supervisor,
};

pub(super) struct Output {
    /// `None` once nothing more is to be read.
    stdout: Option<ChildStdout>,
    lines: Lines,
    supervisor: Supervisor,
}

impl Output {
    pub(super) fn new(stdout: ChildStdout, supervisor: Supervisor) -> Self {
        Self { stdout: Some(stdout), lines: Lines::default(), supervisor }
    }

    /// False at the end. That is known from the exit, as the agent's children may hold the pipe open.
    async fn read(&mut self) -> bool {
        let Some(stdout) = &mut self.stdout else { return false };
        let read_or_rest = poll_fn(|context| {
            let read = pin!(stdout.read_buf(self.lines.room())).poll(context);
            self.lines.rest();
            read
        });
        tokio::select! {
            biased;
            read = read_or_rest => read.is_ok_and(|bytes| bytes > 0),
            _ = self.supervisor.exited() => rustix::io::read(&*stdout, spare_capacity(self.lines.room())).is_ok_and(|bytes| bytes > 0),
        }
    }
}

#[async_trait]
impl AgentOutput for Output {
    async fn next(&mut self) -> Result<Vec<FromAgent>, AgentExit> {
        while self.stdout.is_some() {
            if !self.read().await {
                self.stdout = None;
                self.lines.room().push(b'\n');
            }
            match self.lines.take().await {
                Ok(messages) if messages.is_empty() => {}
                Ok(messages) => return Ok(messages),
                Err(LineTooLong) => {
                    self.supervisor.stop(Duration::ZERO, Some(LineTooLong::FAULT));
                    self.stdout = None;
                }
            }
        }
        Err(self.supervisor.exited_after_output().await)
    }
}
