//! The ignore files that git heeds outside the workspace.

use std::{
    fs,
    path::{Path, PathBuf},
};

/// An ignore file, with the way from where its rules start to the workspace.
pub(super) struct OuterFile {
    pub file: PathBuf,
    /// Empty, or ending with a slash.
    pub lead: String,
}

/// In git's order, the weakest first. There are none outside a repository.
pub(super) fn outer_files(workspace: &Path) -> Vec<OuterFile> {
    let Some(top) = workspace.ancestors().find(|folder| fs::symlink_metadata(folder.join(".git")).is_ok()) else {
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

/// In a worktree or a submodule, `.git` is a file that names the folder.
fn common_folder(top: &Path) -> PathBuf {
    let named_in = |file: PathBuf| Some(String::from_utf8(read_small(&file)?).ok()?.trim_end().to_owned());
    let dot_git = top.join(".git");
    let Some(own) = named_in(dot_git.clone()).and_then(|text| Some(top.join(text.strip_prefix("gitdir: ")?))) else {
        return dot_git;
    };
    own.join(named_in(own.join("commondir")).unwrap_or_default())
}

/// `None` for all but a regular file, since opening a pipe would wait.
pub(super) fn read_small(file: &Path) -> Option<Vec<u8>> {
    let is_small = fs::metadata(file)
        .is_ok_and(|metadata| metadata.is_file() && metadata.len() <= super::MAX_IGNORE_FILE_BYTES as u64);
    if is_small { fs::read(file).ok() } else { None }
}
