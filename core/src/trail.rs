//! An entry of the audit trail is made before its change, and finished after it.

use acpd_ports::{AuditKey, AuditLog};

/// The outcome that stays in the trail if the daemon dies during a change.
pub(crate) const UNKNOWN: &str = "unknown";

/// The change has happened or failed either way, and its caller must hear which, so this cannot fail.
pub(crate) async fn finish_entry(audit: &dyn AuditLog, key: AuditKey, outcome: &str) {
    if let Err(error) = audit.finish(key, outcome).await {
        tracing::warn!(%error, "the outcome of a change stays unknown in the audit trail");
    }
}

/// Of a reading of the trail. The error says what was expected.
pub(crate) fn page_size(limit: Option<usize>) -> Result<usize, &'static str> {
    Some(limit.unwrap_or(100)).filter(|limit| (1..=1000).contains(limit)).ok_or("1 to 1000")
}
