//! The agent's stdout.

use std::time::Duration;

use acpd_ports::{AgentExit, AgentOutput, FromAgent};
use async_trait::async_trait;
use rustix::buffer::spare_capacity;
use tokio::{io::AsyncReadExt, process::ChildStdout, time::timeout};

use super::{
    lines::{LineTooLong, Lines},
    supervisor::Supervisor,
};
use crate::pool::on_pool;

/// Lets a fast agent write on while a commit runs, so that the next one holds more.
const PIPE_BYTES: usize = 256 << 10;
/// How long an agent that has closed its output may take to exit.
const EXIT_PATIENCE: Duration = Duration::from_secs(2);

pub(super) struct Output {
    /// `None` once nothing more is to be read.
    stdout: Option<ChildStdout>,
    lines: Lines,
    supervisor: Supervisor,
}

impl Output {
    pub(super) fn new(stdout: ChildStdout, supervisor: Supervisor) -> Self {
        // The default size works too.
        let _ = rustix::pipe::fcntl_setpipe_size(&stdout, PIPE_BYTES);
        Self { stdout: Some(stdout), lines: Lines::default(), supervisor }
    }

    async fn take_lines(&mut self) -> Result<Vec<FromAgent>, LineTooLong> {
        if !self.lines.has_long_line() {
            return self.lines.take();
        }
        let mut lines = std::mem::take(&mut self.lines);
        let (taken, lines) = on_pool(move || (lines.take(), lines)).await;
        self.lines = lines;
        taken
    }

    /// False at the end. That is known from the exit, as the agent's children may hold the pipe open.
    async fn read(&mut self) -> bool {
        let Some(stdout) = &mut self.stdout else { return false };
        tokio::select! {
            biased;
            read = stdout.read_buf(self.lines.room()) => read.is_ok_and(|bytes| bytes > 0),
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
            match self.take_lines().await {
                Ok(messages) if messages.is_empty() => {}
                Ok(messages) => return Ok(messages),
                Err(LineTooLong) => {
                    self.supervisor.stop(Duration::ZERO, Some("it wrote a line of more than 64 MiB"));
                    self.stdout = None;
                }
            }
        }
        if timeout(EXIT_PATIENCE, self.supervisor.exited()).await.is_err() {
            self.supervisor.stop(Duration::ZERO, Some("it closed its output"));
        }
        Err(self.supervisor.exited().await)
    }
}
