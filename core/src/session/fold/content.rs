//! ACP's content blocks as text.

use acpd_ports::{LossyText, RawJson, RawObject};

/// Joins the chunks of one text. JavaScript agents may cut a character in two, so a first half waits for the second.
#[derive(Default)]
pub(super) struct Chunks {
    /// A JSON escape.
    first_half: String,
}

impl Chunks {
    pub(super) fn text_of(&mut self, block: &RawObject) -> String {
        let raw = block.get::<RawJson>("text");
        let Some(escaped) = raw.as_ref().and_then(|raw| raw.as_str().strip_prefix('"')?.strip_suffix('"')) else {
            return block_text(block);
        };
        let (whole, first_half) = escaped.split_at(escaped.len() - first_half_bytes(escaped));
        let json = format!("\"{}{whole}\"", std::mem::replace(&mut self.first_half, first_half.to_owned()));
        serde_json::from_str::<LossyText>(&json).unwrap_or_default().0
    }
}

/// The text of a content block, or the name of the file or image that it holds.
pub fn block_text(block: &RawObject) -> String {
    if let Some(text) = block.text("text") {
        return text;
    }
    let Some(kind) = block.text("type") else { return String::new() };
    let resource: RawObject = block.get("resource").unwrap_or_default();
    let uri = block.text("uri").or_else(|| resource.text("uri")).filter(|uri| !uri.starts_with("data:"));
    let label = if kind.starts_with("resource") { "file" } else { &kind };
    match (block.text("name"), uri.or_else(|| block.text("mimeType"))) {
        (Some(name), Some(place)) if !place.ends_with(&name) => format!("[{label}: {name}, {place}]"),
        (_, Some(name)) | (Some(name), None) => format!("[{label}: {name}]"),
        (None, None) => format!("[{label}]"),
    }
}

/// The length of the escape of a high surrogate at the end of `escaped`, or 0.
fn first_half_bytes(escaped: &str) -> usize {
    const ESCAPE_BYTES: usize = r"\ud800".len();
    let Some((before, escape)) = escaped.len().checked_sub(ESCAPE_BYTES).and_then(|at| escaped.split_at_checked(at))
    else {
        return 0;
    };
    let unit = escape.strip_prefix(r"\u").and_then(|digits| u16::from_str_radix(digits, 16).ok());
    let is_escape = before.bytes().rev().take_while(|byte| *byte == b'\\').count() % 2 == 0;
    if is_escape && unit.is_some_and(|unit| (0xd800..0xdc00).contains(&unit)) { ESCAPE_BYTES } else { 0 }
}
