//! What a command sends as its prompt: words, stdin and files.

use std::{
    fs::File,
    io::{self, IsTerminal, Read},
    path::{Path, PathBuf},
};

use acpd_ports::RawObject;
use anyhow::{Context, bail, ensure};
use base64::prelude::{BASE64_STANDARD, Engine};
use reqwest::Url;
use serde_json::{Value, json};

use crate::{
    cli::MessageOptions,
    terminal::{self, DIM},
};

/// The daemon takes no larger request.
const MAX_BYTES: u64 = 10 << 20;
const IMAGE_TYPES: [&str; 4] = ["image/png", "image/jpeg", "image/gif", "image/webp"];

pub(super) struct Message {
    text: String,
    attachments: Vec<AttachedFile>,
    /// False if a part of it came from there.
    pub is_stdin_free: bool,
}

enum AttachedFile {
    Image { name: String, media_type: &'static str, bytes: Vec<u8> },
    Text { path: PathBuf, text: String },
}

impl Message {
    pub(super) fn read(options: &MessageOptions) -> anyhow::Result<Self> {
        let read =
            |path: &PathBuf| AttachedFile::read(path).with_context(|| format!("cannot attach {}", path.display()));
        let mut attachments = options.attach.iter().map(read).collect::<anyhow::Result<Vec<_>>>()?;
        let words: Vec<&str> = options.text.iter().map(String::as_str).filter(|word| *word != "-").collect();
        // Stdin is not read unasked beside a text, as a script may leave it open for ever.
        let is_stdin_free = !words.is_empty() && words.len() == options.text.len();
        let mut parts = vec![words.join(" ")];
        if !is_stdin_free {
            let bytes = read_stdin().context("cannot use stdin")?;
            match image_type(&bytes) {
                Some(media_type) => {
                    attachments.push(AttachedFile::Image { name: "stdin".to_owned(), media_type, bytes })
                }
                None => parts.push(encoding_rs::UTF_8.decode(&bytes).0.trim_end().to_owned()),
            }
            ensure!(!parts.concat().contains('\0'), "stdin is neither text nor a PNG, JPEG, GIF or WebP image");
        }
        parts.retain(|part| !part.trim().is_empty());
        ensure!(parts.len() + attachments.len() > 0, "the prompt is empty; give it as an argument or on stdin");
        Ok(Self { text: parts.join("\n\n"), attachments, is_stdin_free })
    }

    pub(super) fn has_attachments(&self) -> bool {
        !self.attachments.is_empty()
    }

    /// ACP content blocks, for an agent with these `promptCapabilities`.
    pub(super) fn blocks(&self, capabilities: &RawObject) -> anyhow::Result<Vec<Value>> {
        let can = |capability| capabilities.get(capability) == Some(true);
        let mut blocks = Vec::from_iter((!self.text.is_empty()).then(|| text_block(&self.text)));
        for attachment in &self.attachments {
            blocks.push(match attachment {
                AttachedFile::Image { name, .. } if !can("image") => {
                    bail!("cannot attach {name}: the agent takes no images")
                }
                AttachedFile::Image { media_type, bytes, .. } => {
                    json!({ "type": "image", "mimeType": media_type, "data": BASE64_STANDARD.encode(bytes) })
                }
                AttachedFile::Text { path, text } if can("embeddedContext") => {
                    let uri = Url::from_file_path(path).map(String::from).unwrap_or_default();
                    json!({ "type": "resource", "resource": { "uri": uri, "mimeType": "text/plain", "text": text } })
                }
                AttachedFile::Text { path, text } => text_block(&format!("{}:\n\n{text}", path.display())),
            });
        }
        Ok(blocks)
    }
}

impl AttachedFile {
    fn read(path: &Path) -> anyhow::Result<Self> {
        let bytes = read_limited(File::open(path)?)?;
        if let Some(media_type) = image_type(&bytes) {
            return Ok(Self::Image { name: path.display().to_string(), media_type, bytes });
        }
        let (text, is_malformed) = encoding_rs::UTF_8.decode_with_bom_removal(&bytes);
        ensure!(!is_malformed && !text.contains('\0'), "it is neither UTF-8 text nor a PNG, JPEG, GIF or WebP image");
        Ok(Self::Text { path: std::path::absolute(path)?, text: text.into_owned() })
    }
}

pub(super) fn text_block(text: &str) -> Value {
    json!({ "type": "text", "text": text })
}

/// A text may begin with `GIF`, but every real image has a NUL.
fn image_type(bytes: &[u8]) -> Option<&'static str> {
    let media_type = infer::get(bytes)?.mime_type();
    (IMAGE_TYPES.contains(&media_type) && bytes.contains(&0)).then_some(media_type)
}

fn read_stdin() -> anyhow::Result<Vec<u8>> {
    if io::stdin().is_terminal() {
        terminal::note(DIM, "Type the prompt, and end it with Ctrl-D.");
    }
    read_limited(io::stdin())
}

fn read_limited(source: impl Read) -> anyhow::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    source.take(MAX_BYTES + 1).read_to_end(&mut bytes)?;
    ensure!(bytes.len() as u64 <= MAX_BYTES, "it is larger than 10 MiB");
    Ok(bytes)
}
