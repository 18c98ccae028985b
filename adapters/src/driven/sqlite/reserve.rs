//! Space that is set aside, since even deleting from SQLite needs room.

use std::{
    fs::{self, OpenOptions},
    io,
    os::unix::fs::OpenOptionsExt,
    path::Path,
    sync::Arc,
};

use rustix::fs::{FallocateFlags, fallocate, fstatvfs};

/// A full log, and as much again for the database to take it in.
const BYTES: u64 = 16 << 20;
/// On a small disk, the reserve takes at most this part of the room.
const MAX_SHARE: u64 = 4;

#[derive(Clone)]
pub(super) struct Reserve(Arc<Path>);

impl Reserve {
    pub(super) fn at(file: &Path) -> Self {
        Self(file.into())
    }

    pub(super) fn fill(&self) {
        let fill = || {
            let file = OpenOptions::new().append(true).create(true).mode(0o600).open(&self.0)?;
            let (held, disk) = (file.metadata()?.len(), fstatvfs(&file)?);
            let wanted = BYTES.min((held + disk.f_bavail * disk.f_frsize) / MAX_SHARE);
            if wanted > held {
                fallocate(&file, FallocateFlags::empty(), 0, wanted)?;
            }
            io::Result::Ok(())
        };
        if let Err(error) = fill() {
            tracing::debug!(%error, "no space was set aside for deleting on a full disk");
        }
    }

    pub(super) fn release(&self) {
        // It may be released already.
        drop(fs::remove_file(&self.0));
    }
}
