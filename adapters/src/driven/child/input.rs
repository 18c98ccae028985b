//! The agent's stdin.

use std::{
    io,
    sync::{Arc, Mutex, Weak},
};

use acpd_ports::{AgentError, FileError, FileErrorKind, RawJson, RawObject, Refusal, RpcFault, ToAgent};
use tokio::{
    net::unix::pipe,
    process::ChildStdin,
    sync::{OwnedSemaphorePermit, Semaphore, mpsc},
    task::AbortHandle,
};

use crate::{jsonrpc, status::file_status};

/// Several prompts of the largest size.
const MAX_QUEUED_BYTES: usize = 128 << 20;

pub(super) struct Input {
    /// The writer owns it, so that its end closes the pipe. Senders take turns, so that no line is cut by another.
    pipe: Mutex<Weak<pipe::Sender>>,
    /// What the pipe had no room for. Bounded by `room`.
    queue: mpsc::UnboundedSender<(Vec<u8>, OwnedSemaphorePermit)>,
    room: Arc<Semaphore>,
    writer: AbortHandle,
}

impl Input {
    pub(super) fn new(stdin: ChildStdin) -> io::Result<Self> {
        let pipe = Arc::new(pipe::Sender::from_owned_fd(stdin.into_owned_fd()?)?);
        let (queue, mut waiting) = mpsc::unbounded_channel::<(Vec<u8>, OwnedSemaphorePermit)>();
        let direct = Arc::downgrade(&pipe);
        let write_all = async move {
            while let Some((bytes, _room)) = waiting.recv().await {
                let mut rest = &bytes[..];
                while !rest.is_empty() && pipe.writable().await.is_ok() {
                    rest = write_some(&pipe, rest);
                }
            }
        };
        let writer = tokio::spawn(write_all).abort_handle();
        Ok(Self { pipe: Mutex::new(direct), queue, room: Arc::new(Semaphore::new(MAX_QUEUED_BYTES)), writer })
    }

    /// Writes at once if nothing is queued, so that the agent is at work while the subscribers are told.
    pub(super) fn send(&self, message: ToAgent) -> Result<(), AgentError> {
        let line = line_of(message);
        let pipe = crate::sync::lock(&self.pipe);
        let rest = match pipe.upgrade().filter(|_| self.room.available_permits() == MAX_QUEUED_BYTES) {
            Some(pipe) => write_some(&pipe, line.as_bytes()),
            None => line.as_bytes(),
        };
        if rest.is_empty() {
            return Ok(());
        }
        let room = u32::try_from(rest.len()).ok().and_then(|size| self.room.clone().try_acquire_many_owned(size).ok());
        self.queue.send((rest.to_vec(), room.ok_or(AgentError::NotReading)?)).map_err(|_| AgentError::NotReading)
    }

    pub(super) fn close(&self) {
        self.writer.abort();
    }
}

impl Drop for Input {
    fn drop(&mut self) {
        self.close();
    }
}

/// Gives what is left to write. A broken pipe means that the agent is ending, and its exit tells why.
fn write_some<'a>(pipe: &pipe::Sender, bytes: &'a [u8]) -> &'a [u8] {
    match pipe.try_write(bytes) {
        Ok(written) => &bytes[written..],
        Err(error) if error.kind() == io::ErrorKind::WouldBlock => bytes,
        Err(_) => &[],
    }
}

fn line_of(message: ToAgent) -> String {
    let json = match message {
        ToAgent::Request { id, method, params } => jsonrpc::request(&id, &method, params.as_str()),
        ToAgent::Notification { method, params } => jsonrpc::notification(&method, params.as_str()),
        ToAgent::Response { id, outcome: Ok(result) } => jsonrpc::success(&id, &result),
        ToAgent::Response { id, outcome: Err(refusal) } => jsonrpc::failure(Some(&id), &fault_of(refusal)),
    };
    // Some agents split lines at these two.
    json.replace('\u{2028}', "\\u2028").replace('\u{2029}', "\\u2029") + "\n"
}

fn fault_of(refusal: Refusal) -> RpcFault {
    let data = |error: &FileError| {
        let data = RawObject::default().with("errorKind", error.kind.name());
        Some(RawJson::of(&data.with("status", &file_status(error.kind).as_u16())))
    };
    match refusal {
        Refusal::UnknownMethod => jsonrpc::fault(jsonrpc::METHOD_NOT_FOUND, "Method not found", None),
        Refusal::BadParams(cause) => jsonrpc::fault(jsonrpc::INVALID_PARAMS, cause, None),
        // Some agents take these very words to mean a new file, and any others as fatal.
        Refusal::Read(error) if error.kind == FileErrorKind::NotFound => {
            jsonrpc::fault(jsonrpc::RESOURCE_NOT_FOUND, format!("Resource not found: {error}"), data(&error))
        }
        Refusal::Read(error) | Refusal::Write(error) => {
            let is_invalid = error.kind == FileErrorKind::Invalid;
            let code = if is_invalid { jsonrpc::INVALID_PARAMS } else { jsonrpc::INTERNAL_ERROR };
            jsonrpc::fault(code, &error.message, data(&error))
        }
        Refusal::Relayed(fault) => fault,
    }
}
