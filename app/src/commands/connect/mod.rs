//! `acpd connect`: an ACP agent on stdio that is a WebSocket client of a daemon, and outlasts its restarts.

mod editor;
mod socket;

use std::{cell::RefCell, future::pending, io, time::Duration};

use acpd_ports::{RawJson, RawObject};
use anyhow::{Context, bail};
use editor::{Editor, failure, id_of, line_of};
use futures_util::{SinkExt, Stream, StreamExt};
use socket::Socket;
use tokio::{
    io::{AsyncBufReadExt, AsyncWriteExt, BufReader, Stdout},
    sync::{Mutex, mpsc},
    time::{Instant, sleep, timeout},
};
use tokio_tungstenite::tungstenite::{self, Message};

use crate::{
    client::{Client, encoded},
    terminal,
};

/// For the daemon to confirm the close.
const CLOSE_PATIENCE: Duration = Duration::from_secs(2);
/// Three of the daemon's pings.
const SILENCE_LIMIT: Duration = Duration::from_secs(45);
const ABSENCE_LIMIT: Duration = Duration::from_secs(30);
const RETRY_PAUSE: Duration = Duration::from_millis(250);
/// The daemon ends a connection that sends more.
const MAX_LINE_BYTES: usize = 10 << 20;
const MAX_WAITING_LINES: usize = 64;
const INVALID_REQUEST: i32 = -32600;
const LOST: &str = "the connection to the daemon was lost";

struct Relay {
    /// That of `/acp`, with its query.
    path: String,
    editor: RefCell<Editor>,
    stdout: Mutex<Stdout>,
}

enum Parting {
    EditorLeft,
    ConnectionLost,
}

pub(super) async fn relay(mut client: Client, agent: Option<&str>) -> anyhow::Result<()> {
    let mut query = Vec::from_iter(agent.map(|name| format!("agent={}", encoded(&name.to_ascii_lowercase()))));
    // Each session's `cwd` selects its own workspace, so this one is only for calls that name none.
    if client.target.url.is_none() || !client.target.workspace.is_empty() {
        query.push(format!("workspace={}", encoded(client.workspace().await?.id.as_str())));
    }
    let path = if query.is_empty() { "/acp".to_owned() } else { format!("/acp?{}", query.join("&")) };
    let mut socket = socket::open(&client, &path).await?;
    let relay = Relay { path, editor: RefCell::default(), stdout: Mutex::new(tokio::io::stdout()) };
    let (sender, mut lines) = mpsc::channel(MAX_WAITING_LINES);
    let mut stdin = tokio::spawn(read_stdin(sender));
    while let Parting::ConnectionLost = relay.carry(socket, &mut lines).await? {
        relay.fail_open_requests().await?;
        let reconnected = tokio::select! {
            biased;
            _ = &mut stdin => return Ok(()),
            reconnected = relay.reconnect(&mut client) => reconnected,
        };
        match reconnected {
            Ok(again) => socket = again,
            Err(error) => {
                while let Ok(line) = lines.try_recv() {
                    relay.editor.borrow_mut().sends(&line);
                }
                relay.fail_open_requests().await?;
                return Err(error.context(LOST));
            }
        }
    }
    Ok(())
}

impl Relay {
    /// Both ways at once, so that neither side's full buffer stops the other.
    async fn carry(&self, socket: Socket, lines: &mut mpsc::Receiver<String>) -> io::Result<Parting> {
        let (mut daemon, mut frames) = socket.split();
        let send_all = async {
            while let Some(line) = lines.recv().await {
                if line.len() > MAX_LINE_BYTES {
                    self.refuse(&line).await?;
                    continue;
                }
                let is_wanted = self.editor.borrow_mut().sends(&line);
                if is_wanted && daemon.send(Message::text(line)).await.is_err() {
                    // The reader finds out too, and reports it.
                    pending::<()>().await;
                }
            }
            drop(daemon.close().await);
            io::Result::Ok(())
        };
        let mut receive_all = Box::pin(async {
            while let Some(frame) = next_text(&mut frames).await {
                self.pass_on(&frame).await?;
            }
            io::Result::Ok(())
        });
        tokio::select! {
            sent = send_all => {
                sent?;
                timeout(CLOSE_PATIENCE, receive_all).await.unwrap_or(Ok(()))?;
                Ok(Parting::EditorLeft)
            }
            received = &mut receive_all => received.map(|()| Parting::ConnectionLost),
        }
    }

    async fn reconnect(&self, client: &mut Client) -> anyhow::Result<Socket> {
        let deadline = Instant::now() + ABSENCE_LIMIT;
        loop {
            sleep(RETRY_PAUSE).await;
            let attempt = async {
                *client = client.renewed()?;
                let mut socket = socket::open(client, &self.path).await?;
                self.restore(&mut socket).await?;
                anyhow::Ok(socket)
            };
            match attempt.await {
                Err(_) if Instant::now() < deadline => self.fail_open_requests().await?,
                outcome => return outcome,
            }
        }
    }

    /// Repeats what the editor had told the last connection.
    async fn restore(&self, socket: &mut Socket) -> anyhow::Result<()> {
        let Some(greeting) = self.editor.borrow().greeting().cloned() else { return Ok(()) };
        if let Some(refusal) = self.call(socket, "initialize", &greeting).await? {
            bail!("the daemon refuses the editor: {refusal}");
        }
        let sessions: Vec<RawObject> = self.editor.borrow().sessions().cloned().collect();
        for session in sessions {
            if let Some(refusal) = self.call(socket, "session/resume", &session).await? {
                let id = session.text("sessionId").unwrap_or_default();
                terminal::fail(&format!("the session {id} cannot be resumed: {refusal}"));
            }
        }
        Ok(())
    }

    /// A request that the editor does not see. Gives the message of a refusal.
    async fn call(&self, socket: &mut Socket, method: &str, params: &RawObject) -> anyhow::Result<Option<String>> {
        let id = RawJson::of(&uuid::Uuid::new_v4().to_string());
        let request = RawObject::default().with("id", &id).with("method", method).with("params", params);
        socket.send(Message::text(line_of(request))).await?;
        loop {
            let frame = next_text(socket).await.context("the daemon went away again")?;
            match serde_json::from_str::<RawObject>(&frame) {
                Ok(response) if id_of(&response).as_ref() == Some(&id) => {
                    return Ok(response
                        .get::<RawObject>("error")
                        .map(|error| error.text("message").unwrap_or_default()));
                }
                _ => self.pass_on(&frame).await?,
            }
        }
    }

    async fn pass_on(&self, frame: &str) -> io::Result<()> {
        let is_wanted = self.editor.borrow_mut().receives(frame);
        if is_wanted { self.print(frame).await } else { Ok(()) }
    }

    async fn refuse(&self, line: &str) -> io::Result<()> {
        let message = format!("a message may have at most {} MiB ({MAX_LINE_BYTES} bytes)", MAX_LINE_BYTES >> 20);
        let request = serde_json::from_str::<RawObject>(line).ok().filter(|sent| sent.text("method").is_some());
        let id = request.as_ref().and_then(id_of).unwrap_or_else(|| RawJson::of(&()));
        self.print(&failure(&id, INVALID_REQUEST, &message)).await
    }

    async fn fail_open_requests(&self) -> io::Result<()> {
        let lines = self.editor.borrow_mut().loses_connection(LOST);
        for line in lines {
            self.print(&line).await?;
        }
        Ok(())
    }

    async fn print(&self, line: &str) -> io::Result<()> {
        let mut stdout = self.stdout.lock().await;
        stdout.write_all(format!("{line}\n").as_bytes()).await?;
        stdout.flush().await
    }
}

/// `None` once the connection has ended, or has been silent for too long.
async fn next_text(frames: &mut (impl Stream<Item = tungstenite::Result<Message>> + Unpin)) -> Option<String> {
    loop {
        if let Message::Text(text) = timeout(SILENCE_LIMIT, frames.next()).await.ok()??.ok()? {
            return Some(text.as_str().to_owned());
        }
    }
}

async fn read_stdin(lines: mpsc::Sender<String>) {
    let mut stdin = BufReader::new(tokio::io::stdin()).split(b'\n');
    while let Ok(Some(line)) = stdin.next_segment().await {
        let line = encoding_rs::UTF_8.decode_with_bom_removal(line.trim_ascii()).0;
        if !line.is_empty() && lines.send(line.into_owned()).await.is_err() {
            return;
        }
    }
}
