//! The keeper's own process. It starts in its folder, with its socket as stdin and its lock as stdout.

use std::{io, mem, net::Shutdown, os::fd::AsFd, time::Duration};

use acpd_ports::{AgentError, AgentExit};
use rustix::buffer::spare_capacity;
use socket2::SockRef;
use tokio::{
    io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader},
    net::{UnixListener, UnixStream},
    signal::unix::{SignalKind, signal},
    time::{Instant, sleep, sleep_until},
};

use super::{
    folder::{Exit, Folder},
    protocol::{Greeting, Instruction, Marks},
    spool::SpoolWriter,
};
use crate::driven::child::{
    invocation::{PIPE_BYTES, Spawned},
    stderr::StderrTail,
};

/// Between asking the agent to end and killing it.
const GRACE: Duration = Duration::from_secs(3);
/// Beyond this, lines for an agent that does not read wait in the daemon.
const MAX_QUEUED_BYTES: usize = 2 << 20;
/// While the disk is full, or the agent does not read.
const RETRY_PAUSE: Duration = Duration::from_millis(20);
const STDERR_PAUSE: Duration = Duration::from_millis(20);

struct Keeper {
    agent: Spawned,
    has_output: bool,
    spool: SpoolWriter,
    /// Output that the disk has yet to take.
    unspooled: Vec<u8>,
    marks: Marks,
    daemon: Option<Daemon>,
    keep_for: Option<Duration>,
    /// Set while no daemon is there.
    give_up_at: Option<Instant>,
}

struct Daemon {
    socket: BufReader<UnixStream>,
    /// As much of the next line as has arrived.
    line: Vec<u8>,
}

/// Runs until its agent has ended.
pub async fn be_keeper() -> io::Result<()> {
    let (folder, listener) = (Folder(".".into()), io::stdin().as_fd().try_clone_to_owned()?);
    rustix::io::ioctl_fionbio(&listener, true)?;
    let listener = UnixListener::from_std(listener.into())?;
    let mut daemon = Daemon::at(listener.accept().await?.0);
    let Some((Instruction::Start(invocation), _)) = daemon.next_line().await.and_then(Instruction::parse) else {
        return Ok(());
    };
    let (mut terminate, mut interrupt) = (signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?);
    let spool = SpoolWriter::create(&folder.0).map_err(|error| AgentError::CannotStart(format!("its spool: {error}")));
    let (spool, agent) = match spool.and_then(|spool| Ok((spool, invocation.spawn()?))) {
        Ok(started) => started,
        Err(AgentError::CannotStart(cause)) => return daemon.greet(&Greeting::CannotStart(cause)).await,
        Err(error) => return Err(io::Error::other(error)),
    };
    tokio::spawn(save_stderr(agent.stderr.clone(), folder.clone()));
    let mut keeper = Keeper::new(agent, spool);
    keeper.receive(daemon).await;

    let supervisor = keeper.agent.supervisor.clone();
    let grace = tokio::select! {
        biased;
        _ = supervisor.exited() => None,
        _ = terminate.recv() => Some(GRACE),
        _ = interrupt.recv() => Some(Duration::ZERO),
        () = keeper.serve(&listener) => Some(GRACE),
    };
    keeper.spool_the_rest();
    if let Some(grace) = grace {
        keeper.agent.stdin.close();
        supervisor.stop(grace, None);
    }
    // What it says as it is being ended is no part of a turn.
    let mut stdout = keeper.agent.stdout;
    tokio::spawn(async move { tokio::io::copy(&mut stdout, &mut tokio::io::sink()).await });
    let AgentExit { code, signal, fault, stderr_tail } = supervisor.exited().await;
    let saved_tail = folder.save_stderr_tail(&stderr_tail);
    folder.save_exit(&Exit { code, signal, fault, was_ended: grace.is_some() }).and(saved_tail)
}

async fn save_stderr(mut stderr: StderrTail, folder: Folder) {
    while stderr.grew().await {
        // On a full disk the daemon shows an older tail.
        drop(folder.save_stderr_tail(&stderr.text()));
        sleep(STDERR_PAUSE).await;
    }
}

impl Keeper {
    fn new(agent: Spawned, spool: SpoolWriter) -> Self {
        Self {
            agent,
            has_output: true,
            spool,
            unspooled: Vec::with_capacity(PIPE_BYTES),
            marks: Marks::new(),
            daemon: None,
            // Until a daemon has said otherwise, the agent has no work to keep.
            keep_for: Some(Duration::ZERO),
            give_up_at: None,
        }
    }

    /// Ends when no daemon has come in time.
    async fn serve(&mut self, listener: &UnixListener) {
        loop {
            let takes_orders = self.agent.stdin.queued_bytes() < MAX_QUEUED_BYTES;
            let takes_output = self.has_output && self.unspooled.is_empty() && self.spool.has_room();
            let is_held_up = !takes_orders || !self.unspooled.is_empty();
            tokio::select! {
                biased;
                () = async { sleep_until(self.give_up_at.unwrap_or_else(Instant::now)).await }, if self.give_up_at.is_some() => return,
                Ok((socket, _)) = listener.accept() => self.receive(Daemon::at(socket)).await,
                line = async { self.daemon.as_mut()?.next_line().await }, if takes_orders && self.daemon.is_some() => match line {
                    Some(line) => self.obey(line),
                    None => self.part().await,
                },
                read = self.agent.stdout.read_buf(&mut self.unspooled), if takes_output => match read {
                    Ok(1..) => self.spool_and_tell().await,
                    _ => self.note_end_of_output(),
                },
                () = async { sleep(RETRY_PAUSE).await }, if is_held_up => self.spool_and_tell().await,
            }
        }
    }

    /// The daemon before it has ended, since it held the workspace.
    async fn receive(&mut self, mut daemon: Daemon) {
        self.part().await;
        let greeting = Greeting::Running { forgotten_through: self.spool.forgotten_through, marks: self.marks.clone() };
        if daemon.greet(&greeting).await.is_ok() {
            (self.daemon, self.give_up_at) = (Some(daemon), None);
        } else if self.give_up_at.is_none() {
            self.start_waiting();
        }
    }

    /// The daemon counts on all that it has got into the socket.
    async fn part(&mut self) {
        let Some(mut daemon) = self.daemon.take() else { return };
        // It fails only if the socket is shut already.
        drop(SockRef::from(daemon.socket.get_ref()).shutdown(Shutdown::Read));
        while let Some(line) = daemon.next_line().await {
            self.obey(line);
        }
        self.start_waiting();
    }

    fn start_waiting(&mut self) {
        self.give_up_at = self.keep_for.and_then(|limit| Instant::now().checked_add(limit));
    }

    fn obey(&mut self, line: Vec<u8>) {
        match Instruction::parse(line) {
            Some((Instruction::KeepFor(limit), _)) => self.keep_for = limit,
            Some((Instruction::Send(marks), message)) => {
                if self.agent.stdin.send(message).is_ok() {
                    self.marks.extend(marks);
                }
            }
            Some((Instruction::Forget { output_through, marks }, _)) => {
                self.spool.forget_through(output_through);
                marks.iter().for_each(|name| _ = self.marks.remove(name));
            }
            Some((Instruction::Start(_), _)) | None => {}
        }
    }

    /// The byte also finds out whether the daemon is still there. One that has unread bytes needs no more.
    async fn spool_and_tell(&mut self) {
        self.spool.append(&mut self.unspooled);
        let told = self.daemon.as_ref().map(|daemon| rustix::io::write(daemon.socket.get_ref(), b"\n"));
        if told.is_some_and(|told| told.is_err_and(|error| error != rustix::io::Errno::AGAIN)) {
            self.part().await;
        }
    }

    fn note_end_of_output(&mut self) {
        self.has_output = false;
        let supervisor = self.agent.supervisor.clone();
        tokio::spawn(async move { supervisor.exited_after_output().await });
    }

    /// What the pipe holds, whatever the spool's size.
    fn spool_the_rest(&mut self) {
        self.unspooled.reserve(PIPE_BYTES);
        // It may be empty.
        let _ = rustix::io::read(&self.agent.stdout, spare_capacity(&mut self.unspooled));
        self.spool.append(&mut self.unspooled);
    }
}

impl Daemon {
    fn at(socket: UnixStream) -> Self {
        Self { socket: BufReader::new(socket), line: Vec::new() }
    }

    async fn greet(&mut self, greeting: &Greeting) -> io::Result<()> {
        self.socket.write_all(&greeting.line()).await
    }

    /// `None` at the end. Dropping the future loses nothing.
    async fn next_line(&mut self) -> Option<Vec<u8>> {
        self.socket.read_until(b'\n', &mut self.line).await.ok().filter(|read| *read > 0)?;
        Some(mem::take(&mut self.line))
    }
}
