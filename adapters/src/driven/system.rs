//! The clock, randomness, and facts about this process.

use acpd_ports::{Clock, HostInfo, IdSource, Timestamp};
use async_trait::async_trait;
use ring::rand::SystemRandom;

use super::child::{CommandLauncher, ConfiguredLauncher};
use crate::this_process;

pub struct SystemClock;

impl Clock for SystemClock {
    fn now(&self) -> Timestamp {
        this_process::now()
    }
}

pub struct RandomIds;

impl IdSource for RandomIds {
    fn uuid(&self) -> String {
        uuid::Uuid::new_v4().to_string()
    }

    fn secret(&self) -> [u8; 32] {
        ring::rand::generate(&SystemRandom::new()).expect("the kernel gives random bytes").expose()
    }
}

pub struct ThisHost {
    pub agent: CommandLauncher,
}

#[async_trait]
impl HostInfo for ThisHost {
    fn variable(&self, name: &str) -> Option<String> {
        variable(name)
    }

    fn resident_bytes(&self) -> Option<u64> {
        crate::platform::resident_bytes()
    }

    fn agent_program(&self) -> Result<String, String> {
        self.agent.locate().map(|path| path.display().to_string())
    }

    fn kernel_confines_paths(&self) -> bool {
        crate::platform::kernel_confines_paths()
    }

    async fn git_version(&self) -> Option<String> {
        super::git::version().await
    }
}

#[async_trait]
impl HostInfo for ConfiguredLauncher {
    /// Of a variable of its own, only the presence is told.
    fn variable(&self, name: &str) -> Option<String> {
        match self.0.env.iter().find(|(own, _)| own == name) {
            Some(_) => self.0.variable(name).map(|_| "(set for this agent)".to_owned()),
            None => variable(name),
        }
    }

    fn resident_bytes(&self) -> Option<u64> {
        crate::platform::resident_bytes()
    }

    fn agent_program(&self) -> Result<String, String> {
        self.0.locate().map(|path| path.display().to_string())
    }

    fn kernel_confines_paths(&self) -> bool {
        crate::platform::kernel_confines_paths()
    }

    async fn git_version(&self) -> Option<String> {
        super::git::version().await
    }
}

fn variable(name: &str) -> Option<String> {
    std::env::var_os(name).filter(|value| !value.is_empty()).map(|value| value.to_string_lossy().into_owned())
}
