//! The declarations, by topic. The reference's wrappers, such as `v`, `kind` and `ok`, are added here.

mod audit;
mod auth;
mod changes;
mod console;
mod controls;
mod daemon;
mod events;
mod files;
mod git;
mod history;
mod hosts;
mod lists;
mod memory;
mod prompts;
mod search;
mod sessions;
mod setup;
mod status;
mod subagents;
mod tokens;
mod workspaces;

use std::sync::LazyLock;

use acpd_core::{
    access::Action::{
        ChangeWorkspace, Configure, Converse, Decide, DeleteSessions, ManageHosts, ManageTokens, ManageWorkspaces,
        Monitor, Read, SignIn, WatchSignIn,
    },
    daemon::{Need, View},
};
use acpd_ports::SessionId;
use hyper::StatusCode;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{
    Answer, Area, Call, Catalog, DaemonCall, Failure, Halves, HubCall, Nothing, Operation, ReadCall, Subject,
    context_loss,
};
use crate::{driving::wire::reply, pool::on_pool};

type Reply<T> = Result<Answer<T>, Failure>;

pub(crate) fn catalog() -> &'static Catalog {
    static CATALOG: LazyLock<Catalog> = LazyLock::new(|| {
        let mut catalog = Catalog::default();
        for declare in [
            daemon::declare,
            workspaces::declare,
            sessions::declare,
            lists::declare,
            prompts::declare,
            events::declare,
            controls::declare,
            history::declare,
            search::declare,
            changes::declare,
            files::declare,
            subagents::declare,
            memory::declare,
            setup::declare,
            status::declare,
            audit::declare,
            auth::declare,
            git::declare,
            tokens::declare,
            hosts::declare,
            console::declare,
        ] {
            declare(&mut catalog);
        }
        catalog
    });
    &CATALOG
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
struct InSession {
    session_id: SessionId,
}

#[derive(Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(rename = "Workspace{T}")]
struct Versioned<T> {
    v: u8,
    workspace_cwd: String,
    #[serde(flatten)]
    value: T,
}

#[derive(Serialize, JsonSchema)]
#[schemars(rename = "{T}Reply")]
struct Kinded<T> {
    kind: &'static str,
    #[serde(flatten)]
    value: T,
}

#[derive(Serialize, JsonSchema)]
#[schemars(rename = "{T}Reply")]
struct Done<T> {
    ok: bool,
    #[serde(flatten)]
    value: T,
}

fn ok<T>(value: T) -> Reply<T> {
    Ok(Answer::Json(StatusCode::OK, value))
}

fn created_or_ok<T>(is_created: bool, value: T) -> Reply<T> {
    Ok(Answer::Json(if is_created { StatusCode::CREATED } else { StatusCode::OK }, value))
}

fn versioned<T>(call: &Call, value: T) -> Reply<Versioned<T>> {
    ok(Versioned { v: 1, workspace_cwd: call.site.root_text(), value })
}

/// The caller's view, of the workspace that `selector` names if there is one.
async fn narrowed(call: &DaemonCall, selector: Option<&str>) -> Result<View, Failure> {
    let view = call.view();
    Ok(match selector {
        Some(selector) => view.only(&view.id_of(selector).await?),
        None => view.clone(),
    })
}

fn no_content() -> Reply<Nothing> {
    Ok(Answer::Empty { warning: None })
}

/// For a reply of megabytes, which is written out on the pool.
async fn ok_large<T: Serialize + Send + 'static>(value: T) -> Reply<T> {
    let json = on_pool(move || acpd_ports::RawJson::of(&value)).await;
    Ok(Answer::Media(reply::json(StatusCode::OK, json.into())))
}
