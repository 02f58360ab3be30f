//! TLS with the system's certificates. They are read at the first handshake, and once for all clients.

use std::sync::{Arc, LazyLock};

use rustls::client::WebPkiServerVerifier;
use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::crypto::{CryptoProvider, verify_tls12_signature, verify_tls13_signature};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, ServerName, UnixTime};
use rustls::{ClientConfig, DigitallySignedStruct, RootCertStore, SignatureScheme};
use rustls_platform_verifier::Verifier;

use super::key_exchange;
use crate::{Error, Result};

static PROVIDER: LazyLock<Arc<CryptoProvider>> = LazyLock::new(|| Arc::new(key_exchange::provider()));

/// The system's one file of certificates. Reading its folder too, which mostly repeats that, takes longer than all the rest of a turn.
static BUNDLE: LazyLock<Option<Arc<WebPkiServerVerifier>>> = LazyLock::new(|| {
    let mut roots = RootCertStore::empty();
    roots.add_parsable_certificates(CertificateDer::pem_file_iter(bundle_path()?).ok()?.map_while(Result::ok));
    WebPkiServerVerifier::builder_with_provider(roots.into(), Arc::clone(&PROVIDER)).build().ok()
});

/// All that the system trusts, which includes the bundle.
static SYSTEM: LazyLock<Result<Verifier, rustls::Error>> = LazyLock::new(|| Verifier::new(Arc::clone(&PROVIDER)));

/// A variable can narrow what the system trusts, so the usual file does not count beside one.
#[cfg(target_os = "linux")]
fn bundle_path() -> Option<std::path::PathBuf> {
    let found = openssl_probe::probe().cert_file?;
    let is_usual = ["/etc", "/opt/etc"].iter().any(|folder| found.starts_with(folder));
    (!is_usual || !openssl_probe::has_ssl_cert_env_vars()).then_some(found)
}

/// Elsewhere the system has a store of its own, which may also distrust a certificate.
#[cfg(not(target_os = "linux"))]
fn bundle_path() -> Option<std::path::PathBuf> {
    None
}

pub(super) fn settings() -> Result<ClientConfig> {
    let builder = ClientConfig::builder_with_provider(Arc::clone(&PROVIDER)).with_safe_default_protocol_versions();
    let builder = builder.map_err(|error| Error::backend_because("cannot set up TLS", error))?;
    Ok(builder.dangerous().with_custom_certificate_verifier(Arc::new(SystemTrust)).with_no_client_auth())
}

/// It only chooses when to read which certificates. The checks are those of rustls.
#[derive(Debug)]
struct SystemTrust;

impl ServerCertVerifier for SystemTrust {
    fn verify_server_cert(
        &self,
        certificate: &CertificateDer<'_>,
        chain: &[CertificateDer<'_>],
        name: &ServerName<'_>,
        ocsp: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, rustls::Error> {
        let verify =
            |verifier: &dyn ServerCertVerifier| verifier.verify_server_cert(certificate, chain, name, ocsp, now);
        match BUNDLE.as_deref().map(|bundle| verify(bundle)) {
            Some(Ok(verified)) => Ok(verified),
            _ => verify(SYSTEM.as_ref().map_err(Clone::clone)?),
        }
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        verify_tls12_signature(message, certificate, signature, &PROVIDER.signature_verification_algorithms)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        verify_tls13_signature(message, certificate, signature, &PROVIDER.signature_verification_algorithms)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        PROVIDER.signature_verification_algorithms.supported_schemes()
    }
}
