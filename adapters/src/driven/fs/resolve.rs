//! From a path as someone wrote it to its real place below the root.

use std::{
    io,
    path::{Component, Path, PathBuf},
};

use acpd_ports::{FileError, FileErrorKind, LastLink, WorkspacePath};
use cap_std::{ambient_authority, fs::Dir};
use rustix::io::Errno;

use super::{Root, describe};
use crate::platform;

/// The kernel's own limits.
const MAX_LINKS: u32 = 40;
const MAX_PATH_BYTES: usize = 4096;

/// A path that is followed link by link. Unlike `canonicalize`, this goes on past what does not exist.
struct Walk {
    real: PathBuf,
    links: u32,
}

impl Root {
    pub(super) fn resolve(&self, written: &str, last: LastLink) -> Result<WorkspacePath, FileError> {
        if written.contains('\0') || written.len() > MAX_PATH_BYTES {
            return Err(FileErrorKind::Invalid.because("path: expected at most 4096 bytes, and no NUL"));
        }
        let folded = fold(&self.path.join(written));
        let outside = || FileErrorKind::OutsideWorkspace.because(format!("{written} lies outside the workspace"));
        let is_written_inside = folded.starts_with(&self.path);
        if !is_written_inside && !written.starts_with('/') {
            return Err(outside());
        }
        let mut walk = Walk { real: self.path.clone(), links: 0 };
        let outcome = walk.follow(folded.strip_prefix(&self.path).unwrap_or(&folded), last);
        // Where a path leads out, no error may tell what is there.
        let relative = match walk.real.strip_prefix(&self.path) {
            Ok(relative) => outcome.map(|()| relative).map_err(|error| describe(written, &error))?,
            Err(_) if is_written_inside => {
                return Err(
                    FileErrorKind::SymlinkEscape.because(format!("a link in {written} leads out of the workspace"))
                );
            }
            Err(_) => return Err(outside()),
        };
        match relative.to_str() {
            Some(relative) if !self.is_private(relative) => Ok(WorkspacePath::new(relative)),
            Some(_) => Err(FileErrorKind::PermissionDenied.because(format!("{written} lies in acpd's state folder"))),
            None => Err(FileErrorKind::Invalid.because(format!("{written} leads to a name that is not UTF-8"))),
        }
    }
}

impl Walk {
    /// Gives the last name the spelling that it has on disk, so that no rule or lock can be passed by another.
    fn respell(&mut self) {
        let Some((folder, name)) = self.real.parent().zip(self.real.file_name()) else { return };
        if let Some(spelling) = Dir::open_ambient_dir(folder, ambient_authority())
            .ok()
            .and_then(|folder| platform::other_spelling(folder, name))
        {
            self.real.set_file_name(spelling);
        }
    }

    fn follow(&mut self, path: &Path, last: LastLink) -> io::Result<()> {
        let mut components = path.components().peekable();
        while let Some(component) = components.next() {
            step(&mut self.real, component);
            if platform::IGNORES_CASE && matches!(component, Component::Normal(_)) {
                self.respell();
            }
            if !matches!(component, Component::Normal(_)) || (last == LastLink::Keep && components.peek().is_none()) {
                continue;
            }
            match std::fs::read_link(&self.real) {
                Ok(_) if self.links == MAX_LINKS => return Err(Errno::LOOP.into()),
                Ok(target) => {
                    self.links += 1;
                    self.real.pop();
                    self.follow(&target, LastLink::Follow)?;
                }
                // It is no link, or is not there yet.
                Err(error) if matches!(Errno::from_io_error(&error), Some(Errno::INVAL | Errno::NOENT)) => {}
                Err(error) => return Err(error),
            }
        }
        Ok(())
    }
}

fn fold(absolute: &Path) -> PathBuf {
    let mut folded = PathBuf::with_capacity(absolute.as_os_str().len());
    absolute.components().for_each(|component| step(&mut folded, component));
    folded
}

fn step(path: &mut PathBuf, component: Component<'_>) {
    match component {
        Component::CurDir => {}
        Component::ParentDir => {
            path.pop();
        }
        other => path.push(other),
    }
}
