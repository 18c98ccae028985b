//! The web console: its files, which are part of the binary, and the socket that keeps it up to date.

mod live;

use hyper::StatusCode;
pub(crate) use live::{LIVE, live};

use super::wire::{
    HttpOptions, Response,
    reply::{self, WithHeader},
};

const POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self' data:; connect-src 'self'; \
    base-uri 'none'; form-action 'none'; frame-ancestors 'none'";

macro_rules! embedded {
    ($($name:literal),* $(,)?) => { &[$(($name, include_str!(concat!("../../../console/", $name)))),*] };
}

const FILES: &[(&str, &str)] = embedded![
    "api.js",
    "attention.js",
    "base.css",
    "daemon.js",
    "destination.js",
    "diff.js",
    "dom.js",
    "format.js",
    "home.js",
    "icon.svg",
    "index.html",
    "main.js",
    "session/approval.js",
    "session/composer.js",
    "session/follow.js",
    "session/items.js",
    "session/markdown.js",
    "session/menu.js",
    "session/pickers.js",
    "session/session.css",
    "session/timeline.js",
    "session/view.js",
    "shell.css",
    "sidebar.js",
    "sign-in.js",
    "workspace/audit.js",
    "workspace/changes.js",
    "workspace/files.js",
    "workspace/page.js",
    "workspace/status.js",
    "workspace/workspace.css",
];

/// The files hold nothing of the workspace, so they need no token. The page asks for one.
pub(crate) fn asset(path: &str, options: &HttpOptions) -> Option<Response> {
    let name = match path {
        // The page's links are relative, and so need the slash.
        "" => return Some(reply::empty(StatusCode::FOUND).with_header("location", &format!("{}/", options.base_path))),
        "/" => "index.html",
        other => other.strip_prefix("/console/")?,
    };
    let (_, text) = FILES.iter().find(|(known, _)| *known == name)?;
    let content_type = match name.rsplit('.').next() {
        Some("html") => "text/html; charset=utf-8",
        Some("css") => "text/css; charset=utf-8",
        Some("svg") => "image/svg+xml",
        _ => "text/javascript; charset=utf-8",
    };
    let response = reply::content(content_type, *text).with_header("content-security-policy", POLICY);
    Some(response.with_header("x-frame-options", "DENY").with_header("referrer-policy", "no-referrer"))
}
