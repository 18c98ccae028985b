use std::{fmt, sync::Arc};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

macro_rules! text_id {
    ($(#[$doc:meta] $name:ident),* $(,)?) => {$(
        #[$doc]
        #[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
        #[serde(transparent)]
        pub struct $name(Arc<str>);

        impl $name {
            pub fn as_str(&self) -> &str {
                &self.0
            }
        }

        impl<T: Into<Arc<str>>> From<T> for $name {
            fn from(text: T) -> Self {
                Self(text.into())
            }
        }

        impl fmt::Display for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.write_str(&self.0)
            }
        }
    )*};
}

text_id! {
    /// acpd's name for a session, the only one that clients see.
    SessionId,
    /// The agent's name for a session, the only one that the agent sees.
    AgentSessionId,
    /// Names a client of one session. It attributes actions and is no credential.
    ClientId,
    /// Names an accepted prompt.
    PromptId,
    /// Names a permission request.
    RequestId,
    /// Names one numbering of a session's events.
    Epoch,
    /// The name under which an access token was created.
    TokenName,
    /// Names a workspace in a URL. It says nothing of the path.
    WorkspaceId,
    /// The name by which clients choose an agent.
    AgentName,
    /// Tells one keeper, and so one process of an agent, from all others.
    KeeperId,
    /// Names a daemon that has joined a hub. It follows from that daemon's secret identity.
    HostId,
    /// Names one connection of a host to a hub. It is a secret, with which other hubs reach that host.
    LinkId,
}

impl TokenName {
    const DAEMON: &str = "(daemon)";

    /// Stands for the daemon's own token. No named token can have this name.
    pub fn daemon() -> Self {
        Self::DAEMON.into()
    }

    pub fn is_daemon(&self) -> bool {
        self.as_str() == Self::DAEMON
    }
}

impl AgentName {
    /// Of an agent that was given as a bare command line. The next daemon may give it to another.
    pub const COMMAND: &str = "command";
}

impl ClientId {
    pub const FORM: &str = "1 to 128 letters, digits or . _ : -";

    /// Accepts an id that a client sent, if it has [`Self::FORM`].
    pub fn parse(text: &str) -> Option<Self> {
        let allowed = |byte: u8| byte.is_ascii_alphanumeric() || b"._:-".contains(&byte);
        ((1..=128).contains(&text.len()) && text.bytes().all(allowed)).then(|| text.into())
    }
}
