//! `acpd open`: a link that signs in to the console once.

use std::io::{self, IsTerminal, Write};

use acpd_core::access::LoginCode;
use anyhow::{Context, ensure};
use qrcode::{QrCode, render::unicode::Dense1x2};
use reqwest::Url;
use serde_json::json;

use crate::{
    client::{Client, Refused},
    terminal,
};

pub(super) async fn open(client: &Client, role: &str, as_qr_code: bool) -> anyhow::Result<()> {
    let url = if as_qr_code { url_for_others(client)? } else { client.url().to_owned() };
    let link = link(client, &url, role).await?;
    writeln!(io::stdout(), "{link}")?;
    if as_qr_code {
        // Terminals are mostly dark, so the blocks are the light modules.
        let code = QrCode::new(&link)?;
        let drawing = code.render().dark_color(Dense1x2::Light).light_color(Dense1x2::Dark).build();
        writeln!(io::stdout(), "{drawing}")?;
    } else if io::stdout().is_terminal() {
        show_in_browser(&link);
    }
    Ok(())
}

pub(crate) async fn open_console(client: &Client) -> anyhow::Result<()> {
    link(client, client.url(), "admin").await.map(|link| show_in_browser(&link))
}

async fn link(client: &Client, url: &str, role: &str) -> anyhow::Result<String> {
    match client.post::<LoginCode>("/login-codes", &json!({ "role": role })).await {
        Ok(LoginCode { code, .. }) => Ok(format!("{url}/#code={code}")),
        Err(error) if Refused::has_code(&error, "token_required") => {
            ensure!(
                role == "admin",
                "the daemon has no token, so the role {role} would limit nobody; give it one with --token"
            );
            Ok(format!("{url}/"))
        }
        Err(error) => Err(error),
    }
}

fn show_in_browser(link: &str) {
    if let Err(error) = open::that_detached(link) {
        terminal::fail(&format!("no browser could be opened: {error}"));
    }
}

/// An address at which another device reaches the daemon.
fn url_for_others(client: &Client) -> anyhow::Result<String> {
    let Some(address) = &client.address else { return Ok(client.url().to_owned()) };
    let mut url = Url::parse(client.url())?;
    if let Some(host) = &address.public_host {
        return Ok(format!("https://{host}{}", url.path().trim_end_matches('/')));
    }
    let bound = address.bound.map(|bound| bound.ip()).filter(|ip| !ip.is_loopback()).context(
        "the daemon listens on loopback only, which no other device reaches; start it with --hostname, or pass --url",
    )?;
    if bound.is_unspecified() {
        let mut interfaces = if_addrs::get_if_addrs()?;
        interfaces.retain(|interface| !interface.is_loopback() && !interface.is_link_local() && interface.is_oper_up());
        interfaces.sort_by_key(|interface| interface.ip().is_ipv6());
        let own = interfaces.iter().map(if_addrs::Interface::ip).find(|ip| ip.is_ipv4() || bound.is_ipv6());
        own.and_then(|ip| url.set_ip_host(ip).ok()).context("this machine has no address but loopback; pass --url")?;
    }
    Ok(url.as_str().trim_end_matches('/').to_owned())
}
