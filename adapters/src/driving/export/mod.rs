//! A conversation as a file. It is written as it is read, so its size costs no memory.

mod for_people;
mod for_programs;

use std::{io, time::Duration};

use acpd_core::session::{Item, ItemReader};
use acpd_ports::StorageError;
use bytes::Bytes;
use for_people::{Document, Markup};
use for_programs::{Layout, Records};
use futures_util::{Stream, stream};
use schemars::JsonSchema;
use serde::Deserialize;
use tokio::sync::mpsc;

use super::render;

const PIECE_BYTES: usize = 64 << 10;
/// A reader that takes nothing for this long is given up, since it may hold memory that other exports wait for.
const STALL_LIMIT: Duration = Duration::from_secs(60);

#[derive(Clone, Copy, Debug, Default, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Format {
    #[default]
    Html,
    Md,
    Json,
    Jsonl,
}

impl Format {
    pub(crate) const EXTENSIONS: [&str; 4] = ["html", "md", "json", "jsonl"];
    pub(crate) const CONTENT_TYPES: [&str; 4] = [
        "text/html; charset=utf-8",
        "text/markdown; charset=utf-8",
        "application/json; charset=utf-8",
        "application/jsonl; charset=utf-8",
    ];
}

/// Each method appends to `out`.
trait Writer: Send {
    fn begin(&mut self, out: &mut String);
    fn item(&mut self, item: Item, out: &mut String);
    fn end(&mut self, out: &mut String);
}

struct Export {
    reader: ItemReader,
    /// `None` once the end is written.
    writer: Option<Box<dyn Writer>>,
}

/// Damage at the start is an error here. Later damage ends the stream with one, as does a reader that stalls.
pub(crate) async fn stream(
    reader: ItemReader,
    format: Format,
) -> Result<impl Stream<Item = io::Result<Bytes>>, StorageError> {
    let heading = reader.heading.clone();
    let mut writer: Box<dyn Writer> = match format {
        Format::Html => Box::new(Document::new(heading, Markup::Html)),
        Format::Md => Box::new(Document::new(heading, Markup::Markdown)),
        Format::Json => Box::new(Records::new(heading, Layout::OneObject)),
        Format::Jsonl => Box::new(Records::new(heading, Layout::Lines { prompt_count: reader.prompt_count().await? })),
    };
    let mut start = String::new();
    writer.begin(&mut start);
    let mut export = Export { reader, writer: Some(writer) };
    let first = export.write_more(start).await?;
    let (pieces, receiver) = mpsc::channel(1);
    let task = tokio::spawn(export.send_all(first, pieces));
    let next = async |state: Option<(mpsc::Receiver<Bytes>, tokio::task::JoinHandle<io::Result<()>>)>| {
        let (mut receiver, task) = state?;
        match receiver.recv().await {
            Some(piece) => Some((Ok(piece), Some((receiver, task)))),
            None => task.await.unwrap_or_else(|error| Err(error.into())).err().map(|error| (Err(error), None)),
        }
    };
    Ok(stream::unfold(Some((receiver, task)), next))
}

impl Export {
    async fn send_all(mut self, mut text: String, pieces: mpsc::Sender<Bytes>) -> io::Result<()> {
        let send = async |piece| {
            pieces.send_timeout(piece, STALL_LIMIT).await.map_err(|_| io::Error::from(io::ErrorKind::TimedOut))
        };
        loop {
            // Copies, so that a piece which waits in a socket's buffer does not keep the whole text.
            for piece in text.as_bytes().chunks(PIECE_BYTES) {
                send(Bytes::copy_from_slice(piece)).await?;
            }
            drop(text);
            if self.writer.is_none() {
                return Ok(());
            }
            text = match self.write_more(String::new()).await {
                Ok(text) => text,
                Err(error) => {
                    tracing::warn!(session = %self.reader.heading.session_id, "an export was cut short: {error}");
                    send(format!("\n\nThis export is incomplete: {error}\n").into()).await?;
                    return Err(io::Error::other(error));
                }
            };
        }
    }

    async fn write_more(&mut self, mut out: String) -> Result<String, StorageError> {
        let items = self.reader.next().await?;
        let Some(mut writer) = self.writer.take() else { return Ok(out) };
        if items.is_empty() {
            writer.end(&mut out);
            return Ok(out);
        }
        let write = move || {
            items.into_iter().for_each(|item| writer.item(item, &mut out));
            (writer, out)
        };
        let (writer, out) = render::one_at_a_time(write).await;
        self.writer = Some(writer);
        Ok(out)
    }
}
