//! What a daemon and a keeper say on their socket. A keeper may be older than its daemon, so this only ever grows.
//!
//! The daemon sends lines: an [`Instruction`] as JSON, a tab, and for [`Instruction::Send`] the agent's line. The keeper sends one
//! line, its [`Greeting`], and then a byte whenever the spool has grown.

use std::{collections::BTreeMap, time::Duration};

use acpd_ports::RawJson;
use serde::{Deserialize, Serialize};
use tokio::{io::AsyncReadExt, net::UnixStream, time::timeout};

use crate::driven::child::Invocation;

/// The version of this protocol and of the spool.
pub(super) const LINK: u32 = 1;
const GREETING_PATIENCE: Duration = Duration::from_secs(10);

/// Numbers that the keeper remembers for the next daemon, by name. They mean nothing to it.
pub(super) type Marks = BTreeMap<String, u64>;

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) enum Instruction {
    /// The first line of all.
    Start(Box<Invocation>),
    /// How long the agent may run with no daemon. `None` is for ever.
    KeepFor(Option<Duration>),
    /// The marks are set exactly if the whole line has arrived.
    Send(Marks),
    Forget {
        output_through: u64,
        marks: Vec<String>,
    },
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) enum Greeting {
    Running { forgotten_through: u64, marks: Marks },
    CannotStart(String),
}

impl Instruction {
    /// `message` is empty, or ends with a newline.
    pub(super) fn line(&self, message: &str) -> Vec<u8> {
        let end = if message.is_empty() { "\n" } else { "" };
        [RawJson::of(self).as_str(), "\t", message, end].concat().into_bytes()
    }

    /// Also gives the agent's line. `None` for a line that was cut short, or is of a later version.
    pub(super) fn parse(mut line: Vec<u8>) -> Option<(Self, Vec<u8>)> {
        let tab = memchr::memchr(b'\t', &line).filter(|_| line.ends_with(b"\n"))?;
        let order = serde_json::from_slice(&line[..tab]).ok()?;
        line.drain(..=tab);
        Some((order, line))
    }
}

impl Greeting {
    pub(super) fn line(&self) -> Vec<u8> {
        [RawJson::of(self).as_str(), "\n"].concat().into_bytes()
    }

    /// `None` if the keeper has gone, or stays silent. Whatever follows the greeting may be read too.
    pub(super) async fn read(socket: &mut UnixStream) -> Option<Self> {
        let read_line = async {
            let mut bytes = Vec::new();
            while !bytes.contains(&b'\n') {
                socket.read_buf(&mut bytes).await.ok().filter(|read| *read > 0)?;
            }
            serde_json::from_slice(&bytes).ok()
        };
        timeout(GREETING_PATIENCE, read_line).await.ok()?
    }
}
