//! Some agents propose an overwrite as if the file were new. Whoever decides must see what it removes.

use acpd_ports::{
    EntryKind, FileSystemFactory, LastLink, RawJson, RawObject, WorkspaceFileSystem, WorkspaceRequestContext,
};

use crate::files::{MAX_WRITE_BYTES, read_text};

/// No more files than this are looked at for one request.
const MAX_FILES: usize = 256;

/// Gives each diff that has no `oldText` the text of its file. If the file exists and cannot be shown, as one
/// outside the workspace cannot, the diff gets `replacesFile` instead.
pub(super) async fn add_old_texts(
    call: &mut RawObject,
    filesystems: &dyn FileSystemFactory,
    ctx: &WorkspaceRequestContext,
) {
    let Some(mut parts) = call.get::<Vec<RawObject>>("content") else { return };
    let is_blind = |part: &&mut RawObject| {
        part.get("type") == Some("diff")
            && part.get::<RawJson>("oldText").is_none_or(|old| matches!(old.as_str(), "null" | "\"\""))
    };
    let (mut room, mut has_changed) = (MAX_WRITE_BYTES, false);
    for part in parts.iter_mut().filter(is_blind).take(MAX_FILES) {
        let Some(path) = part.text("path") else { continue };
        let path = match (path.strip_prefix("~/"), filesystems.home()) {
            (Some(in_home), Some(home)) => home.join(in_home),
            _ => ctx.workspace_root.join(path),
        };
        let path = path.to_string_lossy();
        if let Some(text) = text_of(&*filesystems.for_request(ctx), &path, room).await {
            room = room.saturating_sub(text.len());
            part.set("oldText", &text);
        } else if is_file(&*filesystems.host(), &path).await {
            part.set("replacesFile", &true);
        } else {
            continue;
        }
        has_changed = true;
    }
    if has_changed {
        call.set("content", &parts);
    }
}

async fn text_of(fs: &dyn WorkspaceFileSystem, path: &str, limit: usize) -> Option<String> {
    let path = fs.resolve(path, LastLink::Follow).await.ok()?;
    Some(read_text(fs, &path, limit).await.ok()??.text)
}

async fn is_file(fs: &dyn WorkspaceFileSystem, path: &str) -> bool {
    let Ok(path) = fs.resolve(path, LastLink::Follow).await else { return false };
    fs.stat(&path).await.is_ok_and(|stat| stat.kind == EntryKind::File)
}
