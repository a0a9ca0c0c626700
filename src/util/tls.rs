//! Checks certificates against the system's roots, which are loaded only when first needed.

use std::sync::{Arc, OnceLock};

use anyhow::Result;
use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::crypto::CryptoProvider;
use rustls::pki_types::{CertificateDer, ServerName, UnixTime};
use rustls::{DigitallySignedStruct, SignatureScheme};

/// The platform's verifier, built on first use: loading roots takes milliseconds that http:// never needs.
#[derive(Debug)]
pub struct LazyVerifier {
    provider: Arc<CryptoProvider>,
    platform: OnceLock<Result<rustls_platform_verifier::Verifier, rustls::Error>>,
}

#[allow(
    deprecated,
    reason = "the alternative, aws-lc, adds tens of milliseconds to the first handshake"
)]
fn tls_provider() -> CryptoProvider {
    rustls::crypto::ring::default_provider()
}

/// For a library that builds a client of its own.
pub fn install_tls_provider() {
    let _ = tls_provider().install_default();
}

impl Default for LazyVerifier {
    fn default() -> Self {
        Self {
            provider: Arc::new(tls_provider()),
            platform: OnceLock::new(),
        }
    }
}

impl LazyVerifier {
    /// The TLS settings of a client that uses this verifier.
    pub fn client_config(self: &Arc<Self>) -> Result<rustls::ClientConfig> {
        let mut config = rustls::ClientConfig::builder_with_provider(self.provider.clone())
            .with_safe_default_protocol_versions()?
            .dangerous()
            .with_custom_certificate_verifier(self.clone())
            .with_no_client_auth();
        config.alpn_protocols = vec![b"h2".to_vec(), b"http/1.1".to_vec()];
        Ok(config)
    }

    /// Loads the roots on a thread, while the name is looked up and the server says hello.
    pub fn load_ahead(self: &Arc<Self>) -> Result<()> {
        if self.platform.get().is_none() {
            let verifier = self.clone();
            std::thread::Builder::new().spawn(move || verifier.platform().is_ok())?;
        }
        Ok(())
    }

    fn platform(&self) -> Result<&rustls_platform_verifier::Verifier, rustls::Error> {
        let built = self
            .platform
            .get_or_init(|| rustls_platform_verifier::Verifier::new(self.provider.clone()));
        built.as_ref().map_err(Clone::clone)
    }
}

impl ServerCertVerifier for LazyVerifier {
    fn verify_server_cert(
        &self,
        leaf: &CertificateDer<'_>,
        chain: &[CertificateDer<'_>],
        name: &ServerName<'_>,
        ocsp: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, rustls::Error> {
        self.platform()?
            .verify_server_cert(leaf, chain, name, ocsp, now)
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        cert: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        self.platform()?
            .verify_tls12_signature(message, cert, signature)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        cert: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        self.platform()?
            .verify_tls13_signature(message, cert, signature)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.provider
            .signature_verification_algorithms
            .supported_schemes()
    }
}

/// Whether a certificate was refused. rustls's error arrives inside layers of `io::Error`.
pub fn is_about_certificate(error: &(dyn std::error::Error + 'static)) -> bool {
    if let Some(tls) = error.downcast_ref::<rustls::Error>() {
        // The second is how the platform's verifier says that the system has no roots.
        return matches!(
            tls,
            rustls::Error::InvalidCertificate(_) | rustls::Error::General(_)
        );
    }
    match error
        .downcast_ref::<std::io::Error>()
        .and_then(|outer| outer.get_ref())
    {
        Some(inner) => is_about_certificate(inner),
        None => error.source().is_some_and(is_about_certificate),
    }
}
