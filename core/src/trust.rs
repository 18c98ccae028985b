//! Whether the user trusts the workspace. Only the user's own files have a say.

use std::{collections::BTreeMap, path::Path};

use acpd_ports::{LastLink, WorkspaceFileSystem};
use serde::Deserialize;

use crate::{SettingsError, Trust, settings};

/// A file that decides trust cannot be read. Guessing either way would be wrong.
#[derive(Debug, thiserror::Error)]
#[error("cannot tell whether the workspace is trusted: {0}")]
pub struct TrustError(#[from] SettingsError);

#[derive(Deserialize)]
#[serde(rename_all = "SCREAMING_SNAKE_CASE")]
enum Level {
    TrustFolder,
    TrustParent,
    DoNotTrust,
}

impl Trust {
    /// Reads `settings.json` and `trustedFolders.json` in `user_folder`, through a file system rooted at `/`.
    pub async fn load(
        host: &dyn WorkspaceFileSystem,
        user_folder: &Path,
        workspace: &Path,
    ) -> Result<Self, TrustError> {
        let user: settings::Settings = settings::load(host, &user_folder.join("settings.json")).await?;
        if !user.security.folder_trust.enabled {
            return Ok(Self::Trusted);
        }
        let rules: BTreeMap<String, Level> = settings::load(host, &user_folder.join("trustedFolders.json")).await?;
        let mut matches = Vec::new();
        for (folder, level) in rules {
            let Ok(resolved) = host.resolve(&folder, LastLink::Follow).await else { continue };
            let folder = host.root().join(resolved.as_str());
            let (covered, trust) = match level {
                Level::TrustFolder => (&*folder, Self::Trusted),
                Level::TrustParent => (folder.parent().unwrap_or(&folder), Self::Trusted),
                Level::DoNotTrust => (&*folder, Self::Untrusted),
            };
            if workspace.starts_with(covered) {
                matches.push((covered.components().count(), trust));
            }
        }
        // The deepest rule wins, and distrust on a tie.
        Ok(matches.into_iter().max().map_or(Self::Untrusted, |(_, trust)| trust))
    }
}
