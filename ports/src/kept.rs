//! The agents that have outlived an earlier daemon.

use std::collections::{HashMap, HashSet};

use async_trait::async_trait;

use crate::{AgentName, AgentProcess};

#[cfg_attr(feature = "mocks", mockall::automock)]
#[async_trait]
pub trait KeptAgents: Send + Sync {
    /// Those of one workspace, running or not. Each channel has its keeper, and each output starts at or before the
    /// first line that was not forgotten.
    async fn take_up(&self) -> Vec<KeptAgent>;
}

#[non_exhaustive]
pub struct KeptAgent {
    pub name: AgentName,
    pub process: AgentProcess,
    pub condition: Condition,
    pub proofs: Proofs,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Condition {
    /// It runs, and this daemon would have started it the same way.
    Fit,
    /// It has exited by itself.
    Crashed,
    /// It was ended, or must be.
    Unfit,
}

/// What earlier daemons got through to the agent.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Proofs {
    /// The highest id of any request.
    pub last_call: u64,
    /// The number of the last letter of each route.
    pub letters: HashMap<u64, u64>,
    /// The positions of the agent's requests that have their answer.
    pub answers: HashSet<u64>,
}

impl KeptAgent {
    pub fn new(name: AgentName, process: AgentProcess, condition: Condition, proofs: Proofs) -> Self {
        Self { name, process, condition, proofs }
    }
}
