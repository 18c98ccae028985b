//! Whom an HTTPS client trusts.

use std::{fs, path::Path};

use anyhow::{Context, ensure};
use reqwest::{Certificate, ClientBuilder, Url};

/// For an `https` URL, only the certificates in the PEM `file`, if there is one.
pub(crate) fn trusting(builder: ClientBuilder, url: &Url, file: Option<&Path>) -> anyhow::Result<ClientBuilder> {
    let Some(file) = file.filter(|_| url.scheme() == "https") else { return Ok(builder) };
    let unusable = || format!("cannot use the certificate {}", file.display());
    let pem = fs::read(file).with_context(unusable)?;
    let roots = Certificate::from_pem_bundle(encoding_rs::UTF_8.decode(&pem).0.as_bytes()).with_context(unusable)?;
    ensure!(!roots.is_empty(), "{}: it holds no PEM certificate", unusable());
    Ok(builder.tls_certs_only(roots))
}
