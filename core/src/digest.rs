use std::path::Path;

use acpd_ports::WorkspaceId;
use ring::digest::{SHA256, digest};

const PREFIX: &str = "sha256:";

/// `sha256:` and 64 lowercase hex digits.
pub(crate) fn sha256_label(bytes: &[u8]) -> String {
    let hash = digest(&SHA256, bytes);
    let nibbles = hash.as_ref().iter().flat_map(|byte| [byte >> 4, byte & 15]);
    PREFIX.chars().chain(nibbles.filter_map(|nibble| char::from_digit(nibble.into(), 16))).collect()
}

/// The same for a folder at every start.
pub(crate) fn workspace_id(root: &Path) -> WorkspaceId {
    short_digest(root.as_os_str().as_encoded_bytes())[..16].into()
}

/// 128 bits, as hex digits.
pub(crate) fn short_digest(bytes: &[u8]) -> String {
    sha256_label(bytes)[PREFIX.len()..][..32].to_owned()
}

pub(crate) fn is_sha256_label(text: &str) -> bool {
    let is_digit = |byte: u8| matches!(byte, b'0'..=b'9' | b'a'..=b'f');
    text.strip_prefix(PREFIX).is_some_and(|hex| hex.len() == 64 && hex.bytes().all(is_digit))
}
