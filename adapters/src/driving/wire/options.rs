use std::time::Duration;

use super::tls::Tls;

#[derive(Clone)]
#[non_exhaustive]
pub struct HttpOptions {
    /// `/health` needs the token on loopback too.
    pub require_auth: bool,
    /// Each `scheme://host[:port]`, or `*`.
    pub allowed_origins: Vec<String>,
    /// Names under which a proxy or tunnel reaches the daemon, each with or without a port.
    pub allowed_hosts: Vec<String>,
    /// Empty, or a prefix such as `/acpd`.
    pub base_path: String,
    pub max_connections: Option<usize>,
    /// Drops a peer that takes no data for this long.
    pub writer_idle_timeout: Option<Duration>,
    pub serves_console: bool,
    pub tls: Option<Tls>,
}

impl Default for HttpOptions {
    fn default() -> Self {
        Self {
            require_auth: false,
            allowed_origins: Vec::new(),
            allowed_hosts: Vec::new(),
            base_path: String::new(),
            max_connections: Some(256),
            writer_idle_timeout: None,
            serves_console: true,
            tls: None,
        }
    }
}

impl HttpOptions {
    pub fn scheme(&self) -> &'static str {
        if self.tls.is_some() { "https" } else { "http" }
    }
}
