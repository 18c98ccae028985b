//! An agent's slash commands can change its mode and start programs, so they take the role that may do so itself.

use acpd_ports::{RawJson, RawObject, SessionId};

use super::{AcpSessionBridge, Result};
use crate::{access::Forbidden, session::SessionError, text::first_chars};

/// Of a command's name in an error.
const NAME_CHARS: usize = 64;

impl AcpSessionBridge {
    /// Refuses a prompt with a command that is not known to be harmless. `refusal` says what its sender lacks.
    pub(super) async fn refuse_commands(&self, id: &SessionId, blocks: &[RawJson], refusal: Forbidden) -> Result<()> {
        let mut names = Vec::new();
        for block in blocks {
            // What cannot be read here, the agent may still read as a command.
            let block = block
                .parse()
                .map_err(|_| SessionError::Invalid { field: "prompt", expected: "blocks with valid keys" })?;
            names.extend(texts_of(&block).iter().filter_map(|text| command_in(text)));
        }
        if names.is_empty() {
            return Ok(());
        }
        let agent = self.run(id, |session| Ok(session.details().agent.clone())).await?;
        let harmless = self.0.agents.place(agent.as_ref())?.host.ensure().await?.info().dialect().harmless_commands();
        names.retain(|name| !harmless.contains(&name.as_str()));
        if names.iter().any(|name| name.contains('/')) {
            // It is a path, unless the agent has a command of that name.
            let commands = self.supported_commands(id).await?.available_commands;
            let offered =
                Vec::from_iter(commands.iter().filter_map(|command| command.parse::<RawObject>().ok()?.text("name")));
            names.retain(|name| !name.contains('/') || offered.contains(name));
        }
        match names.first() {
            Some(name) => {
                Err(SessionError::CommandForbidden { command: first_chars(name, NAME_CHARS).to_owned(), refusal })
            }
            None => Ok(()),
        }
    }
}

/// All in a block that some agent passes on as text.
fn texts_of(block: &RawObject) -> Vec<String> {
    let resource: RawObject = block.get("resource").unwrap_or_default();
    [block, &resource].iter().flat_map(|holder| ["text", "uri"].map(|key| holder.text(key))).flatten().collect()
}

/// The word after a first slash. The start of a comment is none.
fn command_in(text: &str) -> Option<String> {
    let is_blank = |c: char| c.is_whitespace() || c.is_control() || c == '\u{feff}';
    let rest = text.trim_start_matches(is_blank).strip_prefix('/').filter(|rest| !rest.starts_with(['/', '*']))?;
    Some(rest.trim_start_matches(is_blank).split(is_blank).next()?.to_owned())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_command_is_found_however_it_is_padded() {
        for text in ["/config a=b", "\u{feff} \n/config", "/ config\ta", "/config\u{a0}a/b"] {
            assert_eq!(command_in(text).as_deref(), Some("config"), "{text:?}");
        }
        for text in ["config", "a /config", "// config", "/* config */"] {
            assert_eq!(command_in(text), None, "{text:?}");
        }
    }
}
