//! The key of a private remote. A file there is a random nonce, and then its content under AES-256-GCM-SIV.

use std::io;
use std::path::Path;

use aws_lc_rs::aead::{AES_256_GCM_SIV, Aad, NONCE_LEN, Nonce, RandomizedNonceKey};
use base64::Engine as _;
use base64::engine::general_purpose::URL_SAFE_NO_PAD as BASE64;

use crate::error::Input;
use crate::system::disk::read_regular;
use crate::system::process::Environment;
use crate::system::text::decode;
use crate::{Error, Result};

const VARIABLE: &str = "QPORT_REMOTE_KEY";
const PREFIX: &str = "qport-key-1-";
const MAX_FILE_BYTES: u64 = 64 << 10;

/// It has no `Debug`, so that no log can hold it.
#[derive(Clone)]
pub(crate) struct Key([u8; 32]);

/// A new random key for a private remote, as `QPORT_REMOTE_KEY` takes it.
pub fn new_key() -> Result<String> {
    let mut key = [0; 32];
    aws_lc_rs::rand::fill(&mut key)
        .map_err(|error| Error::io("read", "the system's random numbers".as_ref())(io::Error::other(error)))?;
    Ok(format!("{PREFIX}{}", BASE64.encode(key)))
}

impl Key {
    /// The one in the variable, or else in `file`. Either may be meant and lost, as a CI secret that is empty, so that is an error.
    pub(crate) fn find(env: &Environment, file: Option<&Path>) -> Result<Option<Self>> {
        let unusable = |source: &dyn std::fmt::Display, cause: &dyn std::fmt::Display| {
            Error::invalid(
                Input::Setting,
                format!("{source} gives no key for the remote: {cause}; put the whole key there"),
            )
        };
        let (source, text) = match file {
            _ if env.names().any(|name| name == VARIABLE) => {
                (VARIABLE.to_owned(), env.get(VARIABLE).unwrap_or_default().to_owned())
            }
            Some(file) => {
                let bytes = read_regular(file, MAX_FILE_BYTES).map_err(|error| unusable(&file.display(), &error))?;
                (file.display().to_string(), decode(&bytes).to_string())
            }
            None => return Ok(None),
        };
        let bytes = text.trim().strip_prefix(PREFIX).and_then(|encoded| BASE64.decode(encoded).ok()?.try_into().ok());
        let cause = if text.trim().is_empty() {
            "it is empty".to_owned()
        } else {
            format!("a key is {PREFIX} and 43 characters")
        };
        bytes.map(|bytes| Some(Self(bytes))).ok_or_else(|| unusable(&source, &cause))
    }

    /// Tells this key from others, and gives nothing away.
    pub(super) fn fingerprint(&self) -> String {
        crate::system::text::sha256(&self.0)
    }

    /// The result opens only under the same `name`, so that no file can stand in for another.
    pub(super) fn encrypt(&self, name: &str, mut bytes: Vec<u8>) -> io::Result<Vec<u8>> {
        let cipher = RandomizedNonceKey::new(&AES_256_GCM_SIV, &self.0).map_err(io::Error::other)?;
        let nonce = cipher.seal_in_place_append_tag(Aad::from(name), &mut bytes).map_err(io::Error::other)?;
        Ok([nonce.as_ref().as_slice(), &bytes].concat())
    }

    /// `None` unless the bytes are just as this key has encrypted them.
    pub(super) fn decrypt(&self, name: &str, mut bytes: Vec<u8>) -> Option<Vec<u8>> {
        let cipher = RandomizedNonceKey::new(&AES_256_GCM_SIV, &self.0).ok()?;
        let (nonce, rest) = bytes.split_first_chunk_mut::<NONCE_LEN>()?;
        cipher.open_in_place(Nonce::from(&*nonce), Aad::from(name), rest).ok().map(|plain| plain.to_vec())
    }
}
