//! Which folders may be workspaces side by side.

use std::path::{Path, PathBuf};

use acpd_ports::{EntryKind, LastLink, WorkspaceFileSystem};

use super::{DaemonError, Result};

const MAX_NAME_CHARS: usize = 256;

/// `host` is rooted at `/`.
pub(super) async fn real_path(host: &dyn WorkspaceFileSystem, path: &str) -> Option<PathBuf> {
    if !path.starts_with('/') {
        return None;
    }
    let resolved = host.resolve(path, LastLink::Follow).await.ok()?;
    Some(host.root().join(resolved.as_str()).components().collect())
}

pub(super) async fn kind_of(host: &dyn WorkspaceFileSystem, path: &Path) -> Option<EntryKind> {
    let path = host.resolve(path.to_str()?, LastLink::Follow).await.ok()?;
    Some(host.stat(&path).await.ok()?.kind)
}

/// One workspace may lie in another only if it is a checkout of its own. Of a folder that is gone, nobody can tell.
pub(super) async fn check_apart(host: &dyn WorkspaceFileSystem, one: &Path, other: &Path) -> Result<()> {
    let (inner, outer) = if one.starts_with(other) { (one, other) } else { (other, one) };
    if !inner.starts_with(outer)
        || kind_of(host, inner).await.is_none()
        || kind_of(host, &inner.join(".git")).await.is_some()
    {
        return Ok(());
    }
    Err(DaemonError::Nested { inner: inner.display().to_string(), outer: outer.display().to_string() })
}

/// A blank name is none.
pub(super) fn display_name(given: Option<String>) -> Result<Option<String>> {
    let Some(name) = given.as_deref().map(str::trim).filter(|name| !name.is_empty()) else { return Ok(None) };
    if name.chars().count() > MAX_NAME_CHARS || name.contains(char::is_control) {
        return Err(DaemonError::InvalidDisplayName);
    }
    Ok(Some(name.to_owned()))
}
