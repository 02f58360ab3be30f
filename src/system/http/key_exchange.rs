//! The cryptography for TLS: that of ring, and the post-quantum key exchange that ring lacks.
//!
//! rustls's usual choice, aws-lc, has both. But it times the CPU for 60 ms in each process that connects, and only a
//! variable at build time turns that off.

use ml_kem::{Decapsulate, DecapsulationKey768, KeyExport, Seed};
use ring::rand::{SecureRandom, SystemRandom};
use rustls::crypto::ring::kx_group::X25519;
use rustls::crypto::{ActiveKeyExchange, CryptoProvider, SharedSecret, SupportedKxGroup};
use rustls::{Error, NamedGroup, PeerMisbehaved, ProtocolVersion};

const X25519_BYTES: usize = 32;

pub(super) fn provider() -> CryptoProvider {
    #[expect(deprecated, reason = "it is deprecated for lacking what the next line adds")]
    let mut provider = rustls::crypto::ring::default_provider();
    provider.kx_groups.insert(0, &Hybrid);
    provider
}

/// The client's side of X25519MLKEM768. In each share and in the secret, the part of ML-KEM comes first.
#[derive(Debug)]
struct Hybrid;

struct Started {
    classic: Box<dyn ActiveKeyExchange>,
    key: DecapsulationKey768,
    share: Vec<u8>,
}

impl SupportedKxGroup for Hybrid {
    fn start(&self) -> Result<Box<dyn ActiveKeyExchange>, Error> {
        let mut seed = Seed::default();
        SystemRandom::new().fill(&mut seed).map_err(|_| Error::FailedToGetRandomBytes)?;
        let (classic, key) = (X25519.start()?, DecapsulationKey768::from_seed(seed));
        let share = [&key.encapsulation_key().to_bytes(), classic.pub_key()].concat();
        Ok(Box::new(Started { classic, key, share }))
    }

    fn name(&self) -> NamedGroup {
        NamedGroup::X25519MLKEM768
    }

    fn usable_for_version(&self, version: ProtocolVersion) -> bool {
        version == ProtocolVersion::TLSv1_3
    }
}

impl ActiveKeyExchange for Started {
    fn complete(self: Box<Self>, answer: &[u8]) -> Result<SharedSecret, Error> {
        let (ciphertext, classic) = answer.split_last_chunk::<X25519_BYTES>().ok_or(PeerMisbehaved::InvalidKeyShare)?;
        let secret = self.key.decapsulate(ciphertext.try_into().map_err(|_| PeerMisbehaved::InvalidKeyShare)?);
        Ok([&secret, self.classic.complete(classic)?.secret_bytes()].concat().into())
    }

    /// A server that knows only X25519 can take that half, and need not ask again.
    fn hybrid_component(&self) -> Option<(NamedGroup, &[u8])> {
        Some((NamedGroup::X25519, self.classic.pub_key()))
    }

    fn complete_hybrid_component(self: Box<Self>, answer: &[u8]) -> Result<SharedSecret, Error> {
        self.classic.complete(answer)
    }

    fn pub_key(&self) -> &[u8] {
        &self.share
    }

    fn group(&self) -> NamedGroup {
        NamedGroup::X25519MLKEM768
    }
}
