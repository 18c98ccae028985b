//! The commands that talk to a running daemon.

mod admin;
mod connect;
mod export;
mod permission;
mod printer;
mod prompt;
mod sessions;

pub(crate) use prompt::prompt;

use crate::{
    cli::{ClientCommand, Target},
    client::Client,
};

pub(crate) async fn run(command: ClientCommand) -> anyhow::Result<()> {
    match command {
        ClientCommand::Ls { json, target } => sessions::list(&Client::new(&target)?, json).await,
        ClientCommand::Watch { session, json } => sessions::watch(session, json).await,
        ClientCommand::Approve { session, answer } => {
            permission::settle(session, permission::Verdict::Allow(answer)).await
        }
        ClientCommand::Deny(session) => permission::settle(session, permission::Verdict::Deny).await,
        ClientCommand::Cancel(session) => sessions::cancel(session).await,
        ClientCommand::Export { session, format, output } => export::export(session, format.as_deref(), output).await,
        ClientCommand::Rm { sessions, target } => sessions::remove(&Client::new(&target)?, &sessions).await,
        ClientCommand::Audit { json, target } => admin::audit(&Client::new(&target)?, json).await,
        ClientCommand::Token { command, target } => admin::token(&Client::new(&target)?, command).await,
        ClientCommand::Connect { address, target } => {
            connect::relay(Client::new(&Target { url: address.or(target.url), ..target })?).await
        }
    }
}
