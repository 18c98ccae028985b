//! The clock, randomness, and facts about this process.

use std::time::SystemTime;

use acpd_ports::{Clock, HostInfo, IdSource, Timestamp};
use async_trait::async_trait;
use ring::rand::SystemRandom;

use super::child::CommandLauncher;

pub struct SystemClock;

impl Clock for SystemClock {
    fn now(&self) -> Timestamp {
        Timestamp(0).plus(SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default())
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
        std::env::var_os(name).filter(|value| !value.is_empty()).map(|value| value.to_string_lossy().into_owned())
    }

    fn resident_bytes(&self) -> Option<u64> {
        resident_bytes()
    }

    fn agent_program(&self) -> Result<String, String> {
        self.agent.locate().map(|path| path.display().to_string())
    }

    fn kernel_confines_paths(&self) -> bool {
        super::fs::kernel_confines_paths()
    }

    async fn git_version(&self) -> Option<String> {
        super::git::version().await
    }
}

pub(crate) fn resident_bytes() -> Option<u64> {
    let pages: u64 = std::fs::read_to_string("/proc/self/statm").ok()?.split(' ').nth(1)?.parse().ok()?;
    Some(pages * rustix::param::page_size() as u64)
}

#[expect(
    deprecated,
    reason = "ring has no post-quantum key exchange, but it is small and builds with a C compiler alone"
)]
pub(crate) fn crypto_provider() -> rustls::crypto::CryptoProvider {
    rustls::crypto::ring::default_provider()
}
