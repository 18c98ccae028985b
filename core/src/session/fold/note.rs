//! The events that a conversation tells in one sentence.

use acpd_ports::{RawJson, RawObject};

pub(super) fn sentence(kind: &str, data: &RawObject) -> Option<String> {
    let text = |key| data.text(key).unwrap_or_default();
    let files = || match data.get::<Vec<RawJson>>("filesChanged").unwrap_or_default().len() {
        1 => "1 file".to_owned(),
        count => format!("{count} files"),
    };
    Some(match kind {
        "approval_mode_changed" => format!("Mode: {}", text("next")),
        "model_switched" => format!("Model: {}", text("modelId")),
        "worktree_merged" => format!("Merged into {}", text("branch")),
        "session_rewound" => format!("Undone: {} put back", files()),
        "files_restored" => format!("An undo or a redo has put back {}", files()),
        "checkpoint_failed" => format!("This turn has no checkpoint, so it cannot be undone: {}", text("error")),
        _ => return None,
    })
}
