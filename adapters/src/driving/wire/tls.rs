use std::{io, path::Path, sync::Arc};

use rustls::{
    ServerConfig,
    pki_types::{CertificateDer, PrivateKeyDer, pem::PemObject},
};
use tokio_rustls::TlsAcceptor;

/// A certificate chain with its key.
#[derive(Clone)]
pub struct Tls(pub(crate) TlsAcceptor);

impl Tls {
    /// Reads two PEM files. The error names the one at fault.
    pub fn load(certificate: &Path, key: &Path) -> io::Result<Self> {
        let flaw = |file: &Path, cause: String| io::Error::other(format!("cannot use {}: {cause}", file.display()));
        let pem = |file: &Path| {
            let bytes = std::fs::read(file).map_err(|error| flaw(file, error.to_string()))?;
            io::Result::Ok(encoding_rs::UTF_8.decode(&bytes).0.into_owned())
        };
        let chain: Result<Vec<_>, _> = CertificateDer::pem_slice_iter(pem(certificate)?.as_bytes()).collect();
        let chain = chain
            .ok()
            .filter(|chain| !chain.is_empty())
            .ok_or_else(|| flaw(certificate, "it holds no PEM certificate".to_owned()))?;
        let secret = PrivateKeyDer::from_pem_slice(pem(key)?.as_bytes())
            .map_err(|_| flaw(key, "it holds no unencrypted PEM private key".to_owned()))?;
        let mut config = ServerConfig::builder_with_provider(Arc::new(crate::this_process::crypto_provider()))
            .with_safe_default_protocol_versions()
            .and_then(|builder| builder.with_no_client_auth().with_single_cert(chain, secret))
            .map_err(|error| flaw(key, format!("it does not go with {}: {error}", certificate.display())))?;
        config.alpn_protocols = vec![b"h2".to_vec(), b"http/1.1".to_vec()];
        Ok(Self(TlsAcceptor::from(Arc::new(config))))
    }
}
