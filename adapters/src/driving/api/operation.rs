//! What is declared of an operation: its route, its names on `/acp`, its kind of action, and how a hub treats it.

use acpd_core::{access::Action, daemon::Need};

use super::failure::Area;

/// The parameter of a path that narrows a request to one workspace.
pub(crate) const WORKSPACE_ID: &str = "workspaceId";
const IN_WORKSPACE: &str = "/workspaces/{workspaceId}";

#[derive(Clone, Copy)]
pub(crate) struct Operation {
    pub method: &'static str,
    /// A pattern, such as `/session/{sessionId}`.
    pub path: &'static str,
    /// The name of the method in a generated client.
    pub id: &'static str,
    pub summary: &'static str,
    pub action: Action,
    pub area: Area,
    pub need: Need,
    /// The method on `/acp` that is this route exactly.
    pub rpc: Option<&'static str>,
    /// The method that the Qwen SDK calls for it, whose shape may differ.
    pub sdk: Option<&'static str>,
    pub statuses: &'static [u16],
    /// The types of a reply that is not JSON.
    pub media: &'static [&'static str],
    /// Its body is a file's bytes, and not JSON.
    pub is_upload: bool,
    pub subject: Subject,
}

/// What an operation is about, as far as its route does not tell.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Subject {
    /// The session, request or workspace that its URL names. In the area of the daemon, else that.
    Named,
    /// The same, but its body may name the workspace as `cwd`.
    Opening,
    /// As an opening, and its reply has the events up to its `lastEventId`.
    Replay,
    /// Whichever server is asked. A hub never forwards it.
    Server,
}

impl Operation {
    /// `route` is a method and a path, such as `GET /health`.
    pub(super) fn new(route: &'static str, id: &'static str, action: Action, summary: &'static str) -> Self {
        let (method, path) = route.split_once(' ').expect("a route is a method and a path");
        Self {
            method,
            path,
            id,
            summary,
            action,
            area: Area::Session,
            need: Need::Journal,
            rpc: None,
            sdk: None,
            statuses: &[200],
            media: &[],
            is_upload: false,
            subject: Subject::Named,
        }
    }

    pub(super) fn area(self, area: Area) -> Self {
        Self { area, need: if area.is_of_folder() { Need::Folder } else { Need::Journal }, ..self }
    }

    pub(super) fn about(self, subject: Subject) -> Self {
        Self { subject, ..self }
    }

    /// For what a hub answers for itself, as a daemon does.
    pub(super) fn of_server(self) -> Self {
        self.area(Area::Daemon).about(Subject::Server)
    }

    pub(super) fn needs(self, need: Need) -> Self {
        Self { need, ..self }
    }

    /// Its second path, on which it reaches one workspace alone.
    pub(crate) fn qualified_path(&self) -> Option<String> {
        let is_session =
            self.path == "/session" || self.path.starts_with("/session/") || self.path == "/sessions/delete";
        match self.path.strip_prefix("/workspace/") {
            Some(rest) => (!rest.starts_with('{')).then(|| format!("{IN_WORKSPACE}/{rest}")),
            None => (is_session || self.area == Area::Files).then(|| format!("{IN_WORKSPACE}{}", self.path)),
        }
    }

    pub(super) fn rpc(self, name: &'static str) -> Self {
        Self { rpc: Some(name), ..self }
    }

    pub(super) fn sdk(self, name: &'static str) -> Self {
        Self { sdk: Some(name), ..self }
    }

    pub(super) fn answers(self, statuses: &'static [u16]) -> Self {
        Self { statuses, ..self }
    }

    pub(super) fn takes_upload(self) -> Self {
        Self { is_upload: true, ..self }
    }

    pub(super) fn media(self, media: &'static [&'static str]) -> Self {
        Self { media, ..self }
    }
}
