//! What the background daemon keeps between its runs, beside its journal.

use std::{
    fs::{self, File},
    io::{self, Write},
    path::{Path, PathBuf},
};

use anyhow::Context;
use serde::{Deserialize, Serialize};

use super::flags::Remembered;
use crate::{
    serve::Flags,
    state::{self, Address},
};

pub(super) struct Files {
    pub state_root: PathBuf,
    pub folder: PathBuf,
}

#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct Settings {
    pub flags: Remembered,
    /// For when it is given none.
    pub own_token: Option<String>,
    /// The last one that a variable has given it, for a start from a shell that lacks it.
    pub hub_key: Option<String>,
    /// The free port that it once took, and prefers since.
    pub free_port: Option<u16>,
}

impl Settings {
    pub(super) fn parse_flags(&mut self) -> Result<Flags, clap::Error> {
        let mut flags = self.flags.parse()?;
        flags.join.hub_key = flags.join.key().or(self.hub_key.take());
        self.hub_key = flags.join.key();
        Ok(flags)
    }
}

impl Files {
    pub(super) fn in_state(flag: Option<&Path>) -> anyhow::Result<Self> {
        let state_root = state::root(flag)?;
        Ok(Self { folder: state::background_folder(&state_root), state_root })
    }

    /// `None` if it does not run.
    pub(super) fn address(&self) -> Option<Address> {
        state::holder_of(&self.folder)
    }

    /// Commands that start or end the daemon take turns. It blocks until this one's has come.
    pub(super) fn lock_commands(&self) -> anyhow::Result<File> {
        let take = || {
            state::create_folder(&self.folder)?;
            let file = state::owner_only().open(self.folder.join("commands.lock"))?;
            file.lock().map(|()| file)
        };
        take().with_context(|| format!("cannot use the state folder {}", self.folder.display()))
    }

    pub(super) fn settings(&self) -> anyhow::Result<Settings> {
        let file = self.settings_file();
        let unusable = || format!("cannot read {}; delete it to start with no flags", file.display());
        match fs::read(&file) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(Settings::default()),
            // serde's own message may quote the token.
            bytes => serde_json::from_slice(&bytes.with_context(unusable)?).ok().with_context(unusable),
        }
    }

    pub(super) fn save(&self, settings: &Settings) -> anyhow::Result<()> {
        let save = || {
            let mut draft = tempfile::NamedTempFile::new_in(&self.folder)?;
            draft.write_all(&serde_json::to_vec_pretty(settings)?)?;
            draft.as_file().sync_all()?;
            io::Result::Ok(draft.persist(self.settings_file()).map(drop)?)
        };
        save().with_context(|| format!("cannot write {}", self.settings_file().display()))
    }

    fn settings_file(&self) -> PathBuf {
        self.folder.join("settings.json")
    }
}
