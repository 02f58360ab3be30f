//! TLS in front of the mock, with a certificate that nobody knows.

use std::sync::Arc;

use tokio::net::{TcpListener, TcpStream};
use tokio_rustls::TlsAcceptor;
use tokio_rustls::rustls::ServerConfig;
use tokio_rustls::rustls::crypto::aws_lc_rs;
use tokio_rustls::rustls::pki_types::PrivateKeyDer;

use super::mock::Mock;

pub(crate) struct Front {
    pub url: String,
    /// In PEM, for a client to trust.
    pub certificate: String,
}

impl Front {
    pub(crate) fn of(mock: &Mock) -> Self {
        Self::signed_with(mock, &rcgen::PKCS_ECDSA_P256_SHA256)
    }

    /// Its certificate comes from an authority that signs in this way.
    pub(crate) fn signed_with(mock: &Mock, algorithm: &'static rcgen::SignatureAlgorithm) -> Self {
        let mut authority = rcgen::CertificateParams::default();
        authority.is_ca = rcgen::IsCa::Ca(rcgen::BasicConstraints::Unconstrained);
        authority.distinguished_name.push(rcgen::DnType::CommonName, "Test authority");
        let authority =
            rcgen::CertifiedIssuer::self_signed(authority, rcgen::KeyPair::generate_for(algorithm).unwrap()).unwrap();
        let key = rcgen::KeyPair::generate().unwrap();
        let issued =
            rcgen::CertificateParams::new(["127.0.0.1".to_owned()]).unwrap().signed_by(&key, &authority).unwrap();
        let key = PrivateKeyDer::Pkcs8(key.serialize_der().into());
        // Many servers have no post-quantum key exchange yet.
        let mut provider = aws_lc_rs::default_provider();
        provider.kx_groups = vec![aws_lc_rs::kx_group::X25519];
        let builder = ServerConfig::builder_with_provider(Arc::new(provider));
        let config = builder
            .with_safe_default_protocol_versions()
            .unwrap()
            .with_no_client_auth()
            .with_single_cert(vec![issued.der().clone()], key);
        let acceptor = TlsAcceptor::from(Arc::new(config.unwrap()));

        let runtime = tokio::runtime::Builder::new_current_thread().enable_io().build().unwrap();
        let listener = runtime.block_on(TcpListener::bind("127.0.0.1:0")).unwrap();
        let url = format!("https://{}", listener.local_addr().unwrap());
        let behind = mock.url.trim_start_matches("http://").to_owned();
        std::thread::spawn(move || {
            runtime.block_on(async {
                while let Ok((client, _)) = listener.accept().await {
                    tokio::spawn(forward(client, acceptor.clone(), behind.clone()));
                }
            });
        });
        Self { url, certificate: authority.pem() }
    }
}

async fn forward(client: TcpStream, acceptor: TlsAcceptor, behind: String) -> std::io::Result<(u64, u64)> {
    client.set_nodelay(true)?;
    let (mut client, mut server) = (acceptor.accept(client).await?, TcpStream::connect(behind).await?);
    server.set_nodelay(true)?;
    tokio::io::copy_bidirectional(&mut client, &mut server).await
}
