//! `hosts` and `join-key`.

use std::io::{self, Write};

use acpd_core::hub::HostEntry;
use acpd_ports::{RawJson, hub::JoinKey};
use anyhow::{anyhow, ensure};
use reqwest::Method;
use serde::Deserialize;
use serde_json::json;

use super::sessions::minute_of;
use crate::{
    cli::{HostsCommand, JoinKeyCommand},
    client::{Client, Refused, Target, encoded},
    terminal::{self, PLAIN},
};

#[derive(Deserialize)]
struct Hosts {
    hosts: Vec<HostEntry>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct JoinKeys {
    join_keys: Vec<JoinKey>,
}

#[derive(Deserialize)]
struct NewKey {
    key: String,
}

pub(super) async fn hosts(target: &Target, command: Option<HostsCommand>, as_json: bool) -> anyhow::Result<()> {
    let client = hub_of(target)?;
    if let Some(HostsCommand::Rm { name }) = command {
        client.call(Method::DELETE, &format!("/hosts/{}", encoded(&name))).await.map_err(explained)?;
        terminal::note(PLAIN, &format!("Removed {name} and its history."));
        return Ok(());
    }
    let Hosts { hosts } = client.get("/hosts").await.map_err(explained)?;
    if as_json {
        return Ok(writeln!(io::stdout(), "{}", terminal::tame_json(RawJson::of(&hosts).as_str()))?);
    }
    let row = |HostEntry { id, name, online, last_seen_at, version, role, join_key }| {
        let state = if online { "online" } else { "offline" };
        [name, state.to_owned(), minute_of(last_seen_at), role.to_string(), version, join_key, id.to_string()]
    };
    Ok(terminal::table(["HOST", "STATE", "SEEN (UTC)", "ROLE", "VERSION", "KEY", "ID"], hosts.into_iter().map(row))?)
}

pub(super) async fn join_key(target: &Target, command: JoinKeyCommand) -> anyhow::Result<()> {
    let client = hub_of(target)?;
    match command {
        JoinKeyCommand::Create { name } => {
            let NewKey { key } = client.post("/join-keys", &json!({ "name": name })).await.map_err(explained)?;
            writeln!(io::stdout(), "{key}")?;
        }
        JoinKeyCommand::List => {
            let JoinKeys { join_keys } = client.get("/join-keys").await.map_err(explained)?;
            let rows = join_keys.into_iter().map(|key| [key.name, minute_of(key.created_at)]);
            terminal::table(["NAME", "CREATED (UTC)"], rows)?;
        }
        JoinKeyCommand::Revoke { name } => {
            client.call(Method::DELETE, &format!("/join-keys/{}", encoded(&name))).await.map_err(explained)?;
            terminal::note(PLAIN, &format!("Revoked {name}."));
        }
    }
    Ok(())
}

fn hub_of(target: &Target) -> anyhow::Result<Client> {
    ensure!(target.url.is_some(), "this is about a hub; pass its address as --url, or set ACPD_URL");
    Client::new(target)
}

fn explained(error: anyhow::Error) -> anyhow::Error {
    if Refused::has_code(&error, "not_found") { anyhow!("that address is a daemon's, and not a hub's") } else { error }
}
