//! A prompt from a second checkout inside a workspace would change the files of the first.

use std::{path::Path, process::Command};

use anyhow::bail;

pub(super) fn refuse_another(folder: &Path, workspace: &Path) -> anyhow::Result<()> {
    let is_checkout = |path: &Path| path.join(".git").exists();
    if !is_checkout(workspace) {
        return Ok(());
    }
    let mut between = folder.ancestors().take_while(|path| path.starts_with(workspace) && *path != workspace);
    let Some(other) = between.find(|path| is_checkout(path) && !is_submodule(path)) else { return Ok(()) };
    let (other, workspace) = (other.display(), workspace.display());
    bail!(
        "{other} is another checkout inside the workspace {workspace}, where the agent would work. \
         Run `acpd up` in {other} to work there, or pass --workspace {workspace}"
    )
}

/// False if git cannot tell.
fn is_submodule(checkout: &Path) -> bool {
    let mut git = Command::new("git");
    git.args(["-c", "core.fsmonitor=", "rev-parse", "--show-superproject-working-tree"]).current_dir(checkout);
    git.output().is_ok_and(|output| output.status.success() && !output.stdout.is_empty())
}
