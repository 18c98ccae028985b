//! The commands that talk to a running daemon.

mod admin;
mod checkout;
mod choice;
mod connect;
mod export;
mod hosts;
mod message;
mod open;
mod permission;
mod printer;
mod prompt;
mod review;
mod run;
mod search;
mod sessions;
mod setup;
mod status;
mod steer;
mod usage;
mod wait;

pub(crate) use open::open_console;
pub(crate) use prompt::prompt;
pub(crate) use run::run;
pub(crate) use search::search;
pub(crate) use wait::wait;

use crate::{
    cli::ClientCommand,
    client::{Client, Search, Target},
};

pub(crate) async fn perform(command: ClientCommand) -> anyhow::Result<()> {
    let anywhere = |target| Client::find(&target, Search::OfFolderOrBackground);
    match command {
        ClientCommand::Ls { all: false, json, target } => sessions::list(&Client::new(&target)?, json).await,
        ClientCommand::Ls { all: true, json, target } => sessions::list_all(&anywhere(target)?, json).await,
        ClientCommand::Watch { session, json } => sessions::watch(session, json).await,
        ClientCommand::Approve { session, answer } => {
            permission::settle(session, permission::Verdict::Allow(answer), None).await
        }
        ClientCommand::Deny { session, message } => {
            permission::settle(session, permission::Verdict::Deny, message).await
        }
        ClientCommand::Steer { text, session, target } => {
            steer::steer(&target, session.as_deref(), &text.join(" ")).await
        }
        ClientCommand::Close(session) => sessions::close(session).await,
        ClientCommand::Usage { since, by, json, target } => usage::usage(&anywhere(target)?, since, &by, json).await,
        ClientCommand::Cancel(session) => sessions::cancel(session).await,
        ClientCommand::Export { session, format, output } => export::export(session, format.as_deref(), output).await,
        ClientCommand::Rm { sessions, force, target } => sessions::remove(&anywhere(target)?, &sessions, force).await,
        ClientCommand::Review(command) => review::run(command).await,
        ClientCommand::Audit { json, target } => admin::audit(&Client::new(&target)?, json).await,
        ClientCommand::Token { command, target } => {
            let first = Target { workspace: target.workspace.iter().take(1).cloned().collect(), ..target.clone() };
            admin::token(&anywhere(first)?, command, &target.workspace).await
        }
        ClientCommand::JoinKey { command, target } => hosts::join_key(&target, command).await,
        ClientCommand::Hosts { command, json, target } => hosts::hosts(&target, command, json).await,
        ClientCommand::Status { json, target } => status::status(&target, json).await,
        ClientCommand::Open { role, qr, target } => open::open(&anywhere(target)?, &role, qr).await,
        ClientCommand::Connect { address, agent, target } => {
            connect::relay(Client::new(&Target { url: address.or(target.url), ..target })?, agent.as_deref()).await
        }
    }
}
