//! What both kinds of adapter need of the process that they run in.

use std::time::SystemTime;

use acpd_ports::Timestamp;

pub(crate) fn now() -> Timestamp {
    Timestamp(0).plus(SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default())
}

#[expect(
    deprecated,
    reason = "ring has no post-quantum key exchange, but it is small and builds with a C compiler alone"
)]
pub(crate) fn crypto_provider() -> rustls::crypto::CryptoProvider {
    rustls::crypto::ring::default_provider()
}
