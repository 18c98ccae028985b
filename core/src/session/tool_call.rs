//! How ACP builds a tool call up from updates.

use acpd_ports::{RawJson, RawObject};

/// Brings `call` up to date: each member that `update` gives replaces the old one.
pub(super) fn merge(call: &mut RawObject, update: &RawObject) {
    for (key, value) in update.iter().filter(|(key, value)| *key != "sessionUpdate" && value.as_str() != "null") {
        call.set(key, value);
    }
}

pub(super) fn is_finished(call: &RawObject) -> bool {
    matches!(call.get("status"), Some("completed" | "failed"))
}

/// Some model servers give every call the same id, so an announcement after the end is of another call.
pub(super) fn is_another_call(known: &RawObject, update: &RawObject) -> bool {
    is_finished(known) && update.get("sessionUpdate") == Some("tool_call")
}

/// The call of a permission request, with what it leaves out taken from the updates of that call.
pub(super) fn completed(own: &RawObject, known: &RawObject) -> RawObject {
    let mut call = own.clone();
    for (key, value) in known.iter() {
        if own.get::<RawJson>(key).is_none_or(|own| matches!(own.as_str(), "null" | "[]" | "{}" | "\"\"")) {
            call.set(key, value);
        }
    }
    call
}

/// The bytes that `call` holds.
pub(super) fn size(call: &RawObject) -> usize {
    call.iter().map(|(key, value)| key.len() + value.as_str().len()).sum()
}
