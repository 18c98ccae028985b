//! A `postgres://` URL, with `sslmode` and `sslrootcert` as libpq reads them.

use std::{fmt, sync::Arc};

use reqwest::Url;
use rustls::{
    ClientConfig, DigitallySignedStruct, RootCertStore, SignatureScheme,
    client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier},
    crypto::{WebPkiSupportedAlgorithms, verify_tls12_signature, verify_tls13_signature},
    pki_types::{CertificateDer, ServerName, UnixTime, pem::PemObject},
};
use tokio_postgres::{Config, config::SslMode};
use tokio_postgres_rustls::MakeRustlsConnect;

use crate::this_process::crypto_provider;

pub(super) struct Address {
    pub config: Config,
    pub tls: MakeRustlsConnect,
    /// With neither user nor password.
    label: String,
}

/// Whose certificate is accepted.
enum Trust {
    Anyone,
    System,
    File(String),
}

/// Encrypts, and does not ask with whom.
#[derive(Debug)]
struct Unverified(WebPkiSupportedAlgorithms);

impl Address {
    /// No error repeats the URL, which may hold a password.
    pub(super) fn parse(text: &str) -> Result<Self, String> {
        const EXPECTED: &str = "--database: expected postgres://USER:PASSWORD@HOST/NAME, with any of : / ? # @ in the password percent-encoded";
        let is_postgres = |url: &Url| matches!(url.scheme(), "postgres" | "postgresql") && !url.path().contains('@');
        let mut url = Url::parse(text.trim()).ok().filter(is_postgres).ok_or(EXPECTED)?;
        let last =
            |name: &str| url.query_pairs().filter(|(key, _)| key == name).last().map(|(_, value)| value.into_owned());
        let (mode, trust) = tls_wishes(last("sslmode").as_deref(), last("sslrootcert"))?;
        let is_other = |pair: &&str| !pair.starts_with("sslmode=") && !pair.starts_with("sslrootcert=");
        let others = Vec::from_iter(url.query().unwrap_or_default().split('&').filter(is_other)).join("&");
        url.set_query(Some(others.as_str()).filter(|others| !others.is_empty()));
        let mut config: Config =
            url.as_str().parse().map_err(|_| format!("{EXPECTED}, and only options that PostgreSQL knows"))?;
        config.ssl_mode(mode).application_name("acpd hub");
        let label = format!("{}:{}{}", url.host_str().unwrap_or_default(), url.port().unwrap_or(5432), url.path());
        Ok(Self { config, tls: MakeRustlsConnect::new(client_config(trust)?), label })
    }
}

fn tls_wishes(mode: Option<&str>, authority: Option<String>) -> Result<(SslMode, Trust), String> {
    let named = authority.map(|file| if file == "system" { Trust::System } else { Trust::File(file) });
    match mode.unwrap_or("prefer") {
        "disable" => Ok((SslMode::Disable, Trust::Anyone)),
        "allow" | "prefer" => Ok((SslMode::Prefer, named.unwrap_or(Trust::Anyone))),
        "require" => Ok((SslMode::Require, named.unwrap_or(Trust::Anyone))),
        "verify-ca" | "verify-full" => Ok((SslMode::Require, named.unwrap_or(Trust::System))),
        _ => Err("--database: sslmode: expected disable, prefer, require or verify-full".to_owned()),
    }
}

fn client_config(trust: Trust) -> Result<ClientConfig, String> {
    let provider = Arc::new(crypto_provider());
    let unverified = Arc::new(Unverified(provider.signature_verification_algorithms));
    let builder = ClientConfig::builder_with_provider(provider).with_safe_default_protocol_versions();
    let builder = builder.map_err(|error| error.to_string())?;
    let authorities = match trust {
        Trust::Anyone => {
            return Ok(builder.dangerous().with_custom_certificate_verifier(unverified).with_no_client_auth());
        }
        Trust::System => rustls_native_certs::load_native_certs().certs,
        Trust::File(file) => {
            let bytes = std::fs::read(&file).map_err(|error| format!("cannot use the certificate {file}: {error}"))?;
            CertificateDer::pem_slice_iter(encoding_rs::UTF_8.decode(&bytes).0.as_bytes()).flatten().collect()
        }
    };
    let mut roots = RootCertStore::empty();
    if let (0, _) = roots.add_parsable_certificates(authorities) {
        return Err("--database: there is no certificate to trust; name a PEM file with sslrootcert".to_owned());
    }
    Ok(builder.with_root_certificates(roots).with_no_client_auth())
}

impl fmt::Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.label)
    }
}

impl ServerCertVerifier for Unverified {
    fn verify_server_cert(
        &self,
        _: &CertificateDer<'_>,
        _: &[CertificateDer<'_>],
        _: &ServerName<'_>,
        _: &[u8],
        _: UnixTime,
    ) -> Result<ServerCertVerified, rustls::Error> {
        Ok(ServerCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        verify_tls12_signature(message, certificate, signature, &self.0)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        verify_tls13_signature(message, certificate, signature, &self.0)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.0.supported_schemes()
    }
}
