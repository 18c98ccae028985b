//! A pipe or a socket that takes whole lines, in order, and never makes its caller wait.

use std::{
    io,
    os::fd::OwnedFd,
    sync::{Arc, Mutex, Weak},
};

use acpd_ports::AgentError;
use tokio::{
    net::unix::pipe,
    sync::{OwnedSemaphorePermit, Semaphore, mpsc},
    task::AbortHandle,
};

/// Several prompts of the largest size.
const MAX_QUEUED_BYTES: usize = 128 << 20;

pub(in crate::driven) struct Outlet {
    /// The writer owns it, so that its end closes it. Senders take turns, so that no line is cut by another.
    target: Mutex<Weak<pipe::Sender>>,
    /// What it had no room for. Bounded by `room`.
    queue: mpsc::UnboundedSender<Queued>,
    room: Arc<Semaphore>,
    writer: AbortHandle,
}

struct Queued {
    bytes: Vec<u8>,
    written: usize,
    _room: OwnedSemaphorePermit,
}

impl Outlet {
    pub(in crate::driven) fn new(target: OwnedFd) -> io::Result<Self> {
        rustix::io::ioctl_fionbio(&target, true)?;
        let target = Arc::new(pipe::Sender::from_owned_fd_unchecked(target)?);
        let (queue, mut waiting) = mpsc::unbounded_channel::<Queued>();
        let direct = Arc::downgrade(&target);
        let write_all = async move {
            while let Some(mut line) = waiting.recv().await {
                while line.written < line.bytes.len() && target.writable().await.is_ok() {
                    line.written += write_some(&target, &line.bytes[line.written..]);
                }
            }
        };
        let writer = tokio::spawn(write_all).abort_handle();
        Ok(Self { target: Mutex::new(direct), queue, room: Arc::new(Semaphore::new(MAX_QUEUED_BYTES)), writer })
    }

    /// Writes at once if nothing is queued, so that the agent is at work while the subscribers are told.
    pub(in crate::driven) fn send(&self, bytes: Vec<u8>) -> Result<(), AgentError> {
        let target = crate::sync::lock(&self.target);
        let written = match target.upgrade().filter(|_| self.queued_bytes() == 0) {
            Some(target) => write_some(&target, &bytes),
            None => 0,
        };
        if written == bytes.len() {
            return Ok(());
        }
        let size = u32::try_from(bytes.len() - written).map_err(|_| AgentError::NotReading)?;
        let room = self.room.clone().try_acquire_many_owned(size).map_err(|_| AgentError::NotReading)?;
        self.queue.send(Queued { bytes, written, _room: room }).map_err(|_| AgentError::NotReading)
    }

    /// Of the lines that the kernel does not have whole.
    pub(in crate::driven) fn queued_bytes(&self) -> usize {
        MAX_QUEUED_BYTES - self.room.available_permits()
    }

    pub(in crate::driven) fn close(&self) {
        self.writer.abort();
    }
}

impl Drop for Outlet {
    fn drop(&mut self) {
        self.close();
    }
}

/// Gives how many bytes are done with. A broken pipe means that the reader is ending, and its exit tells why.
fn write_some(target: &pipe::Sender, bytes: &[u8]) -> usize {
    match target.try_write(bytes) {
        Ok(written) => written,
        Err(error) if error.kind() == io::ErrorKind::WouldBlock => 0,
        Err(_) => bytes.len(),
    }
}
