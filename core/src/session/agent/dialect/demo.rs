//! acpd's built-in agent.

use super::Dialect;

pub(super) const NAME: &str = "acpd-demo";

#[derive(Debug)]
pub(super) struct Demo;

impl Dialect for Demo {
    /// It asks before it writes.
    fn harmless_commands(&self) -> &'static [&'static str] {
        &["help", "write", "read", "ls", "list", "memory", "agents", "subagents"]
    }
}
