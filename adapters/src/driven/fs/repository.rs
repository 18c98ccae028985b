//! The ignore files that git heeds outside the workspace.

use std::{
    fs,
    path::{Path, PathBuf},
};

/// An ignore file, with the way from where its rules start to the workspace.
pub(in crate::driven) struct OuterFile {
    pub file: PathBuf,
    /// Empty, or ending with a slash.
    pub lead: String,
}

/// In git's order, the weakest first. There are none outside a repository.
pub(in crate::driven) fn outer_files(workspace: &Path) -> Vec<OuterFile> {
    let Some(top) = top_of(workspace) else {
        return Vec::new();
    };
    let from = |folder: &Path, file| {
        let way = workspace.strip_prefix(folder).unwrap_or(Path::new("")).join("");
        OuterFile { file, lead: way.to_string_lossy().into_owned() }
    };
    let mut files = Vec::from_iter(ignore::gitignore::gitconfig_excludes_path().map(|global| from(top, global)));
    files.push(from(top, common_folder(top).join("info/exclude")));
    let above = Vec::from_iter(workspace.ancestors().skip(1).take_while(|folder| folder.starts_with(top)));
    files.extend(above.into_iter().rev().map(|folder| from(folder, folder.join(".gitignore"))));
    files
}

/// The top of the checkout that `folder` is in.
pub(in crate::driven) fn top_of(folder: &Path) -> Option<&Path> {
    folder.ancestors().find(|folder| fs::symlink_metadata(folder.join(".git")).is_ok())
}

/// The folder with a checkout's index.
pub(in crate::driven) fn own_folder(top: &Path) -> PathBuf {
    let dot_git = top.join(".git");
    named_in(&dot_git).and_then(|text| Some(top.join(text.strip_prefix("gitdir: ")?))).unwrap_or(dot_git)
}

/// The folder with the settings that all checkouts of a repository share.
pub(in crate::driven) fn common_folder(top: &Path) -> PathBuf {
    let own = own_folder(top);
    own.join(named_in(&own.join("commondir")).unwrap_or_default())
}

/// In a worktree or a submodule, small files name the folders.
fn named_in(file: &Path) -> Option<String> {
    Some(String::from_utf8(read_small(file)?).ok()?.trim_end().to_owned())
}

/// `None` for all but a regular file, since opening a pipe would wait.
pub(in crate::driven) fn read_small(file: &Path) -> Option<Vec<u8>> {
    let is_small = fs::metadata(file)
        .is_ok_and(|metadata| metadata.is_file() && metadata.len() <= super::MAX_IGNORE_FILE_BYTES as u64);
    if is_small { fs::read(file).ok() } else { None }
}
