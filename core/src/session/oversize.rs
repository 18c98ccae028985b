//! Shortens JSON that is too large, so that it stays valid and says what was cut.

use std::borrow::Cow;

use acpd_ports::{LossyText, RawJson, RawObject};
use indexmap::IndexMap;
use serde_json::{json, value::RawValue};

/// The event stream of the Qwen SDK holds 16 MiB. This leaves room for the envelope, and for the next frames.
const MAX_PAYLOAD_BYTES: usize = (16 << 20) - (256 << 10);
const KEPT_BYTES: usize = 512 << 10;

/// `payload`, shortened if it is too large for an event.
pub(super) fn fitted(payload: &RawJson) -> Cow<'_, RawJson> {
    if payload.as_str().len() <= MAX_PAYLOAD_BYTES {
        return Cow::Borrowed(payload);
    }
    Cow::Owned(shortened(payload.parse().expect("it is valid JSON"), KEPT_BYTES))
}

/// A value of at most `kept` bytes stays whole. The result has at most eight times that.
pub(super) fn shortened(value: &RawValue, kept: usize) -> RawJson {
    let (json, size) = (value.get(), value.get().len());
    if size <= kept {
        return value.to_owned().into();
    }
    if let Ok(members) = serde_json::from_str::<IndexMap<String, &RawValue>>(json) {
        return shortened_object(&members, size, kept);
    }
    if let Ok(items) = serde_json::from_str::<Vec<&RawValue>>(json) {
        let mut room = Room::of(4 * kept);
        let items = items.iter().map(|item| shortened(item, kept));
        return RawJson::of(&Vec::from_iter(items.take_while(|item| room.take(item.as_str().len()))));
    }
    let LossyText(text) = serde_json::from_str(json).unwrap_or_default();
    RawJson::of(&format!(
        "{}\n[acpd shortened this value from {size} bytes]",
        &text[..text.floor_char_boundary(kept / 2)]
    ))
}

fn shortened_object(members: &IndexMap<String, &RawValue>, size: usize, kept: usize) -> RawJson {
    // Half an image cannot be shown, so a note takes its place.
    if let Some(kind @ ("\"image\"" | "\"audio\"")) = members.get("type").map(|kind| kind.get()) {
        let note = format!("[acpd left out this {} of {size} bytes]", kind.trim_matches('"'));
        return RawJson::of(&json!({ "type": "text", "text": note }));
    }
    let mut room = Room::of(7 * kept);
    let members = members.iter().map(|(key, value)| (key.clone(), shortened(value, kept)));
    let object: RawObject = members.filter(|(key, value)| room.take(key.len() + value.as_str().len())).collect();
    RawJson::of(&object.with("_shortenedFromBytes", &size))
}

/// Small pieces, such as ids and kinds, have a reserve of their own.
struct Room {
    bytes: usize,
    reserve: usize,
}

impl Room {
    fn of(bytes: usize) -> Self {
        Self { bytes, reserve: 4096 }
    }

    /// False if a piece of this size does not fit.
    fn take(&mut self, size: usize) -> bool {
        const PUNCTUATION: usize = 4;
        let from = if size < self.bytes { &mut self.bytes } else { &mut self.reserve };
        let Some(rest) = from.checked_sub(size + PUNCTUATION) else { return false };
        *from = rest;
        true
    }
}
