//! The web console: its files, which are part of the binary, and the socket that keeps it up to date.

mod conversation;
mod lists;
mod live;

use hyper::StatusCode;
pub(crate) use live::{LIVE, live};

use super::wire::{
    HttpOptions, Response,
    reply::{self, WithHeader},
};

const POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self' data:; connect-src 'self'; \
    manifest-src 'self'; worker-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'";

macro_rules! embedded {
    ($($name:literal),* $(,)?) => { &[$(($name, include_bytes!(concat!("../../../console/", $name)))),*] };
}

const FILES: &[(&str, &[u8])] = embedded![
    "app.webmanifest",
    "attention.js",
    "code/changed-files.js",
    "code/colours.js",
    "code/lines.js",
    "daemon/api.js",
    "daemon/sessions.js",
    "daemon/state.js",
    "daemon/token.js",
    "icon-192.png",
    "icon-512.png",
    "icon.svg",
    "index.html",
    "main.js",
    "review/patch.js",
    "review/view.js",
    "review/worktree.js",
    "session/attachment.js",
    "session/composer.js",
    "session/conversation.js",
    "session/dock.js",
    "session/entries.js",
    "session/menu.js",
    "session/model.js",
    "session/pickers.js",
    "session/question.js",
    "session/request.js",
    "session/tool.js",
    "session/undo.js",
    "session/view.js",
    "session/viewport.js",
    "shell.js",
    "sign-in.js",
    "style/base.css",
    "style/code.css",
    "style/session.css",
    "style/shell.css",
    "ui/dom.js",
    "ui/feedback.js",
    "ui/format.js",
    "ui/resource.js",
    "ui/route.js",
    "ui/steady.js",
    "ui/widgets.js",
    "views/account.js",
    "views/inbox.js",
    "views/new-task.js",
    "views/session-finder.js",
    "views/usage.js",
    "views/workspaces.js",
    "worker.js",
    "workspace/audit.js",
    "workspace/changes.js",
    "workspace/files.js",
    "workspace/frame.js",
    "workspace/status.js",
];

/// The files hold nothing of the workspace, so they need no token. The page asks for one.
pub(crate) fn asset(path: &str, options: &HttpOptions) -> Option<Response> {
    let name = match path {
        // The page's links are relative, and so need the slash.
        "" => return Some(reply::empty(StatusCode::FOUND).with_header("location", &format!("{}/", options.base_path))),
        "/" => "index.html",
        other => other.strip_prefix("/console/")?,
    };
    let (_, bytes) = FILES.iter().find(|(known, _)| *known == name)?;
    let content_type = match name.rsplit('.').next() {
        Some("html") => "text/html; charset=utf-8",
        Some("css") => "text/css; charset=utf-8",
        Some("png") => "image/png",
        Some("webmanifest") => "application/manifest+json",
        Some("svg") => "image/svg+xml",
        _ => "text/javascript; charset=utf-8",
    };
    let response = reply::content(content_type, *bytes).with_header("content-security-policy", POLICY);
    Some(response.with_header("x-frame-options", "DENY").with_header("referrer-policy", "no-referrer"))
}
